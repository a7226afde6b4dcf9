"""What keyvet needs of a programming language, and of a judge of outputs.

A `Language` knows about the text of programs, and prepares each into a `Runner`, which runs it on one standard input at
a time. A `Checker` says whether an output is right. With these, `grade` and `audit` work on input and output pairs: the
caching, the time limits, the comparing and the repairs are the same for every language. Calls of functions and suites
of source code are Python's alone, and do not pass through a `Runner`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from keyvet._core.cache import Cache
from keyvet._core.diagnoses import Instability
from keyvet._core.edits import Edit
from keyvet._core.limits import Limits
from keyvet._core.observations import Outcome
from keyvet._core.plans import Plan
from keyvet._core.run_options import SECOND, Variant
from keyvet._core.tasks import Code, ProgramInput
from keyvet._core.texts import Text, TextStore
from keyvet._languages.coverage import Coverage
from keyvet._sandbox.sandbox import Sandbox


class Runner(Protocol):
    """One program, ready to be run on standard inputs.

    The program is untrusted, so it must only ever run in the sandbox. Whatever it does is an `Outcome`. Raise
    `SandboxError` for a fault of the sandbox, and `Unavailable` if this machine cannot run the language. Neither counts
    against the program. The caller caches outcomes, so a runner need not.
    """

    # Whatever on this machine decides the outcomes, such as the compiler's version. Its `ascii()` goes into the keys
    # of the cache, where it also tells one language from another.
    environment: object

    def build(self) -> Outcome:
        """RETURNED if the program can be run, or else SYNTAX_ERROR with the first error as its value.

        It is called before each suite, so keep the result of any slow work.
        """

    def run(self, given: ProgramInput, limits: Limits, variant: Variant) -> Outcome:
        """Run the program once, in a fresh process, with `limits` for this one run.

        If it ends well, give RETURNED with its CPU seconds and all that it printed, as `TextStore.keep` and then
        `encoding.encode_text` give that. Otherwise give TIMEOUT, MEMORY, OVERSIZED or QUOTA, or CRASHED with a few
        words such as "exited with status 1". Of the `variant`, apply what means something in the language.
        """


class Trace(NamedTuple):
    """What one run of a program did. The same program and input give the same trace."""

    # Each stands for a branch of the program's own code, with how often it was taken: 1, 2, 3, 4 to 7, 8 to 15, ...
    features: frozenset[int]
    # A count of the work done, which can be compared only between runs of one program.
    steps: int


class Tracer(Protocol):
    """One program, ready to be run with coverage in the sandbox. It is built for that on its first run."""

    def run(self, given: ProgramInput, limits: Limits) -> Trace | None:
        """None if the program did not end well, went over the limits, or cannot be built with coverage.

        A traced program is several times slower than a plain one. It can forge its trace, so that may only steer a
        search. As with a `Runner`, a fault of the sandbox or of the toolchain is raised.
        """


class ProgramFacts(NamedTuple):
    """What the text of a program shows. The defaults claim nothing, which costs only some more runs."""

    # A library that it cannot do without, and that this machine lacks.
    missing_library: str = ""
    # It needs no library, and nothing of the system that the sandbox might deny.
    is_self_contained: bool = False
    # No call of it can affect a later one.
    is_stateless: bool = False
    # It reads a clock that a `Variant` cannot set ahead, so no rerun can show that a result depends on the date.
    reads_fixed_clock: bool = False


class TargetedRerun(NamedTuple):
    """A rerun of a program that changes one thing, such as the date, to see whether a result depends on it."""

    source: str
    variant: Variant
    # What it means if the result changes.
    instability: Instability
    # It only keeps a new value from being written, and has no say on a case that passes as it is.
    for_new_values: bool = False


class Language(ABC):
    """A programming language. Most need only a toolchain. For any other, subclass this and list it in `registry`.

    The two abstract methods are all that `grade` and `audit` need. The others have safe defaults: the first group
    makes an audit more careful, and the second is for `harden`. No method may run a program outside the sandbox, or
    raise because a program is malformed.
    """

    # In lower case, as a code fence would have it.
    name: str
    # How many times as long as C++ a fair program may need.
    slowness: float = 1.0

    @abstractmethod
    def fingerprint(self, source: str, entry_point: str | None) -> str:
        """A hexadecimal digest that is the same for copies of a program, however they are laid out or commented.

        Copies count as one witness. The digest also decides which programs are held out, so it must never change.
        """

    @abstractmethod
    def prepare(self, code: Code, sandbox: Sandbox, texts: TextStore) -> Runner:
        """A runner for the program. This must be quick, so leave compiling to `Runner.build`."""

    def why_unavailable(self) -> str:
        """What this machine lacks to run the language, or nothing."""
        return ""

    # For a more careful audit.

    def facts(self, source: str) -> ProgramFacts:
        """What the text of the program shows."""
        return ProgramFacts()

    def reruns(self, source: str, plan: Plan) -> Sequence[Variant]:
        """The conditions under which a trusted program runs every case again, to show results that vary."""
        return (SECOND,)

    def targeted_reruns(self, source: str, plan: Plan) -> Iterable[TargetedRerun]:
        """Further reruns that the text gives a reason for, such as on other dates for a program that reads a clock."""
        return ()

    def other_versions(self, source: str) -> dict[str, str]:
        """The program as other versions of the language would run it, by their names. An old key may rest on one."""
        return {}

    # For searching out new inputs.

    def mutations(self, source: str, entry_point: str | None) -> list[Edit]:
        """Small mistakes that could be made in the program, in a fixed order. Each edit alone makes a mutant."""
        return []

    def constants(self, source: str) -> list[object]:
        """The numbers and texts in the program's logic, near which new inputs are tried."""
        return []

    def coverage(self, sandbox: Sandbox, cache: Cache) -> Coverage | None:
        """A way to run programs with coverage, without which there is no search."""
        return None

    def tracer(self, code: Code, sandbox: Sandbox, texts: TextStore) -> Tracer | None:
        """A way to run the program on a standard input with coverage, if the language has one. This must be quick."""
        return None


class TextChecker(ABC):
    """A contest's judge of printed outputs. It reads them from where they are stored, so they may be of any size."""

    @abstractmethod
    def objection(self, given: Text, answer: Text, output: Text, arguments: Sequence[str]) -> str | None:
        """None if the output is right. Otherwise it is what the judge said, which may be nothing."""

    def fault(self, samples: Sequence[tuple[Text, Text]], arguments: Sequence[str]) -> str:
        """Why it cannot be used, or nothing. `samples` are some inputs with their answers, to try it on."""
        return ""


class Checker(Protocol):
    """Says whether an output is right. `RulesChecker` compares it, and `ProgramChecker` asks the task's own program."""

    def accepts(self, given: str, expected: bytes, output: bytes) -> bool:
        """`given` is the input as its suite holds it. The other two are encoded values, which are text for a script.

        An untrusted program made `output`, so it may be anything. What cannot be read is wrong, and never an error.
        """
