"""Run every remedy before it is offered.

The edited file is run on every reference. Where a test function has got worse, its rewrites give way to a mark, or
its marks to nothing, and the file is run again. A test's id may change with its values, and its line with a mark, so
tests are matched across runs by the name of their function.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from keyvet._core.edits import apply
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._project.edits.marks import XfailMarker
from keyvet._project.findings import FindingKind, ProjectFinding, Remedy, edits_of
from keyvet._project.guest.job import COLLECTION, function_of
from keyvet._project.plan import functions_in
from keyvet._project.running.reports import ReferenceRuns, RunReport, TestOutcome, failed_tests

MAX_ROUNDS = 5
# Runs a text of the tests under some hash seeds, and gives the reports by reference and then by seed.
RunTests = Callable[[str, Sequence[int]], list[list[RunReport]]]


class RemedyValidator:
    """Settles the remedies of some findings, which it changes in place."""

    def __init__(
        self,
        plan: PythonPlan,
        references: Sequence[ReferenceRuns],
        findings: Sequence[ProjectFinding],
        marker: XfailMarker,
        run: RunTests,
        seeds: Sequence[int],
    ) -> None:
        self._plan = plan
        self._references = references
        self._findings = findings
        self._marker = marker
        self._run = run
        self._seeds = seeds
        self._lines = {function_of(test.id): test.line for test in references[0].plain[0].tests.values()}
        self._by_function: defaultdict[int, list[ProjectFinding]] = defaultdict(list)
        for finding in findings:
            self._by_function[finding.function].append(finding)

    def settle(self) -> None:
        for findings in self._by_function.values():
            self._marker.mark_unmended(findings)
        for _ in range(MAX_ROUNDS):
            faulty = self._faulty_functions()
            if not faulty:
                break
            for function in faulty:
                self._fall_back(self._by_function[function])
        else:
            for finding in self._findings:
                finding.withdraw()
        for findings in self._by_function.values():
            if any(finding.edits for finding in findings):
                continue
            for finding in findings:
                if finding.is_trusted and finding.is_editable and not finding.why:
                    finding.why = "no safe edit mends or marks it, so it is left as it is"

    def _fall_back(self, findings: list[ProjectFinding]) -> None:
        """Replace a function's rewrites with marks. If it has no rewrite, withdraw its marks."""
        rewritten = [finding for finding in findings if finding.remedy is Remedy.REWRITE]
        for finding in rewritten or findings:
            finding.withdraw()
        if rewritten:
            self._marker.mark_unmended(findings)

    def _faulty_functions(self) -> set[int]:
        """The first lines of the functions whose remedies do not work, or do harm."""
        offered = [finding for finding in self._findings if finding.edits]
        if not offered:
            return set()
        trusted = [finding for finding in offered if finding.is_trusted]
        faulty = self._try_remedies(offered, self._seeds if trusted else [0])
        # `--write` applies only the trusted ones, so they must work by themselves too.
        if trusted and trusted != offered:
            faulty |= self._try_remedies(trusted, self._seeds)
        return faulty

    def _try_remedies(self, findings: list[ProjectFinding], seeds: Sequence[int]) -> set[int]:
        """Run the file with these findings' edits, and give the functions to blame if anything got worse."""
        runs = self._run(apply(self._plan.source.text, edits_of(findings)), seeds)
        worse: set[int] = set()
        for reference, reports in zip(self._references, runs, strict=True):
            for report in reports:
                names = self._functions_made_worse(reference, report, findings)
                worse.update(self._lines[name] for name in names & self._lines.keys())
        if not worse:
            return set()
        edited = {finding.function for finding in findings}
        if worse & edited:
            return worse & edited
        # Only other tests got worse, so suspect first the edits of something that tests share.
        return {finding.function for finding in findings if self._edits_outside_its_test(finding)} or edited

    def _functions_made_worse(
        self, reference: ReferenceRuns, report: RunReport, remedied: list[ProjectFinding]
    ) -> set[str]:
        """The names of the functions with more failing tests than they should have, or fewer passing than they had."""
        if report.unparsed:
            return {COLLECTION}
        marked = [finding for finding in remedied if finding.remedy is Remedy.MARK]
        unremedied = {finding.test for finding in self._findings if finding not in remedied}
        mended = {finding.test for finding in remedied} - unremedied
        may_fail = failed_tests(reference.plain) - mended - {finding.test for finding in marked}

        before = [test for run in reference.plain for test in run.tests.values()]
        must_pass = set(reference.plain[0].tests) - {
            test.id for test in before if test.outcome is not TestOutcome.PASSED
        }
        # A disputed test passed on some references, and once it is marked it passes on none.
        marked_functions = {finding.function for finding in marked}
        must_pass -= {
            finding.test
            for finding in self._findings
            if finding.kind is FindingKind.DISPUTED and finding.function in marked_functions
        }

        failing = _count_by_function(failed_tests([report]))
        passing = _count_by_function(test.id for test in report.tests.values() if test.outcome is TestOutcome.PASSED)
        return {*(failing - _count_by_function(may_fail)), *(_count_by_function(must_pass) - passing)}

    def _edits_outside_its_test(self, finding: ProjectFinding) -> bool:
        """Whether a finding rewrites a value outside its own test, as in a helper."""
        function = functions_in(self._plan).get(finding.function)
        start, end = self._plan.source.span(function.node) if function else (0, 0)
        return finding.remedy is Remedy.REWRITE and not all(start <= edit.start <= end for edit in finding.edits)


def _count_by_function(tests: Iterable[str]) -> Counter[str]:
    return Counter(map(function_of, tests))
