"""Does feedback help? Arms write tests on the same budget, and are compared task by task."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from statistics import fmean
from string import Template
from typing import NamedTuple

from keyvet._commands.studying.design import Feedback, Files, WritingArm
from keyvet._commands.studying.folds import Folds, Score, Test, chosen
from keyvet._commands.studying.questions import Ask, Question, said
from keyvet._commands.studying.tables import Table, count, rate
from keyvet._errors import InputError
from keyvet._judge.rates import NOT_MEASURED, Share, over_tasks, paired_gain
from keyvet._read.dataset import read_dataset
from keyvet._read.records import Row, Task
from keyvet._run.bench import Bench
from keyvet._run.sandbox import Sandbox
from keyvet._run.store import Store
from keyvet._search.dice import Dice

MEASURES = ("apparent", "audited")
INCONCLUSIVE = "inconclusive"


class _Trial(NamedTuple):
    """One run of one arm on one task."""

    score: Score
    fold: int
    written: int
    valid: int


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
        for pair in study.rules.compare:
            if unknown := [name for name in pair if name not in arms]:
                raise InputError(f"`compare` names {unknown[0]!r}, and there is no such arm")
            _check_fair(arms[pair[0]], arms[pair[1]])

    def check(self, sandbox: Sandbox, store: Store) -> None:
        if all(Folds(bench).why_unfit() for bench in self._benches(sandbox, store)):
            raise InputError("no task has two trusted programs, and wrong programs enough for two folds")

    def play(self, ask: Ask, sandbox: Sandbox, store: Store) -> Row:
        trials: dict[str, defaultdict[str, dict[int, _Trial]]] = {
            arm.name: defaultdict(dict) for arm in self._study.arms
        }
        left_out = Counter[str]()
        for bench in self._benches(sandbox, store):
            if why := (folds := Folds(bench)).why_unfit():
                left_out[why] += 1
                continue
            for arm, run in ((arm, run) for arm in self._study.arms for run in range(self._study.runs)):
                if (tests := self._written(arm, run, bench.task, folds, ask)) is not None:
                    score, valid = folds.score(chosen(tests, self._study.rules.keep)), sum(t.is_valid for t in tests)
                    trials[arm.name][str(bench.task.task_id)][run] = _Trial(
                        score, len(folds.scoring), len(tests), valid
                    )
        return {
            "tasks_left_out": dict(sorted(left_out.items())),
            "arms": {arm.name: _arm(arm, trials[arm.name]) for arm in self._study.arms},
            "comparisons": [
                self._compared(pair, *(trials[name] for name in pair)) for pair in self._study.rules.compare
            ],
        }

    def tables(self, figures: Row) -> Iterator[Table]:
        left_out = "; ".join(f"{number} with {why}" for why, number in figures["tasks_left_out"].items())
        yield Table(
            "Wrong programs of the scoring fold that each arm's frozen tests catch",
            ("Arm", "Tasks", "Budget used", "Valid", "Disputed", "Apparent (one reference)", "Audited (panel)"),
            [
                (
                    name,
                    str(arm["tasks"]),
                    *(count(arm[n]) for n in ("used", "valid", "disputed")),
                    *(rate(arm[n]) for n in MEASURES),
                )
                for name, arm in figures["arms"].items()
            ],
            f"Tasks left out: {left_out}." if left_out else "",
        )
        yield Table(
            "Gain in catch, in points, with a paired bootstrap over tasks (95%)",
            ("Arms", "Tasks", "Apparent", "Audited", "Conclusion"),
            [
                (
                    " over ".join(c["arms"]),
                    str(c["audited"]["tasks"]),
                    *(_points(c[n]) for n in MEASURES),
                    c["conclusion"],
                )
                for c in figures["comparisons"]
            ],
            f"A conclusion needs {self._study.rules.least_tasks} tasks, and an audited interval that leaves out 0.",
        )

    def _benches(self, sandbox: Sandbox, store: Store) -> Iterator[Bench]:
        tasks, programs = self._inputs
        with closing(read_dataset(tasks, None, programs, needs_suites=False)) as dataset:
            for task in dataset.tasks:
                with Bench(sandbox, store, task) as bench:
                    yield bench

    def _written(self, arm: WritingArm, run: int, task: Task, folds: Folds, ask: Ask) -> list[Test] | None:
        """None if one of its replies is missing, or was refused."""
        fields = {"prompt": task.prompt, "entry_point": task.entry_point, "count": arm.tests_in_a_round}
        turns, tests = [self._prompt.substitute(fields)], list[Test]()
        dice = Dice(f"{self._study.seed} {task.task_id} {arm.name} {run}")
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

    def _compared(
        self, pair: tuple[str, str], ours: dict[str, dict[int, _Trial]], theirs: dict[str, dict[int, _Trial]]
    ) -> Row:
        """Only runs that both arms have are compared."""
        both = [
            [(runs[run], theirs[task][run]) for run in runs if run in theirs.get(task, ())]
            for task, runs in ours.items()
        ]
        gains = {
            name: paired_gain(
                [
                    fmean((getattr(a.score, name) - getattr(b.score, name)) / a.fold for a, b in runs)
                    for runs in both
                    if runs
                ]
            )
            for name in MEASURES
        }
        audited, conclusion = gains["audited"], INCONCLUSIVE
        if audited["tasks"] >= self._study.rules.least_tasks and audited["low"] * audited["high"] > 0:
            conclusion = f"{pair[audited['gain'] < 0]} is better"
        return {"arms": list(pair), **gains, "conclusion": conclusion}


def shuffled(tests: Sequence[Test], dice: Dice) -> list[Test]:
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
    if one.budget != other.budget:
        raise InputError(f"{names} cannot be compared: their budgets are {one.budget} and {other.budget} tests")
    if {one.method, other.method} == {"feedback", "placebo"} and one.rounds != other.rounds:
        raise InputError(f"{names} cannot be compared: a placebo needs the same rounds")


def _arm(arm: WritingArm, by_task: dict[str, dict[int, _Trial]]) -> Row:
    tasks = [list(runs.values()) for runs in by_task.values()]
    trials = [trial for runs in tasks for trial in runs]
    written = sum(trial.written for trial in trials)
    return {
        "method": arm.method,
        "tasks": len(tasks),
        "used": {"k": written, "n": arm.budget * len(trials)},
        "valid": {"k": sum(trial.valid for trial in trials), "n": written},
        "disputed": {"k": sum(trial.score.removed for trial in trials), "n": sum(trial.score.kept for trial in trials)},
        **{
            name: over_tasks(
                Share(sum(getattr(t.score, name) for t in runs), runs[0].fold * len(runs), runs[0].fold)
                for runs in tasks
            )
            for name in MEASURES
        },
    }


def _points(gain: Row) -> str:
    if gain["gain"] is None:
        return NOT_MEASURED
    return "{:+.1f} [{:+.1f}, {:+.1f}]".format(*(100 * gain[name] for name in ("gain", "low", "high")))
