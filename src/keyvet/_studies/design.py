"""The design of a study, as its TOML file gives it. Each class here is one table of that file."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from keyvet._core.errors import InputError
from keyvet._reporting.assessment import LIGHT_FROM, STANDARD_FROM
from keyvet._studies.freezing import PinnedFiles

FORMAT_VERSION = 1
# The settings of an arm that an endpoint takes under the same names.
SAMPLING = ("temperature", "top_p", "max_tokens", "seed")

Count = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Name = Annotated[str, Meta(pattern=r"^[^/\n]+$")]


class _TomlTable(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """A table that refuses unknown keys, so that a misspelt one is noticed."""


class AuthorConfig(_TomlTable, frozen=True, kw_only=True):
    """The model that is studied, and how to reach it.

    `reasoning_on` and `reasoning_off` are the fields of a request that switch its reasoning on and off. `answers_as`
    lists other names that the server may give the same model.
    """

    model: Annotated[str, Meta(min_length=1)]
    endpoint: str | None = None
    key_variable: str | None = None
    command: list[str] | None = None
    answers_as: list[str] = []
    reasoning_on: dict[str, Any] = {}
    reasoning_off: dict[str, Any] = {}

    def reasoning_fields(self, arm: "Arm") -> dict[str, Any]:
        return self.reasoning_on if arm.reasoning else self.reasoning_off


class Arm(_TomlTable, frozen=True, kw_only=True):
    """One set of sampling settings under which the author is asked."""

    name: Name
    reasoning: bool
    temperature: Annotated[float, Meta(ge=0)]
    top_p: Fraction = 1.0
    max_tokens: Count = 4096
    seed: Annotated[int, Meta(ge=0)] | None = None
    extra: dict[str, Any] = {}


class WritingArm(Arm, frozen=True, kw_only=True):
    """An arm of a study of feedback, which also says how its tests are written and how many."""

    method: Literal["one_shot", "resampling", "mutation", "feedback", "placebo"]
    rounds: Count = 1
    tests_in_a_round: Count

    @property
    def budget(self) -> int:
        return self.rounds * self.tests_in_a_round


class InputClass(_TomlTable, frozen=True, kw_only=True):
    """A class of inputs. `predicate` is a Python expression over the entry point's parameters."""

    name: Name
    predicate: str


class Defect(_TomlTable, frozen=True, kw_only=True):
    """A planted defect: a whole program in `file`, or the reference with `old` replaced by `new`."""

    name: Name
    file: str | None = None
    old: str | None = None
    new: str = ""


class RecordPaths(_TomlTable, frozen=True, kw_only=True):
    """Where a case that is a JSON record has its input and its label, as dotted paths.

    Two inputs that differ only in the fields in `ignore` count as one probe.
    """

    input: str
    label: str
    ignore: list[str] = []


class DepthRules(_TomlTable, frozen=True, kw_only=True):
    """The lower bounds on coverage that earn a class a light or a standard review.

    Its review goes one step deeper if `wrong_label_share` of the runs that reach it label it only wrongly.
    """

    light: Fraction = LIGHT_FROM
    standard: Fraction = STANDARD_FROM
    wrong_label_share: Fraction = 0.2


class GainRules(_TomlTable, frozen=True, kw_only=True):
    """The pairs of arms to compare, and how many of a run's tests to `keep` for scoring."""

    compare: list[tuple[str, str]]
    keep: Count = 5
    # A bootstrap over fewer is too narrow to trust.
    least_tasks: Annotated[int, Meta(ge=2)] = 20


class ItemSet(_TomlTable, frozen=True, kw_only=True):
    """Some items, and a rule that says which are members.

    `rule` is for the author, and `predicate`, an expression in `x`, is the truth. `between` includes both ends.
    """

    name: Name
    rule: str
    predicate: str
    items: list[int | str] = []
    between: tuple[int, int] | None = None


class StudyDesign(_TomlTable, frozen=True, kw_only=True, tag_field="kind"):
    """What every kind of study has."""

    format_version: int = FORMAT_VERSION
    name: str
    author: AuthorConfig
    runs: Count

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class AuthoringDesign(StudyDesign, frozen=True, kw_only=True, tag="authoring"):
    """A study of repeated authoring. Its cases are Python tests, or JSON records if it has `records`."""

    arms: list[Arm] = msgspec.field(name="arm")
    prompt: str
    reference: str
    entry_point: str
    records: RecordPaths | None = None
    classes: list[InputClass] = msgspec.field(name="class")
    defects: list[Defect] = msgspec.field(name="defect", default_factory=list)
    rules: DepthRules = DepthRules()


class FeedbackDesign(StudyDesign, frozen=True, kw_only=True, tag="feedback"):
    """A study of whether feedback helps an author to write tests."""

    arms: list[WritingArm] = msgspec.field(name="arm")
    prompt: str
    tasks: str
    programs: str
    rules: GainRules
    seed: int = 0


class SetsDesign(StudyDesign, frozen=True, kw_only=True, tag="sets"):
    """A study of sets. A faulty key has `planted` extra entries, and as many missing ones."""

    arms: list[Arm] = msgspec.field(name="arm")
    prompt: str | None = None
    sets: list[ItemSet] = msgspec.field(name="set")
    planted: Count = 2
    seed: int = 0


AnyDesign = AuthoringDesign | FeedbackDesign | SetsDesign


def read_design(path: Path) -> tuple[AnyDesign, PinnedFiles]:
    """Read and check a study's file. So far, it is the only one that is pinned."""
    files = PinnedFiles(path.parent)
    try:
        table = tomllib.loads(files.text(path.name))
        if table.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise ValueError(f"its format is {table['format_version']!r:.20}, but this keyvet reads {FORMAT_VERSION}")
        design: AnyDesign = msgspec.convert(table, AnyDesign)
        for arm in design.arms:
            _check_pins(design.author, arm)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from None
    check_names("arm", [arm.name for arm in design.arms])
    return design, files


def _check_pins(author: AuthorConfig, arm: Arm) -> None:
    """Refuse whatever would make a call differ from what the arm says of it."""
    if author.endpoint and author.command:
        raise ValueError("the author has both an endpoint and a command")
    if author.endpoint and arm.reasoning and not author.reasoning_on:
        raise ValueError("an arm has reasoning on, so the author needs `reasoning_on`, the fields that say so")
    if arm.seed is None and any("{seed}" in word for word in author.command or ()):
        raise ValueError(f"the command has {{seed}}, so the arm {arm.name!r} needs a `seed`")
    reasoning = author.reasoning_fields(arm)
    fields = ["model", "messages", *SAMPLING, *reasoning, *arm.extra]
    twice = _first_repeated(fields)
    if twice is not None:
        raise ValueError(f"the arm {arm.name!r} sets {twice!r} twice; `extra` and the reasoning fields may only add")
    try:
        json.dumps([arm.temperature, reasoning, arm.extra], allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError(f"the arm {arm.name!r} has a date, inf or nan, which a request cannot hold") from None


def check_names(table: str, names: list[str]) -> None:
    """Check that an array of tables is not empty, and that no two of them have one name."""
    if not names:
        raise InputError(f"the study needs at least one [[{table}]]")
    repeated = _first_repeated(names)
    if repeated is not None:
        raise InputError(f"the study has two of [[{table}]] named {repeated!r}")


def _first_repeated(names: list[str]) -> str | None:
    return next((name for name in names if names.count(name) > 1), None)
