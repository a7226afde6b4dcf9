"""What a loop says to its proposer and its adviser."""

import re
from collections.abc import Mapping, Sequence

from keyvet._ladders.judgement import FAIL, PASS, Climb, abridged
from keyvet._ladders.ladder import Ladder

Messages = tuple[dict[str, str], ...]

# Small enough for a small model's context.
MAX_FEEDBACK, MAX_FILE_BYTES = 2000, 100_000


def opening(prompt: str, ladder: Ladder, files: Mapping[str, bytes]) -> str:
    """The user's prompt, the editable files as they stand, and the form of a reply."""
    shown, room = [], MAX_FILE_BYTES
    for name, data in files.items():
        is_shown = len(data) <= room and b"\0" not in data
        room -= len(data) * is_shown
        shown.append(f"{name}:\n{_fenced(data.decode(errors='replace'))}" if is_shown else f"({name} is not shown.)")
    names = ", ".join(ladder.editable)
    if len(ladder.editable) > 1 or re.search("[*?]", names):
        form = f"You may change only {names}. Reply with a unified diff, or each file's path and then its whole text"
    else:
        form = f"Reply with the whole of {names}{', or a unified diff of it' * bool(files)}"
    return "\n\n".join((prompt.strip(), *shown, f"{form}, in a fenced code block."))


def conversation(first: str, last: tuple[str, str] | None) -> Messages:
    """Only the latest reply and its feedback follow the opening, so a long run does not outgrow a context."""
    turns = [("user", first), *([("assistant", last[0]), ("user", last[1])] if last else [])]
    return tuple({"role": role, "content": content} for role, content in turns)


def feedback(ladder: Ladder, climb: Climb, is_new: bool, found: Sequence[str]) -> str:
    """`found` are the signatures of what has been accepted."""
    if climb.verdict == PASS:
        said = "That was accepted." if is_new else "That is the same as one that was already accepted."
        listed = abridged(f" Found so far: {'; '.join(found)}.", MAX_FEEDBACK) if found else ""
        return f"{said}{listed} Give a different one."
    step = climb.steps[-1]
    is_revealed = all(rung.reveal for rung in ladder.rungs if rung.name == step.rung)
    said = f"That {'failed' if step.verdict == FAIL else 'could not be judged by'} the check {step.rung!r}."
    evidence = _fenced(abridged(step.evidence, MAX_FEEDBACK)) if is_revealed and step.evidence else ""
    return "\n\n".join(filter(None, (said, evidence, "Try again, starting from the files as they were first given.")))


def review_request(prompt: str, climb: Climb) -> Messages:
    """The adviser is told nothing of the verdict."""
    parts = (f"The task was:\n{prompt.strip()}", f"The proposed change is:\n{_fenced(abridged(climb.diff))}")
    return conversation("\n\n".join((*parts, "Does it do the task? Start with the word ACCEPT or REJECT.")), None)


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.removesuffix(chr(10))}\n{fence}"
