"""Read what an author says of a set's items: yes or no, a list of them, or a review of a key."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from keyvet._studies.lists import Item

# "No" is no verdict in "no remainder", and neither word is one where the question is repeated.
_VERDICT = r"\b(yes|no(?![ -](?!(?:it|this|that|the|because|since|as)\b)[a-z]))\b(?! or no\b)(?<!yes or no)"
_ANY_VERDICT = re.compile(_VERDICT, re.IGNORECASE)
_OPENING_VERDICT = re.compile(rf"\A\W*+{_VERDICT}", re.IGNORECASE)
_DECLARED_VERDICT = re.compile(rf"\banswer(?: is\b|[*\"]*+:)\W*+{_VERDICT}", re.IGNORECASE)

_STRING = r'"(?:[^"\\\n]|\\.){0,500}+"'
# One that was cut off ends with the reply.
_LIST = re.compile(
    rf"(?P<set_off>(?:^|:|`|```json)[ \t*]*+)?\[(?P<body>(?:{_STRING}|[^\[\]])*+)(?:\]|\Z)", re.MULTILINE
)
_COMMENT = re.compile(r"\s(?://|# )[^\"\n]*+$", re.MULTILINE)
_TOKEN = re.compile(rf"{_STRING}|'[^'\n]*+'|-?\d++\.\d++|-?\w[\w'-]*+")
_INTEGER = re.compile(r"(-?[0-9]{1,100})(?:\.0+)?")
_BULLET = re.compile(r"^[ \t]*+(?:[-*•]|\d++[.)])[ \t]++(.+)", re.MULTILINE)
_COMMA = re.compile(r"[\s*`]*+(?:,[\s*`]*+(?:and\b)?|and\b)[\s*`]*+")
_LABEL = re.compile(r"\b(remove|add)\b[*\"' ]*+:", re.IGNORECASE)
_NOTHING = re.compile(r"\W*+(?:\Z|(?:none|nothing|no|n/a|empty)\b)", re.IGNORECASE)


class Review(NamedTuple):
    removed: set[Item]
    added: set[Item]
    is_read: bool


def verdict_in(answer: str) -> bool | None:
    """What it calls its answer; else the word that it opens with; else its last, since reasoning comes first."""
    for pattern in (_DECLARED_VERDICT, _OPENING_VERDICT, _ANY_VERDICT):
        if words := pattern.findall(answer):
            return bool(words[-1].lower() == "yes")
    return None


class ItemReader:
    """Each method gives None for an answer that it cannot read."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._known = set(items)
        self._are_integers = isinstance(items[0], int)
        self._spellings = {str(item).casefold(): item for item in items}

    def list_in(self, answer: str) -> list[Item] | None:
        """A list that is set off, by a colon, a fence or a new line, comes before one in a sentence."""
        if lists := list(_LIST.finditer(answer)):
            set_off = [found for found in lists if found["set_off"] is not None]
            return self._entries((set_off or lists)[-1]["body"])
        return self._mentions(answer)

    def review_in(self, answer: str) -> Review:
        _, *parts = _LABEL.split(answer)
        named: dict[str, set[Item]] = {}
        for label, section in zip(parts[::2], parts[1::2], strict=True):
            if (items := self._after_label(section)) is not None:
                named[label.lower()] = set(items)
        return Review(named.get("remove", set()), named.get("add", set()), bool(named))

    def _after_label(self, section: str) -> list[Item] | None:
        if _NOTHING.match(section):
            return []
        paragraph = section.strip(" \t\n*").partition("\n\n")[0]
        found = _LIST.search(paragraph)
        return self._entries(found["body"]) if found else self._mentions(paragraph)

    def _entries(self, body: str) -> list[Item]:
        items = map(self._item, _TOKEN.findall(_COMMENT.sub("", body)))
        return [item for item in items if item is not None]

    def _mentions(self, text: str) -> list[Item] | None:
        """The first item of each bullet; else the longest series with commas, so as to pass over "from 1 to 12"."""
        bullets = [series[0][0] for line in _BULLET.findall(text) if (series := self._series(line))]
        if bullets:
            return bullets
        series = self._series(text)
        longest = max(reversed(series), key=len, default=[])
        return longest if len(longest) > 1 else [each[0] for each in series] or None

    def _series(self, text: str) -> list[list[Item]]:
        series: list[list[Item]] = []
        end = 0
        for token in _TOKEN.finditer(text):
            item = self._item(token[0])
            if item is None or item not in self._known:
                continue
            if series and _COMMA.fullmatch(text, end, token.start()):
                series[-1].append(item)
            else:
                series.append([item])
            end = token.end()
        return series

    def _item(self, token: str) -> Item | None:
        word = token[1:-1] if token[0] in "\"'" else token
        if token[0] == '"':
            with suppress(ValueError):
                word = json.loads(token)
        if self._are_integers:
            return int(number[1]) if (number := _INTEGER.fullmatch(word)) else None
        return word if word in self._known else self._spellings.get(word.casefold(), word)
