"""The protocols by which each kind of suite is changed: an audit repairs its cases, and hardening writes new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from keyvet._core.diagnoses import Finding
from keyvet._core.edits import Edit
from keyvet._core.plans import Plan, Removed, Step
from keyvet._core.tasks import FileCases, Pairs, Program, Row


class SuiteEditor(Protocol):
    """Makes and applies the edits that repair one suite.

    Only the editor knows what the span of an edit refers to. A *turn* is one execution of a case, such as one pass of a
    loop, and each turn has a `Finding` of its own.
    """

    def new_values(self, turns: Mapping[Step, list[Finding]], atol: float) -> dict[Finding, list[Edit]]:
        """The edits that put the panel's value in place, for each turn with a wrong value that can be mended."""

    def tolerances(
        self, turns: list[Finding], rewritten: list[Edit], panel: list[Program], atol: float
    ) -> dict[Finding, list[Edit]]:
        """The edits that loosen the sound turns of one case, where they demand one rounding of a float."""

    def with_leftovers(self, removed: Removed) -> Removed:
        """Extend the removals to the set-up that served only the removed cases."""

    def all_edits(self, removed: Removed, values: list[Edit]) -> list[Edit]:
        """The whole repair, in order: the removals, the edits to `values`, and whatever else those need."""

    def edited(self, edits: list[Edit]) -> str | Pairs | FileCases:
        """The suite after the edits."""

    def as_row(self, edits: list[Edit], is_proven: bool) -> Row:
        """The fields of `suites.jsonl` that hold the edited suite and list the edits."""

    def stale_texts(self, finding: Finding, edits: list[Edit]) -> list[str]:
        """The names, comments and messages that still mention the value which these edits replace."""


class NewCase(NamedTuple):
    """A case to add: an input as a suite would hold it, and the encoded result or else the exception's name.

    Any of the `others` will do in place of the result.
    """

    input: str
    expected: bytes
    raises: bool = False
    others: tuple[bytes, ...] = ()


class Draft(NamedTuple):
    """A newly written suite, with the first and last line of each new case."""

    suite: str | Pairs
    lines: list[tuple[int, int]]


class SuiteWriter(Protocol):
    """Writes new cases in the style of a task's own suites."""

    @property
    def keeps_large_inputs(self) -> bool:
        """Whether an input that is too long to read still has a place in the suite."""

    @property
    def compares_whole_results(self) -> bool:
        """False if a case looks at a result through a view, such as its sorted items."""

    def can_write(self, case: NewCase) -> bool: ...

    def passes(self, case: NewCase, result: bytes) -> bool:
        """Whether an encoded result would pass the case, once it is written."""

    def write(self, cases: list[NewCase], carried: Plan | None = None) -> Draft:
        """Write a suite of these cases. A `carried` suite is kept whole, and the new cases go after its own."""


@dataclass
class Demands:
    """What a suite demands of results, compared with plain cases that each have an input and an expected value."""

    # Several results may be right, so one that the panel agrees on would be too much to demand.
    is_open: bool = False
    # It checks something that a plain case does not, such as a type or an argument.
    says_more: bool = False
    # The requests whose expected results it states.
    stated: set[bytes] = field(default_factory=set)
