"""The parts of the summary of one file of tests."""

from collections import Counter
from collections.abc import Iterator, Sequence

from keyvet._core.edits import Edit
from keyvet._core.rates import within_suite
from keyvet._core.tasks import Row
from keyvet._languages.python.parsing import split_lines
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.source import Source, apply
from keyvet._project.findings import Finding
from keyvet._project.guest.catching import CAUGHT, MISSED, UNREACHED
from keyvet._project.guest.running import COLLECTION
from keyvet._project.reports import Ended, Report
from keyvet._project.strength import CAUGHT_BY_NEW, MutationAnalysis


def finding_rows(file: str, plan: Plan | None, findings: Sequence[Finding]) -> list[Row]:
    def changes(edits: list[Edit]) -> list[str]:
        return [line for edit in edits if plan and edit.reason != "import" for line in changed_lines(plan.source, edit)]

    return [{"file": file} | finding.facts() | {"diff": "".join(changes(finding.edits))} for finding in findings]


def changed_lines(source: Source, edit: Edit) -> Iterator[str]:
    """Those of a diff, with no context."""
    start = source.line_start(source.line_of(edit.start))
    is_between_lines = edit.start == edit.end == start and edit.new.endswith("\n")
    end = start if is_between_lines else source.line_start(source.line_of(max(edit.start, edit.end - 1)) + 1)
    old = source.text[start:end]
    new = apply(old, [Edit(edit.start - start, edit.end - start, edit.new, "")])
    for sign, text in (("-", old), ("+", new)):
        yield from (sign + line.rstrip("\r\n") + "\n" for line in split_lines(text))


def counts_of_tests(report: Report) -> Row:
    tests = [test for test in report.tests.values() if test.id != COLLECTION]
    counts = Counter(test.outcome for test in tests)
    return {
        "total": max(report.imports.tests, len(tests)),
        "passed": counts[Ended.PASSED],
        "failed": sum(test.has_failed for test in tests),
        "skipped": counts[Ended.SKIPPED],
        "not_run": max(report.imports.tests - len(tests), 0),
    }


def mutant_figures(file: str, module: str, strength: MutationAnalysis | None) -> Row:
    mutants, fates = (strength.mutants, strength.fates) if strength else ([], [])
    source, counts = Source(module), Counter(fates)
    judged = sum(counts[fate] for fate in (CAUGHT, CAUGHT_BY_NEW, MISSED, UNREACHED))
    missed = [
        {
            "file": file,
            "line": source.line_of(mutant.shown.start),
            "change": mutant.shown.reason,
            "diff": "".join(changed_lines(source, mutant.shown)),
            "is_reached": fate != UNREACHED,
        }
        for mutant, fate in zip(mutants, fates, strict=True)
        if fate in (MISSED, UNREACHED)
    ]
    return {
        "possible": strength.possible_mutants if strength else 0,
        "tried": len(mutants),
        "undecided": len(mutants) - judged,
        "caught": within_suite(counts[CAUGHT], judged),
        "caught_by_new_cases": counts[CAUGHT_BY_NEW],
        "missed": missed,
    }
