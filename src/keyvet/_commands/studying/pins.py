"""An arm's author as the study pins it, and why a run that differs from that is refused."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keyvet._commands.studying.design import Arm, Author
from keyvet._errors import InputError
from keyvet._propose.command import Command
from keyvet._propose.endpoint import Endpoint
from keyvet._propose.protocol import Proposer, Reply, Request, identity_of
from keyvet._propose.secrets import without_secrets
from keyvet._read.records import Row

MODEL, SETTINGS, PROMPT, CONTEXT, REASONING = "model", "settings", "prompt", "context", "reasoning"
_THOUGHT = re.compile(r"\A\s*<(think|thinking)>\s*(?!</\1>)\S")


def settings_of(arm: Arm) -> Row:
    return {name: getattr(arm, name) for name in ("reasoning", "temperature", "top_p", "max_tokens", "seed", "extra")}


class Pinned:
    """Its identity has no address, which may change while the study does not."""

    def __init__(self, proposer: Proposer, model: object, arm: Arm) -> None:
        self.identity = {MODEL: model, SETTINGS: settings_of(arm)}
        self._proposer = proposer

    def propose(self, request: Request) -> Reply | str | None:
        return self._proposer.propose(request)


def pinned(author: Author, arm: Arm, folder: Path, given: Proposer | None, endpoint: str | None) -> Pinned:
    """`given` and `endpoint` stand in for the study's own way of reaching its author."""
    if given is not None:
        return Pinned(given, identity_of(given).get(MODEL), arm)
    if url := endpoint or author.endpoint:
        if arm.reasoning and not author.reasoning_on:
            raise InputError(f"the arm {arm.name!r} has reasoning on, but the author has no `reasoning_on`")
        extra = (author.reasoning_on if arm.reasoning else author.reasoning_off) | arm.extra
        sampling = {name: getattr(arm, name) for name in ("max_tokens", "temperature", "top_p", "seed")}
        return Pinned(
            Endpoint(url, author.model, key_variable=author.key_variable, extra=extra, **sampling), author.model, arm
        )
    if not author.command:
        raise InputError("the author has no endpoint and no command; give --endpoint, or import its replies")
    words = [str(folder.absolute() / word) if word in scripts_of(author, folder) else word for word in author.command]
    return Pinned(Command([_filled(word, arm) for word in words]), author.model, arm)


def scripts_of(author: Author, folder: Path) -> list[str]:
    """The words of its command that name a file beside the study."""
    return [word for word in author.command or () if not Path(word).is_absolute() and (folder / word).is_file()]


def _filled(word: str, arm: Arm) -> str:
    settings = settings_of(arm) | {"reasoning": "on" if arm.reasoning else "off"}
    return re.sub(r"\{(\w+)\}", lambda found: str(settings.get(found[1], found[0])), word)


def is_model(author: Author, name: object) -> bool:
    """A server may add a date or a revision."""
    dated = rf"{re.escape(author.model)}(@\w+|-\d{{4}}-\d\d-\d\d|-\d{{8}})?"
    return name in author.answers_as or bool(re.fullmatch(dated, str(name)))


def departure(wanted: Sequence[Mapping[str, Any]], sent: Sequence[Mapping[str, Any]]) -> str | None:
    """How the messages that were sent differ from those that the study would send."""
    ours = [(each["role"], without_secrets(each["content"])) for each in wanted]
    theirs = [(each.get("role"), without_secrets(str(each.get("content")))) for each in sent]
    return None if ours == theirs else CONTEXT if ours[0] in theirs else PROMPT


def has_reasoned(arm: Arm, text: str) -> bool:
    """Though the arm has reasoning off."""
    return not arm.reasoning and bool(_THOUGHT.match(text))
