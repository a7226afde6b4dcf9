"""A study's replies: those that its folder keeps, and fresh calls for those that it lacks."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from keyvet._commands.studying import pins
from keyvet._commands.studying.design import AnyStudy, Arm
from keyvet._commands.studying.imports import IMPORTED, Imports
from keyvet._commands.studying.questions import Answer, Question
from keyvet._judge.rates import within_suite
from keyvet._propose.protocol import Ending, Proposer, Request
from keyvet._propose.recording import EXCHANGES, Exchange, exchanges_in
from keyvet._propose.session import Budget, Meter, Session, Spent
from keyvet._read.records import Row

MISSING = "missing"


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
        self._outcomes: Counter[str] = Counter()
        self._refusals: Counter[str] = Counter()

    def ask(self, question: Question) -> Answer | None:
        answer = self._imports.answer(question) if self._imports else self._own(question)
        if answer and answer.refused:
            self._refusals[answer.refused] += 1
        elif answer:
            self._outcomes[answer.ending if answer.text.strip() or answer.ending != Ending.WHOLE else Ending.EMPTY] += 1
        else:
            self._outcomes[MISSING] += 1
        self._progress(self._outcomes.total() + self._refusals.total())
        return answer

    def figures(self) -> Row:
        refused, missing = self._refusals.total(), self._outcomes[MISSING]
        return {
            "preregistered": self._imports is None,
            "complete": not missing,
            "replies": {
                "endings": {ending.value: self._outcomes[ending] for ending in Ending},
                "missing": missing,
                "unused": self._imports.unused() if self._imports else 0,
                "refused": within_suite(refused, refused + self._outcomes.total() - missing),
                "refusals": dict(sorted(self._refusals.items())),
            },
        }

    def _own(self, question: Question) -> Answer | None:
        if (exchange := self._kept.get(question.key) or self._call(question)) is None:
            return None
        author, reply = self._study.author, exchange.reply
        assert reply
        refusals = {
            pins.MODEL: exchange.proposer.get(pins.MODEL) != author.model
            or (reply.model and not pins.is_model(author, reply.model)),
            pins.SETTINGS: exchange.proposer.get(pins.SETTINGS) != pins.settings_of(question.arm),
            pins.departure(question.messages, exchange.messages): True,
        }
        refused = next((why for why, applies in refusals.items() if why and applies), None)
        refused = refused or (pins.REASONING if pins.has_reasoned(question.arm, reply.text) else None)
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
