"""Decide whether the tests catch a mutant: does one that passed now fail, crash or take far too long?

In the live session, only the tests that reach the mutant's lines are run, starting with those that caught the last few
mutants. That is wrong where tests share state, since a cache or a shared object can carry a line's work to a test that
never runs it. So the tests are first traced in both orders, and a line that moves between tests, or that a shared
fixture runs, counts as shared. A mutant of such a line is missed only if the whole file passes in its own order.
"""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any, Callable

from ..forks import Channel, Event, collect_events, limit_memory, run_in_fork
from ..job import Job, function_of
from ..overrides import IMPORTED, SourceOverrides
from ..tracing import LineTracer
from .loop import MutantEdit, SessionAction

if TYPE_CHECKING:
    from ..session import PytestSession

CAUGHT = "caught"
MISSED = "missed"
UNREACHED = "unreached"
# A mutant has run out of time once a test takes this many times as long as it did, and this much more.
MAX_SLOWDOWN = 10
SPARE_CPU_SECONDS = 0.25
SPARE_WALL_SECONDS = 3.0
MAX_RECENT_CATCHERS = 3


class SuiteCheck:
    """The `MutantCheck` that runs the tests.

    The job's `passing` has the CPU and wall seconds of each test that passed steadily. No other test counts.
    """

    def __init__(self, job: Job, overrides: SourceOverrides) -> None:
        self.needs_sharing = False
        self.unchanged_result: Event = {"status": MISSED}
        self._job = job
        self._overrides = overrides
        self._passing: dict[str, list[float]] = job.details["passing"]
        self._doubtful = {function_of(name) for name in job.details["others"]}
        self._slowest = [max(each) for each in zip([0.0, 0.0], *self._passing.values())]
        self._lines: dict[Any, set[int] | None] = {}
        self._shared_lines: set[int] = set()
        self._is_state_shared: bool = job.details["has_state"]
        self._catchers: list[Any] = []
        self._passed_alone: dict[Any, bool] = {}

    def prepare(self, session: PytestSession) -> bool:
        items = session.runnable_items()
        forwards = self._traced(session, items)
        if forwards is None:
            return False
        self._lines = forwards
        self.needs_sharing = None in forwards.values()
        if self._is_state_shared:
            return True
        backwards = self._traced(session, items[::-1])
        if backwards is None:
            self._is_state_shared = True
            return True
        for item, lines in backwards.items():
            self._shared_lines |= (lines or set()) ^ (forwards[item] or set())
        return True

    def check_in_live_session(
        self, session: PytestSession, mutant: MutantEdit, apply_mutant: Callable[[], None]
    ) -> Event:
        changed = set(mutant.lines or ())
        reaching = {item: None for item, lines in self._lines.items() if lines is None or not lines.isdisjoint(changed)}
        is_shared = not self._shared_lines.isdisjoint(changed)
        if not reaching and not is_shared:
            return {"status": MISSED if mutant.rebinding else UNREACHED}
        recent = [item for item in self._catchers if item in reaching][:MAX_RECENT_CATCHERS]
        items = list(dict.fromkeys([*recent, *reaching]))
        depends_on_order = is_shared or self._is_state_shared
        if depends_on_order:
            items = items[:MAX_RECENT_CATCHERS]
        catcher = self._first_failing(session, items, apply_mutant)
        is_doubtful_miss = catcher is None and depends_on_order
        is_doubtful_catch = catcher is not None and not self._passes_alone(session, catcher)
        if is_doubtful_miss or is_doubtful_catch:
            catcher = self._first_failing(session, session.runnable_items(), apply_mutant)
        if catcher is None:
            return {"status": MISSED}
        self._catchers = [catcher, *(item for item in self._catchers if item is not catcher)]
        return {"status": CAUGHT}

    def check_after_import(self, mutant: MutantEdit, start: Callable[[Channel, SessionAction], None]) -> Event:
        def act(channel: Channel, session: PytestSession) -> None:
            if session.is_collected:
                self._run(session, session.runnable_items(), channel)

        events = collect_events(lambda channel: start(channel, partial(act, channel)))
        if any(event["event"] == "all passed" for event in events):
            return {"status": MISSED}
        return {"status": CAUGHT}

    def _is_counted(self, item: Any) -> bool:
        """Whether a test's failure catches a mutant. Ids can change between runs, so a new one goes by its function."""
        return item.nodeid in self._passing or function_of(item.nodeid) not in self._doubtful

    def _traced(self, session: PytestSession, items: list[Any]) -> dict[Any, set[int] | None] | None:
        """The lines that each counted test runs, or None where they are unknown. Gives None if a test fails."""
        events: list[Event] = []
        stop = run_in_fork(partial(self._trace, session, items), events.append)
        traced = list(zip(items, (event for event in events if event["event"] == "traced")))
        self._shared_lines.update(line for _, event in traced for line in event["shared"])
        counted = [(item, event) for item, event in traced if self._is_counted(item)]
        if stop or not all(event["passed"] for _, event in counted):
            return None
        # A program that does not import the module, such as git, is the same for every mutant.
        do_children_matter = os.path.exists(IMPORTED)
        lines: dict[Any, set[int] | None] = {}
        for item, event in counted:
            is_unknown = event["is_incomplete"] or (do_children_matter and event["has_child"])
            lines[item] = None if is_unknown else set(event["lines"])
        return lines

    def _trace(self, session: PytestSession, items: list[Any], channel: Channel) -> None:
        from ..session import with_next_item

        lines = _FixtureAwareTracer(self._job.module, session)
        lines.notice_processes()
        limit_memory()
        for item, next_item in with_next_item(items):
            channel.allow(MAX_SLOWDOWN * self._job.cpu_seconds, MAX_SLOWDOWN * self._job.wall_seconds)
            lines.seen = set()
            lines.is_incomplete = lines.has_started_a_program = False
            lines.start()
            passed = session.run(item, next_item).outcome != "failed"
            lines.stop()
            seen = {"lines": list(lines.seen), "shared": list(lines.shared), "is_incomplete": lines.is_incomplete}
            channel.send({"event": "traced", "passed": passed, "has_child": lines.has_started_a_program, **seen})

    def _first_failing(self, session: PytestSession, items: list[Any], apply_mutant: Callable[[], None]) -> Any:
        """Run some tests on a mutant in a fork, and give the first that fails or is stopped, if any."""

        def work(channel: Channel) -> None:
            apply_mutant()
            self._run(session, items, channel)

        events = collect_events(work)
        positions = [event["position"] for event in events if "position" in event]
        if not positions or events[-1]["event"] == "all passed":
            return None
        return items[positions[-1]]

    def _passes_alone(self, session: PytestSession, item: Any) -> bool:
        """Whether a test passes by itself. One that needs the tests before it would seem to catch any mutant."""
        if item not in self._passed_alone:
            restore = partial(self._overrides.share, self._job.module, self._job.module_text)
            self._passed_alone[item] = self._first_failing(session, [item], restore) is None
        return self._passed_alone[item]

    def _run(self, session: PytestSession, items: list[Any], channel: Channel) -> None:
        from ..session import with_next_item

        slowest_cpu, slowest_wall = self._slowest
        # Out of its order, a test may have to set up what an earlier one paid for.
        set_up_cpu = slowest_cpu if len(items) < len(self._passing) else 0.0
        for position, (item, next_item) in enumerate(with_next_item(items)):
            is_counted = self._is_counted(item)
            if is_counted:
                cpu, wall = self._passing.get(item.nodeid, self._slowest)
                cpu_limit = MAX_SLOWDOWN * cpu + 2 * set_up_cpu + SPARE_CPU_SECONDS
                wall_limit = MAX_SLOWDOWN * wall + slowest_wall + SPARE_WALL_SECONDS
                channel.allow(cpu_limit, wall_limit, position=position)
            else:
                channel.allow(self._job.cpu_seconds, self._job.wall_seconds, position=position)
            if session.run(item, next_item).outcome == "failed" and is_counted:
                return
        channel.send({"event": "all passed"})


class _FixtureAwareTracer(LineTracer):
    """A tracer that also collects in `shared` the lines that run while a shared fixture is set up."""

    def __init__(self, path: str, session: PytestSession) -> None:
        super().__init__(path)
        self.shared: set[int] = set()
        self._session = session

    def _line(self, frame: Any, event: str, value: object) -> Any:
        if self._session.in_shared_fixture:
            self.shared.add(frame.f_lineno)
        return super()._line(frame, event, value)
