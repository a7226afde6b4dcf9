"""Decide whether the tests catch a mutant: does one that passed now fail, crash or take far too long?

The host lists the tests that can see each mutant, the likeliest to catch it first. Those that caught the last few
mutants nearby go before them. A test that is taken out of its order may fail for that reason alone, so a failure counts
only if the test passes by itself on the code, and no test before it can be the cause: it passed in both orders, or it
fails by itself on the mutant. Any other test that fails is judged with its whole file in order, or else with the whole
suite. A fork that has yet to import the project costs far more, so there only slow tests leave their order.
"""

from __future__ import annotations

from functools import partial
from heapq import heappop, heappush
from signal import ITIMER_PROF, setitimer
from typing import TYPE_CHECKING, Iterator, NamedTuple, Sequence

from ..forks import Channel, Event
from ..job import Job
from .edits import MutantEdit
from .loop import Launcher

if TYPE_CHECKING:
    from ..session import PytestSession

CAUGHT = "caught"
TIMED_OUT = "timeout"
MISSED = "missed"
# A mutant has run out of time once a test takes this many times as long as it did, and this much more.
MAX_SLOWDOWN = 10
SPARE_CPU_SECONDS = 0.25
SPARE_WALL_SECONDS = 3.0
# That counts only if the test, by itself and with no mutant, needs at most this share of its limit.
CONTROL_SHARE = 0.5
MAX_RECENT_CATCHERS = 4
# About what a fork and its first test take.
FORK_SECONDS = 0.04
# With more tests than this that fail only out of their order, it is quicker to keep the order.
MAX_DOUBTFUL = 4
# If shared fixtures take longer, it is quicker to collect every file than to set those up in a second fork.
MAX_REPEATED_SET_UP_SECONDS = 0.2
# In place of a test's index, for a failure to collect the tests.
AT_IMPORT = -1


class PassingTest(NamedTuple):
    """A test that passed steadily. Its times include the shared fixtures that it needs, but for `own_seconds` of CPU.

    It `is_robust` if it passed in reverse order too, and so has passed after each of the other tests.
    """

    id: str
    file: str
    cpu_seconds: float
    wall_seconds: float
    is_robust: bool
    own_seconds: float = 0.0


class _Failure(NamedTuple):
    """The index of the first test that did not pass, and whether it was stopped."""

    test: int
    was_stopped: bool


