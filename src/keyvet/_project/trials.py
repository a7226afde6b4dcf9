"""Run every remedy before it is offered. A new value that does not hold gives way to a mark, and a mark to nothing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.source import apply
from keyvet._project.diagnosis import Opinion
from keyvet._project.findings import Finding, Kind, Remedy
from keyvet._project.guest.running import COLLECTION
from keyvet._project.in_project import functions_in
from keyvet._project.remedies import Marker, edits_of
from keyvet._project.reports import Ended, Report

MAX_TRIALS = 5
# From a text of the tests and some hash seeds, to reports by reference and then by seed.
Run = Callable[[str, Sequence[int]], list[list[Report]]]


class Trials:
    """A test's id may change with its values and its line with a mark, so tests go by their function's name."""

    def __init__(
        self,
        plan: Plan,
        opinions: Sequence[Opinion],
        findings: Sequence[Finding],
        marker: Marker,
        run: Run,
        seeds: Sequence[int],
    ) -> None:
        self._plan = plan
        self._opinions = opinions
        self._findings = findings
        self._marker = marker
        self._run = run
        self._seeds = seeds
        self._lines = {_function_of(test.id): test.line for test in opinions[0].plain[0].tests.values()}
        self._by_function: defaultdict[int, list[Finding]] = defaultdict(list)
        for finding in findings:
            self._by_function[finding.function].append(finding)

    def settle(self) -> None:
        for findings in self._by_function.values():
            self._marker.mark_what_is_left(findings)
        for _ in range(MAX_TRIALS):
            if not (at_fault := set(self._at_fault())):
                break
            for findings in map(self._by_function.__getitem__, at_fault):
                rewritten = [finding for finding in findings if finding.remedy is Remedy.REWRITE]
                for finding in rewritten or findings:
                    finding.withdraw()
                if rewritten:
                    self._marker.mark_what_is_left(findings)
        else:
            for finding in self._findings:
                finding.withdraw()
        for findings in self._by_function.values():
            if not any(finding.edits for finding in findings):
                for finding in (each for each in findings if each.is_trusted and each.is_editable and not each.why):
                    finding.why = "no safe edit mends or marks it, so it is left as it is"

    def _at_fault(self) -> Iterator[int]:
        """The functions whose remedies do not work, or do harm."""
        offered = [finding for finding in self._findings if finding.edits]
        trusted = [finding for finding in offered if finding.is_trusted]
        for findings in [offered, *([trusted] if trusted and trusted != offered else [])] if offered else ():
            reports = self._run(apply(self._plan.source.text, edits_of(findings)), self._seeds if trusted else [0])
            worse = {
                self._lines[name]
                for opinion, own in zip(self._opinions, reports, strict=True)
                for report in own
                for name in self._worse(opinion, report, findings) & self._lines.keys()
            }
            edited = {finding.function for finding in findings}
            reaching = {finding.function for finding in findings if self._reaches_out(finding)}
            yield from (worse & edited or reaching or edited) if worse else ()

    def _worse(self, opinion: Opinion, report: Report, remedied: list[Finding]) -> set[str]:
        """The functions with more turns failing than should be, or with fewer passing than did."""
        if report.unparsed:
            return {COLLECTION}
        marked = {finding.test for finding in remedied if finding.remedy is Remedy.MARK}
        mended = {finding.test for finding in remedied} - {f.test for f in self._findings if f not in remedied}
        before = [test for each in opinion.plain for test in each.tests.values()]
        may_fail = {test.id for test in before if test.has_failed} - mended - marked
        passed = {test.id for test in opinion.plain[0].tests.values()}
        passed -= {test.id for test in before if test.outcome is not Ended.PASSED}
        with_a_mark = {finding.function for finding in remedied if finding.remedy is Remedy.MARK}
        passed -= {each.test for each in self._findings if each.kind is Kind.DISPUTED and each.function in with_a_mark}
        failed = _by_function(test.id for test in report.tests.values() if test.has_failed)
        passing = _by_function(test.id for test in report.tests.values() if test.outcome is Ended.PASSED)
        return {*(failed - _by_function(may_fail)), *(_by_function(passed) - passing)}

    def _reaches_out(self, finding: Finding) -> bool:
        """Whether it changes a value outside its own test, as in a helper."""
        function = functions_in(self._plan).get(finding.function)
        start, end = self._plan.source.span(function.node) if function else (0, 0)
        return finding.remedy is Remedy.REWRITE and not all(start <= edit.start <= end for edit in finding.edits)


def _by_function(tests: Iterable[str]) -> Counter[str]:
    return Counter(map(_function_of, tests))


def _function_of(test: str) -> str:
    return test.partition("[")[0]
