"""A program that reads standard input and writes standard output. Each input gets a fresh process."""

from collections.abc import Iterable

from keyvet._core.limits import IMPORT_SECONDS, in_bytes
from keyvet._core.observations import Kind, Outcome, decode_outcome, encode_outcome
from keyvet._guest import codec
from keyvet._languages.python.runner.players import REFUSAL
from keyvet._languages.python.runner.session import PythonSession
from keyvet._sandbox.child import Allowance, Ended
from keyvet._sandbox.sandbox import Sandbox, needs_extras


class Script:
    """Takes its source, conditions and stored observations from a subject, which it never starts."""

    def __init__(self, sandbox: Sandbox, subject: PythonSession) -> None:
        self._sandbox = sandbox
        self._subject = subject

    def begin(self) -> Outcome:
        problem = self._subject.traits.syntax_error
        return Outcome(Kind.SYNTAX_ERROR, problem.encode(errors="replace")) if problem else Outcome(Kind.RETURNED)

    def observe(self, question: bytes, likely_next: Iterable[bytes] = ()) -> Outcome:
        shelf = self._subject.shelf
        if (stored := shelf.get(question)) is None:
            [given] = codec.load(question.rpartition(b"\n")[2])
            outcome = self._sandbox.despite_kills(lambda: self._run(given.encode("utf-8", "replace")))
            shelf.put(question, stored := encode_outcome(outcome))
        return decode_outcome(stored)

    def ask(self, question: bytes) -> Outcome | bytes:
        return REFUSAL

    def resume(self, message: bytes) -> Outcome | bytes:
        return REFUSAL

    def end(self) -> Outcome | None:
        return None

    def _run(self, given: bytes) -> Outcome:
        subject, sandbox = self._subject, self._sandbox
        child = sandbox.child(
            subject.setup.variant.hash_seed, with_extras=needs_extras(subject.setup.source), is_script=True
        )
        try:
            child.send(subject.job("script", stdin=given))
            child.receive(Allowance(IMPORT_SECONDS, IMPORT_SECONDS * 4))
            output, record, report = child.read_to_end(subject.allowance(), in_bytes(sandbox.limits.output_mb))
        except Ended as ended:
            return ended.outcome
        finally:
            child.close()
        if report.exit_code == 0:
            return Outcome(Kind.RETURNED, codec.dump(output.decode(errors="replace")), report.cpu_seconds)
        raised = Outcome(Kind.RAISED, record or codec.dump(["SystemExit", str(report.exit_code), True]))
        return Outcome(Kind.MEMORY) if raised.raised.name == "MemoryError" else raised
