"""The questions for a person: one for each distinct input, with the most telling first.

A question is more telling the more tests and programs its answer would settle. One about a suspect reference comes
before all others. A task's questions stay together, so that its text is given once.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from keyvet._core.diagnoses import Action
from keyvet._core.tasks import Id, Task
from keyvet._datasets.files.spill import SpillFile
from keyvet._languages.python.parsing import split_lines
from keyvet._languages.python.questions import question_id
from keyvet._reporting.rows import AuditedSuite, HardenedSuite, ProgramEvidence, json_lines
from keyvet._reporting.text import plain_text

QUESTIONS, QUESTION_ROWS = "questions.txt", "questions.jsonl"
MAX_TEXT_CHARACTERS = 6000
MAX_NAMED = 5
_PROGRAMS_DIFFER = "programs that may all be correct differ on an input that the search found"


class Answer(Struct, omit_defaults=True):
    """One thing that tests expect or programs do, with its value as a literal if it has one, and who says so."""

    said: str
    by: list[str]
    value: str | None = None


class Question(Struct, kw_only=True):
    """A row of questions.jsonl. `question` is the id by which a decision can name its input."""

    task_id: Id
    question: str
    input: str
    why: str
    is_suspect: bool = False
    tests: list[Answer] = []
    programs: list[Answer] = []

    @property
    def weight(self) -> tuple[bool, int]:
        return self.is_suspect, sum(len(answer.by) for answer in (*self.tests, *self.programs))


def questions_of_audit(suite: AuditedSuite) -> Iterator[Question]:
    """A question for each case that was set aside."""
    for whole in suite.cases:
        for case in whole.parts:
            if case.action is Action.SET_ASIDE:
                evidence = case.evidence
                given = evidence.input or case.source or whole.source or ""
                place = case.name or f"suite {suite.suite_id}, line {case.line}"
                yield Question(
                    task_id=suite.task_id,
                    question=evidence.question or question_id(given.encode(errors="replace")),
                    input=given,
                    why=case.why,
                    tests=[Answer(str(evidence.expected), [place], evidence.value)],
                    programs=_answers_of(evidence.panel),
                )


def questions_of_search(suite: HardenedSuite) -> Iterator[Question]:
    """A question on the reference if it is suspect, and one for each new input on which programs differ."""
    suspect = suite.suspect
    if suspect:
        yield Question(
            task_id=suite.task_id,
            question=suspect.question,
            input=suspect.input,
            why=f"the reference is probably wrong: {suspect.why}",
            is_suspect=True,
            tests=[Answer(suspect.example, ["the task's text"], suspect.example_value)] if suspect.example else [],
            programs=_answers_of(suspect.panel),
        )
    for each in suite.disputed:
        programs = _answers_of(each.panel)
        yield Question(
            task_id=suite.task_id, question=each.question, input=each.input, why=_PROGRAMS_DIFFER, programs=programs
        )


def _answers_of(programs: list[ProgramEvidence]) -> list[Answer]:
    return _merged(Answer(each.did, [str(each.program_id)], each.value) for each in programs)


def _merged(answers: Iterable[Answer]) -> list[Answer]:
    by_words: dict[str, Answer] = {}
    for answer in answers:
        kept = by_words.setdefault(answer.said, Answer(answer.said, [], answer.value))
        kept.by += [name for name in answer.by if name not in kept.by]
    return list(by_words.values())


class QuestionList:
    """Gathers the questions of a run. They wait on disk, by the position of their task."""

    def __init__(self, spill: SpillFile[tuple[str, list[tuple[int, Question]]]]) -> None:
        self._tasks = spill
        self._weights: dict[int, tuple[bool, int]] = {}
        self._counts: dict[int, int] = {}

    def __len__(self) -> int:
        return sum(self._counts.values())

    def add(self, position: int, task: Task, order: int, questions: Iterable[Question]) -> None:
        """Take some of a task's questions. They are merged by their `order`, whenever they arrive."""
        new = [(order, question) for question in questions]
        if new:
            gathered = [*self._tasks.get(position, ("", []))[1], *new]
            self._tasks.put(position, ("\n".join(filter(None, (task.prompt, task.contract))), gathered))
            distinct = _distinct(gathered)
            self._weights[position], self._counts[position] = distinct[0].weight, len(distinct)

    def files(self) -> dict[str, Iterable[bytes]]:
        return {
            QUESTIONS: (_as_text(text, questions).encode() for text, questions in self._in_order()),
            QUESTION_ROWS: (json_lines(questions) for _, questions in self._in_order()),
        }

    def _in_order(self) -> Iterator[tuple[str, list[Question]]]:
        for position in sorted(sorted(self._weights), key=self._weights.__getitem__, reverse=True):
            text, gathered = self._tasks[position]
            yield text, _distinct(gathered)


def _distinct(gathered: list[tuple[int, Question]]) -> list[Question]:
    alike: dict[str, list[Question]] = {}
    for _, question in sorted(gathered, key=lambda each: (not each[1].is_suspect, each[0])):
        alike.setdefault(question.question, []).append(question)
    merged = [
        Question(
            task_id=first.task_id,
            question=first.question,
            input=first.input,
            why=first.why,
            is_suspect=first.is_suspect,
            tests=_merged(answer for each in (first, *rest) for answer in each.tests),
            programs=_merged(answer for each in (first, *rest) for answer in each.programs),
        )
        for first, *rest in alike.values()
    ]
    return sorted(merged, key=lambda question: question.weight, reverse=True)


def _as_text(task_text: str, questions: list[Question]) -> str:
    lines = [f"task {questions[0].task_id}"]
    lines += [f"  | {line.rstrip()}".rstrip() for line in split_lines(task_text[:MAX_TEXT_CHARACTERS].strip("\r\n"))]
    for question in questions:
        lines += ["", f"  question {question.question}: {question.why}", f"    input: {question.input}"]
        lines += [f"    expected {answer.said} ({_named(answer.by, '; ')})" for answer in question.tests]
        lines += [f"    {_named(answer.by, ', ')} {answer.said}" for answer in question.programs]
    return "".join(f"{plain_text(line.expandtabs(4))}\n" for line in [*lines, ""])


def _named(names: list[str], separator: str) -> str:
    more = len(names) - MAX_NAMED
    return separator.join(names[:MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
