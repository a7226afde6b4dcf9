"""What a suite is, whatever it is written in: a plan of steps, some of which are cases that make claims.

There are two kinds of plan. `PairsPlan` is a list of inputs and expected outputs, which a program in any language can
be run on. `PythonPlan` is Python source, and keeps its syntax tree in subclasses of the classes here. Verdicts,
diagnoses and evidence use only what is in this file, and the defaults are those of the plainest suite.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

from keyvet._core.observations import CaseResult, ClaimResult
from keyvet._core.tasks import FileCases, Pairs


class ClaimStyle(Enum):
    """How a claim looks at a result."""

    EQUAL = auto()
    IDENTICAL = auto()
    CLOSE = auto()  # equal within a tolerance of the test's own
    TRUE = auto()
    FALSE = auto()
    PROPERTY = auto()  # anything else: it names no value


class Claim:
    """One thing that a case demands of a result. The plainest is that it equals an expected value."""

    style: ClaimStyle = ClaimStyle.EQUAL

    @property
    def is_blank(self) -> bool:
        """Whether its expected value is left to be filled in."""
        return False

    @property
    def ignores_order(self) -> bool:
        """Whether the items of a result may come in any order."""
        return False


@dataclass
class Check:
    """All that one case demands: its claims, or else an exception."""

    claims: Sequence[Claim] = ()
    # For an expected exception: the classes that it names.
    raises: tuple[str, ...] | None = None
    # Why no program could fail it, if none could.
    why_vacuous: str = ""


# The numbers of steps and rows that are taken out of a suite, each with the reason.
Removed = dict[int, str]


@dataclass(eq=False)
class Step:
    """A part of a suite: a case if it has a `check`, a block if it has `children`, and otherwise set-up."""

    number: int
    # Where it starts in the plan's text, counted from 1.
    line: int
    parent: Self | None = None
    check: Check | None = None
    children: list[Self] = field(default_factory=list)
    # For a case: the earlier steps that its values come from, and the blocks round it.
    support: list[Self] = field(default_factory=list)
    # Whether the program can decide that it is reached, and whether the program can affect it at all.
    conditional: bool = False
    independent: bool = False
    # Whether, through this step, the program can keep a case from being reached, and pass by doing so.
    decides: bool = False

    @property
    def is_setup(self) -> bool:
        return self.check is None and not self.children

    @property
    def holds_case(self) -> bool:
        return self.check is not None or any(child.holds_case for child in self.children)

    @property
    def awaits_error(self) -> bool:
        return self.check is not None and self.check.raises is not None

    @property
    def expects_exception(self) -> bool:
        return self.awaits_error

    @property
    def caught_names(self) -> set[str]:
        """The variables that hold an exception which an earlier step was to catch for this case."""
        return set()

    def ancestors(self) -> Iterator[Self]:
        """The blocks round it, from the innermost outwards."""
        step = self.parent
        while step:
            yield step
            step = step.parent

    def is_gone(self, removed: Removed) -> bool:
        """Whether it is removed, or a block round it is."""
        return self.number in removed or any(outer.number in removed for outer in self.ancestors())


@dataclass(eq=False)
class TableRow(ABC):
    """One set of values for a loop, a parametrized test or a helper. It can be repaired or removed alone."""

    number: int
    # The first loop, test or helper whose names the row gives values to.
    owner: Step
    line: int
    _: KW_ONLY
    # A row of `parametrize` is a case in its own right. It may be marked as expected to fail, or not fit the names.
    is_case: bool = False
    is_excused: bool = False
    is_malformed: bool = False
    # A call that only hands a helper the values of a table's row. Its turns belong to that row.
    is_relay: bool = False
    # It stands for a place in a computed table, which may turn out to have no row there.
    is_computed: bool = False

    @property
    @abstractmethod
    def readers(self) -> Collection[Step]:
        """Every loop, test or helper that it gives values to."""

    @property
    @abstractmethod
    def is_listed(self) -> bool:
        """Whether it is written out as an item of a table."""

    @property
    @abstractmethod
    def is_worked_out(self) -> bool:
        """Whether building it runs code, which may call the program."""

    @abstractmethod
    def waives_exception(self, case: Step) -> bool:
        """Whether it tells a case that expects an exception to expect none this time."""


class TableEntry(ABC):
    """A case as data: a request for the program, and a test of the result that needs no process of its own."""

    __slots__ = ()

    step: int
    request: bytes
    # The expected value as a program would send it, if the case has one.
    encoded: bytes | None

    @property
    def names_value(self) -> bool:
        """Whether `encoded` is a value that the result should be, and not one that it should avoid."""
        return True

    @abstractmethod
    def is_met(self, result: bytes) -> bool | None:
        """Whether an encoded result passes. None if only running the suite itself could say."""

    def is_met_by_huge(self) -> bool | None:
        """As `is_met`, for an outcome that `is_huge`."""
        return None


class UnparsedLines(NamedTuple):
    """A stretch of a suite that does not parse. Prose and code fences are among these, but were never cases."""

    line: int
    text: str
    why: str
    held_a_case: bool


class Plan(ABC):
    """A suite, read into steps. Plans compare by identity, and an executor makes one for each distinct suite."""

    steps: Sequence[Step]
    rows: Mapping[int, TableRow]
    # Its cases in the order that they run, if they are all data.
    table: Sequence[TableEntry] | None
    # The function that it tests, if it names one.
    entry_point: str | None
    # Why it needs to share a process with the program, and why it cannot run at all.
    needs_shared: str = ""
    unsupported: str = ""
    # If it does not parse, the rest of the plan is of the lines that do.
    syntax_error: str = ""

    # What a person calls one line of its text.
    line_noun = "line"
    # Whether it is code, and so could be run in one process with a program.
    can_share_process = False
    # Whether a program reads each input from its standard input, in a fresh process.
    is_for_scripts = False
    # Whether the task's own checker judges the results.
    has_checker = False
    # Whether its expected outputs came as data, and not from code or from a reference.
    has_stored_outputs = False

    @property
    @abstractmethod
    def suite(self) -> str | Pairs | FileCases:
        """What the plan was made from."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The suite as a person reads it in a diff. The lines of steps and rows are lines of this."""

    @abstractmethod
    def source_of(self, part: Step | TableRow) -> str:
        """The text of one step or row."""

    @abstractmethod
    def results_agree(self, case: Step, results: list[bytes], atol: float | None) -> bool:
        """Whether encoded results are one answer to a case. With no `atol`, numbers may not differ at all."""

    @cached_property
    def cases(self) -> Sequence[Step]:
        return [step for step in self.steps if step.check]

    @property
    def graded_entries(self) -> Sequence[TableEntry]:
        """The entries of its table that a program can fail."""
        return self.table or ()

    def is_graded(self, case: Step) -> bool:
        """False for a case that any program would be paid for, as for the `assert True` lines of HumanEval."""
        return not (case.independent or (case.check and case.check.why_vacuous))

    def expectation_of(self, case: Step, claim: Claim) -> str:
        """The text that says what a claim expects, for when no run has shown the value."""
        return self.source_of(case)

    def name_of(self, case: Step) -> str:
        """The name of a case that has one, such as a package's test."""
        return ""

    def checker_message(self, case: Step, result: bytes) -> str:
        """What the task's own checker said of an encoded result that it refused, if anything."""
        return ""

    @property
    def unparsed(self) -> list[UnparsedLines]:
        return []

    @property
    def refused_outputs(self) -> set[int]:
        """The numbers of the cases whose own expected output the task's checker refuses."""
        return set()

    @property
    def may_be_steered(self) -> bool:
        """Whether it has a way round its cases that a program could send it along."""
        return False

    @property
    def may_skip_a_case(self) -> bool:
        """Whether a program can pass without running every case, as with a skipped test or an untaken branch."""
        return False

    @property
    def needs_entry_point(self) -> bool:
        """Whether it has a test, such as `check(candidate)`, that must be handed the function under test."""
        return False

    @property
    def is_contained(self) -> bool:
        """Whether it changes nothing outside its own variables."""
        return True

    @property
    def listens(self) -> bool:
        """Whether it may look at what a function prints."""
        return False

    def needed_libraries(self) -> frozenset[str]:
        """The libraries without which it cannot run."""
        return frozenset()

    def why_may_need_shared(self) -> str:
        """What in the suite might fail a correct program that runs in a separate process, or nothing.

        This guess from the text is used only if the task has no reference to try.
        """
        return self.needs_shared

    def unstated_names(self, text: str) -> list[str]:
        """The names that the suite takes from the program and that the task's text never gives."""
        needed = self._other_names_needed()
        if self.entry_point and not text:
            needed.discard(self.entry_point)
        elif self.entry_point and self.cases:
            needed.add(self.entry_point)
        public = (name for name in needed if name and not name.startswith("__"))
        return sorted(name for name in public if not re.search(rf"\b{re.escape(name)}\b", text))

    def _other_names_needed(self) -> set[str]:
        return set()


SomeClaim = TypeVar("SomeClaim", bound=Claim)


def claims_with_results(claims: Sequence[SomeClaim], result: CaseResult) -> list[tuple[SomeClaim, ClaimResult]]:
    """Each claim of a case, with its result in one run."""
    return list(zip(claims, result.claim_results, strict=False))
