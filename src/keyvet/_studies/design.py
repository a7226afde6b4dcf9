"""A study as its TOML file gives it, with every file that it names."""

import hashlib
import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from keyvet._core.errors import InputError
from keyvet._reporting.depth import LIGHT_FROM, STANDARD_FROM
from keyvet._reporting.manifest import digest_of_file

FORMAT_VERSION = 1
SAMPLING = ("temperature", "top_p", "max_tokens", "seed")

Count = Annotated[int, Meta(ge=1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Name = Annotated[str, Meta(pattern=r"^[^/\n]+$")]


class _Table(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


class Author(_Table, frozen=True, kw_only=True):
    """`reasoning_on` and `reasoning_off` are the fields of a request by which this endpoint is told so."""

    model: Annotated[str, Meta(min_length=1)]
    endpoint: str | None = None
    key_variable: str | None = None
    command: list[str] | None = None
    answers_as: list[str] = []
    reasoning_on: dict[str, Any] = {}
    reasoning_off: dict[str, Any] = {}

    def reasoning_fields(self, arm: "Arm") -> dict[str, Any]:
        return self.reasoning_on if arm.reasoning else self.reasoning_off


class Arm(_Table, frozen=True, kw_only=True):
    name: Name
    reasoning: bool
    temperature: Annotated[float, Meta(ge=0)]
    top_p: Fraction = 1.0
    max_tokens: Count = 4096
    seed: Annotated[int, Meta(ge=0)] | None = None
    extra: dict[str, Any] = {}


class WritingArm(Arm, frozen=True, kw_only=True):
    method: Literal["one_shot", "resampling", "mutation", "feedback", "placebo"]
    rounds: Count = 1
    tests_in_a_round: Count

    @property
    def budget(self) -> int:
        return self.rounds * self.tests_in_a_round


class Class(_Table, frozen=True, kw_only=True):
    name: Name
    predicate: str


class Defect(_Table, frozen=True, kw_only=True):
    """A whole program in `file`, or the reference with `old` replaced by `new`."""

    name: Name
    file: str | None = None
    old: str | None = None
    new: str = ""


class Records(_Table, frozen=True, kw_only=True):
    """Where a record has its input and its label, as dotted paths. Fields in `ignore` do not make a probe distinct."""

    input: str
    label: str
    ignore: list[str] = []


class DepthRules(_Table, frozen=True, kw_only=True):
    light: Fraction = LIGHT_FROM
    standard: Fraction = STANDARD_FROM
    wrong_label_share: Fraction = 0.2


class GainRules(_Table, frozen=True, kw_only=True):
    compare: list[tuple[str, str]]
    keep: Count = 5
    # A bootstrap over fewer is too narrow to trust.
    least_tasks: Annotated[int, Meta(ge=2)] = 20


class ItemSet(_Table, frozen=True, kw_only=True):
    """`rule` is for the author, and `predicate`, an expression in `x`, is the truth. `between` includes both ends."""

    name: Name
    rule: str
    predicate: str
    items: list[int | str] = []
    between: tuple[int, int] | None = None


class Study(_Table, frozen=True, kw_only=True, tag_field="kind"):
    format_version: int = FORMAT_VERSION
    name: str
    author: Author
    runs: Count


class Authoring(Study, frozen=True, kw_only=True, tag="authoring"):
    arms: list[Arm] = msgspec.field(name="arm")
    prompt: str
    reference: str
    entry_point: str
    records: Records | None = None
    classes: list[Class] = msgspec.field(name="class")
    defects: list[Defect] = msgspec.field(name="defect", default_factory=list)
    rules: DepthRules = DepthRules()


class Feedback(Study, frozen=True, kw_only=True, tag="feedback"):
    arms: list[WritingArm] = msgspec.field(name="arm")
    prompt: str
    tasks: str
    programs: str
    rules: GainRules
    seed: int = 0


class Sets(Study, frozen=True, kw_only=True, tag="sets"):
    arms: list[Arm] = msgspec.field(name="arm")
    prompt: str | None = None
    sets: list[ItemSet] = msgspec.field(name="set")
    planted: Count = 2
    seed: int = 0


AnyStudy = Authoring | Feedback | Sets


@dataclass
class Files:
    """Whatever is read through this is pinned. `digests` has the study's own file first."""

    folder: Path
    digests: dict[str, str] = field(default_factory=dict)

    def path(self, name: str) -> Path:
        try:
            self.digests[name] = digest_of_file(self.folder / name)
        except OSError as error:
            raise InputError(f"{self.folder / name}: cannot be read: {error.strerror}") from None
        return self.folder / name

    def text(self, name: str) -> str:
        try:
            return self.path(name).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{self.folder / name}: it is not UTF-8 text") from None

    @property
    def digest(self) -> str:
        return hashlib.sha256(" ".join(self.digests.values()).encode()).hexdigest()


def read_study(path: Path) -> tuple[AnyStudy, Files]:
    files = Files(path.parent)
    try:
        table = tomllib.loads(files.text(path.name))
        if table.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise ValueError(f"its format is {table['format_version']!r:.20}, but this keyvet reads {FORMAT_VERSION}")
        study: AnyStudy = msgspec.convert(table, AnyStudy)
        for arm in study.arms:
            _check_pins(study.author, arm)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from None
    check_names("arm", [arm.name for arm in study.arms])
    return study, files


def _check_pins(author: Author, arm: Arm) -> None:
    """Whatever would make a call differ from what the arm says of it."""
    if author.endpoint and author.command:
        raise ValueError("the author has both an endpoint and a command")
    if author.endpoint and arm.reasoning and not author.reasoning_on:
        raise ValueError("an arm has reasoning on, so the author needs `reasoning_on`, the fields that say so")
    if arm.seed is None and any("{seed}" in word for word in author.command or ()):
        raise ValueError(f"the command has {{seed}}, so the arm {arm.name!r} needs a `seed`")
    reasoning = author.reasoning_fields(arm)
    fields = ["model", "messages", *SAMPLING, *reasoning, *arm.extra]
    if twice := [name for name in fields if fields.count(name) > 1]:
        raise ValueError(f"the arm {arm.name!r} sets {twice[0]!r} twice; `extra` and the reasoning fields may only add")
    try:
        json.dumps([arm.temperature, reasoning, arm.extra], allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError(f"the arm {arm.name!r} has a date, inf or nan, which a request cannot hold") from None


def check_names(kind: str, names: list[str]) -> None:
    if not names:
        raise InputError(f"the study needs at least one [[{kind}]]")
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"the study has two of [[{kind}]] named {repeated!r}")
