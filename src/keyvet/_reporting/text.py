"""The parts of the output that are for a person: diffs, and the questions that the panel could not settle."""

import difflib

from keyvet._core.diagnoses import Action
from keyvet._core.rates import Rate, as_rate, percent
from keyvet._core.tasks import Row
from keyvet._languages.python.parsing import split_lines


def plain_text(text: object) -> str:
    """One line, with nothing in it that a terminal would act on."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(text))


def plain_lines(text: str) -> str:
    """As `plain_text`, but the lines stay apart."""
    return "\n".join(plain_text(line.expandtabs()) for line in text.splitlines())


def spaced(term: str) -> str:
    return term.replace("_", " ")


def count(number: int, noun: str) -> str:
    """A number and its noun, such as `1 task` or `1,200 tasks`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def interval(rate: Rate | Row) -> str:
    """The ends of a measured rate's interval."""
    if not isinstance(rate, Rate):
        rate = as_rate(rate)
    assert rate.low is not None and rate.high is not None
    return f"{percent(rate.low).rstrip('%')}\N{EN DASH}{percent(rate.high)}"


def unified_diff(name: object, before: str, after: str) -> str:
    label = plain_text(name)
    lines = difflib.unified_diff(split_lines(before), split_lines(after), f"a/{label}", f"b/{label}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def questions_in(suite: Row) -> str:
    blocks = []
    for case in (row for whole in suite["cases"] for row in whole.get("rows", [whole])):
        if case["action"] == Action.SET_ASIDE:
            evidence = case["evidence"]
            lines = [
                f"task {suite['task_id']}, suite {suite['suite_id']}, line {case['line']}: {case['why']}",
                f"  input: {evidence['input']}",
                f"  the test expected {evidence['expected']}",
                *(f"  {member['program_id']} {member['did']}" for member in evidence["panel"]),
            ]
            blocks.append("\n".join(map(plain_text, lines)) + "\n\n")
    return "".join(blocks)


def disputes_in(suite: Row) -> str:
    blocks = (
        [
            f"task {suite['task_id']}: correct programs differ on an input that the search found",
            f"  input: {dispute['input']}",
            *(f"  {member['program_id']} {member['did']}" for member in dispute["panel"]),
        ]
        for dispute in suite["disputed"]
    )
    return "".join("\n".join(map(plain_text, lines)) + "\n\n" for lines in blocks)


def survivors_in(suite: Row) -> str:
    """Text between diffs is passed over by the tools that read them."""
    blocks = []
    for each in suite["survivors"]:
        lines = [f"task {suite['task_id']}: the wrong {each['kind']} {each['program_id']} passes"]
        if each["input"] is not None:
            lines.append(f"{each['input']} should give {each['expected']}; got: {each['got']}")
        blocks.append("".join(f"# {plain_text(line)}\n" for line in lines) + each["diff"] + "\n")
    return "".join(blocks)
