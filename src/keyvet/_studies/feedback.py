"""Does feedback help? Arms write tests on the same budget, and are compared task by task."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import product
from statistics import fmean
from string import Template
from typing import NamedTuple

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.rates import NOT_MEASURED, Share, over_tasks, paired_gain
from keyvet._core.tasks import Row, Task
from keyvet._datasets.dataset import read_dataset
from keyvet._execution.executor import Executor
from keyvet._generation.stable_random import StableRandom
from keyvet._sandbox.sandbox import Sandbox
from keyvet._studies.design import SAMPLING, Feedback, Files, WritingArm
from keyvet._studies.folds import Folds, Score, Test, chosen
from keyvet._studies.questions import Ask, Question, said
from keyvet._studies.tables import Table, count, rate

MEASURES = ("apparent", "audited")
INCONCLUSIVE = "inconclusive"


class _Trial(NamedTuple):
    """One run of one arm on one task."""

    score: Score
    fold: int
    written: int
    valid: int

    def caught(self, measure: str) -> int:
        return self.score.audited if measure == "audited" else self.score.apparent


# An arm's trials, by task and run.
_Trials = dict[str, dict[int, _Trial]]


class FeedbackKind:
    def __init__(self, study: Feedback, files: Files) -> None:
        self._study = study
        self._prompt = Template(files.text(study.prompt))
        self._inputs = files.path(study.tasks), files.path(study.programs)
        names = set(self._prompt.get_identifiers())
        if not self._prompt.is_valid() or "prompt" not in names or names - {"prompt", "entry_point", "count"}:
            raise InputError(f"{study.prompt} must hold $prompt, and may hold $entry_point and $count; $$ is a dollar")
        arms = {arm.name: arm for arm in study.arms}
        for arm in study.arms:
            if (arm.method == "one_shot") != (arm.rounds == 1):
                raise InputError(f"the arm {arm.name!r}: one_shot has one round, and every other method needs more")
            if arm.method == "placebo" and arm.tests_in_a_round < 2:
                raise InputError(f"the arm {arm.name!r}: a placebo needs two tests in a round, or none can be shuffled")
        for pair in study.rules.compare:
            if unknown := [name for name in pair if name not in arms]:
                raise InputError(f"`compare` names {unknown[0]!r}, and there is no such arm")
            _check_fair(arms[pair[0]], arms[pair[1]])

    def check(self, sandbox: Sandbox, store: Cache) -> None:
        if all(Folds(executor).why_unfit() for executor in self._benches(sandbox, store)):
            raise InputError("no task has two trusted programs, and wrong programs enough for two folds")

    def play(self, ask: Ask, sandbox: Sandbox, store: Cache) -> Row:
        trials: dict[str, _Trials] = {arm.name: defaultdict(dict) for arm in self._study.arms}
        left_out = Counter[str]()
        for executor in self._benches(sandbox, store):
            if why := (folds := Folds(executor)).why_unfit():
                left_out[why] += 1
                continue
            for arm, run in product(self._study.arms, range(self._study.runs)):
                if (tests := self._written(arm, run, executor.task, folds, ask)) is not None:
                    trials[arm.name][str(executor.task.task_id)][run] = self._trial(tests, folds)
        return {
            "tasks_left_out": dict(sorted(left_out.items())),
            "arms": {arm.name: _arm(arm, trials[arm.name]) for arm in self._study.arms},
            "comparisons": [self._compared(pair, trials) for pair in self._study.rules.compare],
        }

    def tables(self, figures: Row) -> Iterator[Table]:
        left_out = "; ".join(f"{number} with {why}" for why, number in figures["tasks_left_out"].items())
        yield Table(
            "Wrong programs of the scoring fold that each arm's frozen tests catch",
            ("Arm", "Tasks", "Budget used", "Valid", "Disputed", "Apparent (one reference)", "Audited (panel)"),
            [_arm_row(name, arm) for name, arm in figures["arms"].items()],
            f"Tasks left out: {left_out}." if left_out else "",
        )
        yield Table(
            "Gain in catch, in points, with a paired bootstrap over tasks (95%)",
            ("Arms", "Tasks", "Apparent", "Audited", "Conclusion"),
            [_comparison_row(comparison) for comparison in figures["comparisons"]],
            f"A conclusion needs {self._study.rules.least_tasks} tasks, and an audited interval that leaves out 0.",
        )

    def _benches(self, sandbox: Sandbox, store: Cache) -> Iterator[Executor]:
        tasks, programs = self._inputs
        with closing(read_dataset(tasks, None, programs, needs_suites=False)) as dataset:
            for task in dataset.tasks:
                with Executor(sandbox, store, task) as executor:
                    yield executor

    def _written(self, arm: WritingArm, run: int, task: Task, folds: Folds, ask: Ask) -> list[Test] | None:
        """None if one of its replies is missing, or was refused."""
        fields = {"prompt": task.prompt, "entry_point": task.entry_point, "count": arm.tests_in_a_round}
        turns, tests = [self._prompt.substitute(fields)], list[Test]()
        dice = StableRandom(f"{self._study.seed} {task.task_id} {arm.name} {run}")
        for number in range(run * arm.rounds, (run + 1) * arm.rounds):
            if arm.method == "mutation" and number % arm.rounds:
                tests += folds.mutants_of(tests, arm.tests_in_a_round, dice)
                continue
            answer = ask(Question(arm, str(task.task_id), number, said(*turns)))
            if answer is None or answer.refused:
                return None
            tests += (new := folds.tests_in(answer.text, arm.tests_in_a_round))
            if arm.method in ("feedback", "placebo"):
                shown = shuffled(new, dice) if arm.method == "placebo" else new
                turns += [
                    answer.text or "(nothing)",
                    feedback_on(shown, tests, len(folds.selection), arm.tests_in_a_round),
                ]
        return tests

    def _trial(self, tests: list[Test], folds: Folds) -> _Trial:
        score = folds.score(chosen(tests, self._study.rules.keep))
        return _Trial(score, len(folds.scoring), len(tests), sum(test.is_valid for test in tests))

    def _compared(self, pair: tuple[str, str], trials: dict[str, _Trials]) -> Row:
        gains = {measure: paired_gain(_differences(trials[pair[0]], trials[pair[1]], measure)) for measure in MEASURES}
        audited, conclusion = gains["audited"], INCONCLUSIVE
        if audited["tasks"] >= self._study.rules.least_tasks and audited["low"] * audited["high"] > 0:
            conclusion = f"{pair[audited['gain'] < 0]} is better"
        return {"arms": list(pair), **gains, "conclusion": conclusion}


def shuffled(tests: Sequence[Test], dice: StableRandom) -> list[Test]:
    """The placebo: the valid tests trade what they caught, so every tally stays and the map means nothing."""
    catches = iter(dice.shuffled([test.catches for test in tests if test.is_valid]))
    return [test._replace(catches=next(catches)) if test.is_valid else test for test in tests]


def feedback_on(new: Sequence[Test], tests: Sequence[Test], fold: int, wanted: int) -> str:
    """Wrong programs are only numbered. The author never sees one."""
    lines = [f"{test.text}  # {_result(test)}" for test in new] or ["No assertion could be read in your reply."]
    caught = len(frozenset[int]().union(*(test.catches for test in tests)))
    tally = f"Your tests so far catch {caught} of {fold} wrong programs."
    return "\n".join((*lines, "", f"{tally} Write {wanted} more assertions, to catch the others."))


def _result(test: Test) -> str:
    if not test.is_valid:
        return "a correct program fails this, so it is not used"
    return f"catches {', '.join(str(place + 1) for place in sorted(test.catches)) or 'none'}"


def _check_fair(one: WritingArm, other: WritingArm) -> None:
    names = f"the arms {one.name!r} and {other.name!r}"
    if one is other:
        raise InputError(f"the arm {one.name!r} is compared with itself")
    if one.budget != other.budget:
        raise InputError(f"{names} cannot be compared: their budgets are {one.budget} and {other.budget} tests")
    if {one.method, other.method} == {"feedback", "placebo"}:
        for setting in ("rounds", "reasoning", *SAMPLING, "extra"):
            if setting != "seed" and getattr(one, setting) != getattr(other, setting):
                raise InputError(f"{names} cannot be compared: a placebo needs the same {setting}")


def _differences(ours: _Trials, theirs: _Trials, measure: str) -> list[float]:
    """For each task, the mean difference in catch over the runs that both arms have."""
    differences = []
    for task, runs in ours.items():
        if pairs := [(trial, theirs[task][run]) for run, trial in runs.items() if run in theirs.get(task, ())]:
            differences.append(fmean((a.caught(measure) - b.caught(measure)) / a.fold for a, b in pairs))
    return differences


def _arm(arm: WritingArm, by_task: _Trials) -> Row:
    tasks = [list(runs.values()) for runs in by_task.values()]
    trials = [trial for runs in tasks for trial in runs]
    written = sum(trial.written for trial in trials)
    return {
        "method": arm.method,
        "tasks": len(tasks),
        "used": {"k": written, "n": arm.budget * len(trials)},
        "valid": {"k": sum(trial.valid for trial in trials), "n": written},
        "disputed": {"k": sum(trial.score.removed for trial in trials), "n": sum(trial.score.kept for trial in trials)},
        **{measure: over_tasks(_catch(runs, measure) for runs in tasks) for measure in MEASURES},
    }


def _catch(runs: list[_Trial], measure: str) -> Share:
    fold = runs[0].fold
    return Share(sum(trial.caught(measure) for trial in runs), fold * len(runs), fold)


def _arm_row(name: str, arm: Row) -> tuple[str, ...]:
    counts = (count(arm[figure]) for figure in ("used", "valid", "disputed"))
    return name, str(arm["tasks"]), *counts, *(rate(arm[measure]) for measure in MEASURES)


def _comparison_row(comparison: Row) -> tuple[str, ...]:
    gains = (_points(comparison[measure]) for measure in MEASURES)
    return " over ".join(comparison["arms"]), str(comparison["audited"]["tasks"]), *gains, comparison["conclusion"]


def _points(gain: Row) -> str:
    if gain["gain"] is None:
        return NOT_MEASURED
    return "{:+.1f} [{:+.1f}, {:+.1f}]".format(*(100 * gain[name] for name in ("gain", "low", "high")))
