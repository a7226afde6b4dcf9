"""Python's runner for programs that read standard input and write standard output."""

import io
import re
from typing import NamedTuple

from keyvet._core.limits import Limits, in_bytes
from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._core.run_options import Variant
from keyvet._core.tasks import ProgramInput
from keyvet._core.texts import TextStore
from keyvet._languages.python.libraries import install_stamps
from keyvet._languages.python.programs.static_analysis import analysis_of, code_to_send, is_repeatable_script
from keyvet._languages.python.runner.encoding import encode, encode_text, raised_in
from keyvet._languages.python.runner.messages import import_budget, needs_extras, program_job, seconds_to_wait
from keyvet._sandbox.child import Child, ChildStopped, TimeBudget
from keyvet._sandbox.sandbox import Sandbox

# What has Python run a program's code as its objects are freed.
_FINALIZERS = re.compile(r"__del__|weakref")


class Printed(NamedTuple):
    """All that a script which ended well has printed, and the CPU time that it took."""

    output: bytes
    seconds: float


class PythonRunner:
    """Runs a script in a fresh fork of the warm interpreter for each input, or in one fork if that is the same."""

    def __init__(self, source: str, sandbox: Sandbox, texts: TextStore) -> None:
        self._texts = texts
        self._source = source
        self._sandbox = sandbox
        self._analysis = analysis_of(source)
        self.environment: object = install_stamps(self._analysis.packages)

    def build(self) -> Outcome:
        if self._analysis.syntax_error:
            return Outcome(OutcomeKind.SYNTAX_ERROR, self._analysis.syntax_error.encode(errors="replace"))
        return Outcome(OutcomeKind.RETURNED)

    def run(self, given: ProgramInput, limits: Limits, variant: Variant) -> Outcome:
        ended = self.execute(given, limits, variant)
        if isinstance(ended, Outcome):
            return ended
        return Outcome(OutcomeKind.RETURNED, encode_text(self._texts.keep(io.BytesIO(ended.output))), ended.seconds)

    def execute(
        self, given: ProgramInput, limits: Limits, variant: Variant, code: bytes | str = ""
    ) -> Printed | Outcome:
        """Run the script, or `code` in its place. It gives an `Outcome` only for a failure."""
        repeats = not code and is_repeatable_script(self._source)
        kept = self._sandbox.take_kept((self._source, limits, variant)) if repeats else None
        if kept:
            ended = self._execute_in(kept, given, limits, variant, code, repeats)
            # Only a fresh process can show that a crash, or a lack of memory, is the program's own.
            if isinstance(ended, Printed) or ended.kind is OutcomeKind.TIMEOUT:
                return ended
        return self._execute_in(None, given, limits, variant, code, repeats)

    def _execute_in(
        self,
        kept: Child | None,
        given: ProgramInput,
        limits: Limits,
        variant: Variant,
        code: bytes | str,
        repeats: bool,
    ) -> Printed | Outcome:
        child = kept or self._sandbox.start_child(
            variant.hash_seed, with_extras=needs_extras(self._source), is_script=True, packages=self._analysis.packages
        )
        try:
            stdin = self._texts.read(given.stdin)
            if kept:
                child.send(stdin)
            else:
                ending = {"repeats": repeats, "has_finalizers": bool(_FINALIZERS.search(self._source))}
                code = code or code_to_send(self._source)
                child.send(program_job("script", self._source, limits, variant, code=code, **ending), stdin)
                child.receive(import_budget())
            budget = TimeBudget(*seconds_to_wait(self._source, limits))
            output, error_record, report = child.read_to_end(budget, in_bytes(limits.output_mb), repeats)
        except ChildStopped as stopped:
            return stopped.outcome
        finally:
            if child.is_waiting:
                self._sandbox.keep((self._source, limits, variant), child)
            else:
                child.close()
        if report.exit_code == 0:
            return Printed(output, report.cpu_seconds)
        raised = Outcome(OutcomeKind.RAISED, error_record or encode(["SystemExit", str(report.exit_code), True]))
        if raised_in(raised).name == "MemoryError":
            return Outcome(OutcomeKind.MEMORY)
        return raised
