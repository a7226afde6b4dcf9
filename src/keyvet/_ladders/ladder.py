"""A ladder: who owns it, what a candidate may change, its rungs, and the candidates that it must judge rightly."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from keyvet._core.errors import InputError
from keyvet._ladders.attempt import Command, words_of
from keyvet._ladders.candidates import Candidate
from keyvet._ladders.judgement import READING
from keyvet._ladders.rungs import Rung, SuiteRung

Place = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Ladder:
    """Rungs go cheapest first. Each candidate gets a copy of `source`, as the commands of `setup` leave it.

    `keep` are files that those make and no rung may change. Commands can read `tests`, as ../tests, and `tools`.
    What is `private` is left out of the copies.
    """

    owner: str
    rungs: Sequence[Rung]
    editable: Sequence[str]
    known_good: Sequence[Candidate]
    known_bad: Sequence[Candidate] = ()
    name: str = "ladder"
    source: Place | None = None
    tests: Place | None = None
    setup: Sequence[Command] = ()
    keep: Sequence[str] = ()
    tools: Sequence[Place] = ()
    private: Sequence[Place] = ()

    def __post_init__(self) -> None:
        for field in ("rungs", "editable", "known_good", "known_bad", "setup", "keep", "tools", "private"):
            object.__setattr__(self, field, _listed(field, getattr(self, field)))
        if not isinstance(self.owner, str) or not self.owner.strip():
            raise InputError("a ladder must name its `owner`, who answers for what it accepts")
        if not self.editable or not all(map(_is_inner_path, self.editable)):
            raise InputError(f"`editable` must list paths inside the workspace, such as 'src/*.c', not {self.editable}")
        object.__setattr__(self, "setup", tuple(map(words_of, self.setup)))
        object.__setattr__(self, "rungs", tuple(map(self._settled, self.rungs)))
        names = [READING, *(rung.name for rung in self.rungs)]
        if not self.rungs:
            raise InputError("a ladder needs a rung")
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"the name {repeated!r} is taken; each rung needs one of its own")
        for at, rung in enumerate(self.rungs, 1):
            for name in (name for name in rung.needs if name not in names[1:at]):
                why = "must come before it" if name in names[at:] else "is no rung of this ladder"
                raise InputError(f"rung {rung.name!r} needs {name!r:.60}, which {why}")
        if not self.known_good or not (self.known_bad or any(rung.rejects for rung in self.rungs)):
            raise InputError("a ladder needs a known-good and a known-bad candidate, to be tried on before each run")
        for field, folder in (("source", self.source), ("tests", self.tests), *(("tools", t) for t in self.tools)):
            if folder is not None and not (os.path.exists if field == "tools" else os.path.isdir)(folder):
                raise InputError(f"`{field}`: there is no folder {os.fspath(folder)}")

    def _settled(self, rung: Rung) -> Rung:
        if not isinstance(rung, Rung) or not isinstance(rung.name, str) or not rung.name.strip():
            raise InputError(f"{rung!r:.60} is not a CommandRung, FunctionRung or SuiteRung with a name")
        rung = replace(rung, rejects=_listed("rejects", rung.rejects), needs=_listed("needs", rung.needs))
        if not isinstance(rung, SuiteRung) or rung.program:
            return rung
        if len(self.editable) > 1 or {"*", "?"} & set(self.editable[0]):
            raise InputError(f"rung {rung.name!r} must name its `program`, since several files are editable")
        return replace(rung, program=self.editable[0])


def _listed(field: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str | bytes | Mapping | Path) or not hasattr(value, "__iter__"):
        raise InputError(f"`{field}` must be a list, even of one")
    return tuple(value)


def _is_inner_path(pattern: object) -> bool:
    return isinstance(pattern, str) and {"", ".", ".."}.isdisjoint(pattern.split("/"))
