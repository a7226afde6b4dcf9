"""`keyvet.Options`: how any command runs."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._sandbox.isolation import Isolation

Out = str | os.PathLike[str]
# The options that name files which a certificate does not record.
OWN_FILE_OPTIONS = ("toolchains", "headers", "python")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a command runs.

    `fields` maps keyvet's names for fields to the inputs' own. `progress` is called with the work done and the total.
    `ray` is the address of a Ray cluster to work on. `languages` are those of the programs to use, where none means
    all. `toolchains` is a TOML file that adds languages, and `headers` is a folder of headers for checkers.
    `python` is the interpreter that programs and tests run with, or the folder of its environment.
    """

    limits: Limits = dataclasses.field(default_factory=Limits)
    isolation: str = "auto"
    jobs: int | None = None
    shared_process: bool = False
    skip_bad_rows: bool = False
    fields: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)
    progress: Callable[[int, int], object] | None = None
    ray: str | None = None
    languages: Sequence[str] = ()
    toolchains: Out | None = None
    headers: Out | None = None
    python: Out | None = None

    def __post_init__(self) -> None:
        if self.isolation not in list(Isolation):
            raise InputError(f"isolation must be one of {', '.join(Isolation)}, not {self.isolation!r}")
        if self.jobs is not None and (not isinstance(self.jobs, int) or self.jobs < 1):
            raise InputError(f"jobs must be a whole number, at least 1, not {self.jobs!r}")
        if not _maps_text_to_text(self.fields):
            raise InputError(f"fields must map keyvet's names to yours, as in {{'test': 'tests'}}, not {self.fields!r}")
        if not isinstance(self.python, str | os.PathLike | None):
            raise InputError(f"python must be the path of an interpreter or of its environment, not {self.python!r}")
        languages = (self.languages,) if isinstance(self.languages, str) else self.languages
        if not (isinstance(languages, Sequence) and all(isinstance(name, str) for name in languages)):
            raise InputError(f"languages must be a list of names, as in ['cpp', 'python'], not {self.languages!r}")
        object.__setattr__(self, "languages", tuple(languages))


def _maps_text_to_text(fields: object) -> bool:
    return isinstance(fields, Mapping) and all(isinstance(name, str) for name in (*fields, *fields.values()))
