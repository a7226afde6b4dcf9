"""Hold an author to the model, settings and prompt that a study pins.

Before a call, `PinnedAuthor` sets the proposer up as the arm says. Afterwards, `why_refused` compares the record of the
call with the pins. Only the record decides, never the present environment, so every report of a folder is the same.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

from keyvet._core.errors import InputError
from keyvet._core.tasks import Row
from keyvet._models.proposers.endpoint import Endpoint
from keyvet._models.proposers.local_command import Command
from keyvet._models.proposers.protocol import Proposer, Reply, Request, identity_of
from keyvet._models.proposers.recording import Exchange
from keyvet._models.proposers.secrets import HIDDEN, MIN_SECRET_LENGTH
from keyvet._studies.design import SAMPLING, Arm, AuthorConfig
from keyvet._studies.protocol import AuthorRequest

_THOUGHT_OPENS = re.compile(r"\s*(<think>|<thinking>|\[THINK\])?")
_THOUGHT_CLOSES = re.compile(r"(?<![ `])(</think>|</thinking>|\[/THINK\])")


class Departure(StrEnum):
    """The way in which a call differed from the pins."""

    MODEL = "model"
    SETTINGS = "settings"
    PROMPT = "prompt"
    # The prompt was right, but other messages came with it.
    CONTEXT = "context"
    REASONING = "reasoning"


class PinnedAuthor:
    """The proposer for one arm. Its identity has no address, since that may change while the study does not.

    `stand_in` or `endpoint` takes the place of the study's own way of reaching its author.
    """

    def __init__(
        self, author: AuthorConfig, arm: Arm, folder: Path, stand_in: Proposer | None, endpoint: str | None
    ) -> None:
        self.identity = {"model": author.model, "settings": _recorded_settings(arm)}
        self._author = author
        self._arm = arm
        self._folder = folder
        self._proposer = stand_in
        url = endpoint or author.endpoint
        if stand_in is not None:
            _check_stand_in(identity_of(stand_in), author, arm)
        elif url:
            self._proposer = _make_endpoint(url, author, arm)
        elif not author.command:
            raise InputError("the author has no endpoint and no command; give --endpoint, or import its replies")

    def propose(self, request: Request) -> Reply | str | None:
        if self._proposer is not None:
            return self._proposer.propose(request)
        return self._make_command(request.number).propose(request)

    def _make_command(self, number: int) -> Command:
        """The author's command, with the arm's settings in place of words such as `{temperature}`."""
        settings = _sampling_settings(self._arm)
        settings["reasoning"] = "on" if self._arm.reasoning else "off"
        if self._arm.seed is not None:  # as for an endpoint, or every run would be the same
            settings["seed"] += number
        scripts = scripts_of(self._author, self._folder)
        words: list[str | Path] = []
        for word in self._author.command or ():
            if word in scripts:
                words.append(self._folder.absolute() / word)
            else:
                words.append(re.sub(r"\{(\w+)\}", lambda found: str(settings.get(found[1], found[0])), word))
        return Command(words)


def scripts_of(author: AuthorConfig, folder: Path) -> list[str]:
    """The words of the author's command that name a file beside the study."""
    # Path.is_file raises on a word that is too long to be a name, as a script given with -c may be.
    return [word for word in author.command or () if not os.path.isabs(word) and os.path.isfile(folder / word)]


def is_pinned_model(author: AuthorConfig, name: object) -> bool:
    """Whether a name is that of the study's model. A server may add a date or a revision to it."""
    dated = rf"{re.escape(author.model)}(@\w+|-\d{{4}}-\d\d-\d\d|-\d{{8}})?"
    return name in author.answers_as or bool(re.fullmatch(dated, str(name)))


def why_refused(author: AuthorConfig, request: AuthorRequest, exchange: Exchange) -> Departure | None:
    """How a recorded exchange departs from the pins, if it does."""
    reply = exchange.reply
    assert reply
    if not _matches_record(author.model, str(exchange.proposer.get("model"))):
        return Departure.MODEL
    if reply.model and not is_pinned_model(author, reply.model):
        return Departure.MODEL
    pinned = json.dumps(_recorded_settings(request.arm), sort_keys=True)
    recorded = json.dumps(exchange.proposer.get("settings"), sort_keys=True)
    if not _matches_record(pinned, recorded):
        return Departure.SETTINGS
    return changed_messages(request, exchange.messages) or unasked_reasoning(request.arm, reply.text)


def changed_messages(request: AuthorRequest, sent: Sequence[Mapping[str, Any]]) -> Departure | None:
    """How the messages that were sent differ from those that the study would send, if they do."""
    expected = request.messages
    if len(expected) == len(sent) and all(map(_is_same_message, expected, sent)):
        return None
    if any(_is_same_message(expected[0], message) for message in sent):
        return Departure.CONTEXT
    return Departure.PROMPT


def unasked_reasoning(arm: Arm, reply: str) -> Departure | None:
    """Find reasoning in the reply of an arm that has it off. An empty thought does not count."""
    if arm.reasoning:
        return None
    opening = _THOUGHT_OPENS.match(reply)
    assert opening
    thought, *after = _THOUGHT_CLOSES.split(reply[opening.end() :].lstrip(), maxsplit=1)
    # A chat template may open the thought itself, so that the reply shows only its end.
    has_tag = opening[1] or after
    if has_tag and thought.strip():
        return Departure.REASONING
    return None


def _is_same_message(expected: Mapping[str, str], sent: Mapping[str, Any]) -> bool:
    return expected["role"] == sent.get("role") and _matches_record(expected["content"], str(sent.get("content")))


def _matches_record(text: str, recorded: str) -> bool:
    """Whether a text could have been recorded so. Whatever was a key in the environment of that run is hidden."""
    if text == recorded:
        return True
    if HIDDEN not in recorded:
        return False
    first, *middle, last = recorded.split(HIDDEN)
    end = len(first)
    for part in middle:
        start = text.find(part, end + MIN_SECRET_LENGTH)
        if start < 0:
            return False
        end = start + len(part)
    return text.startswith(first) and text[end + MIN_SECRET_LENGTH :].endswith(last)


def _recorded_settings(arm: Arm) -> Row:
    return {"reasoning": arm.reasoning, **_sampling_settings(arm), "extra": arm.extra}


def _sampling_settings(arm: Arm) -> Row:
    return {name: getattr(arm, name) for name in SAMPLING}


def _make_endpoint(url: str, author: AuthorConfig, arm: Arm) -> Endpoint:
    if arm.reasoning and not author.reasoning_on:
        raise InputError(f"the arm {arm.name!r} has reasoning on, but the author has no `reasoning_on`")
    extra = author.reasoning_fields(arm) | arm.extra
    return Endpoint(url, author.model, key_variable=author.key_variable, extra=extra, **_sampling_settings(arm))


def _check_stand_in(identity: Row, author: AuthorConfig, arm: Arm) -> None:
    """Check a proposer of the user's before any call, since its replies are recorded under the arm's settings."""
    model = identity.get("model")
    if not is_pinned_model(author, model):
        raise InputError(f"the author given is the model {model!r}, but the study pins {author.model!r}")
    stated = identity.get("settings")
    if not isinstance(stated, dict):
        return
    pinned = _sampling_settings(arm) | author.reasoning_fields(arm) | arm.extra
    stated = {"top_p": 1.0} | stated
    for name in sorted(pinned.keys() | stated.keys()):
        if stated.get(name) != pinned.get(name):
            raise InputError(
                f"the author given has {name} = {stated.get(name)}, but the arm {arm.name!r} pins {pinned.get(name)}"
            )
