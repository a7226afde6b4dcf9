"""Add up the scores of attempts: overall, by author, by date, and for each requirement.

Every rate is a mean over independent units. Attempts at one task are not independent, so with several tasks the unit
is the task, and each counts once however many attempts it has. Otherwise the unit is the attempt.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct, UnsetType
from msgspec.structs import asdict

from keyvet._core.rates import Rate, mean_share
from keyvet._core.tasks import Id
from keyvet._datasets.rows.dates import day_of, moment_of
from keyvet._ladders.judgement import INCONCLUSIVE, PASS
from keyvet._ladders.ladder import LadderIdentity
from keyvet._reporting.summary import Summary
from keyvet._scoring.rows import AttemptScore, Requirement, RequirementOutcome, RequirementRow

# With more days than this, dates are grouped by month; and with more months, by year.
MAX_PERIODS = 24
_DAY_LENGTH, _MONTH_LENGTH, _YEAR_LENGTH = len("2025-03-14"), len("2025-03"), len("2025")

# The reasons why a requirement tells no attempts apart.
ALL_MEET = "all that reach it meet it"
NONE_MEETS = "none meets it"
NONE_DECIDED = "none reaches a verdict on it"

# The task and suite that a requirement belongs to. Both are unset for a ladder's rungs.
_SuiteKey = tuple[Id | UnsetType, Id | UnsetType]


class GroupFigures(Struct, kw_only=True):
    """The figures of a group of attempts."""

    attempts: int
    inconclusive: int
    requirements_met: Rate
    all_or_nothing: Rate


# A subclass's own fields come before those that it inherits as `kw_only`, which is the order of summary.json.
class AuthorFigures(GroupFigures):
    """The figures of one author's attempts."""

    author: str | None
    first_date: str | None
    last_date: str | None


class PeriodFigures(GroupFigures):
    """The figures of one author's attempts in one day, month or year."""

    date: str
    author: str | None


class RequirementCounts(Struct, kw_only=True):
    """How many requirements tell attempts apart, and how many do not for each reason."""

    total: int
    tell_apart: int
    all_meet: int
    none_meets: int
    none_decided: int


class ScoreSummary(Summary, kw_only=True):
    """The summary.json of `keyvet score`. `ladder` is None where the requirements are test cases."""

    isolation: str
    ladder: LadderIdentity | None
    left_out: int
    unit: str
    overall: GroupFigures
    by_author: list[AuthorFigures]
    by_date: list[PeriodFigures]
    requirements: RequirementCounts


class _ScoreKey(NamedTuple):
    """All that the figures need of a score. Equal ones are counted together, which keeps memory small."""

    author: str | None
    day: str | None
    unit: str
    share_met: float
    verdict: str


def date_order(date: str | None) -> datetime:
    """A key for sorting by date. What has no date goes last."""
    if not date:
        return datetime.max.replace(tzinfo=UTC)
    return moment_of(date)


