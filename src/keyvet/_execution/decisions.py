"""A task's decisions, looked up by the requests that they are about."""

from keyvet._core.decisions import DecisionKind, PersonsDecision
from keyvet._core.observations import Call
from keyvet._core.tasks import Task
from keyvet._languages.python.prompt import parameter_names
from keyvet._languages.python.questions import (
    NO_LITERAL,
    NamedCall,
    as_text,
    call_in,
    literal_of,
    question_about,
    question_about_calls,
    question_id,
    request_in,
)
from keyvet._languages.python.runner import encoding, requests


class Decisions:
    """`used` are the decisions that have been found to be about something."""

    def __init__(self, task: Task) -> None:
        self.used: set[PersonsDecision] = set()
        self._task = task
        self._parameters: tuple[str, ...] | None = None
        self._by_question: dict[str, PersonsDecision] = {}
        names = {str(program.program_id) for program in task.programs}
        for decision in task.decisions:
            if decision.decision is not DecisionKind.WRONG_PROGRAM:
                self._by_question |= dict.fromkeys(self._questions_named_by(decision), decision)
            elif decision.program_id in names:
                self.used.add(decision)

    def __bool__(self) -> bool:
        return bool(self._by_question)

    @property
    def parameters(self) -> tuple[str, ...]:
        if self._parameters is None:
            sources = [program.source for program in (self._task.canonical, *self._task.programs[:1]) if program]
            self._parameters = parameter_names(self._task, *sources, only_keywords=True)
        return self._parameters

    @property
    def calls_named(self) -> list[NamedCall]:
        """The calls that a person has given a value for."""
        return list(filter(None, (call_in(each.input) for each in self._task.decisions if each.values)))

    @property
    def key(self) -> bytes:
        """What sets a run that follows the decisions apart in the cache."""
        return ascii([(question, each.values) for question, each in sorted(self._by_question.items())]).encode()

    def question_about(self, asked: bytes | list[Call]) -> str:
        """The id of the question about a request, or about the calls of a case."""
        if isinstance(asked, bytes):
            return question_about(asked, self.parameters)
        return question_about_calls(self._with_plain_calls(asked), self.parameters)

    def _with_plain_calls(self, calls: list[Call]) -> list[Call]:
        """The calls, with `f(2)` for `Solution().f(2)` if that is the entry point."""
        before = [b"", *(call.request for call in calls)]
        plain = (requests.as_call_of(self._task.entry_point, before[at], call.request) for at, call in enumerate(calls))
        return [Call(request, call.outcome) for call, request in zip(calls, plain, strict=True)]

    def on(self, question: str) -> PersonsDecision | None:
        decision = self._by_question.get(question)
        if decision:
            self.used.add(decision)
        return decision

    def about(self, request: bytes) -> PersonsDecision | None:
        return self.on(self.question_about(request)) if self else None

    def is_outside(self, request: bytes) -> bool:
        decision = self.about(request)
        return decision is not None and decision.decision is DecisionKind.OUTSIDE

    def results_for(self, request: bytes, before: bytes) -> list[bytes]:
        """The encoded results that a person has called right for a request, which follows the one `before`."""
        decision = self.about(requests.as_call_of(self._task.entry_point, before, request))
        is_stdin = requests.is_stdin(request) or requests.is_file_case(request)
        return [encoded_result(value, is_stdin) for value in decision.values] if decision else []

    def _questions_named_by(self, decision: PersonsDecision) -> list[str]:
        questions = [decision.question] if decision.question else []
        if decision.input:
            request = request_in(decision.input) or requests.for_stdin(as_text(decision.input))
            questions += [self.question_about(request), question_id(decision.input.encode(errors="replace"))]
        return questions


def encoded_result(written: str, is_stdin: bool = False) -> bytes:
    if is_stdin:
        return encoding.encode(as_text(written).removesuffix("\n") + "\n")
    value = literal_of(written)
    return encoding.encode(written if value is NO_LITERAL else value)
