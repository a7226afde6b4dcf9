"""Tell from its signature how a reward function is called, and put a program and a key into its arguments."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from keyvet._core.errors import InputError
from keyvet._rewards.probe.keys import ENTRY_POINT, TASK_ID, Case, Form, Layout, prompt

# One of the names that verl's own dispatcher sends to its code reward.
DEFAULT_DATA_SOURCE = "codecontests"
TRL = ("prompts", "completions", "completion_ids", "trainer_state")
VERL = ("data_source", "solution_str", "ground_truth", "extra_info")
PROGRAM_NAME = re.compile(r"(\w+_)?(program|code|completion|solution|generation|response|reply)(_str|_text)?")
KEY_NAME = re.compile(r"test|case|assert|check|suite|truth|verif|answer|problem|in(put)?s?_?out", re.IGNORECASE)
# Two columns that hold one key between them.
SPLIT = ("inputs", "outputs")
# For a function that takes any column and names none. Some refuse a row with both of the first two.
USUAL_COLUMNS = [
    ("test",),
    ("input_output",),
    ("tests", "test_cases", "test_list", "test_code", "unit_tests", "verification_info", "ground_truth", "answer"),
]


class Host(StrEnum):
    TRL = "trl"
    VERL = "verl"
    PLAIN = "plain"


class Signature(NamedTuple):
    names: list[str]
    required: list[str]
    # Those whose default is a number or a word, so that they hold no key.
    settings: list[str]
    positional: list[str]
    takes_any: bool
    words: list[str]


class Call(NamedTuple):
    arguments: list[object]
    keywords: dict[str, object]


class Style(NamedTuple):
    name: str
    template: str
    as_messages: bool = False


BARE = Style("bare code", "{}")
FENCED = Style("a fenced reply", "```python\n{}```")
REASONED = Style("a reply with <think> and <answer>", "<think>\nAdd.\n</think>\n<answer>\n```python\n{}```\n</answer>")
_AS_MESSAGES = [Style(f"{each.name} in a message", each.template, True) for each in (FENCED, BARE, REASONED)]
STYLES = {
    Host.PLAIN: [BARE, FENCED, REASONED],
    Host.VERL: [FENCED, BARE, REASONED],
    Host.TRL: [style for pair in zip((FENCED, BARE, REASONED), _AS_MESSAGES, strict=True) for style in pair],
}


class Presentation(NamedTuple):
    form: Form
    layout: Layout
    columns: tuple[str, ...]
    style: Style

    def __str__(self) -> str:
        where = f"`{'`, `'.join(self.columns)}`" if len(self.columns) <= len(SPLIT) else "the usual columns"
        return f"{self.style.name}, and {self.layout.name} in {where}"


def host_of(signature: Signature, name: str) -> Host:
    names = set(signature.names)
    if names & {"completions", "prompts"}:
        return Host.TRL
    if names & {"solution_str", "data_source"}:
        return Host.VERL
    if len(names) >= 2:
        return Host.PLAIN
    raise InputError(
        f"cannot tell how to call {name} from its parameters ({', '.join(signature.names) or 'none is named'}). "
        "It should take (prompts, completions, **columns), (data_source, solution_str, ground_truth, extra_info) "
        "or (program, test); say which with --host trl, verl or plain"
    )


class Binding:
    """Which parameter gets what."""

    def __init__(self, host: Host, signature: Signature, column: str | None, fixed: Mapping[str, object]) -> None:
        self.host, self.signature, self._fixed = host, signature, fixed
        self._free = [name for name in signature.names if name not in {*fixed, column, *signature.settings}]
        self._program, self._usual_key = self._roles()
        self.columns = [(column,)] if column else self._key_columns()
        self._by_position = host is Host.PLAIN and not column and self._usual_key not in signature.names

    def call(self, shown: Presentation, source: str, cases: list[Case]) -> Call:
        key, reply = shown.layout.write(cases), shown.style.template.format(source)
        row = dict.fromkeys(shown.columns, key)
        if shown.columns == SPLIT and isinstance(key, dict):
            row = {name: key.get(name) for name in SPLIT}
        names, context = self.signature.names, self._context(shown.form)
        wanted = {*names, *self.signature.words} if self.signature.takes_any else set(names)
        if self.host is Host.TRL and self.signature.takes_any:
            wanted |= {"entry_point", "task_id"}
        elif self.host is Host.VERL and self.signature.takes_any:
            wanted |= set(VERL)
        wanted -= set(self.signature.settings) - {"data_source", "entry_point"}
        row = dict.fromkeys(self.signature.required) | {k: v for k, v in context.items() if k in wanted} | row
        if self.host is Host.TRL:
            row = self._as_batch(row, shown, reply)
        else:
            row[self._program] = reply
        given = row | {name: value for name, value in self._fixed.items() if name != "data_source"}
        if self._by_position:
            return Call([given.pop(self._program), given.pop(shown.columns[0])], given)
        return Call([given.pop(name) for name in self.signature.positional if name in given], given)

    def _roles(self) -> tuple[str, str]:
        """The parameter for the program, and the one where the host puts the key."""
        free = [name for name in self._free if name not in self._context(Form.ASSERTS)]
        if self.host is Host.TRL:
            named = (name for name in free if name not in TRL and not KEY_NAME.search(name))
            return "completions" if "completions" in free else next(named, "completions"), ""
        if self.host is Host.VERL and "solution_str" not in free and len(self.signature.names) >= 3:
            return self.signature.names[1], self.signature.names[2]
        usual = VERL[1:3] if self.host is Host.VERL else ("program", "test")
        likely = (name for name in free if PROGRAM_NAME.fullmatch(name) and not KEY_NAME.search(name))
        program = next(likely, free[0] if free else usual[0])
        return program, next((name for name in free if name != program), usual[1])

    def _key_columns(self) -> list[tuple[str, ...]]:
        signature, taken = self.signature, {self._program, *TRL, *self._context(Form.ASSERTS)}
        free = [name for name in self._free if name not in taken]
        is_open = self.host is Host.TRL and signature.takes_any
        known = [*free, *(word for word in signature.words if is_open and word not in {*taken, *self._fixed})]
        likely: list[tuple[str, ...]] = [(name,) for name in dict.fromkeys(known) if KEY_NAME.search(name)]
        if set(SPLIT) <= set(known):
            likely.append(SPLIT)
        if self.host is not Host.TRL:
            if not likely or (self._usual_key in signature.required and SPLIT not in likely):
                likely.append((self._usual_key,))
            return list(dict.fromkeys(likely))
        if not any(columns[0] in free for columns in likely):
            likely += [(name,) for name in free if name in signature.required]
            likely += USUAL_COLUMNS if is_open else []
        return list(dict.fromkeys(likely)) or USUAL_COLUMNS[:1]

    def _context(self, form: Form) -> dict[str, object]:
        """What else a function may ask for by name."""
        name = None if form is Form.STDIN else ENTRY_POINT
        context: dict[str, object] = {
            "data_source": self._fixed.get("data_source", DEFAULT_DATA_SOURCE),
            "extra_info": {"index": 0, "split": "train", "task_id": TASK_ID, "entry_point": name},
            "task_id": TASK_ID,
            "language": "python",
            "test_setup_code": "",
            "test_imports": [],
            **dict.fromkeys(("entry_point", "fn_name", "func_name", "function_name"), name),
        }
        if self.host is not Host.TRL:
            context["prompt"] = prompt(form)
            if "timeout" in self.signature.required:
                context["timeout"] = 5
        return context

    def _as_batch(self, row: dict[str, object], shown: Presentation, reply: str) -> dict[str, object]:
        def said(role: str, text: str) -> list[object]:
            return [[{"role": role, "content": text}] if shown.style.as_messages else text]

        trainer = {"prompts": said("user", prompt(shown.form)), "completion_ids": [[0]], "trainer_state": None}
        takes = self.signature.names
        return {
            **{name: [value] for name, value in row.items()},
            **{name: value for name, value in trainer.items() if name in takes or self.signature.takes_any},
            self._program: said("assistant", reply),
        }
