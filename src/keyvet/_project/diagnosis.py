"""Give each test that fails its findings, from how it went on each reference."""

import ast
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from pathlib import Path

from keyvet._languages.python.parsing import parse
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.syntax import binds, walk
from keyvet._project.explaining import Explainer, Sides, are_alike
from keyvet._project.findings import Finding, Kind, Remedy
from keyvet._project.in_project import functions_in
from keyvet._project.independence import are_independent, what_ran
from keyvet._project.marking import import_edit
from keyvet._project.new_values import rewrite
from keyvet._project.reports import Ended, Failure, Report, TestRun

_STOPS = {
    Ended.TIMEOUT: "ran out of time",
    Ended.CRASHED: "ended the process",
    Ended.NOT_STARTED: "kept pytest from starting",
}
# pytest's words, and unittest's, for a test that is marked to fail and does not.
_PASSED_AFTER_ALL = ("[XPASS(strict)]", "Unexpected success")
_OF_A_MISSING_NAME = ("AttributeError", "ImportError", "ModuleNotFoundError", "TypeError")


@dataclass
class Opinion:
    """One reference's runs: a plain one under each hash seed, and a watched one if there was anything to explain.

    Revisions of one file have the same `path`.
    """

    name: str
    path: Path
    text: str
    plain: list[Report]
    watched: Report | None = None

    def runs_of(self, test_id: str) -> list[TestRun]:
        return [report.tests[test_id] for report in self.plain if test_id in report.tests]

    def explained(self, test_id: str) -> TestRun:
        """The watched run, unless being watched kept the test from failing."""
        seen = self.watched.tests.get(test_id) if self.watched else None
        return seen if seen and seen.failures else next(run for run in self.runs_of(test_id) if run.has_failed)


