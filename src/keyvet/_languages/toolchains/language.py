"""A toolchain, as a `Language`."""

from keyvet._core.edits import Edit
from keyvet._core.errors import Unavailable
from keyvet._core.tasks import Code
from keyvet._core.texts import TextStore
from keyvet._core.toolchains import Toolchain
from keyvet._languages.c_family.constants import constants_in
from keyvet._languages.c_family.mutations import mutations_of
from keyvet._languages.literals import scan_constants
from keyvet._languages.protocols import Language, ProgramFacts, Runner, Tracer
from keyvet._languages.python.language import PYTHON
from keyvet._languages.toolchains.installation import installation_of
from keyvet._languages.toolchains.running import ToolchainRunner
from keyvet._languages.toolchains.tokens import fingerprint_of
from keyvet._languages.toolchains.tracing import ToolchainTracer
from keyvet._sandbox.sandbox import Sandbox


class ToolchainLanguage(Language):
    """A language whose programs are built and run by commands."""

    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain = toolchain
        self.name = toolchain.name
        self.slowness = toolchain.slowness

    @property
    def is_python(self) -> bool:
        return ".py" in self.toolchain.suffixes

    def fingerprint(self, source: str, entry_point: str | None) -> str:
        if self.is_python:  # the same text is one witness, whichever Python runs it
            return PYTHON.fingerprint(source, entry_point)
        return fingerprint_of(source)

    def why_unavailable(self) -> str:
        try:
            installation_of(self.toolchain)
        except Unavailable as error:
            return str(error)
        return ""

    def prepare(self, code: Code, sandbox: Sandbox, texts: TextStore) -> Runner:
        return ToolchainRunner(self.toolchain, code, sandbox, texts)

    def facts(self, source: str) -> ProgramFacts:
        return ProgramFacts(is_self_contained=True)

    def mutations(self, source: str, entry_point: str | None) -> list[Edit]:
        if self.is_python:
            return PYTHON.mutations(source, entry_point)
        return mutations_of(source, self.toolchain.grammar) if self.toolchain.grammar else []

    def constants(self, source: str) -> list[object]:
        if self.is_python:
            return PYTHON.constants(source)
        return constants_in(source, self.toolchain.grammar) if self.toolchain.grammar else scan_constants(source)

    def tracer(self, code: Code, sandbox: Sandbox, texts: TextStore) -> Tracer | None:
        if self.is_python:
            return PYTHON.tracer(code, sandbox, texts)
        if self.toolchain.trace is None:
            return None
        return ToolchainTracer(self.toolchain, self.toolchain.trace, code, sandbox, texts)


class UnknownLanguage(Language):
    """A language for which there is no toolchain. Its programs are listed, and get no verdict."""

    def __init__(self, name: str, why: str) -> None:
        self.name = name
        self._why = why

    def fingerprint(self, source: str, entry_point: str | None) -> str:
        return fingerprint_of(source)

    def why_unavailable(self) -> str:
        return self._why

    def prepare(self, code: Code, sandbox: Sandbox, texts: TextStore) -> Runner:
        raise Unavailable(self._why)

    def facts(self, source: str) -> ProgramFacts:
        return ProgramFacts(is_self_contained=True)
