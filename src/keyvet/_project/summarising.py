"""Put together the summary of a review, and decide whether it passes the checks that the user asked for."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from keyvet._project.change.trial import NOT_JUDGED
from keyvet._project.diagnosis.suite import UnjudgedTest
from keyvet._project.edits.imports import IMPORT_REASON
from keyvet._project.findings import HEADLINES, ProjectFinding
from keyvet._project.parsed import ParsedFile
from keyvet._project.review import ProjectReview
from keyvet._project.running.reports import TestOutcome
from keyvet._project.summary import FindingRow, ProjectSummary, ReferenceResult, TestCounts, UnjudgedRow, changed_lines
from keyvet._reporting.text import count


def summarise(review: ProjectReview, command: str, isolation: str, is_written: bool) -> ProjectSummary:
    files, subjects = review.files, review.subjects
    findings = [
        (finding.is_warning, _finding_row(files[path], finding))
        for path, found in sorted(review.findings.items())
        for finding in sorted(found, key=lambda finding: finding.line)
    ]
    outcomes = _outcomes(review)
    module = os.path.relpath(review.module) if review.module else None
    is_one_file = subjects.are_files and len(subjects.tests) == 1
    summary = ProjectSummary(
        command=command,
        isolation=isolation,
        shared_process=True,
        python=review.runner.interpreter.name,
        file=files[subjects.tests[0]].name if is_one_file else None,
        module=module,
        files=[files[path].name for path in _judged_files(review)],
        references=[reference.name for reference in review.references] or list(filter(None, [module])),
        trust_reference=bool(review.options.trust_reference),
        tests=_count_tests(review),
        findings=[row for is_warning, row in findings if not is_warning],
        warnings=[row for is_warning, row in findings if is_warning],
        unjudged=[UnjudgedRow(files[path].name, line, test, why) for path, line, test, why in _unjudged(review)],
        wrong=review.wrong,
        change=review.change.summary(review.tests, outcomes) if review.change else None,
        fail_to_pass=_passing_after(review, outcomes, TestOutcome.FAILED),
        pass_to_pass=_passing_after(review, outcomes, TestOutcome.PASSED),
        mutants=review.mutants.summary(),
        inputs_tried=review.inputs_tried,
        notes=[*_notes(review), *review.notes],
        diff="".join(review.diffs().values()),
        written=is_written,
    )
    summary.failed_checks = list(_failed_checks(review, summary))
    return summary


def _failed_checks(review: ProjectReview, summary: ProjectSummary) -> Iterator[str]:
    settings = review.runner.settings
    if review.options.check or review.options.strict:
        if summary.findings:
            yield count(len(summary.findings), "finding")
        if summary.unjudged:
            yield f"{count(len(summary.unjudged), 'failing test')} that could not be judged"
        if summary.tests.not_run:
            yield f"{count(summary.tests.not_run, 'test')} that did not run"
        if settings.strict and summary.warnings:
            yield f"{count(len(summary.warnings), 'warning')}, with --strict"
    caught = summary.mutants.caught
    if settings.fail_under and 100 * caught.k < settings.fail_under * caught.n:
        yield f"the tests catch {caught.k:,} of {count(caught.n, 'mutant')}, which is under {settings.fail_under:g}%"
    elif settings.fail_under and summary.mutants.undecided and not caught.n:
        yield "no mutant could be judged, so --fail-under is not met"


def _judged_files(review: ProjectReview) -> list[Path]:
    if review.change:
        return sorted({Path(test.file) for test in review.judged})
    return list(map(Path, dict.fromkeys(review.coverage.report.imports.collected)))


def _unjudged(review: ProjectReview) -> list[UnjudgedTest]:
    order = {test: index for index, test in enumerate(review.coverage.report.tests)}
    return sorted(dict.fromkeys(review.audit.unjudged), key=lambda each: order.get(each.test, 0))


def _outcomes(review: ProjectReview) -> dict[str, str]:
    """How each test ends now, in the words of the table of a change."""
    outcomes = {test.id: (TestOutcome.FAILED if test.has_failed else test.outcome).value for test in review.tests}
    outcomes |= dict.fromkeys(review.audit.passing_plainly, TestOutcome.PASSED.value)
    return outcomes | {each.test: NOT_JUDGED for each in review.audit.unjudged}


def _passing_after(review: ProjectReview, outcomes: dict[str, str], before: TestOutcome) -> list[str]:
    if review.change is None:
        return []
    steady = (test.id for test in review.coverage.tests if test.id not in review.audit.unsteady)
    return [
        test for test in steady if outcomes[test] == TestOutcome.PASSED and review.change.before[test].outcome == before
    ]


def _count_tests(review: ProjectReview) -> TestCounts:
    tests = review.tests
    plainly = review.audit.passing_plainly
    counts = Counter(TestOutcome.PASSED if test.id in plainly else test.outcome for test in tests)
    total = max(review.coverage.report.imports.tests, len(tests))
    passed, skipped = counts[TestOutcome.PASSED], counts[TestOutcome.SKIPPED]
    return TestCounts(total, passed, len(tests) - passed - skipped, skipped, total - len(tests))


def _notes(review: ProjectReview) -> Iterator[str]:
    for name, file in review.runner.borrowed.items():
        yield f"the project has no {name}, so it came from {file}"
    if review.coverage.report.is_all_skipped:
        yield "every test is skipped or expected to fail"
    for test in sorted(review.audit.passing_plainly):
        yield f"{test} failed once, and passed in pytest's own way of running, so it meets no mutant"


def _finding_row(file: ParsedFile, finding: ProjectFinding) -> FindingRow:
    edits = [edit for edit in finding.edits if edit.reason != IMPORT_REASON]
    return FindingRow(
        file=file.name,
        line=finding.line,
        test=finding.test,
        kind=finding.shown_kind,
        message=HEADLINES[finding.shown_kind],
        why=finding.why or None,
        call=finding.call,
        expected=finding.expected,
        got=[ReferenceResult(name, did) for name, did in finding.got.items()],
        remedy=finding.remedy,
        needs_trust=bool(finding.edits) and not finding.is_trusted,
        diff="".join(line for edit in edits for line in changed_lines(file.source, edit)),
    )
