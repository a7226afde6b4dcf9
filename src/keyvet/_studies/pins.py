"""An arm's author, as the study pins it."""

import os
import re
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._core.tasks import Row
from keyvet._models.proposers.local_command import Command
from keyvet._models.proposers.endpoint import Endpoint
from keyvet._models.proposers.protocol import Proposer, Reply, Request, identity_of
from keyvet._studies.design import SAMPLING, Arm, Author

MODEL, SETTINGS = "model", "settings"


def settings_of(arm: Arm) -> Row:
    return {"reasoning": arm.reasoning, **_sampling_of(arm), "extra": arm.extra}


def is_model(author: Author, name: object) -> bool:
    """A server may add a date or a revision."""
    dated = rf"{re.escape(author.model)}(@\w+|-\d{{4}}-\d\d-\d\d|-\d{{8}})?"
    return name in author.answers_as or bool(re.fullmatch(dated, str(name)))


def scripts_of(author: Author, folder: Path) -> list[str]:
    """The words of its command that name a file beside the study."""
    # Path.is_file raises on a word that is too long to be a name, as a script given with -c may be.
    return [word for word in author.command or () if not os.path.isabs(word) and os.path.isfile(folder / word)]


class Pinned:
    """Its identity has no address, which may change while the study does not.

    `given` and `endpoint` stand in for the study's own way of reaching its author.
    """

    def __init__(self, author: Author, arm: Arm, folder: Path, given: Proposer | None, endpoint: str | None) -> None:
        self.identity = {MODEL: author.model, SETTINGS: settings_of(arm)}
        self._author, self._arm, self._folder = author, arm, folder
        self._proposer = given
        if given is not None:
            _check_stand_in(identity_of(given), author, arm)
        elif url := endpoint or author.endpoint:
            self._proposer = _endpoint(url, author, arm)
        elif not author.command:
            raise InputError("the author has no endpoint and no command; give --endpoint, or import its replies")

    def propose(self, request: Request) -> Reply | str | None:
        proposer = self._command(request.number) if self._proposer is None else self._proposer
        return proposer.propose(request)

    def _command(self, number: int) -> Command:
        settings: Row = _sampling_of(self._arm) | {"reasoning": "on" if self._arm.reasoning else "off"}
        if self._arm.seed is not None:  # as for an endpoint, or every run would be the same
            settings["seed"] += number

        def filled(word: str) -> str:
            return re.sub(r"\{(\w+)\}", lambda found: str(settings.get(found[1], found[0])), word)

        scripts, folder = scripts_of(self._author, self._folder), self._folder.absolute()
        return Command([folder / word if word in scripts else filled(word) for word in self._author.command or ()])


def _sampling_of(arm: Arm) -> Row:
    return {name: getattr(arm, name) for name in SAMPLING}


def _endpoint(url: str, author: Author, arm: Arm) -> Endpoint:
    if arm.reasoning and not author.reasoning_on:
        raise InputError(f"the arm {arm.name!r} has reasoning on, but the author has no `reasoning_on`")
    extra = author.reasoning_fields(arm) | arm.extra
    return Endpoint(url, author.model, key_variable=author.key_variable, extra=extra, **_sampling_of(arm))


def _check_stand_in(identity: Row, author: Author, arm: Arm) -> None:
    """Before any call, since its replies are recorded under the arm's settings."""
    if not is_model(author, identity.get(MODEL)):
        raise InputError(f"the author given is the model {identity.get(MODEL)!r}, but the study pins {author.model!r}")
    if not isinstance(stated := identity.get(SETTINGS), dict):
        return
    pinned = _sampling_of(arm) | author.reasoning_fields(arm) | arm.extra
    stated = {"top_p": 1.0} | stated
    for name in sorted(pinned.keys() | stated.keys()):
        if stated.get(name) != pinned.get(name):
            raise InputError(
                f"the author given has {name} = {stated.get(name)}, but the arm {arm.name!r} pins {pinned.get(name)}"
            )
