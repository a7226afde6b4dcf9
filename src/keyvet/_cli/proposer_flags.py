"""What the commands that ask a model share: the flags for a proposer and its budget, and the line on what it spent."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec import UNSET

from keyvet import InputError
from keyvet._cli.flags import CommandFunction, Flag, add_flags, flag_name, parse_assignments
from keyvet._core.errors import reading
from keyvet._ladders.loop.history import ADVICE
from keyvet._models.proposers.endpoint import DEFAULT_MAX_TOKENS, DEFAULT_RETRIES, KEY_VARIABLE
from keyvet._models.proposers.protocol import DEFAULT_TIMEOUT
from keyvet._models.proposers.session import Spending
from keyvet._reporting.text import count
from keyvet.proposers import Budget, Command, Endpoint, Proposer, Recording

Concurrency = Annotated[int, typer.Option(help="How many requests to make at once.")]

_CHOICE = {
    "endpoint": Flag(
        str | None, "An OpenAI-compatible address, such as http://localhost:8000/v1. It needs --model.", "URL"
    ),
    "command": Flag(
        str | None, "A program of yours that reads the conversation and prints a reply. No sandbox.", "COMMAND"
    ),
    "replay": Flag(Path | None, "An earlier run's folder, or its exchanges.jsonl. Nothing is called.", "PATH"),
}
_ENDPOINT = {
    "model": Flag(str | None, "The endpoint's model.", "NAME"),
    "key_variable": Flag(
        str | None, f"The environment variable that holds the key; by default {KEY_VARIABLE}.", "NAME"
    ),
    "max_reply_tokens": Flag(int | None, f"The longest reply; by default {DEFAULT_MAX_TOKENS}.", "N"),
    "temperature": Flag(float | None, "Left out, the server's own.", "X"),
    "top_p": Flag(float | None, "Left out, the server's own.", "X"),
    "seed": Flag(int | None, "The first sample's seed. Each later one gets the next number.", "N"),
    "extra": Flag(
        list[str] | None, "One more field for the request's body, as JSON or else text. Repeatable.", "NAME=VALUE"
    ),
    "retries": Flag(int | None, f"Further tries after a fault that may pass; by default {DEFAULT_RETRIES}.", "N"),
}
_CALLING = {
    "timeout": Flag(
        float | None, f"For one try, or one run of the command; by default {DEFAULT_TIMEOUT:g}.", "SECONDS"
    ),
    "command_json": Flag(bool | None, "Give the command a JSON list of messages instead of text."),
}
_BUDGET = {
    "max_calls": Flag(int | None, "The most calls.", "N"),
    "max_tokens": Flag(int | None, "The most tokens, in prompts and replies together.", "N"),
    "max_seconds": Flag(float | None, "The most time, added up over the calls.", "N"),
}
_ADVISER = {
    "adviser_model": Flag(str | None, "A model at the same endpoint.", "NAME"),
    "adviser_command": Flag(str | None, "A program of yours.", "COMMAND"),
    "adviser_replay": Flag(Path | None, f"An earlier run's folder, or its {ADVICE}.", "PATH"),
}


def with_proposer(command: CommandFunction) -> CommandFunction:
    """Give a command these flags, and hand them to it as `proposer`, `budget` and, if it takes one, `adviser`."""
    takes_adviser = "adviser" in inspect.signature(command).parameters
    panels: dict[str | None, dict[str, Flag]] = {
        "Proposer: give one": _CHOICE,
        "Proposer's settings": _ENDPOINT | _CALLING,
        "Budget": _BUDGET,
    }
    if takes_adviser:
        panels["Adviser: reviews each candidate, and has no say"] = _ADVISER

    def make_arguments(values: dict[str, Any]) -> dict[str, Any]:
        chosen = {name: value for name, value in values.items() if value is not None}
        budget = Budget(**{name.removeprefix("max_"): chosen.get(name) for name in _BUDGET})
        arguments: dict[str, Any] = {"budget": budget, "proposer": _make_proposer(chosen)}
        if takes_adviser:
            arguments["adviser"] = _make_adviser(chosen)
        return arguments

    return add_flags(command, panels, ["proposer", "budget", "adviser"], make_arguments)


def spending_text(spent: Spending) -> str:
    """What a run spent, such as `3 calls (1 from this folder's record), about 900 tokens, 2.5 s`."""
    calls = count(spent.calls, "call")
    recorded = 0 if spent.new_calls is UNSET else spent.calls - spent.new_calls
    if recorded > 0:
        calls += f" ({recorded:,} from this folder's record)"
    tokens = count(spent.tokens, "token")
    if spent.tokens_are_estimated:
        tokens = f"about {tokens}"
    return f"{calls}, {tokens}, {spent.seconds:.1f} s"


def read_prompt_file(path: Path) -> str:
    """Read the file that `--prompt` names."""
    try:
        with reading(path, "--prompt takes a file"):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text") from None


def _make_proposer(chosen: dict[str, Any]) -> Proposer:
    if len(chosen.keys() & _CHOICE) != 1:
        raise InputError("give exactly one proposer: --endpoint URL with --model NAME, --command or --replay")
    if "replay" in chosen:  # other settings may stay on the line, as they were for the run that is replayed
        return Recording(chosen["replay"])
    if "command" in chosen:
        for name in _ENDPOINT:
            if name in chosen:
                raise InputError(f"{flag_name(name)} is for --endpoint, and means nothing to --command")
        return _make_command(chosen["command"], chosen)
    if "model" not in chosen:
        raise InputError("--endpoint needs --model NAME")
    return _make_endpoint(chosen["model"], chosen)


def _make_adviser(chosen: dict[str, Any]) -> Proposer | None:
    if len(chosen.keys() & _ADVISER) > 1:
        raise InputError(f"give only one of {', '.join(map(flag_name, _ADVISER))}")
    if "adviser_replay" in chosen:
        path = chosen["adviser_replay"]
        return Recording(path / ADVICE if path.is_dir() else path)
    if "adviser_command" in chosen:
        return _make_command(chosen["adviser_command"], chosen)
    if "adviser_model" not in chosen:
        return None
    if "endpoint" not in chosen:
        raise InputError("--adviser-model needs --endpoint")
    return _make_endpoint(chosen["adviser_model"], chosen)


def _make_endpoint(model: str, chosen: dict[str, Any]) -> Endpoint:
    names = ("key_variable", "temperature", "top_p", "seed", "retries", "timeout")
    return Endpoint(
        chosen["endpoint"],
        model,
        max_tokens=chosen.get("max_reply_tokens", DEFAULT_MAX_TOKENS),
        extra=parse_assignments("--extra", chosen.get("extra"), example="top_k=40"),
        **{name: chosen[name] for name in names if name in chosen},
    )


def _make_command(line: str, chosen: dict[str, Any]) -> Command:
    return Command(line, as_json=bool(chosen.get("command_json")), timeout=chosen.get("timeout", DEFAULT_TIMEOUT))
