"""Why a reply that departs from the pins is refused. Only the record decides, never the present environment."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from keyvet._models.proposers.recording import Exchange
from keyvet._models.proposers.secrets import HIDDEN, SHORTEST_SECRET
from keyvet._studies.design import Arm, Author
from keyvet._studies.pins import MODEL, SETTINGS, is_model, settings_of
from keyvet._studies.questions import Question

PROMPT, CONTEXT, REASONING = "prompt", "context", "reasoning"
_OPENS_THOUGHT = re.compile(r"\s*(<think>|<thinking>|\[THINK\])?")
_CLOSES_THOUGHT = re.compile(r"(?<![ `])(</think>|</thinking>|\[/THINK\])")


def why_refused(author: Author, question: Question, exchange: Exchange) -> str | None:
    assert exchange.reply
    asked, answered = exchange.proposer.get(MODEL), exchange.reply.model
    if not _is_record_of(author.model, str(asked)) or (answered and not is_model(author, answered)):
        return MODEL
    if not _is_record_of(_as_text(settings_of(question.arm)), _as_text(exchange.proposer.get(SETTINGS))):
        return SETTINGS
    return departure(question, exchange.messages) or unasked_reasoning(question.arm, exchange.reply.text)


def departure(question: Question, sent: Sequence[Mapping[str, Any]]) -> str | None:
    """How the messages that were sent differ from those that the study would send."""
    wanted = question.messages
    if len(wanted) == len(sent) and all(map(_is_same_message, wanted, sent)):
        return None
    return CONTEXT if any(_is_same_message(wanted[0], message) for message in sent) else PROMPT


def unasked_reasoning(arm: Arm, reply: str) -> str | None:
    """A chat template may open the thought itself, so that a reply shows only its end. An empty one is none."""
    opening = _OPENS_THOUGHT.match(reply)
    assert opening
    thought, *after = _CLOSES_THOUGHT.split(reply[opening.end() :].lstrip(), maxsplit=1)
    return REASONING if not arm.reasoning and thought.strip() and (opening[1] or after) else None


def _is_same_message(wanted: Mapping[str, str], sent: Mapping[str, Any]) -> bool:
    return wanted["role"] == sent.get("role") and _is_record_of(wanted["content"], str(sent.get("content")))


def _is_record_of(text: str, recorded: str) -> bool:
    """Whatever was a key in the environment of the run is hidden in its record."""
    if text == recorded or HIDDEN not in recorded:
        return text == recorded
    first, *middle, last = recorded.split(HIDDEN)
    end = len(first)
    for part in middle:
        if (start := text.find(part, end + SHORTEST_SECRET)) < 0:
            return False
        end = start + len(part)
    return text.startswith(first) and text[end + SHORTEST_SECRET :].endswith(last)


def _as_text(settings: object) -> str:
    return json.dumps(settings, sort_keys=True)
