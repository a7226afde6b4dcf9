"""The requests that one run makes about one set. Their wording is part of the format of a study's record."""

import json
from collections.abc import Sequence
from string import Template
from typing import NamedTuple

from keyvet._core.cache import Cache
from keyvet._core.observations import OutcomeKind
from keyvet._languages.python.replies.assembly import complete
from keyvet._languages.replies.blocks import answer_of
from keyvet._sandbox.sandbox import Sandbox
from keyvet._studies.design import Arm, ItemSet
from keyvet._studies.protocol import AskAuthor, AuthorRequest, conversation
from keyvet._studies.sets.answers import ItemReader, KeyReview, verdict_in
from keyvet._studies.sets.lists import FUNCTION, Item, accepted_items, run_on_items


class NamedMembers(NamedTuple):
    """The items that the author took for members, and how many of its `replies` could not be read."""

    items: list[Item]
    unreadable: int
    replies: int = 1


class SetAsker:
    """Asks the author about one set. Each method gives None if a reply is missing or was refused."""

    def __init__(
        self, ask: AskAuthor, arm: Arm, run: int, item_set: ItemSet, items: list[Item], prompt: Template
    ) -> None:
        self.items = items
        self._ask = ask
        self._arm = arm
        self._run = run
        self._item_set = item_set
        self._prompt = prompt
        self._among = f"the integers from {items[0]} to {items[-1]}" if item_set.between else _as_json(items)
        self._reader = ItemReader(items)

    def ask_for_judgements(self) -> NamedMembers | None:
        """Ask of each item, on its own, whether it is a member."""
        verdicts = {}
        for item in self.items:
            answer = self._answer_to(f"judge {item}", f"Does {_as_json(item)} meet the rule? Answer yes or no.")
            if answer is not None:
                verdicts[item] = verdict_in(answer)
        if len(verdicts) < len(self.items):
            return None
        named = [item for item, verdict in verdicts.items() if verdict]
        return NamedMembers(named, unreadable=list(verdicts.values()).count(None), replies=len(verdicts))

    def ask_for_list(self) -> NamedMembers | None:
        answer = self._answer_to("list", f"Which of {self._among} meet the rule? Give all of them as one JSON list.")
        if answer is None:
            return None
        named = self._reader.list_in(answer)
        return NamedMembers(named or [], unreadable=named is None)

    def ask_for_rule(self, sandbox: Sandbox, cache: Cache) -> NamedMembers | None:
        """Ask for the rule as a function, and run it on every item."""
        kind = "an int" if isinstance(self.items[0], int) else "a str"
        question = f"Write a Python function {FUNCTION}(x) that says whether x, {kind}, meets the rule."
        answer = self._answer_to("rule", question)
        if answer is None:
            return None
        outcomes = run_on_items(complete("", answer, FUNCTION), self.items, sandbox, cache)
        never_returned = all(outcome.kind is not OutcomeKind.RETURNED for outcome in outcomes)
        return NamedMembers(accepted_items(self.items, outcomes), unreadable=never_returned)

    def ask_for_review(self, topic: str, key: Sequence[Item]) -> KeyReview | None:
        question = (
            f"This key should hold just those of {self._among} that meet the rule: {_as_json(key)}. It may be right or "
            "wrong. Answer in two lines, REMOVE: and ADD:, each followed by a JSON list, which may be empty."
        )
        answer = self._answer_to(topic, question)
        if answer is None:
            return None
        return self._reader.review_in(answer)

    def _answer_to(self, topic: str, question: str) -> str | None:
        prompt = self._prompt.substitute(question=f"The rule: {self._item_set.rule}\n\n{question}")
        reply = self._ask(AuthorRequest(self._arm, f"{self._item_set.name}/{topic}", self._run, conversation(prompt)))
        if reply is None or reply.refused:
            return None
        return answer_of(reply.text)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
