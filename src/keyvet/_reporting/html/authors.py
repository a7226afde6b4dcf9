"""The diagnoses of the input suites' cases, counted by who wrote them."""

from collections import Counter, defaultdict
from typing import NamedTuple

from keyvet._core.tasks import Row

# Where every suite has its own author, a row for each would be the list of suites again.
MAX_AUTHORS = 30


class Author(NamedTuple):
    """A row that stands for several authors `is_group`."""

    name: str
    suites: int
    diagnoses: Counter[str]
    is_group: bool = False


class Authors:
    def __init__(self) -> None:
        self._suites: Counter[str] = Counter()
        self._diagnoses: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, entry: Row) -> None:
        if not entry["hardened"]:
            self._suites[entry["author"]] += 1
            self._diagnoses[entry["author"]].update(entry["diagnoses"])

    def table(self) -> list[Author]:
        """Those with the most cases first. The last row covers everyone."""
        names = sorted(self._suites, key=lambda name: (-self._diagnoses[name].total(), name))
        rows = [Author(name, self._suites[name], self._diagnoses[name]) for name in names[:MAX_AUTHORS]]
        if others := names[MAX_AUTHORS:]:
            rows.append(self._group(f"{len(others):,} more", others))
        return [*rows, self._group("All", names)] if len(rows) > 1 else rows

    def _group(self, label: str, names: list[str]) -> Author:
        diagnoses = sum((self._diagnoses[name] for name in names), Counter[str]())
        return Author(label, sum(self._suites[name] for name in names), diagnoses, is_group=True)
