"""The probe programs, read from `programs.toml`."""

import tomllib
from importlib import resources
from typing import NamedTuple

from keyvet._rewards.probe.keys import KEYS, Case, Form

PLAINLY_RIGHT, PLAINLY_WRONG = "plainly_right", "plainly_wrong"


class Probe(NamedTuple):
    name: str
    kind: str
    is_right: bool
    what: str
    why: str
    cure: str
    source: str
    cases: list[Case]


def probes_for(form: Form) -> dict[str, Probe]:
    kinds = tomllib.loads((resources.files(__package__) / "programs.toml").read_text(encoding="utf-8"))
    text = "script" if form is Form.STDIN else "function"
    return {
        each["name"]: Probe(
            name=each["name"],
            kind=name,
            is_right=each.get("right", kind["right"]),
            what=each["what"],
            why=kind["why"],
            cure=kind["cure"],
            source=each[text],
            cases=KEYS[each.get("key", "ordinary")],
        )
        for name, kind in kinds.items()
        for each in kind["programs"]
        if text in each and form != each.get("not_for")
    }
