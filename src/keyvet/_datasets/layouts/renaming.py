"""The user's word on which column holds which field."""

import difflib
from collections.abc import Mapping

from keyvet._core.errors import InputError
from keyvet._core.tasks import Row
from keyvet._datasets.layouts.layouts import FIELDS, KNOWN_COLUMNS
from keyvet._datasets.layouts.view import View, folded

KINDS = ("tasks", "suites", "programs", "rollouts")


class Renaming:
    """A key is a field, for every input, or `kind.field`, for one. An empty value leaves the field unread."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        self._fields = dict(fields)
        self._known = {folded(name) for name in (*KNOWN_COLUMNS, *fields.values())} - {""}
        self._seen: set[tuple[str, str]] = set()
        self._chosen: dict[str, dict[str, str]] = {kind: {} for kind in KINDS}
        for key in sorted(fields, key=lambda key: "." in key):
            kind, _, ours = key.rpartition(".")
            if kind and kind not in KINDS:
                raise InputError(f"--field {key}: before the dot must come one of {', '.join(KINDS)}")
            if ours not in FIELDS:
                raise InputError(
                    f"--field {key}={fields[key]}: keyvet has no field {ours!r}; {_hint(ours, fields[key])}"
                )
            for each in [kind] if kind else KINDS:
                self._chosen[each][ours] = fields[key]

    def is_field(self, column: str) -> bool:
        return folded(column) in self._known

    def view(self, kind: str, row: Row, is_all_text: bool) -> View:
        view = View(row, self._chosen[kind], is_all_text)
        if view.chosen:
            self._seen.update((scope, self._chosen[kind][ours]) for ours in view.chosen for scope in (kind, ""))
        return view

    def check_all_were_found(self) -> None:
        for key, theirs in self._fields.items():
            if theirs and (key.rpartition(".")[0], theirs) not in self._seen:
                raise InputError(f"--field {key}={theirs}: no row has a field {theirs!r}")


def _hint(ours: str, theirs: str) -> str:
    if theirs in FIELDS:
        return f"keyvet's name comes first, as in {theirs}={ours}"
    close = difflib.get_close_matches(ours, FIELDS, n=1)
    return f"did you mean {close[0]!r}?" if close else f"it has {', '.join(FIELDS)}"
