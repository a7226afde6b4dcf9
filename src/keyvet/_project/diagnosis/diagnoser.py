"""Diagnose each test that fails, from how it went on each reference.

The first of these that fits decides:

1. Some references pass it and some fail it: it is *disputed*.
2. It was stopped, or passed although it is marked to fail: test and code *disagree*, and there is nothing to edit.
3. It fails under some hash seeds only: it is *flaky*.
4. Every reference fails it every time. Then each failed assertion is diagnosed in turn, as *disputed* if the references
   fail it in different ways, *broken* if the test's own code raised, *invalid input* if the module raised where a
   value was expected, *wrong value* if the module gave another value, and otherwise *invented*.

A failing test may have found a bug. So a finding is trusted to blame the test only with `--trust-reference`, or if two
independent references agree.
"""

import ast
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import combinations

from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import binds, walk
from keyvet._project.assertions import EXPECTS_ERROR, AssertionExplainer, Explanation, are_alike
from keyvet._project.diagnosis.independence import ExecutedCode, are_independent, executed_code
from keyvet._project.edits.imports import import_edit
from keyvet._project.edits.values import rewrite_expectation
from keyvet._project.findings import FindingKind, ProjectFinding, Remedy
from keyvet._project.plan import functions_in, name_or_attribute, parse_module
from keyvet._project.running.reports import Failure, ReferenceRuns, TestOutcome, TestRun

_HOW_IT_STOPPED = {
    TestOutcome.TIMEOUT: "ran out of time",
    TestOutcome.CRASHED: "ended the process",
    TestOutcome.NOT_STARTED: "kept pytest from starting",
}
# pytest's words, and unittest's, for a test that is marked to fail and does not.
_UNEXPECTED_PASS_MESSAGES = ("[XPASS(strict)]", "Unexpected success")
NOT_INDEPENDENT = "the references share their history or their code here, so they count as one"
_MISSING_NAME_ERRORS = ("AttributeError", "ImportError", "ModuleNotFoundError", "TypeError")


