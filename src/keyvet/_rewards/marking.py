"""A lane's work for a grader: some replies to one task become grades. Untrusted text is parsed only here."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keyvet._core import jsontext
from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.observations import Run
from keyvet._datasets.keys import Key, key_in_row
from keyvet._execution.executor import Executor
from keyvet._execution.share import cases_of, cases_passed
from keyvet._execution.verdicts import Reason, Ruling, Verdict, failing_case, ruling_on, ruling_without_running
from keyvet._languages.python.naming import with_entry_point
from keyvet._languages.python.suites.plan import Plan
from keyvet._sandbox.sandbox import Sandbox

# Why there is no verdict, besides the reasons that a suite can give.
BAD_TASK, FAULT = "bad_task", "keyvet_fault"
NO_ENTRY_POINT = "the suite checks a function that nothing names; give the task an 'entry_point'"
# A group's replies may come one at a time, among those of a few other groups.
MAX_PLANNED_TASKS = 16


@dataclass(frozen=True)
class Grade:
    """`reward` is None if `verdict` is "none". The other fields are those of a row of `verdicts.jsonl`."""

    reward: float | None
    verdict: str
    reason: str | None = None
    detail: str | None = None
    case: dict[str, Any] | None = None


class SerializedTask(Struct, frozen=True):
    """A task as JSON text: a `Key`, or a row to read with these `fields`."""

    text: str
    fields: tuple[tuple[str, str], ...] | None = None


class Replies(Struct, frozen=True):
    brief: SerializedTask
    replies: list[str]
    share: bool
    shared_process: bool


def no_verdict(reason: str, detail: str) -> Grade:
    return Grade(None, Verdict.NONE.value, reason, detail)


def mark(batch: Replies, sandbox: Sandbox, store: Cache) -> list[Grade]:
    try:
        key, executor = _prepared(batch.brief, sandbox, store)
    except InputError as error:
        return [no_verdict(BAD_TASK, str(error))] * len(batch.replies)
    sources = [key.program_in(reply) for reply in batch.replies]
    with executor:
        plans = _counting([executor.plan(suite.pairs or suite.test) for suite in key.task.suites])
        if not plans:
            return [no_verdict(Reason.NO_CASE.value, "the task has no suite")] * len(sources)
        # Such a suite could pass nobody, and a task that can only fail would teach nothing good.
        if ruling := next(filter(None, map(ruling_without_running, plans)), None):
            return [_graded(ruling)] * len(sources)
        if not key.task.entry_point and any(map(_awaits_entry_point, plans)):
            return [no_verdict(Reason.BROKEN_SUITE.value, NO_ENTRY_POINT)] * len(sources)
        grades = []
        for source, runs in zip(sources, executor.grade_all(sources, plans, batch.shared_process), strict=True):
            rulings = {plan: ruling_on(plan, run) for plan, run in runs.items()}
            failed = [plan for plan in plans if rulings[plan].verdict is Verdict.FAIL]
            if not failed:
                grades.append(_graded(min(rulings.values(), key=lambda each: each.verdict is Verdict.PASS)))
                continue
            reward = _share(executor, source, rulings, batch.shared_process) if batch.share else 0.0
            grades.append(_graded(rulings[failed[0]], reward, (failed[0], runs[failed[0]])))
        return grades


def _counting(plans: list[Plan]) -> list[Plan]:
    """An audit writes an unusable suite empty, which takes nothing from the task's others."""
    distinct = list(dict.fromkeys(plans))
    return [plan for plan in distinct if plan.cases or plan.syntax_error or plan.unsupported] or distinct


def _awaits_entry_point(plan: Plan) -> bool:
    return any(map(plan.binding.takes_candidate, plan.binding.uncalled))


def _share(executor: Executor, source: str, rulings: Mapping[Plan, Ruling], may_share: bool) -> float:
    """A suite that fails as written never pays in full, whatever happens when it is made to carry on."""
    passed = total = 0
    for plan, ruling in rulings.items():
        cases = len(cases_of(plan)) or int(ruling.verdict is not Verdict.PASS)
        total += cases
        if ruling.verdict is Verdict.PASS:
            passed += cases
        elif cases > 1:
            passed += min(cases_passed(plan, executor.grade_fully(source, plan, may_share)), cases - 1)
    return passed / total


def _graded(ruling: Ruling, partial: float = 0.0, failure: tuple[Plan, Run] | None = None) -> Grade:
    reward = {Verdict.PASS: 1.0, Verdict.FAIL: partial, Verdict.NONE: None}[ruling.verdict]
    reason = ruling.reason.value if ruling.reason else None
    return Grade(reward, ruling.verdict.value, reason, ruling.detail, failing_case(*failure) if failure else None)


@lru_cache(maxsize=MAX_PLANNED_TASKS)
def _prepared(brief: SerializedTask, sandbox: Sandbox, store: Cache) -> tuple[Key, Executor]:
    given = jsontext.loads(brief.text)
    key = msgspec.convert(given, Key) if brief.fields is None else key_in_row(given, dict(brief.fields))
    key = replace(key, task=with_entry_point(key.task))
    return key, Executor(sandbox, store, key.task, key.task.canonical.source if key.task.canonical else None)
