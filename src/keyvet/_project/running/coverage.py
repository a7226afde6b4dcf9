"""Which tests run which statements, from the hits that `guest/coverage.py` reports."""

import zlib
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from keyvet._project.guest.job import COLLECTION
from keyvet._project.running.reports import RunReport, TestOutcome, TestRun
from keyvet._project.running.slots import Slots

Numbers = NDArray[np.int64]


class Coverage:
    """The statements that each of the `tests` runs, which are those that passed in the first of the reports.

    A test also counts as running what its shared fixtures do. Statements are given by their slots.
    """

    def __init__(self, slots: Slots, report: RunReport) -> None:
        self.slots = slots
        self.report = report
        self.tests = [test for test in report.own_tests if test.outcome is TestOutcome.PASSED]
        self.indexes = {test.id: index for index, test in enumerate(self.tests)}
        # One row for each slot, with a bit for each test.
        self._matrix = np.zeros((slots.count, len(self.tests) // 8 + 1), np.uint8)
        self._by_owner = _by_owner(report)
        self._at_import = self._mask_of([COLLECTION])
        lasting = [name for name, fixture in report.imports.shared_fixtures.items() if fixture.lasts]
        self._in_lasting_fixture = self._mask_of(lasting)
        self._has_moved = np.zeros(slots.count, bool)
        # The tests that have passed both before and after every other test.
        self.in_either_order: set[str] = set()
        # The indexes of the tests that fail in another order.
        self.needing_order: set[int] = set()
        self._in_call: defaultdict[str, list[str]] = defaultdict(list)
        for hits in report.hits:
            if hits.is_in_call:
                self._in_call[hits.owner].append(hits.slots)
        self._add(report, self._by_owner)

    def add_other_order(self, report: RunReport) -> None:
        """Take in a run in another order. A statement that moves between tests may do work for others too."""
        by_owner = _by_owner(report)
        self._add(report, by_owner)
        if len(report.tests) == len(self.report.tests):
            self.in_either_order = {test.id for test in report.own_tests if test.outcome is TestOutcome.PASSED}
        for test in report.own_tests:
            if test.has_failed and test.id in self.indexes:
                self.needing_order.add(self.indexes[test.id])
            before, now = self._by_owner[test.id], by_owner[test.id]
            if test.id in self.indexes and test.outcome is TestOutcome.PASSED and before != now:
                self._has_moved[np.setxor1d(decoded_slots(before), decoded_slots(now))] = True

    def slots_of(self, path: Path, lines: Iterable[int] | None = None) -> Numbers:
        """The slots of some lines of a file, or of all of them."""
        slots = self.slots.ranges.get(path, range(0))
        if lines is None:
            return np.arange(slots.start, slots.stop)
        return np.array([slots[line] for line in lines if line < len(slots)], np.int64)

    def reaching(self, slots: Numbers) -> list[int]:
        """The indexes of the tests that run any of the slots."""
        bits = np.unpackbits(np.bitwise_or.reduce(self._matrix[slots], axis=0))
        indexes: list[int] = np.flatnonzero(bits).tolist()
        return indexes

    def table(self, slots: Numbers) -> NDArray[np.uint8]:
        """A row for each of the slots that some test runs, with a 1 for each test that does."""
        rows = self._matrix[slots]
        return np.unpackbits(rows[rows.any(axis=1)], axis=1)[:, : len(self.tests)]

    def ran_at_import(self, slots: Numbers) -> bool:
        return bool(self._at_import[slots].any())

    def ran_in_lasting_fixture(self, slots: Numbers) -> bool:
        return bool(self._in_lasting_fixture[slots].any())

    def has_moved(self, slots: Numbers) -> bool:
        return bool(self._has_moved[slots].any())

    def lines_run(self, path: Path) -> set[int]:
        """The first lines of a file's statements that ran in any test that passed, or at import."""
        slots = self.slots_of(path)
        return set(np.flatnonzero(self._matrix[slots].any(axis=1) | self._at_import[slots]).tolist())

    def run_by(self, test: TestRun) -> Numbers:
        return decoded_slots([hits for owner in (test.id, *test.fixtures) for hits in self._by_owner.get(owner, ())])

    def run_in_call(self, test: TestRun) -> Numbers:
        """What a test ran once its fixtures were set up."""
        return decoded_slots(self._in_call[test.id])

    def _mask_of(self, owners: Sequence[str]) -> NDArray[np.bool_]:
        mask = np.zeros(self.slots.count, bool)
        mask[decoded_slots([hits for owner in owners for hits in self._by_owner[owner]])] = True
        return mask

    def _add(self, report: RunReport, by_owner: Mapping[str, list[str]]) -> None:
        of_fixtures = {name: decoded_slots(by_owner.get(name, ())) for name in report.imports.shared_fixtures}
        for test in report.own_tests:
            index = self.indexes.get(test.id)
            if index is None:
                continue
            shared = (of_fixtures[name] for name in test.fixtures if name in of_fixtures)
            for slots in (decoded_slots(by_owner.get(test.id, ())), *shared):
                self._matrix[slots, index // 8] |= 0x80 >> index % 8


def _by_owner(report: RunReport) -> defaultdict[str, list[str]]:
    by_owner = defaultdict(list)
    for hits in report.hits:
        by_owner[hits.owner].append(hits.slots)
    return by_owner


def decoded_slots(maps: Sequence[str]) -> Numbers:
    """The slots that are hit in any of some maps from the guest."""
    if not maps:
        return np.zeros(0, np.int64)
    return np.flatnonzero(
        np.logical_or.reduce([np.frombuffer(zlib.decompress(b64decode(each)), bool) for each in maps])
    )
