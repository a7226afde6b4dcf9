"""Python, as a `Language`."""

import re
from collections.abc import Iterable, Sequence

from keyvet._core.cache import Cache
from keyvet._core.edits import Edit
from keyvet._core.plans import Plan
from keyvet._core.run_options import Variant
from keyvet._core.tasks import PYTHON_NAME, Code
from keyvet._core.texts import TextStore
from keyvet._languages.coverage import Coverage
from keyvet._languages.protocols import Language, ProgramFacts, Runner, TargetedRerun, Tracer
from keyvet._languages.python.libraries import install_stamps
from keyvet._languages.python.programs import reruns
from keyvet._languages.python.programs.fingerprint import fingerprint_of
from keyvet._languages.python.programs.inspection import constants_in
from keyvet._languages.python.programs.mutations import mutations_of
from keyvet._languages.python.programs.python2 import as_python_2
from keyvet._languages.python.programs.static_analysis import analysis_of
from keyvet._languages.python.runner.coverage import CoverageRunner
from keyvet._languages.python.runner.script import PythonRunner
from keyvet._languages.python.runner.tracing import PythonTracer
from keyvet._languages.toolchains.definitions import CPYTHON
from keyvet._sandbox.sandbox import Sandbox

# Signs that a program needs something of the system which the sandbox might deny.
_SYSTEM_WORDS = re.compile(r"\b(subprocess|multiprocessing|socket|urllib|http|fork|system)\b|/(dev|etc|proc|tmp|usr)/")


class Python(Language):
    """keyvet's own Python, or the one that `--python` names. It has every optional ability."""

    name = PYTHON_NAME
    slowness = CPYTHON.slowness

    def fingerprint(self, source: str, entry_point: str | None) -> str:
        return fingerprint_of(source, entry_point)

    def prepare(self, code: Code, sandbox: Sandbox, texts: TextStore) -> Runner:
        return PythonRunner(code.source, sandbox, texts)

    def facts(self, source: str) -> ProgramFacts:
        analysis = analysis_of(source)
        return ProgramFacts(
            missing_library=_missing_library(source, analysis.packages),
            is_self_contained=not (analysis.packages or _SYSTEM_WORDS.search(source)),
            is_stateless=analysis.stateless,
            reads_fixed_clock=reruns.reads_compiled_clock(source),
        )

    def reruns(self, source: str, plan: Plan) -> Sequence[Variant]:
        return reruns.standard_reruns(source, plan)

    def targeted_reruns(self, source: str, plan: Plan) -> Iterable[TargetedRerun]:
        return reruns.targeted_reruns(source, plan)

    def other_versions(self, source: str) -> dict[str, str]:
        older = as_python_2(source)
        if not older:
            return {}
        return {"Python 2": older}

    def mutations(self, source: str, entry_point: str | None) -> list[Edit]:
        return mutations_of(source, entry_point)

    def constants(self, source: str) -> list[object]:
        return constants_in(source)

    def coverage(self, sandbox: Sandbox, cache: Cache) -> Coverage:
        return CoverageRunner(sandbox, cache)

    def tracer(self, code: Code, sandbox: Sandbox, texts: TextStore) -> Tracer | None:
        if len(code.files) > 1 or code.included:  # only one file can be metered
            return None
        return PythonTracer(code.source, sandbox, texts)


PYTHON = Python()


def _missing_library(source: str, packages: tuple[str, ...]) -> str:
    """The first of a program's packages that is not installed, or "".

    One counts even if it is imported only when a function is called, unless the program might catch the error.
    """
    if "except" in source:
        return ""
    for name, stamp in zip(packages, install_stamps(packages), strict=True):
        if stamp is None:
            return name
    return ""
