"""Run a file of tests on each reference, and diagnose what fails."""

from collections.abc import Callable, Sequence
from itertools import product

from keyvet._core.edits import Edit
from keyvet._core.errors import InputError
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.source import apply
from keyvet._languages.python.suites.steps import Step
from keyvet._project.diagnosis import Diagnoser, Opinion
from keyvet._project.explaining import Explainer
from keyvet._project.files import PythonFile
from keyvet._project.findings import Finding, Kind
from keyvet._project.guest.running import COLLECTION
from keyvet._project.idle import idle_cases, needs_watching, pasted_copies
from keyvet._project.in_project import may_vary
from keyvet._project.layout import Layout
from keyvet._project.pytest_runner import Ask, PytestRunner
from keyvet._project.remedies import Marker
from keyvet._project.reports import Ended, Report, TestRun
from keyvet._project.set_up import check_module_was_tested, need_of
from keyvet._project.trials import Trials

# Under this many hash seeds, the order of a set of two looks steady once in 32 times.
SEEDS, SEEDS_FOR_SETS = 2, 6
Check = Callable[[Report, str], None]


class Vetting:
    """`check` refuses a report whose set-up was at fault."""

    def __init__(
        self, rig: PytestRunner, layout: Layout, plan: Plan, references: Sequence[PythonFile], check: Check
    ) -> None:
        self.plan = plan
        self.opinions = [Opinion(each.name, each.path, each.text, []) for each in references]
        self.findings: list[Finding] = []
        self.unjudged: list[tuple[TestRun, str]] = []
        self.endless: set[str] = set()
        self._rig = rig
        self._layout = layout
        self._check = check
        self._explainer = Explainer(plan)

    @property
    def baseline(self) -> Report:
        return self.opinions[0].plain[0]

    def vet(self, trusts_one: bool) -> None:
        self._observe()
        diagnoser = Diagnoser(self.plan, self._explainer, self.opinions, self._layout.packages, trusts_one)
        for test in self.baseline.tests.values():
            runs = [run for opinion in self.opinions for run in opinion.runs_of(test.id)]
            if need := next(filter(None, (need_of(run, self._layout) for run in runs)), None):
                self.unjudged.append((test, need))
            elif {run.outcome for run in self.opinions[0].runs_of(test.id)} == {Ended.PASSED, Ended.TIMEOUT}:
                self.unjudged.append((test, "it passed on one run, and ran out of time on another"))
            elif all(run.outcome is Ended.TIMEOUT for run in runs):
                self.unjudged.append((test, "it ran out of time, so it is slow or never ends"))
            else:
                self.findings += diagnoser.findings(test)
        marker = Marker(self.plan, self._explainer, self.opinions[0], self._layout.root)
        Trials(self.plan, self.opinions, self.findings, marker, self.run, self.seeds()).settle()
        self.findings += idle_cases(self.plan, self.baseline, self.opinions[0].watched)
        self.findings += pasted_copies(self.plan, self.opinions[0].text)
        self.findings.sort(key=lambda finding: finding.line)

    def run(self, text: str, seeds: Sequence[int]) -> list[list[Report]]:
        """By reference, then by seed."""
        asks = [Ask("run", text, each.text, seed, self.endless) for each, seed in product(self.opinions, seeds)]
        reports = self._rig.reports(asks)
        return [reports[at : at + len(seeds)] for at in range(0, len(reports), len(seeds))]

    def seeds(self) -> range:
        texts = (self.plan.source.text, *(opinion.text for opinion in self.opinions))
        return range(SEEDS_FOR_SETS if any(map(may_vary, texts)) else SEEDS)

    def _observe(self) -> None:
        first, text = self.opinions[0], self.plan.source.text
        self._add_runs(range(SEEDS))
        for opinion in self.opinions:
            self._check(opinion.plain[0], opinion.name)
            if first.plain[0].is_collected and not opinion.plain[0].is_collected:
                cause = next((f": {f.error}: {f.text}" for f in opinion.plain[0].tests[COLLECTION].failures), "")
                raise InputError(f"{opinion.name} cannot stand in for {first.name}, since the tests do not load{cause}")
        has_loose_cases = any(not case.parent for case in self.plan.cases)
        check_module_was_tested(self.baseline, self._layout, has_loose_cases)
        self._add_runs(self.seeds()[SEEDS:])
        failing = [[seed for seed, report in enumerate(each.plain) if _has_failure(report)] for each in self.opinions]
        if any(failing) or needs_watching(self.plan):
            sites, seeds = self._explainer.sites(), (min(each, default=0) for each in failing)
            asks = [
                Ask("run", text, o.text, seed, self.endless, sites)
                for o, seed in zip(self.opinions, seeds, strict=True)
            ]
            for opinion, report in zip(self.opinions, self._rig.reports(asks), strict=True):
                opinion.watched = report
        if not self.baseline.is_collected and first.watched and first.watched.is_collected:
            self._run_past_loose_cases()

    def _run_past_loose_cases(self) -> None:
        """One that fails as the file is imported would hide every test, until it had been mended."""
        source = self.plan.source
        spans = [source.span(case.node) for case in self.plan.cases if not _is_in_a_function(case)]
        blanks = [Edit(a, b, f"({source.newline * (source.line_of(b - 1) - source.line_of(a))})", "") for a, b in spans]
        for opinion, reports in zip(self.opinions, self.run(apply(source.text, blanks), self.seeds()), strict=True):
            for report, further in zip(opinion.plain, reports, strict=True):
                report.tests.update(further.tests | report.tests)

    def _add_runs(self, seeds: range) -> None:
        for opinion, reports in zip(
            self.opinions, self.run(self.plan.source.text, seeds) if seeds else (), strict=False
        ):
            opinion.plain += reports
            self.endless.update(test.id for report in reports for test in report.tests.values() if test.was_stopped)


def is_unsettled(finding: Finding) -> bool:
    """Whether the code itself may be what is wrong."""
    return finding.shown_kind is Kind.DISAGREEMENT


def _is_in_a_function(case: Step) -> bool:
    return any(isinstance(outer.node, Function) for outer in case.ancestors())


def _has_failure(report: Report) -> bool:
    return any(test.has_failed for test in report.tests.values())
