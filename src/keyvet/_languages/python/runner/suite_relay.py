"""Runs a Python suite in a sandboxed process of its own, while the host relays its requests to the program.

The two processes never talk to each other, so the host sees every call and keeps the record of the run. The suite
reports each step as it enters and leaves it. The calls that pass while a step is open belong to that step. A suite is
as untrusted as a program, so all that it sends is checked, and the record is bounded. `_guest.wire` lists the messages.
"""

import marshal
import time
from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec

from keyvet._core import limits
from keyvet._core.observations import Call, ClaimResult, Ending, Outcome, OutcomeKind, Run, StepRun, printable
from keyvet._core.run_options import RunOptions
from keyvet._guest.values import codec
from keyvet._guest.values.conversation import REQUEST_FIELDS, without_graph
from keyvet._languages.python.programs.static_analysis import code_to_send
from keyvet._languages.python.runner.messages import uses_pools
from keyvet._languages.python.runner.responders import Responder
from keyvet._languages.python.runner.session import MAX_KEPT_BYTES, parse_reply, trimmed
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.sharing import definitions_in
from keyvet._sandbox.child import Child, ChildStopped, TimeBudget

# Bounds on the record of a suite that loops. Later turns of a step are recorded only if they fail.
MAX_TURNS, MAX_CALLS, MAX_RECORD_BYTES = 1000, 200, 32 << 20
# Each may cost a whole time limit, so a step in a loop gets only a few.
MAX_STOPS = 3
MAX_TEXT_LENGTH = 500

# A step's number, ending, row and error, and for each claim whether it held and its two sides.
_LeaveMessage = tuple[int, Ending, int | None, str, list[tuple[bool, str | None, str | None]]]


def suite_job(plan: PythonPlan, options: RunOptions, shared_with: str | None) -> bytes:
    """The first message to a suite's process. `shared_with` is the source of a program to run in that process too."""
    texts = (plan.source.text, shared_with or "", *plan.prompt.statements)
    # A contained suite cannot read the clock, and its process is used again.
    is_contained = shared_with is None and plan.can_reuse_process
    job = {
        "sources": plan.instrumented,
        "assumed_modules": plan.assumed_modules,
        "prompt": plan.prompt.statements,
        "entry_point": plan.entry_point,
        "modules": sorted(plan.binding.modules),
        "program": None if shared_with is None else code_to_send(shared_with),
        "has_unbound_names": bool(shared_with and definitions_in(shared_with).outer_names),
        "sharing": msgspec.structs.asdict(plan.sharing),
        "uses_pools": any(map(uses_pools, texts)),
        "framework": plan.framework,
        "may_skip_pytest": plan.only_uses_pytest_helpers and shared_with is None,
        "is_contained": is_contained,
        "tests": plan.tests if plan.framework else {},
        "keep_going": options.keep_going,
        "removed": sorted(options.removed),
        "result_bytes": limits.in_bytes(options.limits.result_mb),
        # Every program meets the same random inputs, and each rerun meets others.
        "random_seed": options.rerun if any("random" in text for text in texts) else None,
        "seconds_ahead": 0 if is_contained else options.seconds_ahead,
        "expects_stop_iteration": "StopIteration" in plan.source.text,
    }
    return b"suite\n" + marshal.dumps(job)


class _RunAborted(Exception):
    """The run ends here, with the suite's process in no state to be used again."""

    def __init__(self, ending: Ending, error: str = "") -> None:
        self.ending = ending
        self.error = error


