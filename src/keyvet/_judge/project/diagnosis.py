"""Give each test that fails its findings, from how it went on each reference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from keyvet._cases.in_project import functions_in
from keyvet._cases.plan import Plan
from keyvet._judge.project.explaining import Explainer, Sides, are_alike
from keyvet._judge.project.findings import Finding, Kind, Remedy
from keyvet._judge.project.independence import shape_of_what_ran
from keyvet._run.project.reports import Ended, Failure, Report, TestRun

_STOPS = {
    Ended.TIMEOUT: "ran out of time",
    Ended.CRASHED: "ended the process",
    Ended.NOT_STARTED: "kept pytest from starting",
}
# pytest's words, and unittest's, for a test that is marked to fail and does not.
_PASSED_AFTER_ALL = ("[XPASS(strict)]", "Unexpected success")
_OF_A_MISSING_NAME = ("AttributeError", "ImportError", "ModuleNotFoundError", "TypeError", "NameError")


@dataclass
class Opinion:
    """One reference's runs: a plain one under each hash seed, and a watched one if there was anything to explain."""

    name: str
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
    def __init__(self, plan: Plan, explainer: Explainer, opinions: Sequence[Opinion], trusts_one: bool) -> None:
        self._explainer = explainer
        self._functions = functions_in(plan)
        self._opinions = opinions
        self._trusts_one = trusts_one
        self._shapes: dict[tuple[str, tuple[int, ...]], str] = {}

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
        if any(run.was_stopped or not run.failures or _passed_after_all(run) for run in seen.values()):
            finding.got = {name: self._did(seen.get(name)) for name in runs}
            yield finding
        elif unsteady := [each.name for each in failing if not all(run.has_failed for run in runs[each.name])]:
            self._describe(finding, {unsteady[0]: seen[unsteady[0]]}, 0)
            count, total = sum(run.has_failed for run in runs[unsteady[0]]), len(runs[unsteady[0]])
            finding.kind, finding.why = (
                Kind.FLAKY,
                f"it failed on {count} of {total} runs, each under another hash seed",
            )
            finding.is_trusted = self._trusts_one or (len(unsteady) == len(runs) and self._are_two(seen))
            yield finding
        elif len(failing) < len(runs):
            self._describe(finding, seen, 0)
            finding.got = {name: finding.got.get(name, "passes it") for name in runs}
            finding.kind, finding.is_trusted = Kind.DISPUTED, True
            yield finding
        else:
            yield from self._when_all_fail(test, seen)

    def _when_all_fail(self, test: TestRun, seen: Mapping[str, TestRun]) -> Iterator[Finding]:
        """What follows a failure that no new value can mend may only be its consequence."""
        told = next(iter(seen.values()))
        is_trusted = self._trusts_one or self._are_two(seen)
        for at, failure in enumerate(told.failures):
            finding = Finding(Kind.INVENTED, failure.line or self._line_of(test), test.id, function=test.line)
            sides = self._describe(finding, seen, at)
            others = [run.failures[at] for run in seen.values() if at < len(run.failures)]
            actuals = {name: each.actual for name, each in sides.items()}
            is_same = len({(other.error, other.line) for other in others}) == 1 and len(others) == len(seen)
            # What never reaches the module is not its to say, unless the test asks for something that it lacks.
            finding.is_trusted = is_trusted and bool(told.entered or failure.error in _OF_A_MISSING_NAME)
            if not is_same or not are_alike(actuals.values()):
                finding.kind, finding.is_trusted = Kind.DISPUTED, True
            elif not failure.is_check or failure.through_module:
                finding.kind = _kind_of_error(failure, finding)
            elif next(iter(actuals.values())):
                finding.kind, finding.edits = (
                    Kind.WRONG_VALUE,
                    self._explainer.rewrite(told, failure, [*actuals.values()]),
                )
                finding.remedy = Remedy.REWRITE if finding.edits else Remedy.NONE
            if not finding.is_trusted and not told.entered and told.line and finding.kind is not Kind.BROKEN:
                finding.why = "the test fails without calling the module"
            elif len(seen) > 1 and not is_trusted and finding.kind is not Kind.DISPUTED:
                finding.why = "the references run the same code here, so they count as one"
            yield finding
            if not finding.edits:
                return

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
        opinions = [each for each in self._opinions if each.name in seen]
        keys = [(each.text, tuple(seen[each.name].entered)) for each in opinions] if len(opinions) > 1 else []
        self._shapes |= {key: shape_of_what_ran(*key) for key in keys if key not in self._shapes}
        return len({self._shapes[key] for key in keys}) > 1

    def _line_of(self, test: TestRun) -> int:
        return self._functions[test.line].node.lineno if test.line in self._functions else test.line or 1


def _passed_after_all(run: TestRun) -> bool:
    return any(failure.text.startswith(_PASSED_AFTER_ALL) for failure in run.failures)


def _kind_of_error(failure: Failure, finding: Finding) -> Kind:
    if failure.through_module:
        return Kind.INVENTED if (finding.expected or "").startswith("it to raise") else Kind.INVALID_INPUT
    if (
        failure.error in ("NameError", "UnboundLocalError")
        and failure.raised_at
        and failure.raised_at[1] == failure.line
    ):
        finding.why, finding.expected, finding.got = (
            f"it fails in its own code: {failure.error}: {failure.text}",
            None,
            {},
        )
        return Kind.BROKEN
    return Kind.INVENTED