class SuiteCheck:
    """The `MutantCheck` that runs the tests.

    The job's `passing` has the only tests that count, in their own order, and its `orders` are lists of indexes into
    that. Each mutant's details name one of those lists.
    """

    def __init__(self, job: Job) -> None:
        self._tests = [PassingTest(*each) for each in job.details["passing"]]
        self._orders: list[list[int]] = job.details["orders"]
        self._catchers: dict[object, list[int]] = {}
        self._controls: dict[tuple[object, ...], bool] = {}

    def check(self, mutant: MutantEdit, launcher: Launcher) -> Event | None:
        order = self._orders[mutant.details["order"]]
        wanted = set(order)
        recent = [test for place in _places_of(mutant) for test in self._catchers.get(place, ()) if test in wanted]
        order = list(dict.fromkeys([*list(dict.fromkeys(recent))[:MAX_RECENT_CATCHERS], *order]))
        if launcher.is_live:
            return self._check_likeliest_first(launcher, mutant, list(self._with_slow_ones_later(order)))
        return self._check_by_file(launcher, mutant, order)

    def _with_slow_ones_later(self, order: list[int]) -> Iterator[int]:
        """The same tests, but none runs before others have taken as long as it would, since one of them may do."""
        spent = FORK_SECONDS
        waiting: list[tuple[float, int]] = []
        for test in order:
            heappush(waiting, (self._tests[test].own_seconds, test))
            while waiting and waiting[0][0] <= spent:
                seconds, due = heappop(waiting)
                spent += seconds
                yield due
        yield from (test for _, test in sorted(waiting))

    def _check_likeliest_first(self, launcher: Launcher, mutant: MutantEdit, order: list[int]) -> Event | None:
        doubtful: list[int] = []
        left = order
        while left:
            failure = self._first_failure(launcher, mutant, left)
            if failure is None:
                break
            if failure.test == AT_IMPORT:
                return None
            if self._is_caught_alone(launcher, mutant, failure, left):
                return self._caught(mutant, failure)
            doubtful.append(failure.test)
            if len(doubtful) > MAX_DOUBTFUL:
                return self._check_in_order(launcher, mutant, order)
            left = left[left.index(failure.test) + 1 :]
        return self._check_in_order(launcher, mutant, doubtful) if doubtful else {"status": MISSED}

    def _check_by_file(self, launcher: Launcher, mutant: MutantEdit, order: list[int]) -> Event | None:
        """Run the likeliest test and others of its file, which alone must be collected, and then all the rest."""
        likely = order[: mutant.details["likely"] or None]
        first = next(self._with_slow_ones_later(likely))
        near = [
            first,
            *sorted(test for test in likely if self._tests[test].file == self._tests[first].file and test != first),
        ]
        rest = [*sorted(set(likely).difference(near)), *sorted(order[len(likely) :])]
        turns = [near, list(self._with_slow_ones_later(rest))]
        if self._tests[first].cpu_seconds - self._tests[first].own_seconds > MAX_REPEATED_SET_UP_SECONDS:
            turns = [list(self._with_slow_ones_later([*near, *rest]))]
        for tests in filter(None, turns):
            failure = self._first_failure(launcher, mutant, tests)
            if failure is None:
                continue
            if failure.test == AT_IMPORT:
                is_confirmed = self._passes_unmutated(launcher, [], tests)
            else:
                is_confirmed = self._is_caught_alone(launcher, mutant, failure, tests)
                is_confirmed = is_confirmed or self._passes_unmutated(launcher, tests[: tests.index(failure.test) + 1])
            return self._caught(mutant, failure) if is_confirmed else self._check_in_order(launcher, mutant, order)
        return {"status": MISSED}

    def _is_caught_alone(self, launcher: Launcher, mutant: MutantEdit, failure: _Failure, tests: list[int]) -> bool:
        """Whether the one of some tests that failed did so for the mutant, and not for its place in the order."""
        if failure.was_stopped:  # a test that is the first to load something may be near its limit with no mutant
            return self._passes_unmutated(launcher, [failure.test], share=CONTROL_SHARE)
        if not self._passes_unmutated(launcher, [failure.test]):
            return False
        if failure.test == tests[0] or self._tests[failure.test].is_robust:
            return True
        return self._first_failure(launcher, mutant, [failure.test]) is not None

    def _check_in_order(self, launcher: Launcher, mutant: MutantEdit, doubtful: list[int]) -> Event | None:
        files = {self._tests[test].file for test in doubtful}
        everything = list(range(len(self._tests)))
        for tests in ([test for test in everything if self._tests[test].file in files], everything):
            if self._passes_unmutated(launcher, tests):
                failure = self._first_failure(launcher, mutant, tests)
                return self._caught(mutant, failure) if failure else {"status": MISSED}
        return None

    def _caught(self, mutant: MutantEdit, failure: _Failure) -> Event:
        status = TIMED_OUT if failure.was_stopped else CAUGHT
        if failure.test == AT_IMPORT:
            return {"status": status}
        for place in _places_of(mutant):
            self._catchers[place] = [failure.test, *self._catchers.get(place, ())][: 4 * MAX_RECENT_CATCHERS]
        return {"status": status, "test": self._tests[failure.test].id}

    def _passes_unmutated(
        self, launcher: Launcher, tests: list[int], collected: Sequence[int] = (), share: float = 1
    ) -> bool:
        key = (launcher, share, tuple(tests), *sorted({self._tests[test].file for test in collected}))
        if key not in self._controls:
            self._controls[key] = self._first_failure(launcher, None, tests, collected, share) is None
        return self._controls[key]

    def _first_failure(
        self,
        launcher: Launcher,
        mutant: MutantEdit | None,
        tests: list[int],
        collected: Sequence[int] = (),
        share: float = 1,
    ) -> _Failure | None:
        """Run some tests in a fork, in which each has a `share` of its CPU time.

        It collects their files, and those of the tests that are only to be `collected`.
        """
        files = {self._tests[test].file for test in (*tests, *collected)}
        events = launcher.run(mutant, files, partial(self._run, tests, files, share))
        last = events[-1]["event"] if events else ""
        started = [event["test"] for event in events if "test" in event]
        if len(started) > 1:  # the first has passed by itself, which saves a control later
            self._controls[launcher, 1, (started[0],)] = True
        if last == "all passed":
            return None
        return _Failure(started[-1] if started else AT_IMPORT, bool(started) and last != "failed")

    def _run(self, tests: list[int], files: set[str], share: float, session: PytestSession, channel: Channel) -> None:
        from ..session import with_next_item

        indexes = {self._tests[test].id: test for test in tests}
        chosen = session.items_for(indexes)
        # Without this, a file that no longer loads would seem to pass.
        if session.has_errors_in(files):
            return
        items = [item for _, item in chosen]
        # The session stands for a further test, so that its fixtures are not torn down.
        for (test_id, _), (item, next_item) in zip(chosen, with_next_item(items, items and items[0].session)):
            test = self._tests[indexes[test_id]]
            wall_limit = MAX_SLOWDOWN * test.wall_seconds + SPARE_WALL_SECONDS
            channel.allow(share * _cpu_limit(test.cpu_seconds), wall_limit, test=indexes[test_id])
            # The time that shared fixtures may need is not given to the test's own body, where a mutant may loop.
            session.on_call = partial(setitimer, ITIMER_PROF, share * _cpu_limit(test.own_seconds))
            session.on_call_end = partial(setitimer, ITIMER_PROF, share * _cpu_limit(test.cpu_seconds))
            session.on_owner_change = lambda _: session.on_call_end()
            if session.run(item, next_item).outcome == "failed":
                channel.send({"event": "failed"})
                return
        channel.send({"event": "all passed"})


def _cpu_limit(usual_seconds: float) -> float:
    return MAX_SLOWDOWN * usual_seconds + SPARE_CPU_SECONDS


def _places_of(mutant: MutantEdit) -> list[object]:
    """Keys under which to remember a catcher: the mutant's statement, and then its function or else its file."""
    return [(mutant.path, *mutant.lines[:1]), (mutant.path, "in", mutant.function and mutant.function[2])]
