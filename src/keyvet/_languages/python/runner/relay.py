"""Run a suite in its own sandbox. The host carries each message to the program and back, and keeps the record."""

import marshal
import time
from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec

from keyvet._core import limits
from keyvet._core.observations import Call, Ending, Outcome, OutcomeKind, Reading, Run, StepRun, printable
from keyvet._core.run_options import RunOptions
from keyvet._guest.values import codec
from keyvet._guest.values.conversation import REQUEST_FIELDS, without_graph
from keyvet._languages.python.programs.purity import traits_of
from keyvet._languages.python.runner.jobs import uses_pools
from keyvet._languages.python.runner.players import Responder
from keyvet._languages.python.runner.session import MAX_KEPT_BYTES, for_the_record, parse_reply
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.sharing import definitions_in
from keyvet._sandbox.child import Allowance, Child, Ended

# Bounds on the record of a suite that loops. Later turns of a step are recorded only if they fail.
MAX_TURNS, MAX_CALLS, MAX_RECORD_BYTES = 1000, 200, 32 << 20
# Each may cost a whole time limit, so a step in a loop gets only a few.
MAX_STOPS = 3
MAX_TEXT = 500

_Left = tuple[int, Ending, int | None, str, list[tuple[bool, str | None, str | None]]]


def suite_job(plan: PythonPlan, terms: RunOptions, shared_with: str | None) -> bytes:
    texts = (plan.source.text, shared_with or "", *plan.prompt.statements)
    job = {
        "sources": plan.instrumented,
        "assumed_modules": plan.assumed_modules,
        "prompt": plan.prompt.statements,
        "entry_point": plan.entry_point,
        "modules": sorted(plan.binding.modules),
        "program": None if shared_with is None else traits_of(shared_with).code,
        "has_unbound_names": bool(shared_with and definitions_in(shared_with).outer_names),
        "sharing": msgspec.structs.asdict(plan.sharing),
        "uses_pools": any(map(uses_pools, texts)),
        "framework": plan.framework,
        "tests": plan.tests if plan.framework else {},
        "keep_going": terms.keep_going,
        "removed": sorted(terms.removed),
        "result_bytes": limits.in_bytes(terms.limits.result_mb),
        # Every program meets the same random inputs, and each rerun meets others.
        "random_seed": terms.rerun if any("random" in text for text in texts) else None,
        # A contained suite cannot read the clock, and its process is used again.
        "seconds_ahead": 0
        if shared_with is None and plan.traits.contained and plan.prompt.contained
        else terms.seconds_ahead,
        "expects_stop_iteration": "StopIteration" in plan.source.text,
    }
    return b"suite\n" + marshal.dumps(job)


class _Over(Exception):
    """The run ends here, with the suite's process in no state to be used again."""

    def __init__(self, ending: Ending, error: str = "") -> None:
        self.ending = ending
        self.error = error