class ScoreResults:
    """The scores so far, which may be added in any order. With `over_tasks`, the unit of a rate is the task."""

    def __init__(self, over_tasks: bool) -> None:
        # How many pairs of a program and a suite could not be scored.
        self.left_out = 0
        self._over_tasks = over_tasks
        self._scores: Counter[_ScoreKey] = Counter()
        self._outcomes: defaultdict[tuple[_SuiteKey, str], Counter[RequirementOutcome]] = defaultdict(Counter)
        self._requirements: dict[_SuiteKey, tuple[int, list[Requirement]]] = {}

    def add_requirements(self, position: int, requirements: list[Requirement]) -> None:
        """Note the requirements of the ladder or of one suite. Suites are listed by their least `position`."""
        if not requirements:
            return
        suite = _suite_of(requirements[0])
        if suite not in self._requirements or position < self._requirements[suite][0]:
            self._requirements[suite] = position, requirements

    def add_score(self, score: AttemptScore) -> None:
        unit = score.task_id if self._over_tasks else score.attempt_id
        day = day_of(score.date) if score.date else None
        self._scores[_ScoreKey(score.author, day, str(unit), score.met / score.of, score.verdict)] += 1
        suite = _suite_of(score)
        for result in score.requirements:
            self._outcomes[suite, result.name][result.outcome] += 1

    def requirement_rows(self) -> Iterator[RequirementRow]:
        for _, requirements in sorted(self._requirements.values(), key=lambda listed: listed[0]):
            for requirement in requirements:
                outcomes = self._outcomes.get((_suite_of(requirement), requirement.name), Counter())
                why_not = _why_none_are_told_apart(outcomes)
                yield RequirementRow(
                    **asdict(requirement),
                    met=outcomes[RequirementOutcome.MET],
                    failed=outcomes[RequirementOutcome.FAILED],
                    inconclusive=outcomes[RequirementOutcome.INCONCLUSIVE],
                    not_reached=outcomes[RequirementOutcome.NOT_REACHED],
                    tells_apart=why_not is None,
                    why_not=why_not,
                )

    def summarise(self, isolation: str, ladder: LadderIdentity | None) -> ScoreSummary:
        reasons = Counter(row.why_not for row in self.requirement_rows())
        return ScoreSummary(
            command="score",
            isolation=isolation,
            ladder=ladder,
            left_out=self.left_out,
            unit="tasks" if self._over_tasks else "attempts",
            overall=self._figures(self._scores),
            by_author=self._by_author(),
            by_date=self._by_date(),
            requirements=RequirementCounts(
                total=reasons.total(),
                tell_apart=reasons[None],
                all_meet=reasons[ALL_MEET],
                none_meets=reasons[NONE_MEETS],
                none_decided=reasons[NONE_DECIDED],
            ),
        )

    def _by_author(self) -> list[AuthorFigures]:
        """Authors come in order of their first date, and then of the share that they met."""
        groups: defaultdict[str | None, list[_ScoreKey]] = defaultdict(list)
        for score in self._scores:
            groups[score.author].append(score)
        rows = []
        for author, scores in groups.items():
            days = [score.day for score in scores if score.day]
            figures = asdict(self._figures(scores))
            rows.append(AuthorFigures(author, min(days, default=None), max(days, default=None), **figures))
        return sorted(rows, key=lambda row: (date_order(row.first_date), row.requirements_met.rate, row.author or ""))

    def _by_date(self) -> list[PeriodFigures]:
        length = _period_length({score.day for score in self._scores if score.day})
        groups: defaultdict[tuple[str, str | None], list[_ScoreKey]] = defaultdict(list)
        for score in self._scores:
            if score.day:
                groups[score.day[:length], score.author].append(score)
        rows = []
        for (period, author), scores in groups.items():
            rows.append(PeriodFigures(period, author, **asdict(self._figures(scores))))
        return sorted(rows, key=lambda row: (row.date, row.author or ""))

    def _figures(self, scores: Iterable[_ScoreKey]) -> GroupFigures:
        """A group's figures. An inconclusive attempt counts in the share met, but has neither passed nor failed."""
        shares: defaultdict[str, list[float]] = defaultdict(list)
        passes: defaultdict[str, list[bool]] = defaultdict(list)
        for score in scores:
            copies = self._scores[score]
            shares[score.unit] += [score.share_met] * copies
            if score.verdict != INCONCLUSIVE:
                passes[score.unit] += [score.verdict == PASS] * copies
        attempts = sum(map(len, shares.values()))
        return GroupFigures(
            attempts=attempts,
            inconclusive=attempts - sum(map(len, passes.values())),
            requirements_met=mean_share(map(fmean, shares.values())),
            all_or_nothing=mean_share(map(fmean, passes.values())),
        )


def _suite_of(row: AttemptScore | Requirement) -> _SuiteKey:
    return row.task_id, row.suite_id


def _why_none_are_told_apart(outcomes: Counter[RequirementOutcome]) -> str | None:
    """None if the requirement does tell attempts apart, which takes one that meets it and one that fails it."""
    met = outcomes[RequirementOutcome.MET]
    failed = outcomes[RequirementOutcome.FAILED]
    if met and failed:
        return None
    if met:
        return ALL_MEET
    if failed:
        return NONE_MEETS
    return NONE_DECIDED


def _period_length(days: set[str]) -> int:
    """How much of each date to keep, so that there are few enough periods to chart."""
    for length in (_DAY_LENGTH, _MONTH_LENGTH):
        if len({day[:length] for day in days}) <= MAX_PERIODS:
            return length
    return _YEAR_LENGTH
