"""Spread mutants over the sandboxes, and collect the result for each."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keyvet._core.tasks import Row
from keyvet._languages.python.syntax import names_in
from keyvet._project.guest.job import CATCH_MUTANTS, COLLECTION
from keyvet._project.guest.mutation.edits import MutantEdit
from keyvet._project.guest.mutation.loop import UNPARSED
from keyvet._project.mutation.mutants import Mutant
from keyvet._project.mutation.planning import MutantPlan, MutantPlanner
from keyvet._project.mutation.reuse import UNDECIDED, MutantResult, StoredResults
from keyvet._project.parsed import ParsedFiles
from keyvet._project.running.pytest_runner import PytestRunner
from keyvet._project.running.requests import RunRequest

UNREACHED = "unreached"
# Each sandbox first collects the tests, which is worth it only for this many.
MIN_MUTANTS_PER_SANDBOX = 2
# A mutant's import may take this many times as long as the original's.
MAX_IMPORT_SLOWDOWN = 4
# A fixture of the whole session that takes this long is set up once, before the forks.
SLOW_FIXTURE_SECONDS = 0.01
Progress = Callable[[int, int], object]


class MutationRunner:
    """Runs a check on mutants. The `request` runs the tests whose coverage the `planner` has."""

    def __init__(self, runner: PytestRunner, files: ParsedFiles, planner: MutantPlanner, request: RunRequest) -> None:
        self.planner = planner
        self.request = request
        self._runner = runner
        self._stored = StoredResults(runner, files, planner, request)

    def results(self, mutants: Sequence[Mutant], progress: Progress | None = None) -> dict[Mutant, MutantResult]:
        """Whether the tests catch each mutant."""
        plans = {mutant: self.planner.plan(mutant) for mutant in mutants}
        known = {
            mutant: self._stored.look_up(plan) if plan.tests else MutantResult(UNREACHED)
            for mutant, plan in plans.items()
        }
        to_run = [plan for plan in known.values() if isinstance(plan, MutantPlan)]
        orders = {order: index for index, order in enumerate(dict.fromkeys(tuple(plan.tests) for plan in to_run))}
        tests = self.planner.tests
        files = {Path(tests[index].file) for index in set().union(*orders)}
        details = {"passing": tests, "orders": list(orders), "slots": self._stored.slots_to_watch()}
        events = self.run(
            self.request._replace(task=CATCH_MUTANTS, files=files, details=details),
            [(plan, {"order": orders[tuple(plan.tests)], "likely": plan.likely}) for plan in to_run],
            progress,
        )
        fresh = {}
        for plan, event in zip(to_run, events, strict=True):
            status = event.get("status", UNDECIDED)
            fresh[plan.mutant] = MutantResult(UNDECIDED if status == UNPARSED else status, event.get("test"))
        self._stored.store(
            (plans[plan.mutant], fresh[plan.mutant], event) for plan, event in zip(to_run, events, strict=True)
        )
        return {mutant: each if isinstance(each, MutantResult) else fresh[mutant] for mutant, each in known.items()}

    def run(
        self,
        request: RunRequest,
        plans: Sequence[tuple[MutantPlan, Mapping[str, Any]]],
        progress: Progress | None = None,
    ) -> list[Row]:
        """Run the guest's loop over some mutants, each with details for the check that the request's task names.

        It gives the guest's event for each, which is empty if it reached no result.
        """
        if not plans:
            return []
        sandboxes = max(1, min(self._runner.jobs, len(plans) // MIN_MUTANTS_PER_SANDBOX))
        # The mutants of a statement stay together, since one test often catches them all.
        statements = dict.fromkeys((plan.mutant.file, plan.mutant.line) for plan, _ in plans)
        turns = {statement: index % sandboxes for index, statement in enumerate(statements)}
        edits = [
            _for_guest(number, turns[plan.mutant.file, plan.mutant.line], plan, details)
            for number, (plan, details) in enumerate(plans)
        ]
        texts = {plan.mutant.file.path: plan.mutant.file.text for plan, _ in plans}
        details = {**request.details, **self._warming(request), "mutants": edits, "mutated": sorted(map(str, texts))}
        requests = [request.with_texts(texts)._replace(details={**details, "turn": turn}) for turn in range(sandboxes)]
        outputs = self._runner.run(requests, lambda claimed: progress and progress(claimed, len(plans)))
        events = {event["number"]: event for output in outputs for event in output.events_of("mutant")}
        return [events.get(number, {}) for number in range(len(plans))]

    def _warming(self, request: RunRequest) -> dict[str, Any]:
        coverage = self.planner.coverage
        report = coverage.report
        slow = [
            name
            for name, each in report.imports.shared_fixtures.items()
            if each.lasts and each.cpu_seconds > SLOW_FIXTURE_SECONDS
        ]
        collected = [test for test in coverage.tests if request.files is None or Path(test.file) in request.files]
        users = {name: test.id for test in reversed(collected) for name in test.fixtures if name in slow}
        return {
            "imported": list(report.imports.files),
            "libraries": report.imports.libraries,
            "patterns": report.imports.patterns,
            "slow_fixtures": [(name, users[name]) for name in slow if name in users],
            "import_seconds": 1 + MAX_IMPORT_SLOWDOWN * report.tests[COLLECTION].cpu_seconds,
        }


def _for_guest(number: int, turn: int, plan: MutantPlan, details: Mapping[str, Any]) -> MutantEdit:
    mutant, rebinding = plan.mutant, plan.rebinding
    return MutantEdit(
        number=number,
        turn=turn,
        path=str(mutant.file.path),
        start=mutant.edit.start,
        end=mutant.edit.end,
        new=mutant.edit.new,
        lines=rebinding.lines if rebinding else mutant.lines,
        is_live=plan.is_live,
        needs_fixtures=plan.needs_fixtures,
        function=_function_for_guest(mutant),
        rebinding=rebinding.code if rebinding else "",
        details=dict(details),
    )


def _function_for_guest(mutant: Mutant) -> list[Any] | None:
    """A function's span and lines, with a header and a footer that let it compile by itself as it did in place."""
    function = mutant.function
    if function is None:
        return None
    first = mutant.file.source.lines[function.lines.start - 1]
    indent = first[: len(first) - len(first.lstrip())]
    heads = [f"{indent[:depth]}class {name}:\n" for depth, name in enumerate(function.classes)]
    if indent and not heads:
        heads = ["if 1:\n"]
    footer = "\n"
    # A method can only take code that closes over the same names, and `super` is what makes it close over its class.
    if "super" in names_in(function.node) and function.node.body[0].lineno > function.node.lineno:
        line = mutant.file.source.lines[function.node.body[0].lineno - 1]
        footer = f"\n{line[: len(line) - len(line.lstrip())]}if 0: super\n"
    return ["".join(heads), footer, function.start, function.end, function.lines.start, function.lines.stop - 1]
