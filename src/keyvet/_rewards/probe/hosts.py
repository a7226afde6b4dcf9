"""Tell from its signature how a reward function is called, and put a program and a key into its arguments.

A host is a calling convention: TRL's, verl's, or a plain `f(program, test)`. The host is found from the names of the
parameters, and so is the one that takes the program. The key's place is less sure, so `ArgumentBinder` lists the
likely columns, and calibration tries them in turn.
"""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._rewards.probe.keys import ENTRY_POINT, TASK_ID, KeyLayout, Numbers, TaskForm, prompt

# One of the names that verl's own dispatcher sends to its code reward.
DEFAULT_DATA_SOURCE = "codecontests"
TRL_PARAMETERS = ("prompts", "completions", "completion_ids", "trainer_state")
VERL_PARAMETERS = ("data_source", "solution_str", "ground_truth", "extra_info")
PROGRAM_NAME = re.compile(r"(\w+_)?(program|code|completion|solution|generation|response|reply)(_str|_text)?")
KEY_NAME = re.compile(r"test|case|assert|check|suite|truth|verif|answer|problem|in(put)?s?_?out", re.IGNORECASE)
# Two columns that hold one key between them.
SPLIT_COLUMNS = ("inputs", "outputs")
# For a function that takes any column and names none. Some refuse a row with both of the first two.
USUAL_COLUMNS = [
    ("test",),
    ("input_output",),
    ("tests", "test_cases", "test_list", "test_code", "unit_tests", "verification_info", "ground_truth", "answer"),
]


class Host(StrEnum):
    """The convention by which a reward function is called."""

    TRL = "trl"
    VERL = "verl"
    PLAIN = "plain"


class RewardSignature(NamedTuple):
    """The parameters of a reward function."""

    names: list[str]
    required: list[str]
    # The parameters whose default is a number or a word, and which therefore do not take the answer key.
    settings: list[str]
    positional_only: list[str]
    takes_any_keyword: bool
    # The strings in its code that could be the names of columns.
    words: list[str]


class CallArguments(Struct, frozen=True):
    """The positional and keyword arguments of one call."""

    arguments: list[Any]
    keywords: dict[str, Any]


class ReplyStyle(NamedTuple):
    """One way in which a model's reply holds a program."""

    name: str
    template: str
    as_messages: bool = False


BARE = ReplyStyle("bare code", "{}")
FENCED = ReplyStyle("a fenced reply", "```python\n{}```")
REASONED = ReplyStyle(
    "a reply with <think> and <answer>", "<think>\nAdd.\n</think>\n<answer>\n```python\n{}```\n</answer>"
)


def _in_message(style: ReplyStyle) -> ReplyStyle:
    return ReplyStyle(f"{style.name} in a message", style.template, as_messages=True)


# The likeliest first.
REPLY_STYLES = {
    Host.PLAIN: [BARE, FENCED, REASONED],
    Host.VERL: [FENCED, BARE, REASONED],
    Host.TRL: [FENCED, _in_message(FENCED), BARE, _in_message(BARE), REASONED, _in_message(REASONED)],
}


class Presentation(NamedTuple):
    """One way to give the task to a function: its form, the layout and columns of its key, and the reply's style."""

    form: TaskForm
    layout: KeyLayout
    columns: tuple[str, ...]
    style: ReplyStyle

    def __str__(self) -> str:
        where = "the usual columns"
        if len(self.columns) <= len(SPLIT_COLUMNS):
            where = ", ".join(f"`{column}`" for column in self.columns)
        return f"{self.style.name}, and {self.layout.name} in {where}"


def detect_host(signature: RewardSignature, name: str) -> Host:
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


