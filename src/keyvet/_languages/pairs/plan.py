"""A suite of input and output pairs, as a plan: a table with a case on each line."""

import ast
import re
from collections.abc import Callable
from typing import Any

from keyvet._core import jsontext
from keyvet._core.tasks import Pairs, Task
from keyvet._guest import codec
from keyvet._guest.peer import question
from keyvet._languages.pairs.arguments import ArgumentTypes, arguments_in
from keyvet._languages.python.prompt import Prompt
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.suites.checks import Check
from keyvet._languages.python.suites.claims import Claim, Style
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.suites.steps import Step
from keyvet._languages.python.suites.table import NO_LIMIT, Entry

STDIN = "stdin"
MAX_SHOWN = 140

_HEADING = r"^[ \t#*-]*(?:(?:sample|example)[ \t]+)?{}(?:[ \t]*#?\d+)?[ \t:*-]*\n+(?:```\w*\n)?"
_EXAMPLE = re.compile(
    rf"{_HEADING.format('input')}((?:(?!^[ \t#*-]*(?:sample|example|input|output)\b|^```).*\n){{1,60}}?)(?:```)?\s*?"
    rf"{_HEADING.format('output')}((?:(?![ \t]*$|-----|```|(?:sample|example|input|explanation|note)\b).+\n?){{1,60}})",
    re.IGNORECASE | re.MULTILINE,
)
_ON_ONE_LINE = re.compile(r"^([ \t#*-]*(?:(?:sample|example)[ \t]+)?(?:in|out)put\**:\**)[ \t]+(?=\S)", re.I | re.M)

# Given a pair's place and its expected value, encoded: the test of an encoded result.
Judge = Callable[[int, bytes], Callable[[bytes], bool]]


def examples_in(text: str) -> Pairs:
    """The samples in a contest task. Sections before them with the same headings describe the format."""
    start = re.search(r"^[ \t#*-]*(sample|example)", text, re.IGNORECASE | re.MULTILINE)
    samples = _ON_ONE_LINE.sub("\\1\n", text[start.start() :].replace("\r\n", "\n")) if start else ""
    found = _EXAMPLE.findall(samples)
    return Pairs([given for given, _ in found], [wanted for _, wanted in found])


def encoded(pairs: Pairs, text: str) -> bytes:
    value = jsontext.loads(text) if pairs.fn_name else text
    return codec.dump(codec.describe([value], NO_LIMIT)[0])


def questions(pairs: Pairs, types: ArgumentTypes = ()) -> list[bytes]:
    if pairs.fn_name is None:
        return [question(STDIN, STDIN, [], [given]) for given in pairs.inputs]
    calls = (arguments_in(text, types) for text in pairs.inputs)
    return [question("call", pairs.fn_name, [], codec.describe(arguments, NO_LIMIT)) for arguments in calls]


def plan_pairs(pairs: Pairs, task: Task) -> Plan:
    """No pair can fail until `expect` has given it a value."""
    outputs = pairs.outputs or ["(the reference's)"] * len(pairs.inputs)
    lines = [
        f"{_shown(pairs, given)} -> {_shown(pairs, wanted)}"
        for given, wanted in zip(pairs.inputs, outputs, strict=True)
    ]
    steps: list[Step] = []
    for at, line in enumerate(lines):
        place: dict[str, Any] = {"lineno": at + 1, "col_offset": 0, "end_lineno": at + 1, "end_col_offset": len(line)}
        side = ast.Name("", **place)
        steps.append(Step(at, ast.Assert(side, **place), None, steps, Check([Claim(side, Style.EQUAL, side, side)])))
    table = [Entry(at, asked, judge=lambda _: True) for at, asked in enumerate(questions(pairs, task.rules.arguments))]
    source, binding = Source("".join(f"{line}\n" for line in lines)), Binding(task.entry_point)
    return Plan(source, task.entry_point, ast.Module([], []), binding, Prompt(), steps, {}, table, [], pairs=pairs)


def expect(plan: Plan, expected: list[bytes | None], judge: Judge) -> None:
    """An expected value of None means that the pair has none."""
    for entry, wanted in zip(plan.table or (), expected, strict=True):
        if wanted:
            entry.encoded, entry.judge = wanted, judge(entry.step, wanted)


def _shown(pairs: Pairs, text: str) -> str:
    shown = ascii(text[: MAX_SHOWN + 1])
    return (shown[1:-1] if pairs.fn_name else shown)[:MAX_SHOWN] + "..." * (len(text) > MAX_SHOWN)
