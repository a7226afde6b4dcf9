"""The trial of a mutant by the tests: does one that passed now fail?"""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any, Callable

from .forks import Channel, Event, forked
from .hunting import Act, Mutant, limit_memory
from .job import Job
from .standins import IMPORTED, StandIns
from .tracing import Lines

if TYPE_CHECKING:
    from .session import Session

CAUGHT, MISSED, UNREACHED = "caught", "missed", "unreached"
# A mutant has run out of time once a test takes this many times as long as it did, and this much more.
SLOWER, SPARE_CPU_SECONDS, SPARE_WALL_SECONDS = 10, 0.25, 3.0
MAX_RECENT_CATCHERS = 3


class Catching:
    """`passing` has the seconds that each test took, by its id. The results of other tests do not count."""

    def __init__(self, job: Job, standins: StandIns) -> None:
        self.needs_sharing = False
        self.when_unchanged: Event = {"fate": MISSED}
        self._job = job
        self._standins = standins
        self._passing: dict[str, list[float]] = job.details["passing"]
        self._doubtful = {_function_of(name) for name in job.details["others"]}
        self._slowest = [max(each) for each in zip([0.0, 0.0], *self._passing.values())]
        self._lines: dict[Any, set[int] | None] = {}
        self._shared_lines: set[int] = set()
        self._may_all_travel: bool = job.details["has_state"]
        self._catchers: list[Any] = []
        self._stands_alone: dict[Any, bool] = {}

    def prepare(self, session: Session) -> bool:
        """A cache or a shared object can carry a line's work to a test that never runs it. The other order shows it."""
        items = self._all_of(session)
        if (forwards := self._traced(session, items)) is None:
            return False
        backwards = None if self._may_all_travel else self._traced(session, items[::-1])
        self._lines = forwards
        self.needs_sharing = None in forwards.values()
        self._may_all_travel |= backwards is None
        for item, lines in (backwards or {}).items():
            self._shared_lines |= (lines or set()) ^ (forwards[item] or set())
        return True

    def when_warm(self, session: Session, mutant: Mutant, become: Callable[[], None]) -> Event:
        own = set(mutant.lines or ())
        reaching = {item: None for item, lines in self._lines.items() if lines is None or not lines.isdisjoint(own)}
        is_shared = not self._shared_lines.isdisjoint(own)
        if not reaching and not is_shared:
            return {"fate": MISSED if mutant.rebinding else UNREACHED}
        likeliest = [item for item in self._catchers if item in reaching][:MAX_RECENT_CATCHERS]
        # What is carried depends on the order, so then only the file's own order can clear a mutant.
        may_travel = is_shared or self._may_all_travel
        first = [*dict.fromkeys([*likeliest, *reaching])][: MAX_RECENT_CATCHERS if may_travel else None]
        catcher = self._catcher(session, first, become)
        if may_travel if catcher is None else not self._passes_alone(session, catcher):
            catcher = self._catcher(session, self._all_of(session), become)
        if catcher is not None:
            self._catchers = [catcher, *(item for item in self._catchers if item is not catcher)]
        return {"fate": MISSED if catcher is None else CAUGHT}

    def when_cold(self, mutant: Mutant, start: Callable[[Channel, Act], None]) -> Event:
        def act(channel: Channel, session: Session) -> None:
            if session.is_collected:
                self._run(session, self._all_of(session), channel)

        events: list[Event] = []
        forked(lambda channel: start(channel, partial(act, channel)), events.append)
        return {"fate": MISSED if any(event["event"] == "all passed" for event in events) else CAUGHT}

    def _all_of(self, session: Session) -> list[Any]:
        return [item for item in session.items if item.nodeid not in self._job.endless]

    def _counts(self, item: Any) -> bool:
        """A test's id can change from run to run, and with the mutant."""
        return item.nodeid in self._passing or _function_of(item.nodeid) not in self._doubtful

    def _traced(self, session: Session, items: list[Any]) -> dict[Any, set[int] | None] | None:
        """The lines that each test runs, if they are known; or None if one fails."""
        events: list[Event] = []
        stop = forked(partial(self._trace, session, items), events.append)
        traced = list(zip(items, (event for event in events if event["event"] == "traced")))
        self._shared_lines.update(line for _, event in traced for line in event["shared"])
        counted = [(item, event) for item, event in traced if self._counts(item)]
        if stop or not all(event["passed"] for _, event in counted):
            return None
        # A program that does not import the module, such as git, is the same for every mutant.
        unseen = ("is_blind", "has_child") if os.path.exists(IMPORTED) else ("is_blind",)
        return {item: None if any(map(event.get, unseen)) else set(event["lines"]) for item, event in counted}

    def _trace(self, session: Session, items: list[Any], channel: Channel) -> None:
        from .session import in_turn

        lines = _Lines(self._job.module, session)
        lines.notice_processes()
        limit_memory()
        for item, following in in_turn(items):
            channel.allow(SLOWER * self._job.cpu_seconds, SLOWER * self._job.wall_seconds)
            lines.seen, lines.is_blind, lines.has_started_a_program = set(), False, False
            lines.start()
            passed = session.run(item, following).outcome != "failed"
            lines.stop()
            seen = {"lines": list(lines.seen), "shared": list(lines.shared), "is_blind": lines.is_blind}
            channel.send({"event": "traced", "passed": passed, "has_child": lines.has_started_a_program, **seen})

    def _catcher(self, session: Session, items: list[Any], become: Callable[[], None]) -> Any:
        def work(channel: Channel) -> None:
            become()
            self._run(session, items, channel)

        events: list[Event] = []
        forked(work, events.append)
        positions = [event["position"] for event in events if "position" in event]
        return None if not positions or events[-1]["event"] == "all passed" else items[positions[-1]]

    def _passes_alone(self, session: Session, item: Any) -> bool:
        """A test may need the ones before it, and would then catch any mutant."""
        if item not in self._stands_alone:
            restore = partial(self._standins.share, self._job.module, self._job.module_text)
            self._stands_alone[item] = self._catcher(session, [item], restore) is None
        return self._stands_alone[item]

    def _run(self, session: Session, items: list[Any], channel: Channel) -> None:
        from .session import in_turn

        # Out of its order, a test may have to set up what an earlier one paid for.
        setting_up = self._slowest[0] if len(items) < len(self._passing) else 0.0
        for position, (item, following) in enumerate(in_turn(items)):
            cpu, wall = self._passing.get(item.nodeid, self._slowest)
            limits = (
                SLOWER * cpu + 2 * setting_up + SPARE_CPU_SECONDS,
                SLOWER * wall + self._slowest[1] + SPARE_WALL_SECONDS,
            )
            counts = self._counts(item)
            channel.allow(*(limits if counts else (self._job.cpu_seconds, self._job.wall_seconds)), position=position)
            if session.run(item, following).outcome == "failed" and counts:
                return
        channel.send({"event": "all passed"})


class _Lines(Lines):
    def __init__(self, path: str, session: Session) -> None:
        super().__init__(path)
        self.shared: set[int] = set()
        self._session = session

    def _line(self, frame: Any, event: str, value: object) -> Any:
        if self._session.in_shared_fixture:
            self.shared.add(frame.f_lineno)
        return super()._line(frame, event, value)


def _function_of(test_id: str) -> str:
    return test_id.partition("[")[0]
