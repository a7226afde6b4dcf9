"""Run a file of tests on each reference, diagnose what fails, and try every remedy before it is offered."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product

from keyvet._cases.in_project import may_vary
from keyvet._cases.plan import Plan
from keyvet._cases.source import apply
from keyvet._errors import InputError
from keyvet._guest.project.running import COLLECTION
from keyvet._judge.project.diagnosis import Diagnoser, Opinion
from keyvet._judge.project.explaining import Explainer
from keyvet._judge.project.findings import Finding, Kind, Remedy
from keyvet._judge.project.idle import idle_cases, needs_watching, pasted_copies
from keyvet._judge.project.remedies import edits_of, mark_what_is_left
from keyvet._judge.project.set_up import check_module_was_tested, need_of
from keyvet._read.project.files import PythonFile
from keyvet._read.project.layout import Layout
from keyvet._run.project.reports import Report, TestRun
from keyvet._run.project.rig import Ask, Rig

# Under this many hash seeds, the order of a set of two looks steady once in 32 times.
SEEDS, SEEDS_FOR_SETS = 2, 6
MOST_TRIALS = 4
Check = Callable[[Report, str], None]


class Vetting:
    """`check` refuses a report whose set-up was at fault."""

    def __init__(self, rig: Rig, layout: Layout, plan: Plan, references: Sequence[PythonFile], check: Check) -> None:
        self.plan = plan
        self.opinions = [Opinion(each.name, each.text, []) for each in references]
        self.findings: list[Finding] = []
        self.unjudged: list[tuple[TestRun, str]] = []
        self.endless: set[str] = set()
        self._rig = rig
        self._layout = layout
        self._check = check
        self._explainer = Explainer(plan)
        self._markable: defaultdict[int, list[Finding]] = defaultdict(list)

    @property
    def baseline(self) -> Report:
        return self.opinions[0].plain[0]

    def vet(self, trusts_one: bool) -> None:
        self._observe()
        diagnoser = Diagnoser(self.plan, self._explainer, self.opinions, trusts_one)
        for test in self.baseline.tests.values():
            runs = (run for opinion in self.opinions for run in opinion.runs_of(test.id))
            if need := next(filter(None, (need_of(run, self._layout) for run in runs)), None):
                self.unjudged.append((test, need))
            else:
                self.findings += diagnoser.findings(test)
        for finding in self.findings:
            self._markable[finding.function].append(finding)
        for finding, whole_test in idle_cases(self.plan, self.baseline, self.opinions[0].watched):
            finding.is_trusted = trusts_one or len(self.opinions) > 1
            self.findings.append(finding)
            self._markable[finding.function] += [finding] if whole_test else []
        self.findings += pasted_copies(self.plan, self.opinions[0].text)
        self._settle_remedies()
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

    def _add_runs(self, seeds: range) -> None:
        for opinion, reports in zip(
            self.opinions, self.run(self.plan.source.text, seeds) if seeds else (), strict=False
        ):
            opinion.plain += reports
            self.endless.update(test.id for report in reports for test in report.tests.values() if test.was_stopped)

    def _settle_remedies(self) -> None:
        """A new value that does not hold gives way to a mark, and a mark that does not work is withdrawn."""
        for findings in filter(None, self._markable.values()):
            mark_what_is_left(self.plan, self._explainer, self.opinions[0], findings)
        for _ in range(MOST_TRIALS):
            if not (unmended := set(self._unmended())):
                return
            for function in unmended:
                findings = self._markable[function]
                rewritten = [finding for finding in findings if finding.remedy is Remedy.REWRITE]
                for finding in rewritten or findings:
                    finding.withdraw()
                if rewritten:
                    mark_what_is_left(self.plan, self._explainer, self.opinions[0], findings)
        for finding in self.findings:
            finding.withdraw()

    def _unmended(self) -> Iterator[int]:
        """The functions whose remedies leave more failing than they should. Harm to any other withdraws them all."""
        edited = {finding.function for finding in self.findings if finding.edits}
        trusted = [finding for finding in self.findings if finding.edits and finding.is_trusted]
        offered = [finding for finding in self.findings if finding.edits]
        names = {test.line: _function_of(test) for test in self.baseline.tests.values()}
        for findings in [offered, *([trusted] if trusted and trusted != offered else [])] if offered else ():
            text = apply(self.plan.source.text, edits_of(self.plan, findings))
            marked = {names[finding.function] for finding in findings if finding.remedy is Remedy.MARK}
            for opinion, reports in zip(self.opinions, self.run(text, self.seeds() if trusted else [0]), strict=True):
                allowed = self._left_failing(opinion, findings)
                for report in reports:
                    failed = Counter(_function_of(test) for test in report.tests.values() if test.has_failed)
                    failed[COLLECTION] += report.unparsed is not None
                    # A test that is expected to fail may well pass on another reference.
                    worse = (failed - allowed).keys() - (marked if opinion is not self.opinions[0] else set())
                    lines = {line for line in edited if names.get(line) in worse}
                    is_spread = len(lines) < len(worse) and self.baseline.is_collected
                    yield from edited if is_spread and not lines else lines

    def _left_failing(self, opinion: Opinion, remedied: list[Finding]) -> Counter[str]:
        mended = {finding.test for finding in remedied} - {f.test for f in self.findings if f not in remedied}
        mended |= {finding.test for finding in remedied if finding.remedy is Remedy.MARK}
        failing = {test.id: test for report in opinion.plain for test in report.tests.values() if test.has_failed}
        return Counter(_function_of(test) for name, test in failing.items() if name not in mended)


def is_unsettled(finding: Finding) -> bool:
    """Whether the code itself may be what is wrong."""
    return finding.shown_kind is Kind.DISAGREEMENT


def _has_failure(report: Report) -> bool:
    return any(test.has_failed for test in report.tests.values())


def _function_of(test: TestRun) -> str:
    return test.id.partition("[")[0]