class SuiteRelay:
    """One run of a suite's process.

    `responder` is None when the program shares that process. `packages` are those that the process imports. Afterwards,
    `can_take_another` says whether the process came to its end in good order, and is fit for another job.
    """

    def __init__(
        self,
        suite: Child,
        responder: Responder | None,
        plan: PythonPlan,
        options: RunOptions,
        packages: Collection[str],
    ) -> None:
        self.can_take_another = False
        self._is_done = False
        self._suite = suite
        self._responder = responder
        self._plan = plan
        self._options = options
        self._run = Run(Ending.PASSED, shared_process=responder is None, reached_program=responder is None)
        self._open_steps: list[StepRun] = []
        self._open_requests: list[bytes] = []
        # These count by step number.
        self._turns: Counter[int] = Counter()
        self._failures: Counter[int] = Counter()
        self._stops: Counter[int] = Counter()
        self._record_bytes = 0
        self._credit = 0.0
        self._denied = ""
        cpu = options.limits.cpu_seconds * options.scale
        wall = options.limits.wall_seconds * options.scale
        imports = limits.IMPORT_SECONDS if set(packages) - {"pytest"} else 0.0
        self._budget = TimeBudget(limits.SUITE_CPU * cpu + imports, limits.SUITE_WALL * wall + imports)
        self._program_seconds_left = limits.SUITE_TOTAL * wall

    def run(self, job: bytes) -> Run:
        self._suite.send(job)
        try:
            while not self._is_done:
                self._handle(self._receive())
        except _RunAborted as aborted:
            self._run.ending = aborted.ending
            self._run.error = aborted.error
            if self._open_steps and aborted.ending is not Ending.UNSUPPORTED:
                step = self._open_steps.pop()
                step.ending = aborted.ending
                step.error = aborted.error
                self._record_step(step, is_last=True)
        if self._run.ending is not Ending.PASSED:
            self._run.denied = self._run.denied or self._denied
        elif not self._options.keep_going:
            self._run.steps.clear()  # failures that the suite itself caught
            self._run.denied = ""
        return self._run

    def _receive(self) -> bytes:
        try:
            return self._suite.receive(self._budget)
        except ChildStopped as stopped:
            if stopped.outcome.kind is OutcomeKind.TIMEOUT:
                self._run.timed_out = True
                raise _RunAborted(Ending.HUNG, "the suite did not finish in time") from None
            detail = stopped.outcome.value.decode() or "went over a limit"
            raise _RunAborted(Ending.DIED, f"the suite's process {detail}") from None

    def _handle(self, message: bytes) -> None:
        word, _, body = message.partition(b"\n")
        try:
            match word:
                case b"enter":
                    self._enter(int(body))
                case b"leave":
                    self._leave(*msgspec.convert(_cleaned(codec.load(body)), _LeaveMessage))
                case b"ask" if self._responder and REQUEST_FIELDS - 1 <= message.count(b"\n") <= REQUEST_FIELDS:
                    self._open_requests.append(without_graph(message))
                    self._forward(self._responder, message, is_request=True)
                case b"returned" | b"raised" | b"memory" | b"oversized" if self._responder and self._open_requests:
                    self._forward(self._responder, message, is_request=False)
                case b"called":
                    fields = body.split(b"\n", 5)
                    self._credit_call(self._record_call(b"\n".join(fields[:5]), parse_reply(fields[5])))
                case b"copied":
                    self._credit_suite(float(body))
                case b"denied":
                    self._denied = printable(body[:MAX_TEXT_LENGTH].decode(errors="replace"))
                case b"done" | b"retired":
                    self._run.ending, self._run.error = msgspec.convert(_cleaned(codec.load(body)), tuple[Ending, str])
                    self._is_done, self.can_take_another = True, word == b"done"
                case b"unsupported":
                    raise _RunAborted(Ending.UNSUPPORTED, _cleaned([codec.load(body)])[0])
                case _:
                    self._run.fault = Outcome(OutcomeKind.CRASHED, b"sent something that the suite cannot take")
                    raise _RunAborted(Ending.STOPPED if self._run.reached_program else Ending.DIED)
        except (ValueError, TypeError, IndexError, codec.Undecodable, msgspec.ValidationError):
            raise _RunAborted(Ending.DIED, "the suite's process broke its channel") from None

    def _enter(self, number: int) -> None:
        if not 0 <= number < len(self._plan.steps):
            raise IndexError(number)
        inherited = self._open_steps[-1].calls[-MAX_CALLS // 2 :] if self._open_steps else []
        self._open_steps.append(StepRun(number, Ending.PASSED, self._turns[number], calls=inherited))
        self._turns[number] += 1
        step = self._plan.steps[number]
        if step.check is not None or step.decides:
            self._run.cases_run += 1
        if len(self._open_steps) == 1:
            self._denied = ""
        self._credit_suite(limits.STEP_CREDIT_SECONDS)

    def _credit_suite(self, seconds: float) -> None:
        """Give back time that the suite's process spent on keyvet's own work."""
        if seconds > 0 and self._credit < limits.MAX_CREDIT_SECONDS:
            self._credit += seconds
            self._extend_budget(min(seconds, limits.MAX_CREDIT_SECONDS))

    def _credit_call(self, outcome: Outcome) -> None:
        """In a shared process, the program's calls get the time that they would have apart."""
        if outcome.kind is not OutcomeKind.TIMEOUT:
            self._extend_budget(min(outcome.seconds, self._options.limits.cpu_seconds * self._options.scale))

    def _extend_budget(self, seconds: float) -> None:
        self._budget.cpu_seconds += seconds
        self._budget.wall_seconds += seconds * limits.SUITE_WALL

    def _leave(
        self, number: int, ending: Ending, row: int | None, error: str, sides: list[tuple[bool, str | None, str | None]]
    ) -> None:
        # Generators and threads can leave steps out of order.
        step = self._open_steps.pop(max(at for at, other in enumerate(self._open_steps) if other.step == number))
        if step.ending is not Ending.STOPPED:  # even if the suite caught that
            step.ending = ending
            step.error = error
        step.row = row if row in self._plan.rows else None
        step.claim_results = [
            ClaimResult(holds, _encoded_side(actual), _encoded_side(expected)) for holds, actual, expected in sides
        ]
        self._record_step(step)

    def _record_step(self, step: StepRun, is_last: bool = False) -> None:
        """Add a finished step to the run if there is room, and end the run if that step has failed too often."""
        has_failed = step.ending not in (Ending.PASSED, Ending.UNWOUND)
        if has_failed:
            self._run.denied = self._run.denied or self._denied
        if not self._options.keep_going:
            if has_failed:
                self._run.steps = [step]
            return
        has_room = self._record_bytes < MAX_RECORD_BYTES
        if has_failed or (step.turn < MAX_TURNS and (has_room or step.turn == 0)):
            self._run.steps.append(step)
            self._record_bytes += sum(len(call.request) + len(call.outcome.value) for call in step.calls)
            self._record_bytes += sum(
                len(side.actual or b"") + len(side.expected or b"") for side in step.claim_results
            )
        if not has_failed:
            return
        self._failures[step.step] += 1
        max_failures = MAX_TURNS if has_room else 1
        if not is_last and self._failures[step.step] > max_failures:
            self._open_steps.clear()
            raise _RunAborted(step.ending, step.error)

    def _forward(self, responder: Responder, message: bytes, is_request: bool) -> None:
        """Pass the program a request, or the suite's answer to a callback, and pass back what the program says."""
        self._run.reached_program = True
        started = time.monotonic()
        reply = responder.ask(message) if is_request else responder.resume(message)
        self._program_seconds_left -= time.monotonic() - started
        if self._program_seconds_left <= 0:
            reply = Outcome(OutcomeKind.TIMEOUT)
        if isinstance(reply, bytes):  # the program calls back
            self._suite.send(reply)
            return
        outcome = self._record_call(self._open_requests.pop(), reply)
        if outcome.is_fatal:
            self._handle_stop(outcome)
        else:
            self._suite.send(b"\n".join((outcome.kind.encode(), b"0", outcome.value, outcome.rest or b"\n")))

    def _handle_stop(self, outcome: Outcome) -> None:
        """The program's process has ended. Tell the suite to go on with its next step, or else end the run."""
        self._run.fault = outcome
        if not (self._options.keep_going and self._open_steps and not self._open_requests):
            raise _RunAborted(Ending.STOPPED)
        step = self._open_steps[-1]
        step.ending = Ending.STOPPED
        self._stops[step.step] += 1
        if self._stops[step.step] >= MAX_STOPS or self._program_seconds_left <= 0:
            raise _RunAborted(Ending.STOPPED)
        self._suite.send(b"stopped")

    def _record_call(self, request: bytes, outcome: Outcome) -> Outcome:
        """Charge a call to the run, and add it to the open step. Gives the outcome, which may now be a time-out."""
        outcome = self._options.charge(self._run, outcome)
        is_harmless_lookup = request.startswith(b"ask\nlookup\n") and not outcome.is_fatal
        if self._open_steps and not is_harmless_lookup:
            calls = self._open_steps[-1].calls
            if len(calls) >= MAX_CALLS:
                calls.pop()
            if len(request) > MAX_KEPT_BYTES:
                request = b"\n".join((*request.split(b"\n", 3)[:3], b"[]", b'[{"opaque":"large value"}]'))
            calls.append(Call(request, trimmed(outcome)))
        return outcome


def _cleaned(fields: list[Any]) -> list[Any]:
    """Text from a suite, cut short and made safe to store."""
    return [printable(field[:MAX_TEXT_LENGTH]) if isinstance(field, str) else field for field in fields]


def _encoded_side(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")
