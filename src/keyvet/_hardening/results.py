"""The files and the summary of a hardening, collected from its tasks."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from keyvet._audit.measurement import HeldOutProgram, Measurement, Treatment, Verdicts, rates_of_suite
from keyvet._audit.results import AuditResults
from keyvet._audit.vetting import Status
from keyvet._core.rates import MutantRates, SuiteRates
from keyvet._core.tasks import Label
from keyvet._execution.verdicts import Verdict
from keyvet._generation.inputs import Origin
from keyvet._hardening.data_copy import SUSPECT, put_in_copy
from keyvet._hardening.messages import HardenBatch, HardenBatchResult
from keyvet._hardening.mutants import MutantStatus
from keyvet._hardening.rows import MutantRow
from keyvet._hardening.stdin.batch import reads_stdin
from keyvet._hardening.stdin.results import StdinResults
from keyvet._hardening.supplied import SUPPLIED_COUNTS
from keyvet._reporting.assessment import Assessment, Thresholds, assess
from keyvet._reporting.certified_summaries import (
    HardeningGain,
    HardenRates,
    HardenSettings,
    HardenSummary,
    MutantCounts,
    RatesByTreatment,
    SearchCounts,
)
from keyvet._reporting.questions import questions_of_search
from keyvet._reporting.rows import AUDITED, MUTANTS, PANELS, SUITES, HardenedRates, HardenedSuite, json_lines
from keyvet._reporting.run_context import RunContext
from keyvet._reporting.text_files import SURVIVORS, survivors_text

TREATMENTS = ("as_written", "repaired", "pooled", "one_reference", "hardened")
TREATMENTS_ON_MUTANTS = ("pooled", "hardened")


class HardenResults:
    """Collects the tasks' results, in whatever order they come, into files and figures that do not depend on it."""

    def __init__(self, context: RunContext, leave_out: Collection[str]) -> None:
        self._context = context
        self._audit = AuditResults(context, leave_out, is_first_step=True)
        self._stdin = StdinResults(context)
        self._spools = {name: context.folder.spool() for name in (SUITES, MUTANTS, SURVIVORS)}
        self._suspects = 0
        self._gained_nothing: Counter[str] = Counter()
        self._on_programs = Measurement()
        self._on_mutants = Measurement()
        self._statuses = {status.value: 0 for status in Status}
        self._case_origins = {origin.value: 0 for origin in Origin}
        self._supplied = dict.fromkeys(SUPPLIED_COUNTS, 0)
        self._survivors = {"program": 0, "mutant": 0}
        self._inputs = SearchCounts()
        self._mutant_sides: Counter[str] = Counter()
        self._mutant_statuses: Counter[MutantStatus] = Counter()

    def add(self, position: int, batch: HardenBatch, result: HardenBatchResult) -> None:
        self._audit.add(batch.task, result.audit)
        key = str(batch.task.task_id)
        suite = result.suite
        if suite.search:
            suite.why_none = suite.search.why_none
        suite.measured = HardenedRates(
            hardened=self._measure_on_programs(key, result), mutants=self._measure_on_mutants(key, result.mutants)
        )
        is_kept = self._audit.copy.keeps(suite.status, *[SUSPECT] * bool(suite.suspect))
        put_in_copy(self._audit.copy, self._context.dataset, batch.task, result, is_kept)
        if reads_stdin(batch.task):
            self._stdin.add(position, batch.task, result, is_kept)
        self._spools[SUITES].add(position, json_lines([suite]))
        self._spools[MUTANTS].add(position, json_lines(result.mutants))
        self._spools[SURVIVORS].add(position, survivors_text(suite).encode(errors="backslashreplace"))
        self._audit.questions.add(position, batch.task, sys.maxsize, questions_of_search(suite))
        self._count(suite, result.mutants)

    def files(self) -> dict[str, Iterable[bytes]]:
        audit = self._audit.files()
        return {
            **self._spools,
            **self._stdin.files(),
            AUDITED: audit[SUITES],
            PANELS: audit[PANELS],
            **self._audit.questions.files(),
            **self._audit.data_files(),
        }

    def summary(self, settings: HardenSettings, thresholds: Thresholds, drafts: Mapping[str, Path]) -> HardenSummary:
        """The run's summary. `drafts` are its files, which the certificate needs."""
        on_mutants = self._on_mutants.overall(TREATMENTS_ON_MUTANTS)
        measured = HardenRates(
            overall=self._on_programs.overall(TREATMENTS),
            by_program_author=self._on_programs.by_program_author(TREATMENTS),
            mutants={treatment: MutantRates(rates.catch) for treatment, rates in on_mutants.items()},
            as_written_by_suite_author={
                author: rates["as_written"]
                for author, rates in self._audit.measurement.by_suite_author([Treatment.AS_WRITTEN]).items()
            },
        )
        assessment = assess_hardened(measured.overall["hardened"], measured.mutants["hardened"])
        return HardenSummary(
            **self._context.summary_head("harden", self._audit.notes),
            questions=len(self._audit.questions),
            suspects=self._suspects,
            data=self._audit.data_name,
            left_out=self._audit.copy.left_out,
            gained_nothing=dict(sorted(self._gained_nothing.items(), key=lambda each: (-each[1], each[0]))),
            statuses=self._statuses,
            diagnoses=self._audit.diagnoses,
            actions=self._audit.actions,
            split=self._audit.split,
            shared_process=self._audit.shared_process,
            tasks_with_notes=self._audit.tasks_with_notes,
            inputs=self._inputs,
            supplied=self._supplied,
            cases=self._case_origins,
            mutants=MutantCounts(
                made=self._mutant_sides.total(),
                build=self._mutant_sides["build"],
                held_out=self._mutant_sides["held_out"],
                caught=self._mutant_statuses[MutantStatus.CAUGHT],
                survived=self._mutant_statuses[MutantStatus.SURVIVED],
                undecided=self._mutant_statuses[MutantStatus.UNDECIDED],
            ),
            survivors=self._survivors,
            measured=measured,
            gain=_gain_in_catch(measured.overall),
            stdin=self._stdin.counts(),
            settings=settings,
            thresholds=thresholds.check(assessment.figures),
            certificate=self._context.certify("harden", assessment, settings, drafts),
        )

    def _measure_on_programs(self, task: str, result: HardenBatchResult) -> SuiteRates:
        """Count a task under every treatment, and give the rates of its hardened suite."""
        input_suites = [audit.verdicts for audit in result.audit.suites]
        repaired = [suite.under(Treatment.PANEL) for suite in input_suites]
        suites_by_treatment = {
            "as_written": [suite.as_written for suite in input_suites],
            "repaired": repaired,
            "pooled": [_as_one_suite(repaired)],
            "one_reference": [result.one_reference],
            "hardened": [result.hardened],
        }
        for treatment, suites in suites_by_treatment.items():
            for verdicts in suites:
                self._on_programs.add_treatment(task, treatment, verdicts, result.audit.held_out)
        self._on_programs.close(task)
        return rates_of_suite(result.hardened, result.audit.held_out)

    def _measure_on_mutants(self, task: str, mutants: list[MutantRow]) -> MutantRates:
        """Count the held-out mutants that are known to be wrong, and give the hardened suite's catch of them."""
        wrong = [row for row in mutants if row.side == "held_out" and row.fate is not MutantStatus.UNDECIDED]
        held_out = [HeldOutProgram(Label.WRONG, None)] * len(wrong)
        hardened = [_verdict(row.fate is MutantStatus.CAUGHT) for row in wrong]
        pooled = [_verdict(bool(row.caught_by_pool)) for row in wrong]
        self._on_mutants.add_treatment(task, "hardened", hardened, held_out)
        self._on_mutants.add_treatment(task, "pooled", pooled, held_out)
        self._on_mutants.close(task)
        return MutantRates(rates_of_suite(hardened, held_out).catch)

    def _count(self, suite: HardenedSuite, mutants: list[MutantRow]) -> None:
        self._statuses[suite.status] += 1
        self._suspects += suite.suspect is not None
        if suite.why_none:
            self._gained_nothing[suite.why_none] += 1
        for case in suite.cases:
            assert case.origin is not None
            self._case_origins[case.origin] += 1
        for survivor in suite.survivors:
            self._survivors[survivor.kind] += 1
        for outcome, number in suite.supplied.items():
            self._supplied[outcome] += number
        self._inputs.tried += suite.inputs_tried or 0
        self._inputs.disputed += len(suite.disputed)
        self._mutant_sides.update(row.side for row in mutants)
        self._mutant_statuses.update(row.fate for row in mutants)


