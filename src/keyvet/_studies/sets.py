"""Judge, list or rule? One author names a set's members in three ways, and reviews keys with planted faults."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from string import Template

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._core.rates import Share, over_tasks
from keyvet._core.tasks import Row
from keyvet._generation.stable_random import StableRandom
from keyvet._sandbox.sandbox import Sandbox
from keyvet._studies.asking import Asking, Naming
from keyvet._studies.design import Files, ItemSet, Sets, check_names
from keyvet._studies.lists import Item, compared, members_by
from keyvet._studies.questions import Ask
from keyvet._studies.tables import Table, count, rate

WAYS = ("judge", "list", "rule")
# Each is a call, and all go into one prompt.
MAX_ITEMS = 10_000
REVIEWS = {
    "extra_found": "Planted extra entries that it removed",
    "missing_found": "Planted missing entries that it added",
    "right_keys_changed": "Right keys that it changed",
    "added_to_right_keys": "Non-members that it added to a right key",
    "removed_from_right_keys": "Members that it removed from a right key",
    "unreadable": "Reviews that could not be read",
}


class _Tally:
    """Counts by set, which is the unit that is resampled. Runs ask about the same items again."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, defaultdict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))

    def add(self, name: str, item_set: str, k: int, n: int) -> None:
        self._counts[name][item_set].append((k, n))

    def rate(self, name: str, trials_in_a_unit: int = 1) -> Row:
        shares = []
        for runs in self._counts[name].values():
            k, n = sum(k for k, _ in runs), sum(n for _, n in runs)
            shares.append(Share(k, n, units=max(n // (len(runs) * trials_in_a_unit), 1)))
        return over_tasks(shares)

    def count(self, name: str) -> Row:
        pairs = [pair for runs in self._counts[name].values() for pair in runs]
        return {"k": sum(k for k, _ in pairs), "n": sum(n for _, n in pairs)}


class SetsKind:
    def __init__(self, study: Sets, files: Files) -> None:
        check_names("set", [each.name for each in study.sets])
        self._study = study
        self._prompt = Template(files.text(study.prompt) if study.prompt else "$question")
        if not self._prompt.is_valid() or self._prompt.get_identifiers() != ["question"]:
            raise InputError(f"{study.prompt} must hold $question, and no other name; $$ is a dollar")
        self._items = {each.name: _items_of(each) for each in study.sets}

    def check(self, sandbox: Sandbox, store: Cache) -> None:
        for each in self._study.sets:
            members = len(self._members(each, sandbox, store))
            if min(members, len(self._items[each.name]) - members) < self._study.planted:
                raise InputError(f"the set {each.name!r} needs {self._study.planted} members and as many other items")

    def play(self, ask: Ask, sandbox: Sandbox, store: Cache) -> Row:
        truths = [(each, self._members(each, sandbox, store)) for each in self._study.sets]
        arms = {}
        for arm in self._study.arms:
            tally = _Tally()
            for run, (each, members) in product(range(self._study.runs), truths):
                asking = Asking(ask, arm, run, each, self._items[each.name], self._prompt)
                namings = asking.judged(), asking.listed(), asking.ruled(sandbox, store)
                for way, naming in zip(WAYS, namings, strict=True):
                    if naming:
                        _count_way(tally, way, each.name, members, naming)
                self._review(tally, asking, members, StableRandom(f"{self._study.seed} {each.name} {run}"))
            arms[arm.name] = {
                "ways": {way: _way(tally, way) for way in WAYS},
                "review": {name: tally.rate(name) for name in REVIEWS},
            }
        return {"arms": arms}

    def tables(self, figures: Row) -> Iterator[Table]:
        for name, arm in figures["arms"].items():
            of = f", arm {name}" if len(figures["arms"]) > 1 else ""
            yield Table(
                f"Naming the members{of}",
                ("Way", "Precision", "Recall", "F1", "Omissions", "Wrong inclusions", "Unreadable"),
                [_way_row(way, each) for way, each in arm["ways"].items()],
                "Intervals are 95%, over sets. An answer that cannot be read names no member.",
            )
            yield Table(f"Reviewing a key{of}", (), [(words, rate(arm["review"][n])) for n, words in REVIEWS.items()])

    def _members(self, item_set: ItemSet, sandbox: Sandbox, store: Cache) -> list[Item]:
        try:
            return members_by(item_set.predicate, self._items[item_set.name], sandbox, store)
        except InputError as error:
            raise InputError(f"the set {item_set.name!r}: {error}") from None

    def _review(self, tally: _Tally, asking: Asking, members: list[Item], dice: StableRandom) -> None:
        name, planted, right = asking.item_set.name, self._study.planted, set(members)
        others = [item for item in asking.items if item not in right]
        extra = set(dice.shuffled(others)[:planted])
        missing = set(dice.shuffled(members)[:planted])
        faulty = (right | extra) - missing
        if review := asking.reviewed("faulty key", [item for item in asking.items if item in faulty]):
            tally.add("extra_found", name, len(extra & review.removed), planted)
            tally.add("missing_found", name, len(missing & review.added), planted)
            tally.add("unreadable", name, not review.is_read, 1)
        if review := asking.reviewed("right key", members):
            removed, added = review.removed & right, review.added - right
            tally.add("right_keys_changed", name, bool(removed or added), 1)
            tally.add("added_to_right_keys", name, len(added), len({*others, *added}))
            tally.add("removed_from_right_keys", name, len(removed), len(members))
            tally.add("unreadable", name, not review.is_read, 1)


def _items_of(item_set: ItemSet) -> list[Item]:
    items: Sequence[Item] = range(item_set.between[0], item_set.between[1] + 1) if item_set.between else item_set.items
    if (item_set.between and item_set.items) or items[MAX_ITEMS:] or len({*map(type, items)}) != 1:
        raise InputError(f"the set {item_set.name!r} needs `between`, or up to {MAX_ITEMS} `items` of one type")
    return list(dict.fromkeys(items))


def _count_way(tally: _Tally, way: str, name: str, members: list[Item], naming: Naming) -> None:
    figures = compared(naming.items, members)
    for measure in ("precision", "recall", "f1"):
        tally.add(f"{way} {measure}", name, figures[measure]["k"], figures[measure]["n"])
    tally.add(f"{way} unreadable", name, naming.unreadable, naming.answers)


def _way(tally: _Tally, way: str) -> Row:
    precision, recall = tally.rate(f"{way} precision"), tally.rate(f"{way} recall")
    return {
        "precision": precision,
        "recall": recall,
        "f1": tally.rate(f"{way} f1", trials_in_a_unit=2),  # a member that is named is counted twice
        "omissions": recall["n"] - recall["k"],
        "wrong_inclusions": precision["n"] - precision["k"],
        "unreadable": tally.count(f"{way} unreadable"),
    }


def _way_row(way: str, figures: Row) -> tuple[str, ...]:
    rates = rate(figures["precision"]), rate(figures["recall"]), _f1(figures["f1"])
    return way, *rates, str(figures["omissions"]), str(figures["wrong_inclusions"]), count(figures["unreadable"])


def _f1(figure: Row) -> str:
    return f"{figure['rate']:.3f} {rate(figure).partition(' ')[2]}" if figure["n"] else rate(figure)