class Diagnoser:
    """Diagnoses the tests of one file. The first reference is the module, and `packages` are the project's."""

    def __init__(
        self,
        plan: PythonPlan,
        explainer: AssertionExplainer,
        references: Sequence[ReferenceRuns],
        packages: Collection[str],
        trust_reference: bool,
    ) -> None:
        self._plan = plan
        self._explainer = explainer
        self._functions = functions_in(plan)
        self._references = references
        self._trust_reference = trust_reference
        self._executed_code = cache(partial(executed_code, packages=packages))
        self._module_names = _names_defined_in(references[0].text) | plan.binding.names

    def diagnose(self, test: TestRun) -> list[ProjectFinding]:
        runs = self._runs_by_reference(test.id)
        failing = [each for each in self._references if any(run.has_failed for run in runs.get(each.name, ()))]
        if not failing:
            return []
        failed = {reference.name: reference.explained(test.id) for reference in failing}
        line = failed[failing[0].name].failing_line or self._line_of(test)
        finding = ProjectFinding(FindingKind.DISAGREEMENT, line, test.id, function=test.line)
        unsteady = [name for name in failed if not all(run.has_failed for run in runs[name])]
        if len(failing) < len(runs):
            self._describe_dispute(finding, list(runs), failed, failing)
        elif any(run.was_stopped or not run.failures or _passed_unexpectedly(run) for run in failed.values()):
            finding.got = {name: self._describe_result(run) for name, run in failed.items()}
            finding.is_editable = False
        elif unsteady:
            name = unsteady[0]
            self._add_evidence(finding, {name: failed[name]}, 0)
            failures = sum(run.has_failed for run in runs[name])
            finding.kind = FindingKind.FLAKY
            finding.why = f"it failed on {failures} of {len(runs[name])} runs, each under another hash seed"
            finding.is_trusted = self._trust_reference or (
                len(unsteady) == len(runs) and self._has_independent_pair(failed)
            )
        else:
            return list(self._diagnose_steady_failure(test, failed))
        return [finding]

    def _runs_by_reference(self, test_id: str) -> dict[str, list[TestRun]]:
        """The runs of a test. Another reference's are left out if it only passed a test that is marked to fail."""
        by_name = {}
        for reference in self._references:
            runs = reference.runs_of(test_id)
            if runs and (reference.name == self._references[0].name or not _passed_unexpectedly(runs[0])):
                by_name[reference.name] = runs
        return by_name

    def _describe_dispute(
        self, finding: ProjectFinding, names: list[str], failed: Mapping[str, TestRun], failing: list[ReferenceRuns]
    ) -> None:
        """Fill in the finding for a test that only some references fail.

        The test is to blame if it refuses a reference from another file. If it refuses the module, it may have caught
        a bug.
        """
        module = self._references[0]
        run = failed[failing[0].name]
        finding.kind = FindingKind.DISPUTED
        finding.got = {name: self._describe_result(failed.get(name)) for name in names}
        if run.failures:
            finding.expected = self._explainer.explain(run, run.failures[0]).expected
            finding.call = run.failures[0].call
        if module.name in failed:
            passing = next(name for name in names if name not in failed)
            finding.why = f"{passing} passes this test, so look for a bug in {module.name}"
            finding.is_trusted = self._trust_reference
        else:
            finding.why = f"the test refuses {failing[0].name}, which is given as right"
            finding.is_trusted = self._trust_reference or any(other.path != module.path for other in failing)
        finding.is_editable = not any(run.was_stopped for run in failed.values())

    def _diagnose_steady_failure(self, test: TestRun, failed: Mapping[str, TestRun]) -> Iterator[ProjectFinding]:
        """One finding for each failed assertion of a test that every reference fails.

        It stops at the first that no edit mends, since the later ones may only follow from that.
        """
        first_run = next(iter(failed.values()))
        is_trusted = self._trust_reference or self._has_independent_pair(failed)
        for index, failure in enumerate(first_run.failures):
            line = failure.line or self._line_of(test)
            finding = ProjectFinding(FindingKind.INVENTED, line, test.id, is_trusted=is_trusted, function=test.line)
            actuals = [explanation.actual for explanation in self._add_evidence(finding, failed, index)]
            if not _fail_alike(failed.values(), index) or not are_alike(actuals):
                finding.kind = FindingKind.DISPUTED
                finding.why = "none passes this test, but they do not agree either"
            elif _is_own_mistake(failure):
                self._describe_broken_test(finding, failure)
            elif not self._concerns_the_module(first_run, failure):
                finding.kind = FindingKind.DISAGREEMENT
                finding.why = "the test fails without calling the project's code"
                finding.is_editable = False
            elif failure.through_source and not (finding.expected or "").startswith(EXPECTS_ERROR):
                finding.kind = FindingKind.INVALID_INPUT
            elif actuals[0]:
                finding.kind = FindingKind.WRONG_VALUE
                values = [actual for actual in actuals if actual]
                finding.edits = rewrite_expectation(self._plan, self._explainer, first_run, failure, values)
            if len(failed) > 1 and not is_trusted and not finding.why:
                finding.why = NOT_INDEPENDENT
            if not finding.edits:
                yield finding
                return
            finding.remedy = Remedy.REWRITE
            yield finding

    def _describe_broken_test(self, finding: ProjectFinding, failure: Failure) -> None:
        """Fill in the finding for a test that fails in its own code, and add an import if that is all it lacks."""
        finding.kind = FindingKind.BROKEN
        finding.why = f"it fails in its own code: {failure.error}: {failure.text}"
        finding.expected = finding.call = None
        finding.got = {}
        name = re.match(r"name '(\w+)'", failure.text)
        if name and name[1] in {"pytest", *sys.stdlib_module_names} - self._module_names:
            finding.edits = [import_edit(self._plan, f"import {name[1]}")]

    def _concerns_the_module(self, test: TestRun, failure: Failure) -> bool:
        """Whether a failure has anything to do with the source.

        A test may call none of its functions, and yet read a constant, make a dataclass or use a name that it lacks.
        """
        if test.calls_source or failure.through_source or failure.error in _MISSING_NAME_ERRORS:
            return True
        scope = self._functions[test.line].node if test.line in self._functions else self._plan.tree
        return failure.is_check and not self._module_names.isdisjoint(map(name_or_attribute, walk(scope)))

    def _add_evidence(self, finding: ProjectFinding, failed: Mapping[str, TestRun], index: int) -> list[Explanation]:
        """Put in the finding what the failure at `index` expected and got. Gives the explanations that it used."""
        failures = {name: run.failures[index] for name, run in failed.items() if index < len(run.failures)}
        explanations = {name: self._explainer.explain(failed[name], failure) for name, failure in failures.items()}
        first = next(iter(failures))
        finding.expected = explanations[first].expected
        finding.call = failures[first].call
        finding.got = dict.fromkeys(failed, "passes it")
        finding.got |= {name: explanation.did for name, explanation in explanations.items()}
        return list(explanations.values())

    def _describe_result(self, run: TestRun | None) -> str:
        if run is None:
            return "passes it"
        if _passed_unexpectedly(run):
            return "passes it, though it is marked as expected to fail"
        if run.failures:
            return self._explainer.explain(run, run.failures[0]).did
        return _HOW_IT_STOPPED.get(run.outcome, "fails it")

    def _has_independent_pair(self, failed: Mapping[str, TestRun]) -> bool:
        """Whether two of the references that fail a test are independent in the code that it runs."""

        def code_of(reference: ReferenceRuns) -> ExecutedCode:
            return self._executed_code(reference.text, tuple(failed[reference.name].entered))

        failing = [reference for reference in self._references if reference.name in failed]
        for one, other in combinations(failing, 2):
            # Revisions of one file never are, since a bug outlives most changes round it.
            if one.path != other.path and are_independent(code_of(one), code_of(other)):
                return True
        return False

    def _line_of(self, test: TestRun) -> int:
        if test.line in self._functions:
            return self._functions[test.line].node.lineno
        return test.line or 1


def _fail_alike(runs: Collection[TestRun], index: int) -> bool:
    """Whether every run has a failure at `index`, with the same error on the same line."""
    failures = [run.failures[index] for run in runs if index < len(run.failures)]
    return len(failures) == len(runs) and len({(failure.error, failure.line) for failure in failures}) == 1


def _passed_unexpectedly(run: TestRun) -> bool:
    return any(failure.text.startswith(_UNEXPECTED_PASS_MESSAGES) for failure in run.failures)


def _names_defined_in(module: str) -> set[str]:
    statements = parse_module(module).body
    return {name for each in statements if not isinstance(each, ast.Import | ast.ImportFrom) for name in binds(each)}


def _is_own_mistake(failure: Failure) -> bool:
    """Whether the test itself used a name that does not exist."""
    is_raised_there = not failure.through_source and failure.raised_at and failure.raised_at[1] == failure.line
    return failure.error in ("NameError", "UnboundLocalError") and bool(is_raised_there)
