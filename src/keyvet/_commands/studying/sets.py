"""Judge, list or rule? One author names a set's members in three ways, and reviews keys with planted faults."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from string import Template

from keyvet._commands.studying.design import Arm, Files, ItemSet, Sets, check_names
from keyvet._commands.studying.lists import FUNCTION, Item, compared, members_by, outcomes_of
from keyvet._commands.studying.questions import Ask, Question, said
from keyvet._commands.studying.tables import Table, count, rate
from keyvet._errors import InputError
from keyvet._judge.rates import Share, over_tasks
from keyvet._read.assembly import complete
from keyvet._read.records import Row
from keyvet._read.reply.markup import answer_of
from keyvet._run.observations import Kind
from keyvet._run.sandbox import Sandbox
from keyvet._run.store import Store
from keyvet._search.dice import Dice

WAYS = ("judge", "list", "rule")
# Each is a call, and all go into one prompt.
MOST_ITEMS = 10_000
REVIEWS = {
    "extra_found": "Planted extra entries that it removed",
    "missing_found": "Planted missing entries that it added",
    "right_keys_changed": "Right keys that it changed",
    "added_to_right_keys": "Non-members that it added to a right key",
    "removed_from_right_keys": "Members that it removed from a right key",
    "unreadable": "Reviews that could not be read",
}
_YES_OR_NO = re.compile(r"\b(yes|no)\b", re.IGNORECASE)
_LIST = re.compile(r"\[([^\[\]]*)(?:\]|\Z)")
_TOKEN = re.compile(r'"((?:[^"\\\n]|\\.)*)"|\'([^\'\n]*)\'|(-?\w[\w\'-]*)')


class _Tally:
    """Counts by set, which is the unit that is resampled. Runs ask about the same items again."""

    def __init__(self) -> None:
        self._counts: defaultdict[str, defaultdict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))

    def add(self, name: str, item_set: str, k: int, n: int) -> None:
        self._counts[name][item_set].append((k, n))

    def rate(self, name: str, trials_in_a_unit: int = 1) -> Row:
        sums = ((*map(sum, zip(*runs, strict=True)), len(runs)) for runs in self._counts[name].values())
        return over_tasks(Share(k, n, max(n // (runs * trials_in_a_unit), 1)) for k, n, runs in sums)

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

    def check(self, sandbox: Sandbox, store: Store) -> None:
        for each in self._study.sets:
            members = len(self._members(each, sandbox, store))
            if min(members, len(self._items[each.name]) - members) < self._study.planted:
                raise InputError(f"the set {each.name!r} needs {self._study.planted} members and as many other items")

    def play(self, ask: Ask, sandbox: Sandbox, store: Store) -> Row:
        truths = [(each, self._members(each, sandbox, store)) for each in self._study.sets]
        arms = {}
        for arm in self._study.arms:
            tally = _Tally()
            for run, (each, members) in ((run, truth) for run in range(self._study.runs) for truth in truths):
                asking = _Asking(ask, arm, run, each, self._items[each.name], self._prompt)
                for way, named in zip(
                    WAYS, (asking.judged(), asking.listed(), asking.ruled(sandbox, store)), strict=True
                ):
                    if named:
                        _count_way(tally, way, each.name, members, *named)
                self._review(tally, asking, members, Dice(f"{self._study.seed} {each.name} {run}"))
            arms[arm.name] = {
                "ways": {way: _way(tally, way) for way in WAYS},
                "review": {n: tally.rate(n) for n in REVIEWS},
            }
        return {"arms": arms}

    def tables(self, figures: Row) -> Iterator[Table]:
        for name, arm in figures["arms"].items():
            of = f", arm {name}" if len(figures["arms"]) > 1 else ""
            yield Table(
                f"Naming the members{of}",
                ("Way", "Precision", "Recall", "F1", "Omissions", "Wrong inclusions", "Unreadable"),
                [
                    (
                        way,
                        *(rate(each[n]) for n in ("precision", "recall")),
                        _f1(each["f1"]),
                        str(each["omissions"]),
                        str(each["wrong_inclusions"]),
                        count(each["unreadable"]),
                    )
                    for way, each in arm["ways"].items()
                ],
                "Intervals are 95%, over sets. An answer that cannot be read names no member.",
            )
            yield Table(f"Reviewing a key{of}", (), [(words, rate(arm["review"][n])) for n, words in REVIEWS.items()])

    def _members(self, item_set: ItemSet, sandbox: Sandbox, store: Store) -> list[Item]:
        try:
            return members_by(item_set.predicate, self._items[item_set.name], sandbox, store)
        except InputError as error:
            raise InputError(f"the set {item_set.name!r}: {error}") from None

    def _review(self, tally: _Tally, asking: "_Asking", members: list[Item], dice: Dice) -> None:
        name, planted = asking.item_set.name, self._study.planted
        others = [item for item in asking.items if item not in members]
        extra, missing = (set(dice.shuffled(items)[:planted]) for items in (others, members))
        faulty = [item for item in asking.items if item in extra or (item in members and item not in missing)]
        if review := asking.reviewed("faulty key", faulty):
            removed, added, is_read = review
            tally.add("extra_found", name, len(extra & removed), planted)
            tally.add("missing_found", name, len(missing & added), planted)
            tally.add("unreadable", name, not is_read, 1)
        if review := asking.reviewed("right key", members):
            removed, added, is_read = review[0] & set(members), review[1] - set(members), review[2]
            tally.add("right_keys_changed", name, bool(removed or added), 1)
            tally.add("added_to_right_keys", name, len(added), len({*others, *added}))
            tally.add("removed_from_right_keys", name, len(removed), len(members))
            tally.add("unreadable", name, not is_read, 1)


class _Asking:
    """One run's questions on one set. Each way gives the items named, the answers unread and the answers in all;
    or None if a reply is missing or was refused."""

    def __init__(self, ask: Ask, arm: Arm, run: int, item_set: ItemSet, items: list[Item], prompt: Template) -> None:
        self.item_set, self.items = item_set, items
        self._ask, self._arm, self._run, self._prompt = ask, arm, run, prompt
        self._among = f"the integers from {items[0]} to {items[-1]}" if item_set.between else _shown(items)

    def judged(self) -> tuple[list[Item], int, int] | None:
        texts = [
            self._answer(f"judge {item}", f"Does {_shown(item)} meet the rule? Answer yes or no.")
            for item in self.items
        ]
        if None in texts:
            return None
        words = [{word.lower() for word in _YES_OR_NO.findall(text or "")[:1]} for text in texts]
        return (
            [item for item, word in zip(self.items, words, strict=True) if "yes" in word],
            words.count(set()),
            len(words),
        )

    def listed(self) -> tuple[list[Item], int, int] | None:
        text = self._answer("list", f"Which of {self._among} meet the rule? Give all of them as one JSON list.")
        if text is None:
            return None
        lists = _LIST.findall(text)
        named = self._items_in(lists[-1]) if lists else [item for item in self._items_in(text) if item in self.items]
        return named, not (lists or named), 1

    def ruled(self, sandbox: Sandbox, store: Store) -> tuple[list[Item], int, int] | None:
        kind = "an int" if isinstance(self.items[0], int) else "a str"
        text = self._answer(
            "rule", f"Write a Python function {FUNCTION}(x) that says whether x, {kind}, meets the rule."
        )
        if text is None:
            return None
        outcomes = outcomes_of(complete("", text, FUNCTION), self.items, sandbox, store)
        named = [item for item, each in zip(self.items, outcomes, strict=True) if each.value == b"true"]
        return named, all(each.kind is not Kind.RETURNED for each in outcomes), 1

    def reviewed(self, topic: str, key: Sequence[Item]) -> tuple[set[Item], set[Item], bool] | None:
        """What the reviewer would remove and add, and whether it said either."""
        question = (
            f"This key should hold just those of {self._among} that meet the rule: {_shown(key)}. It may be right or "
            "wrong. Answer in two lines, REMOVE: and ADD:, each followed by a JSON list, which may be empty."
        )
        if (text := self._answer(topic, question)) is None:
            return None
        found = [re.findall(rf"(?i)\b{word}\b[*\"' ]*:[*` ]*(\[[^\]]*\]|.*)", text) for word in ("remove", "add")]
        removed, added = (set(self._items_in(each[-1])) - {"none", "None"} if each else set() for each in found)
        return removed, added, any(found)

    def _answer(self, topic: str, question: str) -> str | None:
        text = self._prompt.substitute(question=f"The rule: {self.item_set.rule}\n\n{question}")
        answer = self._ask(Question(self._arm, f"{self.item_set.name}/{topic}", self._run, said(text)))
        return None if answer is None or answer.refused else answer_of(answer.text)

    def _items_in(self, text: str) -> list[Item]:
        words = ["".join(parts) for parts in _TOKEN.findall(text)]
        if isinstance(self.items[0], int):
            return [int(word) for word in words if re.fullmatch(r"-?[0-9]{1,100}", word)]
        spellings = {str(item).casefold(): item for item in self.items}
        return [word if word in self.items else spellings.get(word.casefold(), word) for word in words]


def _items_of(item_set: ItemSet) -> list[Item]:
    items: Sequence[Item] = range(item_set.between[0], item_set.between[1] + 1) if item_set.between else item_set.items
    if (item_set.between and item_set.items) or not 0 < len(items) <= MOST_ITEMS or len({*map(type, items)}) > 1:
        raise InputError(f"the set {item_set.name!r} needs `between`, or up to {MOST_ITEMS} `items` of one type")
    return list(dict.fromkeys(items))


def _count_way(
    tally: _Tally, way: str, name: str, members: list[Item], named: list[Item], unread: int, answers: int
) -> None:
    figures = compared(named, members)
    for measure in ("precision", "recall", "f1"):
        tally.add(f"{way} {measure}", name, figures[measure]["k"], figures[measure]["n"])
    tally.add(f"{way} unreadable", name, unread, answers)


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


def _f1(figure: Row) -> str:
    return f"{figure['rate']:.3f} {rate(figure).partition(' ')[2]}" if figure["n"] else rate(figure)


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