def assess_hardened(on_programs: SuiteRates, on_mutants: MutantRates) -> Assessment:
    """Assess the hardened suites. Mutants stand in for wrong programs only if none of those had a verdict."""
    if on_mutants.catch.n and not on_programs.catch.n:
        return assess(replace(on_programs, catch=on_mutants.catch), catch_on="mutants")
    return assess(on_programs)


def _verdict(is_caught: bool) -> Verdict:
    return Verdict.FAIL if is_caught else Verdict.PASS


def _as_one_suite(suites: list[Verdicts]) -> Verdicts:
    """The verdicts of some suites taken together: a program fails if it fails any."""
    kept = [verdicts for verdicts in suites if verdicts is not None]
    if not kept:
        return None
    precedence = (Verdict.FAIL, Verdict.PASS, Verdict.NONE)
    return [min(verdicts, key=precedence.index) for verdicts in zip(*kept, strict=True)]


def _gain_in_catch(rates: RatesByTreatment) -> HardeningGain:
    baseline = rates["repaired"].catch.rate

    def over_baseline(treatment: str) -> float | None:
        catch = rates[treatment].catch.rate
        if catch is None or baseline is None:
            return None
        return catch - baseline

    apparent = over_baseline("one_reference")
    audited = over_baseline("hardened")
    gone = None
    if audited is not None and apparent is not None and apparent > 0:
        gone = 1 - audited / apparent
    return HardeningGain(baseline, apparent, audited, gone)
