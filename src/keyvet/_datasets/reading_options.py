"""The options with which inputs are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._core.toolchains import Toolchain
from keyvet._datasets.headers import Headers
from keyvet._languages.registry import Languages


@dataclass(frozen=True)
class ReadOptions:
    """--skip-bad-rows, --field, the user's own toolchains and headers, and --language as `only`."""

    skip_bad_rows: bool = False
    fields: Mapping[str, str] = field(default_factory=dict)
    toolchains: tuple[Toolchain, ...] = ()
    headers_path: str | None = None
    only: tuple[str, ...] = ()

    @cached_property
    def languages(self) -> Languages:
        return Languages.including(self.toolchains)

    @cached_property
    def headers(self) -> Headers:
        return Headers(Path(self.headers_path) if self.headers_path else None)

    @cached_property
    def wanted(self) -> tuple[str, ...]:
        """The languages of the programs to use, by keyvet's names for them. Empty means all."""
        names = []
        for spelling in self.only:
            name = self.languages.named(spelling)
            if name is None:
                raise InputError(
                    f"--language {spelling:.60}: there is no such language; {self.languages.nearest(spelling)}"
                )
            names.append(name)
        return tuple(names)

    def wants(self, language: str) -> bool:
        return not self.wanted or language in self.wanted
