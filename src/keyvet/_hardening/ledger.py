"""Gather the hardened tasks into the files and the figures of a run."""

from collections import Counter

from keyvet._audit.measure import HeldOut, Measurement, Treatment, Verdicts, gain_of, pooled, rates_of_suite
from keyvet._audit.results import QUESTIONS, AuditResults
from keyvet._audit.vetting import Status
from keyvet._core.jsontext import json_line
from keyvet._core.tasks import Label, Row, Task
from keyvet._execution.verdicts import Verdict
from keyvet._generation.inputs import Origin
from keyvet._hardening.batch import Hardened
from keyvet._hardening.mutation import MutantStatus
from keyvet._hardening.supplied import FATES
from keyvet._reporting.certificate import AUDITED, PANELS, SUITES
from keyvet._reporting.run_context import RunContext
from keyvet._reporting.text import disputes_in, survivors_in

MUTANTS, SURVIVORS = "mutants.jsonl", "survivors.diff"
TREATMENTS = ("as_written", "repaired", "pooled", "one_reference", "hardened")


class HardenLedger:
    def __init__(self, frame: RunContext) -> None:
        self._audit = AuditResults(frame)
        self._spools = {name: frame.folder.spool() for name in (SUITES, MUTANTS, SURVIVORS, QUESTIONS)}
        self._on_programs, self._on_mutants = Measurement(), Measurement()
        self._counts: Counter[tuple[str, str]] = Counter()

    def take(self, position: int, task: Task, done: Hardened) -> None:
        key, suite, held_out = str(task.task_id), done.suite, done.audited.held_out
        self._audit.take(task, done.audited)
        repaired = [trial.under(Treatment.PANEL) for trial in done.audited.trials]
        every = [[trial.as_written for trial in done.audited.trials], repaired, [pooled(repaired)]]
        for treatment, suites in zip(TREATMENTS, [*every, [done.one_reference], [done.hardened]], strict=True):
            for verdicts in suites:
                self._on_programs.add_treatment(key, treatment, verdicts, held_out)
        wrong = [row for row in done.mutants if row["side"] == "held_out" and row["fate"] != MutantStatus.UNDECIDED]
        mutants = [HeldOut(Label.WRONG, None)] * len(wrong)
        caught = _verdicts([row["fate"] == MutantStatus.CAUGHT for row in wrong])
        self._on_mutants.add_treatment(key, "hardened", caught, mutants)
        self._on_mutants.add_treatment(key, "pooled", _verdicts([row["caught_by_pool"] for row in wrong]), mutants)
        self._on_programs.close(key)
        self._on_mutants.close(key)
        suite["measured"] = {
            "hardened": rates_of_suite(done.hardened, held_out),
            "mutants": {"catch": rates_of_suite(caught, mutants)["catch"]},
        }
        self._spools[SUITES].add(position, json_line(suite))
        self._spools[MUTANTS].add(position, b"".join(map(json_line, done.mutants)))
        self._spools[SURVIVORS].add(position, survivors_in(suite).encode(errors="backslashreplace"))
        self._spools[QUESTIONS].add(position, disputes_in(suite).encode())
        self._counts.update([("statuses", suite["status"]), *(("cases", case["origin"]) for case in suite["cases"])])
        self._counts.update(("mutants", row[field]) for row in done.mutants for field in ("side", "fate"))
        self._counts.update(("survivors", row["kind"]) for row in suite["survivors"])
        self._counts["inputs", "disputed"] += len(suite["disputed"])
        self._counts["inputs", "tried"] += suite.get("inputs_tried", 0)
        self._counts.update({("supplied", fate): count for fate, count in suite.get("supplied", {}).items()})

    def files(self) -> dict[str, object]:
        audit = self._audit.files()
        questions = (piece for spool in (audit[QUESTIONS], self._spools[QUESTIONS]) for piece in spool)
        return {**self._spools, AUDITED: audit[SUITES], PANELS: audit[PANELS], QUESTIONS: questions}

    def figures(self) -> Row:
        def counted(group: str, names: list[str]) -> Row:
            return {str(name): self._counts[group, name] for name in names}

        audit, overall = self._audit.figures(), self._on_programs.overall(TREATMENTS)
        sides = counted("mutants", ["build", "held_out"])
        on_mutants = self._on_mutants.overall(("pooled", "hardened"))
        return {
            "statuses": counted("statuses", list(Status)),
            **{name: audit[name] for name in ("diagnoses", "actions", "split", "shared_process", "tasks_with_notes")},
            "inputs": counted("inputs", ["tried", "disputed"]),
            "supplied": counted("supplied", list(FATES)),
            "cases": counted("cases", list(Origin)),
            "mutants": {"made": sum(sides.values()), **sides, **counted("mutants", list(MutantStatus))},
            "survivors": counted("survivors", ["program", "mutant"]),
            "measured": {
                "overall": overall,
                "by_program_author": self._on_programs.by_author(TREATMENTS, "by_program_author"),
                "mutants": {name: {"catch": rates["catch"]} for name, rates in on_mutants.items()},
            },
            "gain": gain_of(*(overall[name]["catch"]["rate"] for name in ("repaired", "one_reference", "hardened"))),
        }


def _verdicts(caught: list[bool]) -> Verdicts:
    return [Verdict.FAIL if each else Verdict.PASS for each in caught]
