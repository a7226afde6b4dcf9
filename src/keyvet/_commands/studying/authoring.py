"""Repeated authoring: how often one run of the author holds a correctly labelled case of each class."""

import ast
import builtins
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from keyvet._cases.prompt import signature
from keyvet._cases.syntax import bound_by, names_in, walk
from keyvet._commands.studying.cases import Case, Suite, cases_on, suite_in, suite_of
from keyvet._commands.studying.design import Arm, Authoring, Defect, Files, check_names
from keyvet._commands.studying.questions import Ask, Question, said
from keyvet._commands.studying.tables import Table, count, rate
from keyvet._errors import InputError
from keyvet._guest import codec
from keyvet._judge.depth import Depth, deeper, depth_at, strictest
from keyvet._judge.rates import within_suite
from keyvet._judge.wording import show_outcome, show_question
from keyvet._read.python import parse
from keyvet._read.records import Row, Task
from keyvet._run.bench import Bench
from keyvet._run.observations import Kind
from keyvet._run.referee import OWN_FAULTS
from keyvet._run.sandbox import Sandbox
from keyvet._run.store import Store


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
        header = f"{self._reference}\ndef {study.entry_point}({ast.unparse(parameters)}):"
        self._classes = {}
        for each in study.classes:
            if not parse(f"(\n{each.predicate}\n)"):
                raise InputError(f"the predicate of the class {each.name!r} is not a Python expression")
            self._classes[each.name] = f"{header}\n    return bool(\n{each.predicate}\n    )\n"
        self._defects = {each.name: self._planted(each, files) for each in study.defects}

    def check(self, sandbox: Sandbox, store: Store) -> None:
        with Bench(sandbox, store, self._task) as bench:
            for name, source in {"the reference": self._reference, **self._defects}.items():
                if (outcome := bench.load(source)).kind is not Kind.RETURNED:
                    raise InputError(f"{name} {show_outcome(outcome)} while loading")
        known = _bound_in(self._reference) | vars(builtins).keys()
        for each in self._study.classes:
            if unknown := names_in(parse(text := f"(\n{each.predicate}\n)")) - _bound_in(text) - known:
                raise InputError(f"the class {each.name!r} uses {min(unknown)!r}, which the reference does not define")

    def play(self, ask: Ask, sandbox: Sandbox, store: Store) -> Row:
        with Bench(sandbox, store, self._task, self._reference) as bench:
            arms = {arm.name: self._arm(arm, ask, bench) for arm in self._study.arms}
            return {"arms": arms, "new_cases": None if self._new_cases is None else self._depths(arms, bench)}

    def tables(self, figures: Row) -> Iterator[Table]:
        for name, arm in figures["arms"].items():
            of = f", arm {name}" if len(figures["arms"]) > 1 else ""
            yield Table(
                f"Runs with a correctly labelled case in each class{of}",
                ("Class", "Runs, with an exact 95% interval", "Only wrong labels", "Distinct probes", "Review"),
                [
                    (
                        name,
                        rate(c["covered"]),
                        count(c["only_wrong_labels"]),
                        str(c["distinct_probes"]),
                        c["review_depth"],
                    )
                    for name, c in arm["classes"].items()
                ],
            )
            yield Table(
                f"The replies{of}",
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
                rows: list[tuple[str, ...]] = [(name, rate(caught)) for name, caught in arm["defects"].items()]
                yield Table(
                    f"Runs in which a correctly labelled case fails a planted defect{of}", ("Defect", "Runs"), rows
                )
        if figures["new_cases"] is not None:
            rows = [
                (c["input"] or "(unreadable)", ", ".join(c["classes"]) or "none", *c["review_depth"].values())
                for c in figures["new_cases"]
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

    def _arm(self, arm: Arm, ask: Ask, bench: Bench) -> Row:
        answers = [ask(Question(arm, "", number, said(self._prompt))) for number in range(self._study.runs)]
        given = [answer for answer in answers if answer]
        runs = [self._run(answer.text, bench) for answer in given if not answer.refused]
        cases = [case for run in runs for case in run.cases]
        return {
            "valid_runs": len(runs),
            "refused": within_suite(len(given) - len(runs), len(given)),
            "unreadable": within_suite(sum(not run.cases for run in runs), len(runs)),
            "classes": {name: self._class(members, runs) for name, members in self._members(cases, bench).items()},
            "labels": {"k": sum(case.passed for case in cases), "n": len(cases) + sum(run.malformed for run in runs)},
            "distinct_replies": len({run.text for run in runs}),
            "distinct_probes": self._probes(question for case in cases for question in case.questions),
            "defects": {
                name: within_suite(sum(name in run.caught for run in runs), len(runs)) for name in self._defects
            },
        }

    def _run(self, text: str, bench: Bench) -> _Run:
        plan, malformed = suite_in(text, self._study.records, bench)
        cases = cases_on(self._reference, plan, bench)
        caught = {
            name
            for name, source in self._defects.items()
            if any(at in cases and cases[at].passed and not c.passed for at, c in cases_on(source, plan, bench).items())
        }
        return _Run(text, [*cases.values()], malformed, caught)

    def _class(self, members: set[bytes], runs: list[_Run]) -> Row:
        labels = [[case.passed for case in run.cases if members.intersection(case.questions)] for run in runs]
        rules, reached, covered = (
            self._study.rules,
            sum(map(bool, labels)),
            within_suite(sum(map(any, labels)), len(runs)),
        )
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

    def _members(self, cases: list[Case], bench: Bench) -> dict[str, set[bytes]]:
        """The calls that are of each class. One on which the predicate raises is not."""
        questions = list(dict.fromkeys(question for case in cases for question in case.questions))
        members = {}
        for name, source in self._classes.items():
            outcomes = dict(zip(questions, bench.ask_all(source, questions), strict=True))
            for outcome in outcomes.values():
                if outcome.kind is Kind.RAISED and outcome.raised.name in OWN_FAULTS:
                    raise InputError(f"the predicate of the class {name!r} {show_outcome(outcome)}")
            members[name] = {question for question, outcome in outcomes.items() if outcome.value == b"true"}
        return members

    def _probes(self, questions: Iterable[bytes]) -> int:
        ignored = self._study.records.ignore if self._study.records else []
        return len({_probe(question, ignored) for question in questions})

    def _depths(self, arms: Row, bench: Bench) -> list[Row]:
        given, records = self._new_cases, self._study.records
        suites: list[Suite]
        if records and isinstance(given, list):
            suites = [suite_of([row], records, bench, needs_labels=False) for row in given]
        else:
            suites = [suite_in(str(given), None, bench)]
        cases = [
            case
            for suite in suites
            for case in cases_on(self._reference, suite.plan, bench).values() or [Case((), False)]
        ]
        members, rows = self._members(cases, bench), []
        for case in cases:
            names = [name for name, questions in members.items() if questions.intersection(case.questions)]
            depths = {
                arm: strictest(Depth(arms[arm]["classes"][n]["review_depth"]) for n in names).value for arm in arms
            }
            shown = show_question(case.questions[0]) if case.questions else None
            rows.append({"input": shown, "classes": names, "review_depth": depths})
        return rows


def _bound_in(source: str) -> set[str]:
    return {name for node in walk(parse(source) or ast.Module([], [])) for name in bound_by(node)}


def _probe(question: bytes, ignored: list[str]) -> bytes:
    """The same for records that differ only in the order of their fields, or in those that are ignored."""
    match codec.load(question.rpartition(b"\n")[2]):
        case [{"dict": list(parts)}]:
            fields = (pair for pair in zip(parts[::2], parts[1::2], strict=True) if pair[0] not in ignored)
            return b" ".join(sorted(codec.dump(list(pair)) for pair in fields))
    return question
