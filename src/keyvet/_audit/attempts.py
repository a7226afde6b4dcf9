"""The unlabelled attempts of a task, as second witnesses where it has only one reference."""

from functools import cached_property
from itertools import islice

from keyvet._audit.diagnosis import Spec
from keyvet._audit.examples import failed_examples
from keyvet._audit.split import distinct_unlabelled
from keyvet._audit.witnesses import can_be_confirmed, weigh
from keyvet._core.diagnoses import Diagnosis, Finding
from keyvet._core.plans import Plan
from keyvet._core.tasks import Id, Program
from keyvet._execution.executor import Executor
from keyvet._execution.sightings import sightings_in

# How many attempts of a task are tried on its examples, and how many of those that pass are heard.
MAX_TRIED, MAX_HEARD = 48, 12
# The sound cases of a table that are put to an attempt besides those in dispute, to tell it from one that fails all.
MAX_CONTROLS = 6


class Attempts:
    """They are untrusted, so none ever shares a process with a suite."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    @cached_property
    def _witnesses(self) -> list[Program]:
        task, language = self._executor.task, self._executor.language
        # By shape, so that the order of the input does not decide who is heard.
        attempts = distinct_unlabelled(task, language)
        tried = sorted(attempts, key=lambda each: language.fingerprint(each.source, task.entry_point))[:MAX_TRIED]
        return list(islice(filter(self._passes_examples, tried), MAX_HEARD))

    def settle(self, plan: Plan, removed: frozenset[int], findings: list[Finding], spec: Spec, is_table: bool) -> None:
        """Weigh each finding that rests on the reference alone. In a table, no case depends on another."""
        in_dispute = [finding for finding in findings if finding.rests_on_panel]
        asked = list(filter(can_be_confirmed, in_dispute))
        controls = [finding for finding in findings if finding.diagnosis is Diagnosis.SOUND and finding.seen]
        if is_table:
            controls = controls[:MAX_CONTROLS]
            wanted = {finding.case for finding in (*asked, *controls)}
            removed |= {case.number for case in plan.cases if case not in wanted}
        seen, credible = {}, set[Id]()
        for attempt in self._witnesses if asked else ():
            run = self._executor.grade_fully(attempt.source, plan, may_share=False, removed=removed)
            own = seen[attempt.program_id] = sightings_in(plan, run, plan.cases)
            tried = (own[control.case].get(control.turn) for control in controls)
            if 2 * sum(bool(sighting and sighting.passed) for sighting in tried) >= len(controls):
                credible.add(attempt.program_id)
        for finding in in_dispute:
            turns = {name: own[finding.case] for name, own in seen.items() if can_be_confirmed(finding)}
            heard = {name: each[finding.turn] for name, each in turns.items() if finding.turn in each}
            weigh(finding, heard, credible, spec)

    def _passes_examples(self, attempt: Program) -> bool:
        executor, source = self._executor, attempt.source
        if not executor.loads(source):
            return False
        return not failed_examples(executor, lambda plan: [executor.grade_fully(source, plan, may_share=False)])
