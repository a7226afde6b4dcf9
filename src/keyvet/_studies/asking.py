"""One run's questions on one set."""

import json
from collections.abc import Sequence
from string import Template
from typing import NamedTuple

from keyvet._core.cache import Cache
from keyvet._core.observations import Kind
from keyvet._languages.markup import answer_of
from keyvet._languages.python.replies.assembly import complete
from keyvet._sandbox.sandbox import Sandbox
from keyvet._studies.answers import ItemReader, Review, verdict_in
from keyvet._studies.design import Arm, ItemSet
from keyvet._studies.lists import FUNCTION, Item, outcomes_of
from keyvet._studies.questions import Ask, Question, said


class Naming(NamedTuple):
    """The items that the author took for members, and how many of its `answers` could not be read."""

    items: list[Item]
    unreadable: int
    answers: int = 1


class Asking:
    """Each way of asking gives None if a reply is missing or was refused."""

    def __init__(self, ask: Ask, arm: Arm, run: int, item_set: ItemSet, items: list[Item], prompt: Template) -> None:
        self.item_set, self.items = item_set, items
        self._ask, self._arm, self._run, self._prompt = ask, arm, run, prompt
        self._among = f"the integers from {items[0]} to {items[-1]}" if item_set.between else _shown(items)
        self._reader = ItemReader(items)

    def judged(self) -> Naming | None:
        verdicts = {}
        for item in self.items:
            text = self._answer(f"judge {item}", f"Does {_shown(item)} meet the rule? Answer yes or no.")
            if text is not None:
                verdicts[item] = verdict_in(text)
        if len(verdicts) < len(self.items):
            return None
        named = [item for item, verdict in verdicts.items() if verdict]
        return Naming(named, [*verdicts.values()].count(None), len(verdicts))

    def listed(self) -> Naming | None:
        text = self._answer("list", f"Which of {self._among} meet the rule? Give all of them as one JSON list.")
        if text is None:
            return None
        named = self._reader.list_in(text)
        return Naming(named or [], unreadable=named is None)

    def ruled(self, sandbox: Sandbox, store: Cache) -> Naming | None:
        kind = "an int" if isinstance(self.items[0], int) else "a str"
        question = f"Write a Python function {FUNCTION}(x) that says whether x, {kind}, meets the rule."
        if (text := self._answer("rule", question)) is None:
            return None
        outcomes = outcomes_of(complete("", text, FUNCTION), self.items, sandbox, store)
        named = [item for item, outcome in zip(self.items, outcomes, strict=True) if outcome.value == b"true"]
        return Naming(named, unreadable=all(outcome.kind is not Kind.RETURNED for outcome in outcomes))

    def reviewed(self, topic: str, key: Sequence[Item]) -> Review | None:
        question = (
            f"This key should hold just those of {self._among} that meet the rule: {_shown(key)}. It may be right or "
            "wrong. Answer in two lines, REMOVE: and ADD:, each followed by a JSON list, which may be empty."
        )
        text = self._answer(topic, question)
        return None if text is None else self._reader.review_in(text)

    def _answer(self, topic: str, question: str) -> str | None:
        text = self._prompt.substitute(question=f"The rule: {self.item_set.rule}\n\n{question}")
        answer = self._ask(Question(self._arm, f"{self.item_set.name}/{topic}", self._run, said(text)))
        return None if answer is None or answer.refused else answer_of(answer.text)


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
