"""What is asked of one sandboxed process, and what it gives back."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from keyvet._core.tasks import Row
from keyvet._project.guest.job import RUN_TESTS
from keyvet._project.running.copies import Replacements
from keyvet._project.running.reports import TestRun

_SHOWN_FIELDS = ("text", "call", "refused", "printed_refusal")


class RunRequest(NamedTuple):
    """The work for one sandboxed process. Most of its fields are those of the guest's `Job`.

    `variables` are given besides the user's own. With `replacements`, it runs in a copy of the project that has them.
    """

    folder: Path
    paths: Sequence[Path] = ()
    task: str = RUN_TESTS
    files: Collection[Path] | None = None
    tests: Collection[str] | None = None
    texts: Mapping[Path, str] = {}
    module: Path | None = None
    seed: int = 0
    endless: Collection[str] = ()
    details: Mapping[str, Any] = {}
    variables: Mapping[str, str] = {}
    replacements: Replacements = MappingProxyType({})

    def with_texts(self, texts: Mapping[Path, str]) -> "RunRequest":
        return self._replace(texts={**self.texts, **texts})

    def with_details(self, **details: object) -> "RunRequest":
        return self._replace(details={**self.details, **details})

    def reversed(self) -> "RunRequest":
        """The same tests in the opposite order, and with another seed."""
        return self.with_details(is_reversed=True)._replace(seed=1)

    def only(self, tests: Collection[TestRun]) -> "RunRequest":
        return self._replace(files={Path(test.file) for test in tests}, tests=[test.id for test in tests])


class RunOutput(NamedTuple):
    """What one sandboxed process gave: its events, and the end of its standard error."""

    events: list[Row]
    printed: str

    @classmethod
    def parse(cls, stdout: bytes, printed: str) -> "RunOutput":
        return cls(list(_events(stdout)), printed)

    def masked(self, secret: str, mask: str, is_all_shown: bool) -> "RunOutput":
        """The same, with a mask in place of a secret. Unless all its texts are shown, ids and paths are kept."""
        return RunOutput(_masked(self.events, secret, mask, is_all_shown), self.printed.replace(secret, mask))

    def events_of(self, kind: str) -> list[Row]:
        return [event for event in self.events if event["event"] == kind]


def _masked(value: Any, secret: str, mask: str, is_shown: bool) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, secret, mask, is_shown or key in _SHOWN_FIELDS) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, secret, mask, is_shown) for item in value]
    return value.replace(secret, mask) if is_shown and isinstance(value, str) else value


def _events(printed: bytes) -> Iterator[Row]:
    """The events in a run's output. Other lines are skipped: a .pth file may print, and a run may stop mid-line."""
    for line in printed.splitlines():
        with suppress(ValueError, RecursionError):
            event = json.loads(line)
            if isinstance(event, dict) and "event" in event:
                yield event
