"""A study's replies: those that its folder holds, and fresh calls for those that it lacks."""

from collections import Counter
from collections.abc import Callable, Hashable
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._core.rates import within_suite
from keyvet._models.proposers.protocol import Proposer, ReplyEnding, Request
from keyvet._models.proposers.recording import EXCHANGES, Exchange, read_answered
from keyvet._models.proposers.session import Budget, BudgetMeter, Exhausted, ProposerSession
from keyvet._studies.design import AnyDesign, Arm
from keyvet._studies.imported import IMPORTED, ImportedReplies
from keyvet._studies.pins import Departure, why_refused
from keyvet._studies.protocol import AuthorReply, AuthorRequest
from keyvet._studies.report import ReplyCounts


class StudyReplies:
    """Answers a study's requests from its folder, and counts what came of them.

    `make_author` gives the proposer for an arm, which is called for any reply that the folder lacks. Without it,
    nothing is called. `progress` is told how many requests have been made.
    """

    def __init__(
        self,
        design: AnyDesign,
        folder: Path,
        make_author: Callable[[Arm], Proposer] | None,
        progress: Callable[[int], object] | None,
    ) -> None:
        self._author = design.author
        self._path = folder / EXCHANGES
        self._recorded = _first_replies(self._path)
        self._imported = ImportedReplies(design, folder / IMPORTED) if (folder / IMPORTED).exists() else None
        self._make_author = make_author
        self._progress = progress
        self._sessions: dict[str, ProposerSession] = {}
        self._asked = 0
        self._missing = 0
        # By the reply's own place, since one that was imported may serve several arms and counts once.
        self._endings: dict[Hashable, str] = {}
        self._refusals: dict[Hashable, str] = {}

    @property
    def are_imported(self) -> bool:
        return self._imported is not None

    def ask(self, request: AuthorRequest) -> AuthorReply | None:
        place: Hashable
        if self._imported:
            reply = self._imported.reply_to(request)
            place = self._imported.place_of(request)
        else:
            reply = self._recorded_or_fresh(request)
            place = request.key
        if reply is None:
            self._missing += 1
        elif reply.refused:
            self._refusals[place] = str(reply.refused)
        else:
            self._endings[place] = reply.ending
        self._asked += 1
        if self._progress:
            self._progress(self._asked)
        return reply

    def counts(self) -> ReplyCounts:
        endings = Counter(self._endings.values())
        replies = len(self._refusals.keys() | self._endings.keys())
        return ReplyCounts(
            endings={ending.value: endings[ending] for ending in ReplyEnding},
            missing=self._missing,
            unused=self._imported.count_unused() if self._imported else 0,
            refused=within_suite(len(self._refusals), replies),
            refusals=dict(sorted(Counter(self._refusals.values()).items())),
        )

    def _recorded_or_fresh(self, request: AuthorRequest) -> AuthorReply | None:
        exchange = self._recorded.get(request.key) or self._call(request)
        if exchange is None:
            return None
        reply = exchange.reply
        assert reply
        departure = why_refused(self._author, request, exchange)
        is_first_call = not self._recorded and not self._asked
        if departure is Departure.MODEL and is_first_call:  # so that a whole study is not paid for in vain
            raise InputError(
                f"the first reply came from {reply.model!r:.200}, but the study pins {self._author.model!r}. If that "
                "is the same model, list the name in `answers_as` and freeze in another --out. To go on as it is, run "
                "again"
            )
        if departure:
            return AuthorReply(refused=departure)
        if reply.ending == ReplyEnding.REFUSED:  # the author's own refusal is its answer, and an empty one
            return AuthorReply("", reply.ending)
        return AuthorReply(reply.text, reply.ending)

    def _call(self, request: AuthorRequest) -> Exchange | None:
        if self._make_author is None:
            return None
        arm = request.arm
        if arm.name not in self._sessions:
            self._sessions[arm.name] = ProposerSession(self._make_author(arm), self._path, BudgetMeter(Budget()))
        try:
            _, exchange = self._sessions[arm.name].ask(Request(request.key, request.messages, request.number))
        except Exhausted:
            return None
        return exchange


def has_replies(folder: Path) -> bool:
    return (folder / IMPORTED).exists() or bool(_first_replies(folder / EXCHANGES))


def _first_replies(path: Path) -> dict[str, Exchange]:
    """The first recorded reply to each request, by its key. Later ones do not count, so none can be drawn again."""
    first: dict[str, Exchange] = {}
    if path.exists():
        for exchange in read_answered(path):
            first.setdefault(exchange.key, exchange)
    return first
