"""Repeated authoring: how often one run of the author holds a correctly labelled case of each class."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.observations import Kind
from keyvet._core.rates import within_suite
from keyvet._core.tasks import Row, Task
from keyvet._execution.executor import Executor
from keyvet._guest import codec
from keyvet._languages.python.prompt import signature
from keyvet._languages.python.runner.wording import show_outcome, show_question
from keyvet._reporting.depth import Depth, deeper, depth_at, strictest
from keyvet._sandbox.sandbox import Sandbox
from keyvet._studies.cases import Case, Suite, cases_on, suite_in, suite_of
from keyvet._studies.classes import Classifier
from keyvet._studies.design import Arm, Authoring, Defect, Files, check_names
from keyvet._studies.questions import Ask, Question, said
from keyvet._studies.tables import Table, count, rate

_UNREADABLE = Case((), passed=False)


class _Run(NamedTuple):
    text: str
    cases: list[Case]
    malformed: int
    caught: set[str]


class AuthoringKind:
    """`new_cases` is text in the form of a reply. Each of its cases gets a review depth."""

    def __init__(self, study: Authoring, files: Files, new_cases: str | list[Row] | None = None) -> None:
        check_names("class", [each.name for each in study.classes])
        if study.defects:
            check_names("defect", [each.name for each in study.defects])
        if study.rules.standard > study.rules.light:
            raise InputError("the rule `standard` must not be above `light`")
        self._study, self._new_cases = study, new_cases
        self._prompt, self._reference = files.text(study.prompt), files.text(study.reference)
        self._task = Task(study.name, entry_point=study.entry_point)
        if (parameters := signature(self._task, self._reference)) is None:
            raise InputError(f"{study.reference} does not parse, or defines no function {study.entry_point}")
        self._classifier = Classifier(study.classes, self._reference, parameters)
        self._defects = {each.name: self._planted(each, files) for each in study.defects}

    def check(self, sandbox: Sandbox, store: Cache) -> None:
        with Executor(sandbox, store, self._task) as executor:
            for name, source in {"the reference": self._reference, **self._defects}.items():
                if (outcome := executor.load(source)).kind is not Kind.RETURNED:
                    raise InputError(f"{name} {show_outcome(outcome)} while loading")
        self._classifier.check()

    def play(self, ask: Ask, sandbox: Sandbox, store: Cache) -> Row:
        with Executor(sandbox, store, self._task, self._reference) as executor:
            arms = {arm.name: self._arm(arm, ask, executor) for arm in self._study.arms}
            return {"arms": arms, "new_cases": None if self._new_cases is None else self._depths(arms, executor)}

    def tables(self, figures: Row) -> Iterator[Table]:
        for name, arm in figures["arms"].items():
            yield from _tables_of(arm, f", arm {name}" if len(figures["arms"]) > 1 else "")
        if figures["new_cases"] is not None:
            rows = [
                (case["input"] or "(unreadable)", ", ".join(case["classes"]) or "none", *case["review_depth"].values())
                for case in figures["new_cases"]
            ]
            yield Table("New cases", ("Input", "Classes", *(f"Review ({name})" for name in figures["arms"])), rows)

    def _planted(self, defect: Defect, files: Files) -> str:
        if defect.file and defect.old is None:
            return files.text(defect.file)
        if defect.file or not defect.old or self._reference.count(defect.old) != 1 or defect.old == defect.new:
            raise InputError(
                f"the defect {defect.name!r} needs a `file`, or `old` text that the reference has just once"
            )
        return self._reference.replace(defect.old, defect.new)

    def _arm(self, arm: Arm, ask: Ask, executor: Executor) -> Row:
        answers = [ask(Question(arm, "", number, said(self._prompt))) for number in range(self._study.runs)]
        given = [answer for answer in answers if answer]
        runs = [self._run(answer.text, executor) for answer in given if not answer.refused]
        cases = [case for run in runs for case in run.cases]
        return {
            "valid_runs": len(runs),
            "refused": within_suite(len(given) - len(runs), len(given)),
            "unreadable": within_suite(sum(not run.cases for run in runs), len(runs)),
            "classes": {name: self._class(members, runs) for name, members in self._members(cases, executor).items()},
            "labels": {"k": sum(case.passed for case in cases), "n": len(cases) + sum(run.malformed for run in runs)},
            "distinct_replies": len({run.text for run in runs}),
            "distinct_probes": self._probes(question for case in cases for question in case.questions),
            "defects": {
                name: within_suite(sum(name in run.caught for run in runs), len(runs)) for name in self._defects
            },
        }

    def _run(self, text: str, executor: Executor) -> _Run:
        plan, malformed = suite_in(text, self._study.records, executor)
        cases = cases_on(self._reference, plan, executor)
        caught = {name for name, source in self._defects.items() if _catches(cases, cases_on(source, plan, executor))}
        return _Run(text, [*cases.values()], malformed, caught)

    def _class(self, members: set[bytes], runs: list[_Run]) -> Row:
        labels = [[case.passed for case in run.cases if members.intersection(case.questions)] for run in runs]
        rules = self._study.rules
        reached = sum(map(bool, labels))
        covered = within_suite(sum(map(any, labels)), len(runs))
        wrong = reached - covered["k"]
        depth = depth_at(covered["low"], rules.light, rules.standard) if runs else Depth.FULL
        is_raised = bool(wrong) and wrong / reached >= rules.wrong_label_share
        return {
            "covered": covered,
            "only_wrong_labels": {"k": wrong, "n": reached},
            "distinct_probes": self._probes(members),
            "review_depth": (deeper(depth) if is_raised else depth).value,
            "raised_for_wrong_labels": is_raised,
        }

    def _members(self, cases: list[Case], executor: Executor) -> dict[str, set[bytes]]:
        return self._classifier.members((question for case in cases for question in case.questions), executor)

    def _probes(self, questions: Iterable[bytes]) -> int:
        ignored = self._study.records.ignore if self._study.records else []
        return len({_probe(question, ignored) for question in questions})

    def _depths(self, arms: Row, executor: Executor) -> list[Row]:
        given, records = self._new_cases, self._study.records
        suites: list[Suite]
        if records and isinstance(given, list):
            suites = [suite_of([row], records, executor, needs_labels=False) for row in given]
        else:
            suites = [suite_in(str(given), None, executor)]
        cases: list[Case] = []
        for suite in suites:
            cases += cases_on(self._reference, suite.plan, executor).values() or [_UNREADABLE]
        members, rows = self._members(cases, executor), []
        for case in cases:
            names = [name for name, questions in members.items() if questions.intersection(case.questions)]
            shown = show_question(case.questions[0]) if case.questions else None
            depths = {name: _strictest_of(names, arm) for name, arm in arms.items()}
            rows.append({"input": shown, "classes": names, "review_depth": depths})
        return rows


def _catches(on_reference: dict[tuple[int, int], Case], on_defect: dict[tuple[int, int], Case]) -> bool:
    """A defect may also stop a run on its way to a case. That counts if the reference passes all its turns."""
    sound_steps = {step for step, _ in on_reference}
    sound_steps -= {step for (step, _), case in on_reference.items() if not case.passed}
    failures = (place for place, case in on_defect.items() if not case.passed)
    return any(on_reference[place].passed if place in on_reference else place[0] in sound_steps for place in failures)


def _strictest_of(classes: list[str], arm: Row) -> str:
    return strictest(Depth(arm["classes"][name]["review_depth"]) for name in classes).value


def _tables_of(arm: Row, of_arm: str) -> Iterator[Table]:
    yield Table(
        f"Runs with a correctly labelled case in each class{of_arm}",
        ("Class", "Runs, with an exact 95% interval", "Only wrong labels", "Distinct probes", "Review"),
        [_class_row(name, figures) for name, figures in arm["classes"].items()],
    )
    yield Table(
        f"The replies{of_arm}",
        (),
        [
            ("Labels that agree with the reference", count(arm["labels"])),
            ("Distinct replies", str(arm["distinct_replies"])),
            ("Distinct probes", str(arm["distinct_probes"])),
            ("Runs with no case to read", rate(arm["unreadable"])),
            ("Runs refused", rate(arm["refused"])),
        ],
        "Labels have no interval, since the cases of one run are not independent.",
    )
    if arm["defects"]:
        yield Table(
            f"Runs in which a correctly labelled case fails a planted defect{of_arm}",
            ("Defect", "Runs"),
            [(name, rate(caught)) for name, caught in arm["defects"].items()],
        )


def _class_row(name: str, figures: Row) -> tuple[str, ...]:
    covered, wrong = rate(figures["covered"]), count(figures["only_wrong_labels"])
    return name, covered, wrong, str(figures["distinct_probes"]), figures["review_depth"]


def _probe(question: bytes, ignored: list[str]) -> bytes:
    """The same for records that differ only in the order of their fields, or in those that are ignored."""
    match codec.load(question.rpartition(b"\n")[2]):
        case [{"dict": list(parts)}]:
            fields = (pair for pair in zip(parts[::2], parts[1::2], strict=True) if pair[0] not in ignored)
            return b" ".join(sorted(codec.dump(list(pair)) for pair in fields))
    return question
