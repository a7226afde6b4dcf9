"""Find the tests of one file that pass and prove nothing, from their text and from what a run of them showed.

A finding is certain. What is only weak, or may be what the author meant, is a warning. A test gets its checks that
cannot fail if it has any, and otherwise the one report that says most. None has a remedy: such a test still fails if
the code raises, and a mark would take even that away.
"""

from collections.abc import Collection, Container, Mapping
from typing import NamedTuple

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.frameworks import is_excused
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._project.diagnosis.always_true import SourceOutline, always_true_checks
from keyvet._project.diagnosis.never_calls import never_calls
from keyvet._project.diagnosis.never_checks import all_of_nothing, has_no_rows, never_checks, never_starts
from keyvet._project.diagnosis.outline import FileOutline, TestOutline
from keyvet._project.diagnosis.shadowed import shadowed_tests
from keyvet._project.diagnosis.vacuous import vacuous_checks
from keyvet._project.diagnosis.weak import weakness
from keyvet._project.findings import ProjectFinding
from keyvet._project.plan import functions_in


class TestEvidence(NamedTuple):
    """What a run showed of one test function, over all its parameters."""

    # The first of its pytest ids that passed.
    id: str
    # At least one ran and passed, and none failed.
    is_passing: bool
    # Some parameters were skipped, or were expected to fail.
    is_partly_skipped: bool
    # Its body or its own fixtures ran a statement inside a function of the project's source, or started a process.
    reaches_source: bool
    is_skipped: bool = False
    starts_a_process: bool = False
    # The names of the source's functions whose bodies it started.
    started: Container[str] = ()
    # Its one check is an `all`, which had no items with any of its parameters.
    has_empty_all: bool = False


def tests_that_prove_nothing(
    plan: PythonPlan,
    tests: Mapping[int, TestEvidence],
    lines_run: Collection[int],
    packages: Collection[str],
    object_sites: Collection[str],
    source: SourceOutline,
) -> list[ProjectFinding]:
    """The findings and warnings about a file's passing tests, in the order of their lines.

    `tests` is by the first line of each function. `lines_run` has the line of each statement that started in any test.
    `object_sites` held values that have no literal.
    """
    file = FileOutline(plan.tree, packages, source.public_names)
    lines_run, object_sites = set(lines_run), set(object_sites)
    cases: dict[PythonStep, list[PythonStep]] = {}
    for case in plan.cases:
        for outer in case.ancestors():
            cases.setdefault(outer, []).append(case)

    findings = [finding for finding in shadowed_tests(plan.tree) if finding.function not in tests]
    for line, step in functions_in(plan).items():
        evidence = tests.get(line)
        node = step.node
        if not (evidence and isinstance(node, Function)) or is_excused(node.decorator_list):
            continue
        test = TestOutline(node, file)
        unrun = None
        if evidence.is_skipped:
            unrun = has_no_rows(test, evidence.id)
        elif evidence.is_passing and not evidence.starts_a_process:
            unrun = never_starts(test, lines_run)
        found = [unrun] if unrun else []
        if evidence.is_passing and not unrun:
            found = vacuous_checks(test, cases.get(step, []), object_sites)
            lines = {finding.line for finding in found}
            found += (each for each in always_true_checks(test, source, evidence.started) if each.line not in lines)
            if all(finding.is_warning for finding in found):
                others = _other_reports(test, evidence, lines_run, object_sites, source)
                found = sorted([*others, *found], key=lambda finding: finding.is_warning)[:1]
        for finding in found:
            finding.test, finding.function = evidence.id, line
        findings += found
    return sorted(findings, key=lambda finding: finding.line)


def _other_reports(
    test: TestOutline, evidence: TestEvidence, lines_run: set[int], object_sites: set[str], source: SourceOutline
) -> list[ProjectFinding]:
    """What can be said of a test whose checks could fail, with what says most first."""
    # The parameters that did not run may be the ones that reach the source, or the assertion.
    reports = [never_calls(test, evidence.reaches_source or evidence.is_partly_skipped, source.public_names)]
    if not evidence.is_partly_skipped:
        reports.append(never_checks(test, lines_run))
        reports.append(all_of_nothing(test, lines_run) if evidence.has_empty_all else None)
    return list(filter(None, [*reports, weakness(test, object_sites)]))
