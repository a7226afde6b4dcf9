"""What a loop says to its proposer and to its adviser.

A recording is looked up by the messages that were sent. So these words are part of the recordings' format: after any
change to them, stored loops would no longer resume or replay.
"""

import re
from collections.abc import Mapping, Sequence

from keyvet._ladders.candidates import is_single_file
from keyvet._ladders.judgement import FAIL, PASS, Climb, abridge
from keyvet._ladders.ladder import Ladder

Messages = tuple[dict[str, str], ...]

# These are small enough for a small model's context.
MAX_FEEDBACK = 2000
MAX_FILE_BYTES = 100_000


def opening_messages(prompt: str, ladder: Ladder, files: Mapping[str, bytes]) -> Messages:
    """The first request: the user's prompt, the editable files as they stand, and the form that a reply should take."""
    paragraphs = [prompt.strip()]
    bytes_left = MAX_FILE_BYTES
    for name, data in files.items():
        if len(data) > bytes_left or b"\0" in data:
            paragraphs.append(f"({name} is not shown.)")
        else:
            bytes_left -= len(data)
            paragraphs.append(f"{name}:\n{_in_fence(data.decode(errors='replace'))}")
    names = ", ".join(ladder.editable)
    if not is_single_file(ladder.editable):
        form = f"You may change only {names}. Reply with a unified diff, or each file's path and then its whole text"
    elif files:
        form = f"Reply with the whole of {names}, or a unified diff of it"
    else:
        form = f"Reply with the whole of {names}"
    paragraphs.append(f"{form}, in a fenced code block.")
    return (_from_user(*paragraphs),)


def follow_up_messages(opening: Messages, reply: str, feedback: str) -> Messages:
    """A later request. Only the latest reply follows the opening, so a long run does not outgrow a context."""
    return (*opening, {"role": "assistant", "content": reply or "(nothing)"}, _from_user(feedback))


def feedback_on(ladder: Ladder, climb: Climb, is_new: bool, signatures: Sequence[str]) -> str:
    """What the proposer is told of its last candidate. `signatures` are those of everything accepted so far."""
    if climb.verdict == PASS:
        text = "That was accepted." if is_new else "That is the same as one that was already accepted."
        if signatures:
            text += abridge(f" Found so far: {'; '.join(signatures)}.", MAX_FEEDBACK)
        return f"{text} Give a different one."
    step = climb.steps[-1]
    if step.verdict == FAIL:
        paragraphs = [f"That failed the check {step.rung!r}."]
    else:
        paragraphs = [f"That could not be judged by the check {step.rung!r}."]
    is_hidden = any(rung.name == step.rung and not rung.reveal for rung in ladder.rungs)
    if step.evidence and not is_hidden:
        paragraphs.append(_in_fence(abridge(step.evidence, MAX_FEEDBACK)))
    paragraphs.append("Try again, starting from the files as they were first given.")
    return "\n\n".join(paragraphs)


def review_messages(prompt: str, diff: str) -> Messages:
    """The request to the adviser, which is told nothing of the verdict."""
    message = _from_user(
        f"The task was:\n{prompt.strip()}",
        f"The proposed change is:\n{_in_fence(abridge(diff))}",
        "Does it do the task? Start with the word ACCEPT or REJECT.",
    )
    return (message,)


def _from_user(*paragraphs: str) -> dict[str, str]:
    return {"role": "user", "content": "\n\n".join(paragraphs)}


def _in_fence(text: str) -> str:
    """The text as a code block, with a fence that is longer than any run of backticks inside."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return "\n".join([fence, text.removesuffix("\n"), fence])