class Diagnoser:
    """The first of the `opinions` is the module as the project has it. `packages` are the project's."""

    def __init__(
        self, plan: Plan, explainer: Explainer, opinions: Sequence[Opinion], packages: Collection[str], trusts_one: bool
    ) -> None:
        self._plan = plan
        self._explainer = explainer
        self._functions = functions_in(plan)
        self._opinions = opinions
        self._trusts_one = trusts_one
        self._what_ran = cache(partial(what_ran, packages=packages))
        self._module_names = _names_made_in(opinions[0].text)

    def findings(self, test: TestRun) -> Iterator[Finding]:
        first = self._opinions[0]
        runs = {each.name: found for each in self._opinions if (found := each.runs_of(test.id))}
        runs = {name: each for name, each in runs.items() if name == first.name or not _passed_after_all(each[0])}
        failing = [each for each in self._opinions if any(run.has_failed for run in runs.get(each.name, ()))]
        if not failing:
            return
        seen = {each.name: each.explained(test.id) for each in failing}
        told = seen[failing[0].name]
        line = next((failure.line for failure in told.failures if failure.line), self._line_of(test))
        finding = Finding(Kind.DISAGREEMENT, line, test.id, function=test.line)
        unsteady = [name for name in seen if not all(run.has_failed for run in runs[name])]
        if len(failing) < len(runs):
            self._dispute(finding, [*runs], seen, failing)
        elif any(run.was_stopped or not run.failures or _passed_after_all(run) for run in seen.values()):
            finding.got, finding.is_editable = {name: self._did(run) for name, run in seen.items()}, False
        elif unsteady:
            self._describe(finding, {unsteady[0]: seen[unsteady[0]]}, 0)
            count, total = sum(run.has_failed for run in runs[unsteady[0]]), len(runs[unsteady[0]])
            finding.kind = Kind.FLAKY
            finding.why = f"it failed on {count} of {total} runs, each under another hash seed"
            finding.is_trusted = self._trusts_one or (len(unsteady) == len(runs) and self._are_two(seen))
        else:
            yield from self._when_all_fail(test, seen)
            return
        yield finding

    def _dispute(self, finding: Finding, names: list[str], seen: Mapping[str, TestRun], failing: list[Opinion]) -> None:
        """The test is to blame if it refuses another's program. If it refuses the module, it may have caught a bug."""
        own, told = self._opinions[0], seen[failing[0].name]
        finding.kind, finding.got = Kind.DISPUTED, {name: self._did(seen.get(name)) for name in names}
        if told.failures:
            finding.expected = self._explainer.sides(told, told.failures[0]).expected
            finding.call = told.failures[0].call
        if own.name in seen:
            passing = next(name for name in names if name not in seen)
            finding.why = f"{passing} passes this test, so look for a bug in {own.name}"
        else:
            finding.why = f"the test refuses {failing[0].name}, which is given as right"
        finding.is_trusted = self._trusts_one or (own.name not in seen and any(o.path != own.path for o in failing))
        finding.is_editable = not any(run.was_stopped for run in seen.values())

    def _when_all_fail(self, test: TestRun, seen: Mapping[str, TestRun]) -> Iterator[Finding]:
        """What follows a failure that no new value can mend may only be its consequence."""
        told = next(iter(seen.values()))
        is_trusted = self._trusts_one or self._are_two(seen)
        for at, failure in enumerate(told.failures):
            line = failure.line or self._line_of(test)
            finding = Finding(Kind.INVENTED, line, test.id, is_trusted=is_trusted, function=test.line)
            actuals = [each.actual for each in self._describe(finding, seen, at).values()]
            others = [run.failures[at] for run in seen.values() if at < len(run.failures)]
            is_same = len({(other.error, other.line) for other in others}) == 1 and len(others) == len(seen)
            if not is_same or not are_alike(actuals):
                finding.kind, finding.why = Kind.DISPUTED, "none passes this test, but they do not agree either"
            elif _is_own_mistake(failure):
                self._blame_the_test(finding, failure)
            elif not self._concerns_the_module(told, failure):
                finding.kind, finding.is_editable = Kind.DISAGREEMENT, False
                finding.why = "the test fails without calling the module"
            elif failure.through_module and not (finding.expected or "").startswith("it to raise"):
                finding.kind = Kind.INVALID_INPUT
            elif actuals[0]:
                finding.kind = Kind.WRONG_VALUE
                finding.edits = rewrite(self._plan, self._explainer, told, failure, [*filter(None, actuals)])
            if len(seen) > 1 and not is_trusted and not finding.why:
                finding.why = "the references share their history or their code here, so they count as one"
            finding.remedy = Remedy.REWRITE if finding.edits else Remedy.NONE
            yield finding
            if not finding.edits:
                return

    def _blame_the_test(self, finding: Finding, failure: Failure) -> None:
        finding.kind, finding.expected, finding.got, finding.call = Kind.BROKEN, None, {}, None
        finding.why = f"it fails in its own code: {failure.error}: {failure.text}"
        name = re.match(r"name '(\w+)'", failure.text)
        if name and name[1] in {"pytest", *sys.stdlib_module_names} - self._module_names:
            finding.edits = [import_edit(self._plan, f"import {name[1]}")]

    def _concerns_the_module(self, test: TestRun, failure: Failure) -> bool:
        """A test may run none of its functions and yet read a constant, make a dataclass, or ask for what it lacks."""
        nodes = walk(self._functions[test.line].node if test.line in self._functions else self._plan.tree)
        words = {node.id if isinstance(node, ast.Name) else getattr(node, "attr", "") for node in nodes}
        is_read = failure.is_check and not words.isdisjoint(self._module_names)
        return bool(test.entered) or failure.through_module or failure.error in _OF_A_MISSING_NAME or is_read

    def _describe(self, finding: Finding, seen: Mapping[str, TestRun], at: int) -> dict[str, Sides]:
        failures = {name: run.failures[at] for name, run in seen.items() if at < len(run.failures)}
        sides = {name: self._explainer.sides(seen[name], failure) for name, failure in failures.items()}
        first = next(iter(failures))
        finding.expected, finding.call = sides[first].expected, failures[first].call
        finding.got = {name: sides[name].did if name in sides else "passes it" for name in seen}
        return sides

    def _did(self, run: TestRun | None) -> str:
        if run is None:
            return "passes it"
        if _passed_after_all(run):
            return "passes it, though it is marked as expected to fail"
        return self._explainer.sides(run, run.failures[0]).did if run.failures else _STOPS.get(run.outcome, "fails it")

    def _are_two(self, seen: Mapping[str, TestRun]) -> bool:
        """Revisions of one file never are, since a bug outlives most changes round it."""
        pairs = combinations((each for each in self._opinions if each.name in seen), 2)
        return any(
            are_independent(*(self._what_ran(each.text, tuple(seen[each.name].entered)) for each in (one, other)))
            for one, other in pairs
            if one.path != other.path
        )

    def _line_of(self, test: TestRun) -> int:
        return self._functions[test.line].node.lineno if test.line in self._functions else test.line or 1


def _passed_after_all(run: TestRun) -> bool:
    return any(failure.text.startswith(_PASSED_AFTER_ALL) for failure in run.failures)


def _names_made_in(module: str) -> set[str]:
    statements = tree.body if (tree := parse(module)) else []
    return {name for each in statements if not isinstance(each, ast.Import | ast.ImportFrom) for name in binds(each)}


def _is_own_mistake(failure: Failure) -> bool:
    is_raised_there = not failure.through_module and failure.raised_at and failure.raised_at[1] == failure.line
    return failure.error in ("NameError", "UnboundLocalError") and bool(is_raised_there)
