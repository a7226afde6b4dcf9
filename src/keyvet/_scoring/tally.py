"""Figures out of the cards: by author, by date, and for each requirement."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from keyvet._core.rates import mean_share
from keyvet._core.tasks import Row
from keyvet._datasets.dates import day_of
from keyvet._ladders.judgement import INCONCLUSIVE, PASS
from keyvet._scoring.cards import Outcome, in_time

# With more days than this, dates are grouped by month; and with more months, by year.
MAX_PERIODS = 24
_PERIOD_LENGTHS = (len("2025-03-14"), len("2025-03"), len("2025"))
# Why a requirement tells no attempts apart.
ALL_MEET, NONE_MEETS, NONE_DECIDED = "all that reach it meet it", "none meets it", "none reaches a verdict on it"


class _Mark(NamedTuple):
    """Of one card. `unit` is what an interval counts as one trial."""

    author: str | None
    day: str | None
    unit: Hashable
    share: float
    verdict: str


class Tally:
    """Over several tasks each task counts once, since its attempts are not independent. Otherwise each attempt does."""

    def __init__(self, over_tasks: bool) -> None:
        self._over_tasks = over_tasks
        self._marks: Counter[_Mark] = Counter()
        self._outcomes: defaultdict[tuple[Hashable, str], Counter[str]] = defaultdict(Counter)
        self._listed: dict[Hashable, tuple[int, list[Row]]] = {}

    def list_requirements(self, group: Hashable, position: int, requirements: list[Row]) -> None:
        """`group` is the ladder, or one suite. The groups are listed by their least `position`."""
        if group not in self._listed or position < self._listed[group][0]:
            self._listed[group] = position, requirements

    def add(self, group: Hashable, card: Row) -> None:
        unit, day = str(card["task_id" if self._over_tasks else "attempt_id"]), card["date"] and day_of(card["date"])
        self._marks[_Mark(card["author"], day, unit, card["met"] / card["of"], card["verdict"])] += 1
        for each in card["requirements"]:
            self._outcomes[group, each["name"]][each["outcome"]] += 1

    def requirements(self) -> Iterator[Row]:
        for group, (_, requirements) in sorted(self._listed.items(), key=lambda item: item[1][0]):
            for requirement in requirements:
                seen = self._outcomes.get((group, requirement["name"]), Counter())
                met, failed = seen[Outcome.MET], seen[Outcome.FAILED]
                why_not = None if met and failed else ALL_MEET if met else NONE_MEETS if failed else NONE_DECIDED
                counts = {outcome.value: seen[outcome] for outcome in Outcome}
                yield requirement | counts | {"tells_apart": not why_not, "why_not": why_not}

    def figures(self) -> Row:
        reasons = Counter(each["why_not"] for each in self.requirements())
        return {
            "unit": "tasks" if self._over_tasks else "attempts",
            "overall": self._rates(self._marks),
            "by_author": self._by_author(),
            "by_date": self._by_date(),
            "requirements": {
                "total": reasons.total(),
                "tell_apart": reasons[None],
                "all_meet": reasons[ALL_MEET],
                "none_meets": reasons[NONE_MEETS],
                "none_decided": reasons[NONE_DECIDED],
            },
        }

    def _by_author(self) -> list[Row]:
        groups: defaultdict[str | None, list[_Mark]] = defaultdict(list)
        for mark in self._marks:
            groups[mark.author].append(mark)
        rows = []
        for author, marks in groups.items():
            days = [mark.day for mark in marks if mark.day]
            span = {"first_date": min(days, default=None), "last_date": max(days, default=None)}
            rows.append({"author": author} | span | self._rates(marks))
        return sorted(
            rows, key=lambda row: (in_time(row["first_date"]), row["requirements_met"]["rate"], row["author"] or "")
        )

    def _by_date(self) -> list[Row]:
        days = {mark.day for mark in self._marks if mark.day}
        fitting = (length for length in _PERIOD_LENGTHS if len({day[:length] for day in days}) <= MAX_PERIODS)
        length = next(fitting, _PERIOD_LENGTHS[-1])
        groups: defaultdict[tuple[str, str | None], list[_Mark]] = defaultdict(list)
        for mark in self._marks:
            if mark.day:
                groups[mark.day[:length], mark.author].append(mark)
        in_order = sorted(groups, key=lambda key: (key[0], key[1] or ""))
        return [{"date": date, "author": author} | self._rates(groups[date, author]) for date, author in in_order]

    def _rates(self, marks: Iterable[_Mark]) -> Row:
        """An inconclusive attempt has not met what is in doubt, but it has neither passed nor failed."""
        shares: defaultdict[Hashable, list[float]] = defaultdict(list)
        passes: defaultdict[Hashable, list[float]] = defaultdict(list)
        for mark in marks:
            shares[mark.unit] += [mark.share] * self._marks[mark]
            if mark.verdict != INCONCLUSIVE:
                passes[mark.unit] += [mark.verdict == PASS] * self._marks[mark]
        attempts = sum(map(len, shares.values()))
        return {
            "attempts": attempts,
            "inconclusive": attempts - sum(map(len, passes.values())),
            "requirements_met": mean_share(map(fmean, shares.values())),
            "all_or_nothing": mean_share(map(fmean, passes.values())),
        }