class ArgumentBinder:
    """Decides which of a function's parameters gets what, and makes the arguments of each call.

    `column` is the user's choice of a place for the key, and `fixed` holds the arguments that the user gives to every
    call. `key_columns` lists the places to try the key in, the likeliest first.
    """

    def __init__(self, host: Host, signature: RewardSignature, column: str | None, fixed: Mapping[str, object]) -> None:
        self.host = host
        self.signature = signature
        self._fixed = fixed
        spoken_for = {*fixed, column, *signature.settings, *self._context(TaskForm.ASSERTS)}
        # The parameters that could take the program or the key.
        self._free = [name for name in signature.names if name not in spoken_for]
        self._program_parameter, self._key_parameter = self._find_parameters()
        self.key_columns = [(column,)] if column else self._find_key_columns()
        self._by_position = host is Host.PLAIN and not column and self._key_parameter not in signature.names

    def bind(self, presentation: Presentation, source: str, cases: list[Numbers]) -> CallArguments:
        """Gives the arguments that ask the function to score this program on these cases."""
        reply = presentation.style.template.format(source)
        row: dict[str, object] = dict.fromkeys(self.signature.required)
        row |= self._context_asked_for(presentation.form)
        row |= _key_by_column(presentation, cases)
        if self.host is Host.TRL:
            row = self._as_batch(row, presentation, reply)
        else:
            row[self._program_parameter] = reply
        row |= {name: value for name, value in self._fixed.items() if name != "data_source"}
        if self._by_position:
            positional = [self._program_parameter, presentation.columns[0]]
        else:
            positional = [name for name in self.signature.positional_only if name in row]
        arguments = [row.pop(name) for name in positional]
        return CallArguments(arguments, row)

    def _find_parameters(self) -> tuple[str, str]:
        """Gives the parameter for the program, and the one where the host puts the key. TRL has none for the key."""
        free = self._free
        names = self.signature.names
        if self.host is Host.TRL:
            others = [name for name in free if name not in TRL_PARAMETERS and not KEY_NAME.search(name)]
            if others and "completions" not in free:
                return others[0], ""
            return "completions", ""
        if self.host is Host.VERL and "solution_str" not in free and len(names) >= 3:
            return names[1], names[2]
        usual_program, usual_key = VERL_PARAMETERS[1:3] if self.host is Host.VERL else ("program", "test")
        likely = [name for name in free if PROGRAM_NAME.fullmatch(name) and not KEY_NAME.search(name)]
        program = [*likely, *free, usual_program][0]
        return program, next((name for name in free if name != program), usual_key)

    def _find_key_columns(self) -> list[tuple[str, ...]]:
        signature = self.signature
        taken = {self._program_parameter, *TRL_PARAMETERS, *self._context(TaskForm.ASSERTS)}
        free = [name for name in self._free if name not in taken]
        takes_any_column = self.host is Host.TRL and signature.takes_any_keyword
        known = list(free)
        if takes_any_column:
            known += [word for word in signature.words if word not in taken and word not in self._fixed]
        likely: list[tuple[str, ...]] = [(name,) for name in known if KEY_NAME.search(name)]
        if set(SPLIT_COLUMNS) <= set(known):
            likely.append(SPLIT_COLUMNS)
        if self.host is not Host.TRL:
            if not likely or (self._key_parameter in signature.required and SPLIT_COLUMNS not in likely):
                likely.append((self._key_parameter,))
        elif not any(columns[0] in free for columns in likely):
            likely += [(name,) for name in free if name in signature.required]
            if takes_any_column:
                likely += USUAL_COLUMNS
        return list(dict.fromkeys(likely)) or USUAL_COLUMNS[:1]

    def _context(self, form: TaskForm) -> dict[str, object]:
        """What a function may ask for by name, besides the program and the key."""
        entry_point = None if form is TaskForm.STDIN else ENTRY_POINT
        context: dict[str, object] = {
            "data_source": self._fixed.get("data_source", DEFAULT_DATA_SOURCE),
            "extra_info": {"index": 0, "split": "train", "task_id": TASK_ID, "entry_point": entry_point},
            "task_id": TASK_ID,
            "language": "python",
            "test_setup_code": "",
            "test_imports": [],
            **dict.fromkeys(("entry_point", "fn_name", "func_name", "function_name"), entry_point),
        }
        if self.host is not Host.TRL:
            context["prompt"] = prompt(form)
            if "timeout" in self.signature.required:
                context["timeout"] = 5
        return context

    def _context_asked_for(self, form: TaskForm) -> dict[str, object]:
        """The part of the context that this function names, or that its host would pass."""
        asked_for = set(self.signature.names)
        if self.signature.takes_any_keyword:
            asked_for.update(self.signature.words)
            if self.host is Host.TRL:
                asked_for.update(("entry_point", "task_id"))
            elif self.host is Host.VERL:
                asked_for.update(VERL_PARAMETERS)
        asked_for -= set(self.signature.settings) - {"data_source", "entry_point"}
        return {name: value for name, value in self._context(form).items() if name in asked_for}

    def _as_batch(self, row: dict[str, object], presentation: Presentation, reply: str) -> dict[str, object]:
        """Gives a row as TRL passes it: as a batch of one, with the trainer's own arguments."""

        def column(role: str, text: str) -> list[object]:
            if presentation.style.as_messages:
                return [[{"role": role, "content": text}]]
            return [text]

        batch: dict[str, object] = {name: [value] for name, value in row.items()}
        trainer = {"prompts": column("user", prompt(presentation.form)), "completion_ids": [[0]], "trainer_state": None}
        for name, value in trainer.items():
            if name in self.signature.names or self.signature.takes_any_keyword:
                batch[name] = value
        batch[self._program_parameter] = column("assistant", reply)
        return batch


def _key_by_column(presentation: Presentation, cases: list[Numbers]) -> dict[str, object]:
    key = presentation.layout.write(cases)
    if presentation.columns == SPLIT_COLUMNS and isinstance(key, dict):
        return {name: key.get(name) for name in SPLIT_COLUMNS}
    return dict.fromkeys(presentation.columns, key)
