"""The files and figures of `keyvet propose`. No time is in the files, so that a replay gives the same bytes."""

from collections import Counter

from keyvet._core.jsontext import json_line
from keyvet._core.tasks import MODEL_WRITTEN, Id, Row, Task
from keyvet._models.propose.batch import ProposeBatch, Proposed
from keyvet._models.propose.contracts import best_of
from keyvet._models.propose.proposal import Ask, Outcome, Proposal
from keyvet._reporting.run_context import RunContext
from keyvet._reporting.text import plain_text

SAMPLES = "samples.jsonl"
FORMAT_VERSION = 1
_SUMMED = ("inputs", "repeated_inputs", "unread_inputs", "example_inputs")
MAX_REASONS = 5


class ProposeLedger:
    def __init__(self, frame: RunContext, ask: Ask, author: str) -> None:
        self.rows, self.samples = frame.folder.spool(), frame.folder.spool()
        # By the place of each task's row.
        self.contracts: dict[str, tuple[Id, Row]] = {}
        self._tasks, self._ask, self._author = frame.dataset.tasks, ask, author
        self._outcomes: Counter[str] = Counter()
        self._reasons: Counter[tuple[str, str]] = Counter()
        self._counts: Counter[str] = Counter()

    def take(self, position: int, batch: ProposeBatch, done: Proposed) -> None:
        task, written = batch.task, [each for each in done.proposals if each.fields]
        if self._ask is Ask.CONTRACT:
            written = [best] if (best := best_of(written)) else []
            self.contracts[self._tasks.entry_of(task).place] = task.task_id, self._marked(best) if best else {}
            self._counts["contracts_that_refuse_own_inputs"] += bool(best and best.facts["own_inputs_refused"])
        rows, samples = [], []
        for number, proposal in enumerate(done.proposals):
            is_written = any(proposal is each for each in written)
            rows += [self._row(task, number, proposal)] if is_written else []
            sample = {"format_version": FORMAT_VERSION, "task_id": task.task_id, "sample": number}
            samples.append(sample | {"outcome": proposal.outcome, "why": proposal.why, "written": is_written})
            samples[-1] |= proposal.facts
            self._outcomes[proposal.outcome] += 1
            self._reasons.update([(proposal.outcome.value, proposal.why)] if proposal.why else [])
            self._counts.update({name: proposal.facts.get(name, 0) for name in _SUMMED})
        self.rows.add(position, b"".join(map(json_line, rows)))
        self.samples.add(position, b"".join(map(json_line, samples)))
        self._counts.update(written=len(written), tasks_with_nothing=int(not written))

    def figures(self) -> Row:
        commonest = sorted(self._reasons.items(), key=lambda item: (-item[1], item[0]))[:MAX_REASONS]
        names = ("written", "tasks_with_nothing", *_SUMMED, "contracts_that_refuse_own_inputs")
        return {
            "outcomes": {each.value: self._outcomes[each] for each in Outcome},
            "reasons": [{"outcome": outcome, "why": why, "count": count} for (outcome, why), count in commonest],
            **{name: self._counts[name] for name in names},
        }

    def _row(self, task: Task, number: int, proposal: Proposal) -> Row:
        """Its id differs from those of other runs, so that their files can be joined."""
        name = "program_id" if self._ask is Ask.PROGRAMS else "suite_id"
        row = {"task_id": task.task_id, name: f"{task.task_id}:{self._author}:{self._ask}:{number}"}
        return row | {"author": self._author, "model_written": True, "asked_for": self._ask} | proposal.fields

    def _marked(self, proposal: Proposal) -> Row:
        [(name, text)] = proposal.fields.items()
        return {name: f"{MODEL_WRITTEN} by {plain_text(self._author)}\n{text}", f"{name}_author": self._author}
