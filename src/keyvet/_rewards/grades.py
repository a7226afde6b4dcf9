"""Turn replies to one task into grades. This is the work that a Grader's workers do.

Untrusted text is parsed only here, away from the trainer's process. A reply passes only if it passes every suite of
its task. A suite that cannot judge any program gives no verdict, never a zero.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keyvet._core import bigint_json
from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.observations import DOES_NOT_BUILD, Run
from keyvet._core.plans import Plan
from keyvet._core.tasks import PYTHON_NAME, Code
from keyvet._datasets.keys import Key, key_in_row
from keyvet._datasets.reading_options import ReadOptions
from keyvet._execution.case_results import cases_passed, counted_cases
from keyvet._execution.executor import Executor
from keyvet._execution.verdicts import Reason, Ruling, Verdict, failing_case, ruling_on, ruling_without_running
from keyvet._languages.python.entry_point import with_entry_point
from keyvet._sandbox.sandbox import Sandbox

# Why there is no verdict, besides the reasons that a suite can give.
BAD_TASK, FAULT = "bad_task", "keyvet_fault"
NO_ENTRY_POINT = "the suite checks a function that nothing names; give the task an 'entry_point'"
# A group's replies may come one at a time, among those of a few other groups.
MAX_PLANNED_TASKS = 16
_planned: OrderedDict[tuple[str, Sandbox], tuple[Key, Executor]] = OrderedDict()


@dataclass(frozen=True)
class Grade:
    """The grade of one reply.

    `reward` is None if `verdict` is "none". The other fields are those of a row of `verdicts.jsonl`.
    """

    reward: float | None
    verdict: str
    reason: str | None = None
    detail: str | None = None
    case: dict[str, Any] | None = None


class SerializedTask(Struct, frozen=True, dict=True):
    """A task as JSON text: a `Key`, or a row to read with the `ReadOptions` that `reading` has as JSON."""

    text: str
    reading: str | None = None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.reading}\n{self.text}".encode(errors="surrogatepass")).hexdigest()


class ReplyBatch(Struct, frozen=True):
    """Some replies to one task, and the Grader's settings for them. The task may be given by its digest alone."""

    task: SerializedTask | str
    replies: list[str]
    share: bool
    shared_process: bool


def no_verdict(reason: str, detail: str) -> Grade:
    return Grade(None, Verdict.NONE.value, reason, detail)


def grade_replies(batch: ReplyBatch, sandbox: Sandbox, cache: Cache) -> list[Grade]:
    """A grade for each reply. There are none if the batch has only the digest of a task that this worker lacks."""
    name = batch.task if isinstance(batch.task, str) else batch.task.digest, sandbox
    if name not in _planned:
        if isinstance(batch.task, str):
            return []
        try:
            _planned[name] = _load_task(batch.task, sandbox, cache)
        except InputError as error:
            return [no_verdict(BAD_TASK, str(error))] * len(batch.replies)
    _planned.move_to_end(name)
    if len(_planned) > MAX_PLANNED_TASKS:
        _planned.popitem(last=False)
    key, executor = _planned[name]
    programs = [key.program_in(reply) for reply in batch.replies]
    with executor:
        plans = _plans_that_count([executor.plan(suite) for suite in key.task.suites])
        for_all = _grade_without_running(key, plans)
        if for_all:
            return [for_all] * len(programs)
        all_runs = executor.grade_all(programs, plans, batch.shared_process)
        return [_grade_one(executor, code, plans, runs, batch) for code, runs in zip(programs, all_runs, strict=True)]


def _load_task(task: SerializedTask, sandbox: Sandbox, cache: Cache) -> tuple[Key, Executor]:
    """Reads a task and makes its executor, which keeps the plans of the task's suites for later batches."""
    given = bigint_json.loads(task.text)
    if task.reading is None:
        key = msgspec.convert(given, Key)
    else:
        key = key_in_row(given, msgspec.json.decode(task.reading, type=ReadOptions))
    key = replace(key, task=with_entry_point(key.task))
    reference = key.task.canonical.code if key.task.canonical else None
    return key, Executor(sandbox, cache, key.task, reference)


def _plans_that_count(plans: list[Plan]) -> list[Plan]:
    """Leaves out repeats and empty suites. An audit writes an unusable suite empty, which must not spoil the others."""
    distinct = list(dict.fromkeys(plans))
    not_empty = [plan for plan in distinct if plan.cases or plan.syntax_error or plan.unsupported]
    return not_empty or distinct


def _grade_without_running(key: Key, plans: list[Plan]) -> Grade | None:
    """Gives the grade of every reply, if the task's suites could pass nobody.

    A task that can only fail would teach nothing good, so one such suite is enough.
    """
    if not plans:
        return no_verdict(Reason.NO_CASE.value, "the task has no suite")
    for plan in plans:
        ruling = ruling_without_running(plan)
        if ruling:
            return _as_grade(ruling)
    if not key.task.entry_point and any(plan.needs_entry_point for plan in plans):
        return no_verdict(Reason.BROKEN_SUITE.value, NO_ENTRY_POINT)
    return None


def _grade_one(executor: Executor, code: Code, plans: list[Plan], runs: Mapping[Plan, Run], batch: ReplyBatch) -> Grade:
    """Grades one program by the first suite that it fails, or else by the first that gives no verdict."""
    rulings = {plan: ruling_on(plan, run) for plan, run in runs.items()}
    if code.language != PYTHON_NAME and not executor.task.languages:
        # The reply chose its own language, and must not get out of a verdict by choosing one that does not work here.
        for plan, ruling in rulings.items():
            if ruling.reason is Reason.UNSUPPORTED and plan.is_for_scripts:
                detail = f"the program {DOES_NOT_BUILD}{ruling.detail}"
                return _as_grade(Ruling(Verdict.FAIL, Reason.SYNTAX_ERROR, detail))
    for plan in plans:
        if rulings[plan].verdict is Verdict.FAIL:
            reward = _share_passed(executor, code, rulings, batch.shared_process) if batch.share else 0.0
            return _as_grade(rulings[plan], reward, failing_case(plan, runs[plan]))
    return _as_grade(min(rulings.values(), key=lambda ruling: ruling.verdict is Verdict.PASS))


def _share_passed(executor: Executor, code: Code, rulings: Mapping[Plan, Ruling], shared_process: bool) -> float:
    """Gives the share of all the suites' cases that a program passes.

    A suite that fails as written never pays in full, whatever happens when it is made to carry on.
    """
    passed = total = 0
    for plan, ruling in rulings.items():
        cases = len(counted_cases(plan))
        if ruling.verdict is Verdict.PASS:
            passed += cases
        elif cases > 1:
            passed += min(cases_passed(plan, executor.grade_fully(code, plan, shared_process)), cases - 1)
        else:
            cases = 1  # even a suite with no case that counts must cost something
        total += cases
    return passed / total


def _as_grade(ruling: Ruling, reward_on_failure: float = 0.0, case: dict[str, Any] | None = None) -> Grade:
    reward = {Verdict.PASS: 1.0, Verdict.FAIL: reward_on_failure, Verdict.NONE: None}[ruling.verdict]
    reason = ruling.reason.value if ruling.reason else None
    return Grade(reward, ruling.verdict.value, reason, ruling.detail, case)
