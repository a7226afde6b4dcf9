"""A study's replies: those that its folder keeps, and fresh calls for those that it lacks."""

from collections import Counter
from collections.abc import Callable, Hashable
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._core.rates import within_suite
from keyvet._core.tasks import Row
from keyvet._models.proposers.protocol import Ending, Proposer, Request
from keyvet._models.proposers.recording import EXCHANGES, Exchange, exchanges_in
from keyvet._models.proposers.session import Budget, Meter, Session, Spent
from keyvet._studies import pins
from keyvet._studies.design import AnyStudy, Arm
from keyvet._studies.imports import IMPORTED, Imports
from keyvet._studies.questions import Answer, Question
from keyvet._studies.refusals import why_refused


def has_replies(folder: Path) -> bool:
    return (folder / IMPORTED).exists() or bool(_first_replies(folder / EXCHANGES))


def _first_replies(path: Path) -> dict[str, Exchange]:
    """The first reply to a question stands, so that none can be drawn again."""
    first: dict[str, Exchange] = {}
    for exchange in exchanges_in(path) if path.exists() else ():
        if exchange.reply:
            first.setdefault(exchange.key, exchange)
    return first


class Replies:
    """`author_of` gives the proposer for an arm. Without it, nothing is called."""

    def __init__(
        self,
        study: AnyStudy,
        folder: Path,
        author_of: Callable[[Arm], Proposer] | None,
        progress: Callable[[int], object],
    ) -> None:
        self._study = study
        self._path = folder / EXCHANGES
        self._kept = _first_replies(self._path)
        self._imports = Imports(study, folder / IMPORTED) if (folder / IMPORTED).exists() else None
        self._author_of = author_of
        self._progress = progress
        self._sessions: dict[str, Session] = {}
        self._asked = self._missing = 0
        # By the reply's own place, since one that was imported may serve several arms and counts once.
        self._endings: dict[Hashable, str] = {}
        self._refusals: dict[Hashable, str] = {}

    def ask(self, question: Question) -> Answer | None:
        answer = self._imports.answer(question) if self._imports else self._own(question)
        place = self._imports.place_of(question) if self._imports else question.key
        if answer is None:
            self._missing += 1
        elif answer.refused:
            self._refusals[place] = answer.refused
        else:
            self._endings[place] = answer.ending
        self._asked += 1
        self._progress(self._asked)
        return answer

    def figures(self) -> Row:
        endings = Counter(self._endings.values())
        return {
            "preregistered": self._imports is None,
            "complete": not self._missing,
            "replies": {
                "endings": {ending.value: endings[ending] for ending in Ending},
                "missing": self._missing,
                "unused": self._imports.unused() if self._imports else 0,
                "refused": within_suite(len(self._refusals), len(self._refusals.keys() | self._endings.keys())),
                "refusals": dict(sorted(Counter(self._refusals.values()).items())),
            },
        }

    def _own(self, question: Question) -> Answer | None:
        if (exchange := self._kept.get(question.key) or self._call(question)) is None:
            return None
        author, reply = self._study.author, exchange.reply
        assert reply
        refused = why_refused(author, question, exchange)
        if refused == pins.MODEL and not (self._kept or self._asked):  # so that a whole study is not paid for in vain
            raise InputError(
                f"the first reply came from {reply.model!r:.200}, but the study pins {author.model!r}. If that is the "
                "same model, list the name in `answers_as` and freeze in another --out. To go on as it is, run again"
            )
        # The author's own refusal is its answer, and an empty one.
        text = "" if reply.ending == Ending.REFUSED else reply.text
        return Answer(refused=refused) if refused else Answer(text, reply.ending)

    def _call(self, question: Question) -> Exchange | None:
        if self._author_of is None:
            return None
        if (arm := question.arm).name not in self._sessions:
            self._sessions[arm.name] = Session(self._author_of(arm), self._path, Meter(Budget()))
        try:
            return self._sessions[arm.name].ask(Request(question.key, question.messages, question.number))[1]
        except Spent:
            return None
