"""What a loop's folder was last run with. A run under another ladder, prompt or model is a new one."""

from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from keyvet._core.errors import InputError
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.own_folder import check_apart_from
from keyvet._models.proposers.recording import EXCHANGES
from keyvet._reporting.folder import SUMMARY, Folder, check_folder
from keyvet._reporting.records import read_record, write_record

FORMAT_VERSION = 1
RUN, ATTEMPTS, ADVICE, ACCEPTED, EARLIER = "run.json", "attempts.jsonl", "advice.jsonl", "accepted", "earlier"
PINS = ("ladder", "prompt", "model")


class Run(Struct, frozen=True, kw_only=True):
    """`ladder` and `prompt` are digests, and `model` is the proposer's identity."""

    format_version: int = FORMAT_VERSION
    number: int = 1
    ladder: str
    prompt: str
    model: dict[str, Any]
    # Since the last run, if there was one.
    changed: dict[str, bool] | None = None
    # The names under which the model has answered. An endpoint can swap the model behind a name.
    answered_as: list[str] = []
    finished: bool = False


def check_usable(out: Path, ladder: Ladder) -> None:
    """Before the ladder's trial, which can take long."""
    check_apart_from(ladder, out)
    check_folder(out, "loop")
    if _read(out / RUN) is None and any((out / name).exists() for name in (ATTEMPTS, ACCEPTED, EARLIER)):
        raise InputError(f"{out}: its {RUN} is gone, so the loop there cannot be resumed; choose another --out")


def begin(folder: Folder, wanted: Run) -> Run:
    """Resume the folder's run if it is the wanted one. Otherwise move it, whole, among the earlier ones."""
    if (last := _read(folder.path / RUN)) is None:
        return _saved(folder, wanted)
    changed = {name: getattr(last, name) != getattr(wanted, name) for name in PINS}
    if not any(changed.values()):
        return _saved(folder, replace(last, changed=changed, finished=False)) if last.finished else last
    home = folder.path / EARLIER / str(last.number)
    home.mkdir(parents=True, exist_ok=True)
    (home / RUN).write_bytes((folder.path / RUN).read_bytes())
    for name in (SUMMARY, ATTEMPTS, ACCEPTED, ADVICE, EXCHANGES):
        if (folder.path / name).exists():
            (folder.path / name).rename(home / name)
    return _saved(folder, replace(wanted, number=last.number + 1, changed=changed, answered_as=last.answered_as))


def finish(folder: Folder, run: Run, answered_as: list[str]) -> Run:
    changed = run.changed
    if changed and run.answered_as and answered_as and run.answered_as != answered_as:
        changed = changed | {"model": True}
    return _saved(folder, replace(run, changed=changed, answered_as=answered_as, finished=True))


def _saved(folder: Folder, run: Run) -> Run:
    write_record(folder, RUN, run)
    return run


def _read(path: Path) -> Run | None:
    return read_record(path, Run, FORMAT_VERSION, "it is not the record of a loop ({}); use another --out")
