"""Tasks, suites and programs, as they are once a data set has been read and checked."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from keyvet._core.decisions import PersonsDecision
from keyvet._core.pair_rules import Rules
from keyvet._core.texts import Text
from keyvet._core.toolchains import Toolchain

PYTHON_NAME = "python"
UNKNOWN_AUTHOR = "(no author)"
Row = dict[str, Any]
Id = str | int
# Starts a contract or a validator. It is in the text, so that it goes wherever that is copied.
MODEL_WRITTEN = "# model-written"
# In place of the JSON of a reference's result that cannot be written.
NO_JSON = ""


class Label(StrEnum):
    """What the user knows about a program from another source."""

    CORRECT = "correct"
    WRONG = "wrong"


class Pairs(Struct, frozen=True):
    """Inputs and their expected outputs, all as text.

    Without `fn_name` they are a program's standard input and output. With it, an input is the JSON of a list of
    arguments and an output is the JSON of the result. With no `outputs`, the reference gives them.
    """

    inputs: list[str]
    outputs: list[str] | None
    fn_name: str | None = None


class ProgramInput(Struct, frozen=True, array_like=True):
    """All that one run of a program is given: its standard input, its arguments, and the files in its folder."""

    stdin: Text
    arguments: tuple[str, ...] = ()
    files: tuple[tuple[str, Text], ...] = ()


class FileCase(Struct, frozen=True):
    """One test of a problem package, named by its path under `data/`.

    `validator_arguments` are given by the name of the input validator, where an empty name stands for all.
    """

    name: str
    given: ProgramInput
    answer: Text
    checker_arguments: tuple[str, ...] = ()
    validator_arguments: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def texts(self) -> list[Text]:
        return [self.given.stdin, self.answer, *(text for _, text in self.given.files)]


class FileCases(Struct, frozen=True):
    """The tests of a problem package, in the order in which they run."""

    cases: tuple[FileCase, ...]


class Suite(Struct, frozen=True):
    """One suite of a task. It is source code in `test`, or else `pairs` or `files`, with `test` left empty."""

    suite_id: Id
    test: str
    author: str | None = None
    position: int = 0
    pairs: Pairs | None = None
    files: FileCases | None = None

    @property
    def is_for_scripts(self) -> bool:
        """Whether its programs read standard input, and so may be in any language."""
        return self.files is not None or (self.pairs is not None and self.pairs.fn_name is None)


class CodeFile(Struct, frozen=True, array_like=True):
    """One file of a program, named by its path within the program's folder."""

    name: str
    data: bytes
    is_executable: bool = False


class Code(Struct, frozen=True):
    """A program as it is built and run.

    One that came as files has those in `files`, and `source` is then only their text, for reading. `entry` names its
    main file or class, if that has to be said. `included` are files that its task adds, which replace its own.
    """

    source: str
    language: str = PYTHON_NAME
    files: tuple[CodeFile, ...] = ()
    entry: str = ""
    included: tuple[CodeFile, ...] = ()
    # Whether it is made to give the values that a person has decided on, whatever it would give by itself.
    follows_decisions: bool = False


class Judge(Struct, frozen=True):
    """A checker or an input validator that is a whole program, and answers by its exit status."""

    name: str
    code: Code
    # Whether it is known to follow Kattis's convention. Otherwise it may follow testlib's.
    is_kattis: bool = False


class Program(Struct, frozen=True):
    """One solution to a task."""

    program_id: Id
    source: str
    author: str | None = None
    label: Label | None = None
    # Unchecked, since only `score` reads it.
    date: str | None = None
    language: str = PYTHON_NAME
    files: tuple[CodeFile, ...] = ()
    entry: str = ""
    follows_decisions: bool = False

    @property
    def code(self) -> Code:
        return Code(self.source, self.language, self.files, self.entry, follows_decisions=self.follows_decisions)


class Rollout(Struct, frozen=True):
    """A program that a policy wrote. Those of one task that have no `group_id` are one group."""

    program: Program
    group_id: Id | None = None


class Package(Struct, frozen=True):
    """What a problem package says besides its tests and its programs."""

    folder: str
    is_legacy: bool
    # The time limit is the slowest accepted time, multiplied and then rounded up to a multiple of the resolution.
    time_multiplier: float
    time_resolution: float
    output_mb: float
    # The files that are added to each submission, by its language. An empty name stands for all the others.
    included: dict[str, tuple[CodeFile, ...]] = {}
    # The checker's arguments for a test that is not the package's own.
    checker_arguments: tuple[str, ...] = ()
    # The limit for each language, where an audit has stated those.
    time_limits: dict[str, float] = {}
    # A test with no input, which has the name and the settings of the group that new tests go in.
    new_test: FileCase | None = None


class Task(Struct, frozen=True):
    """A problem to solve, with its suites, its programs, and whatever it brings to judge them by."""

    task_id: Id
    prompt: str = ""
    entry_point: str | None = None
    canonical: Program | None = None
    contract: str = ""
    atol: float = 0.0
    suites: list[Suite] = []
    programs: list[Program] = []
    # Programs that judge an output, and that say whether an input is allowed.
    checker: str = ""
    validator: str = ""
    # What the layout says of the task, for the audit to pass on.
    notes: list[str] = []
    rules: Rules = Rules()

    # The languages that a program which names none may be in. Empty means any.
    languages: tuple[str, ...] = ()
    # The limit for a program that reads standard input, or 0. keyvet's own Python is held to it only if asked.
    memory_limit_mb: float = 0.0
    memory_binds_python: bool = False
    # The checkers and validators that are whole programs. Each of them must approve.
    checkers: list[Judge] = []
    validators: list[Judge] = []
    # The correct programs whose times set the time limit, if the task states none.
    timed: list[Code] = []
    package: Package | None = None
    # The user's own toolchains, which travel with the task to wherever it is run.
    toolchains: tuple[Toolchain, ...] = ()
    decisions: list[PersonsDecision] = []

    @property
    def has_checker(self) -> bool:
        return bool(self.checker or self.checkers)

    @property
    def is_contest(self) -> bool:
        """Whether it is a problem package, or has a program in another language than Python."""
        return bool(self.package) or any(program.language != PYTHON_NAME for program in self.programs)

    @property
    def has_model_written_rule(self) -> bool:
        return any(rule.startswith(MODEL_WRITTEN) for rule in (self.contract, self.validator))
