"""The definition of a ladder, and the checks that it must pass to be made."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import Struct

from keyvet._core.errors import InputError
from keyvet._ladders.candidates import Candidate, is_single_file
from keyvet._ladders.judgement import READING
from keyvet._ladders.rungs import Rung, SuiteRung
from keyvet._ladders.workspace import Command, split_command

StrPath = str | os.PathLike[str]

_LIST_FIELDS = ("rungs", "editable", "known_good", "known_bad", "setup", "keep", "tools", "private")


@dataclass(frozen=True, kw_only=True)
class Ladder:
    """An ordered list of checks, cheapest first, with the known candidates that it must judge rightly.

    Each candidate gets a copy of `source`, as the commands of `setup` leave it, and may change what is `editable`.
    `keep` names files that the setup makes and no rung may change. Commands can read `tools`, and `tests` as ../tests.
    What is `private` is left out of the copies.
    """

    owner: str
    rungs: Sequence[Rung]
    editable: Sequence[str]
    known_good: Sequence[Candidate]
    known_bad: Sequence[Candidate] = ()
    name: str = "ladder"
    source: StrPath | None = None
    tests: StrPath | None = None
    setup: Sequence[Command] = ()
    keep: Sequence[str] = ()
    tools: Sequence[StrPath] = ()
    private: Sequence[StrPath] = ()

    def __post_init__(self) -> None:
        for field in _LIST_FIELDS:
            object.__setattr__(self, field, _as_tuple(field, getattr(self, field)))
        if not isinstance(self.owner, str) or not self.owner.strip():
            raise InputError("a ladder must name its `owner`, who answers for what it accepts")
        if not self.editable or not all(map(_is_inner_path, self.editable)):
            raise InputError(f"`editable` must list paths inside the workspace, such as 'src/*.c', not {self.editable}")
        object.__setattr__(self, "setup", tuple(map(split_command, self.setup)))
        object.__setattr__(self, "rungs", tuple(map(self._normalise_rung, self.rungs)))
        if not self.rungs:
            raise InputError("a ladder needs a rung")
        self._check_rung_names()
        self._check_needs()
        has_known_bad = self.known_bad or any(rung.rejects for rung in self.rungs)
        if not self.known_good or not has_known_bad:
            raise InputError("a ladder needs a known-good and a known-bad candidate, to be tried on before each run")
        self._check_paths()

    def _normalise_rung(self, rung: Rung) -> Rung:
        """The rung with tuples for its lists, and with the file that it grades filled in."""
        if not isinstance(rung, Rung) or not isinstance(rung.name, str) or not rung.name.strip():
            raise InputError(f"{rung!r:.60} is not a CommandRung, FunctionRung or SuiteRung with a name")
        rung = replace(rung, rejects=_as_tuple("rejects", rung.rejects), needs=_as_tuple("needs", rung.needs))
        if not isinstance(rung, SuiteRung) or rung.program:
            return rung
        if not is_single_file(self.editable):
            raise InputError(f"rung {rung.name!r} must name its `program`, since several files are editable")
        return replace(rung, program=self.editable[0])

    def _check_rung_names(self) -> None:
        names = [READING, *(rung.name for rung in self.rungs)]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"the name {name!r} is taken; each rung needs one of its own")

    def _check_needs(self) -> None:
        names = [rung.name for rung in self.rungs]
        for index, rung in enumerate(self.rungs):
            for name in rung.needs:
                if name not in names:
                    raise InputError(f"rung {rung.name!r} needs {name!r:.60}, which is no rung of this ladder")
                if name not in names[:index]:
                    raise InputError(f"rung {rung.name!r} needs {name!r:.60}, which must come before it")

    def _check_paths(self) -> None:
        for field, folder in _copied_folders(self).items():
            if not os.path.isdir(folder):
                raise InputError(f"`{field}`: there is no folder {os.fspath(folder)}")
        for tool in self.tools:
            if not os.path.exists(tool):
                raise InputError(f"`tools`: there is no folder {os.fspath(tool)}")


class LadderIdentity(Struct, frozen=True):
    """A ladder as a summary names it. `sha256` is its digest."""

    name: str
    owner: str
    sha256: str

    def __str__(self) -> str:
        return f"the ladder {self.name!r} (owner: {self.owner})"


def with_private(ladder: Ladder, *paths: StrPath) -> Ladder:
    """The same ladder, with these paths left out of its copies too."""
    return replace(ladder, private=[*ladder.private, *paths])


def check_output_folder(ladder: Ladder, out: Path) -> None:
    """Refuse an output folder that is the ladder's source or tests, since the output is left out of their copies."""
    for field, folder in _copied_folders(ladder).items():
        if out.resolve() == Path(folder).resolve():
            raise InputError(f"{out}: it is the ladder's `{field}`; choose another --out, which may be inside it")


def _copied_folders(ladder: Ladder) -> dict[str, StrPath]:
    folders = {"source": ladder.source, "tests": ladder.tests}
    return {field: folder for field, folder in folders.items() if folder is not None}


def _as_tuple(field: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str | bytes | Mapping | Path) or not hasattr(value, "__iter__"):
        raise InputError(f"`{field}` must be a list, even of one")
    return tuple(value)


def _is_inner_path(pattern: object) -> bool:
    return isinstance(pattern, str) and {"", ".", ".."}.isdisjoint(pattern.split("/"))
