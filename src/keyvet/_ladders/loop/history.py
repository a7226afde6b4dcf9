"""The runs in a loop's folder.

run.json says which ladder, prompt and model the folder was last run with. A run with the same three resumes it. Any
other is a new run, and the old one's files move to earlier/.
"""

from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from keyvet._core.errors import InputError
from keyvet._models.proposers.recording import EXCHANGES
from keyvet._reporting.folder import OutputFolder, check_folder
from keyvet._reporting.manifest import SUMMARY
from keyvet._reporting.records import read_record, write_record

FORMAT_VERSION = 1

# The names in a loop's folder.
RUN = "run.json"
ATTEMPTS = "attempts.jsonl"
ADVICE = "advice.jsonl"
ACCEPTED_FOLDER = "accepted"
EARLIER_FOLDER = "earlier"


class LoopRun(Struct, frozen=True, kw_only=True):
    """What run.json holds. `ladder` and `prompt` are digests, and `model` is the proposer's identity."""

    format_version: int = FORMAT_VERSION
    number: int = 1
    ladder: str
    prompt: str
    model: dict[str, Any]
    # Whether each of those three differs from the last run's, if there was one.
    changed: dict[str, bool] | None = None
    # The names under which the model has answered. An endpoint can swap the model behind a name.
    answered_as: list[str] = []
    finished: bool = False


def check_loop_folder(out: Path) -> None:
    """Refuse a folder in which a loop can neither start nor resume. It changes nothing."""
    check_folder(out, "loop")
    has_results = any((out / name).exists() for name in (ATTEMPTS, ACCEPTED_FOLDER, EARLIER_FOLDER))
    if _read_run(out) is None and has_results:
        raise InputError(f"{out}: its {RUN} is gone, so the loop there cannot be resumed; choose another --out")


def begin_run(folder: OutputFolder, run: LoopRun) -> LoopRun:
    """Resume the folder's last run if it matches this one, or else set it aside. Gives the run that is now recorded."""
    last = _read_run(folder.path)
    if last is not None:
        changed = {name: getattr(last, name) != getattr(run, name) for name in ("ladder", "prompt", "model")}
        if any(changed.values()):
            _set_aside(folder.path, last.number)
            run = replace(run, number=last.number + 1, changed=changed, answered_as=last.answered_as)
        elif last.finished:
            run = replace(last, changed=changed, finished=False)
        else:  # it was cut short, and has yet to report what had changed before it
            return last
    write_record(folder, RUN, run)
    return run


def finish_run(folder: OutputFolder, run: LoopRun, answered_as: list[str]) -> LoopRun:
    """Record the run as finished. A model that now answers under another name counts as changed."""
    changed = run.changed
    if changed and run.answered_as and answered_as and run.answered_as != answered_as:
        changed = changed | {"model": True}
    run = replace(run, changed=changed, answered_as=answered_as, finished=True)
    write_record(folder, RUN, run)
    return run


def _set_aside(out: Path, number: int) -> None:
    destination = out / EARLIER_FOLDER / str(number)
    destination.mkdir(parents=True, exist_ok=True)
    (destination / RUN).write_bytes((out / RUN).read_bytes())
    for name in (SUMMARY, ATTEMPTS, ACCEPTED_FOLDER, ADVICE, EXCHANGES):
        if (out / name).exists():
            (out / name).rename(destination / name)


def _read_run(out: Path) -> LoopRun | None:
    return read_record(out / RUN, LoopRun, FORMAT_VERSION, "use another --out")