class Relay:
    """`player` is None when the program shares the suite's process. `packages` are those that this process imports."""

    def __init__(
        self, suite: Child, player: Responder | None, plan: PythonPlan, terms: RunOptions, packages: Collection[str]
    ) -> None:
        self.suite_survived = False
        self._suite = suite
        self._player = player
        self._plan = plan
        self._terms = terms
        self._run = Run(Ending.PASSED, shared_process=player is None, reached_program=player is None)
        self._open: list[StepRun] = []
        self._questions: list[bytes] = []
        self._turns: Counter[int] = Counter()
        self._failures: Counter[int] = Counter()
        self._stops: Counter[int] = Counter()
        self._record_bytes = 0
        self._credit = 0.0
        self._denied = ""
        cpu, wall = terms.limits.cpu_seconds * terms.scale, terms.limits.wall_seconds * terms.scale
        imports = limits.IMPORT_SECONDS if set(packages) - {"pytest"} else 0.0
        self._allowance = Allowance(limits.SUITE_CPU * cpu + imports, limits.SUITE_WALL * wall + imports)
        self._patience = limits.SUITE_TOTAL * wall

    def run(self, job: bytes) -> Run:
        self._suite.send(job)
        try:
            while not self.suite_survived:
                self._handle(self._receive())
        except _Over as over:
            self._run.ending, self._run.error = over.ending, over.error
            if self._open and over.ending is not Ending.UNSUPPORTED:
                self._open[-1].ending, self._open[-1].error = over.ending, over.error
                self._keep(self._open.pop(), always=True)
        if self._run.ending is not Ending.PASSED:
            self._run.denied = self._run.denied or self._denied
        elif not self._terms.keep_going:
            self._run.steps.clear()  # failures that the suite itself caught
            self._run.denied = ""
        return self._run

    def _receive(self) -> bytes:
        try:
            return self._suite.receive(self._allowance)
        except Ended as ended:
            if ended.outcome.kind is OutcomeKind.TIMEOUT:
                self._run.timed_out = True
                raise _Over(Ending.HUNG, "the suite did not finish in time") from None
            words = ended.outcome.value.decode() or "went over a limit"
            raise _Over(Ending.DIED, f"the suite's process {words}") from None

    def _handle(self, message: bytes) -> None:
        word, _, body = message.partition(b"\n")
        try:
            match word:
                case b"enter":
                    self._enter(int(body))
                case b"leave":
                    self._leave(*msgspec.convert(_cleaned(codec.load(body)), _Left))
                case b"ask" if self._player and REQUEST_FIELDS - 1 <= message.count(b"\n") <= REQUEST_FIELDS:
                    self._questions.append(without_graph(message))
                    self._converse(self._player, message, is_question=True)
                case b"returned" | b"raised" | b"memory" | b"oversized" if self._player and self._questions:
                    self._converse(self._player, message, is_question=False)
                case b"called":
                    fields = body.split(b"\n", 5)
                    self._credit_call(self._note(b"\n".join(fields[:5]), parse_reply(fields[5])))
                case b"copied":
                    self._credit_suite(float(body))
                case b"denied":
                    self._denied = printable(body[:MAX_TEXT].decode(errors="replace"))
                case b"done":
                    self._run.ending, self._run.error = msgspec.convert(_cleaned(codec.load(body)), tuple[Ending, str])
                    self.suite_survived = True
                case b"unsupported":
                    raise _Over(Ending.UNSUPPORTED, _cleaned([codec.load(body)])[0])
                case _:
                    self._run.fault = Outcome(OutcomeKind.CRASHED, b"sent something that the suite cannot take")
                    raise _Over(Ending.STOPPED if self._run.reached_program else Ending.DIED)
        except (ValueError, TypeError, IndexError, codec.Undecodable, msgspec.ValidationError):
            raise _Over(Ending.DIED, "the suite's process broke its channel") from None

    def _enter(self, number: int) -> None:
        if not 0 <= number < len(self._plan.steps):
            raise IndexError(number)
        inherited = self._open[-1].calls[-MAX_CALLS // 2 :] if self._open else []
        self._open.append(StepRun(number, Ending.PASSED, self._turns[number], calls=inherited))
        self._turns[number] += 1
        self._run.cases_run += self._plan.steps[number].check is not None or self._plan.steps[number].decides
        if len(self._open) == 1:
            self._denied = ""
        self._credit_suite(limits.STEP_CREDIT_SECONDS)

    def _credit_suite(self, seconds: float) -> None:
        """For time that the suite's process spent on keyvet's own work."""
        if seconds > 0 and self._credit < limits.MAX_CREDIT_SECONDS:
            self._credit += seconds
            self._extend(min(seconds, limits.MAX_CREDIT_SECONDS))

    def _credit_call(self, outcome: Outcome) -> None:
        """In a shared process, the program's calls get the time that they would have apart."""
        if outcome.kind is not OutcomeKind.TIMEOUT:
            self._extend(min(outcome.seconds, self._terms.limits.cpu_seconds * self._terms.scale))

    def _extend(self, seconds: float) -> None:
        self._allowance.cpu_seconds += seconds
        self._allowance.wall_seconds += seconds * limits.SUITE_WALL

    def _leave(
        self, number: int, ending: Ending, row: int | None, error: str, sides: list[tuple[bool, str | None, str | None]]
    ) -> None:
        # Generators and threads can leave steps out of order.
        step = self._open.pop(max(at for at, other in enumerate(self._open) if other.step == number))
        if step.ending is not Ending.STOPPED:  # even if the suite caught that
            step.ending, step.error = ending, error
        step.row = row if row in self._plan.rows else None
        step.readings = [Reading(holds, _bytes(actual), _bytes(expected)) for holds, actual, expected in sides]
        self._keep(step)

    def _keep(self, step: StepRun, always: bool = False) -> None:
        has_failed = step.ending not in (Ending.PASSED, Ending.UNWOUND)
        if has_failed:
            self._run.denied = self._run.denied or self._denied
        if not self._terms.keep_going:
            if has_failed:
                self._run.steps = [step]
            return
        has_room = self._record_bytes < MAX_RECORD_BYTES
        if has_failed or (step.turn < MAX_TURNS and (has_room or step.turn == 0)):
            self._run.steps.append(step)
            self._record_bytes += sum(len(call.request) + len(call.outcome.value) for call in step.calls)
            self._record_bytes += sum(len(side.actual or b"") + len(side.expected or b"") for side in step.readings)
        self._failures[step.step] += has_failed
        if not always and has_failed and self._failures[step.step] > (MAX_TURNS if has_room else 1):
            self._open.clear()
            raise _Over(step.ending, step.error)

    def _converse(self, player: Responder, message: bytes, is_question: bool) -> None:
        self._run.reached_program = True
        started = time.monotonic()
        reply = player.ask(message) if is_question else player.resume(message)
        self._patience -= time.monotonic() - started
        if isinstance(reply, bytes):
            if self._patience > 0:
                self._suite.send(reply)
                return
            reply = Outcome(OutcomeKind.TIMEOUT)
        outcome = self._note(self._questions.pop(), reply if self._patience > 0 else Outcome(OutcomeKind.TIMEOUT))
        if not outcome.is_fatal:
            self._suite.send(b"\n".join((outcome.kind.encode(), b"0", outcome.value, outcome.rest or b"\n")))
            return
        self._run.fault = outcome
        if not (self._terms.keep_going and self._open and not self._questions):
            raise _Over(Ending.STOPPED)
        self._open[-1].ending = Ending.STOPPED
        self._stops[self._open[-1].step] += 1
        if self._stops[self._open[-1].step] >= MAX_STOPS or self._patience <= 0:
            raise _Over(Ending.STOPPED)
        self._suite.send(b"stopped")

    def _note(self, question: bytes, outcome: Outcome) -> Outcome:
        outcome = self._terms.charge(self._run, outcome)
        if self._open and not (question.startswith(b"ask\nlookup\n") and not outcome.is_fatal):
            calls = self._open[-1].calls
            if len(calls) >= MAX_CALLS:
                calls.pop()
            if len(question) > MAX_KEPT_BYTES:
                question = b"\n".join((*question.split(b"\n", 3)[:3], b"[]", b'[{"opaque":"large value"}]'))
            calls.append(Call(question, for_the_record(outcome)))
        return outcome


def _cleaned(fields: list[Any]) -> list[Any]:
    """Text from a suite, cut short and made safe to store."""
    return [printable(field[:MAX_TEXT]) if isinstance(field, str) else field for field in fields]


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")
