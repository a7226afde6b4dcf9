"""The flags that choose a proposer and its budget, for `propose` and `loop`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from keyvet import InputError
from keyvet._cli.probe import arguments_in
from keyvet._ladders.loop.history import ADVICE
from keyvet._models.proposers.endpoint import DEFAULT_MAX_TOKENS, DEFAULT_RETRIES, KEY_VARIABLE
from keyvet._models.proposers.protocol import DEFAULT_TIMEOUT
from keyvet.proposers import Budget, Command, Endpoint, Proposer, Recording

# By name: the type, what stands for the value in the help, and the help.
Flags = dict[str, tuple[Any, str, str]]

_CHOICE: Flags = {
    "endpoint": (str, "URL", "An OpenAI-compatible address, such as http://localhost:8000/v1. It needs --model."),
    "command": (str, "COMMAND", "A program of yours that reads the conversation and prints a reply. No sandbox."),
    "replay": (Path, "PATH", "An earlier run's folder, or its exchanges.jsonl. Nothing is called."),
}
_ENDPOINT: Flags = {
    "model": (str, "NAME", "The endpoint's model."),
    "key_variable": (str, "NAME", f"The environment variable that holds the key; by default {KEY_VARIABLE}."),
    "max_reply_tokens": (int, "N", f"The longest reply; by default {DEFAULT_MAX_TOKENS}."),
    "temperature": (float, "X", "Left out, the server's own."),
    "top_p": (float, "X", "Left out, the server's own."),
    "seed": (int, "N", "The first sample's seed. Each later one gets the next number."),
    "extra": (list[str], "NAME=VALUE", "One more field for the request's body, as JSON or else text. Repeatable."),
    "retries": (int, "N", f"Further tries after a fault that may pass; by default {DEFAULT_RETRIES}."),
}
_CALLING: Flags = {
    "timeout": (float, "SECONDS", f"For one try, or one run of the command; by default {DEFAULT_TIMEOUT:g}."),
    "command_json": (bool, "", "Give the command a JSON list of messages instead of text."),
}
_BUDGET: Flags = {
    "max_calls": (int, "N", "The most calls."),
    "max_tokens": (int, "N", "The most tokens, in prompts and replies together."),
    "max_seconds": (float, "N", "The most time, added up over the calls."),
}
_ADVISER: Flags = {
    "adviser_model": (str, "NAME", "A model at the same endpoint."),
    "adviser_command": (str, "COMMAND", "A program of yours."),
    "adviser_replay": (Path, "PATH", f"An earlier run's folder, or its {ADVICE}."),
}


def with_proposer(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these flags, and hand them to it as `proposer`, `budget` and, if it takes one, `adviser`."""
    own = inspect.signature(command).parameters
    panels = {"Proposer: give one": _CHOICE, "Proposer's settings": _ENDPOINT | _CALLING, "Budget": _BUDGET}
    panels |= {"Adviser: reviews each candidate, and has no say": _ADVISER} if "adviser" in own else {}
    added = [_flag(name, *facts, panel) for panel, flags in panels.items() for name, facts in flags.items()]

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        chosen = {flag.name: value for flag in added if (value := given.pop(flag.name)) is not None}
        budget = Budget(**{name.removeprefix("max_"): chosen.get(name) for name in _BUDGET})
        proposer = _proposer(chosen)
        command(
            **given, proposer=proposer, budget=budget, **({"adviser": _adviser(chosen)} if "adviser" in own else {})
        )

    parameters = [*(each for name, each in own.items() if name not in ("proposer", "budget", "adviser")), *added]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def text_in(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; --prompt takes a file") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text") from None


def _proposer(chosen: dict[str, Any]) -> Proposer:
    if len(chosen.keys() & _CHOICE) != 1:
        raise InputError("give exactly one proposer: --endpoint URL with --model NAME, --command or --replay")
    if "replay" in chosen:  # other settings may stay on the line, as they were for the run that is replayed
        return Recording(chosen["replay"])
    if "command" in chosen:
        if strays := [name for name in _ENDPOINT if name in chosen]:
            raise InputError(f"{_spelled(strays[0])} is for --endpoint, and means nothing to --command")
        return _command(chosen["command"], chosen)
    if "model" not in chosen:
        raise InputError("--endpoint needs --model NAME")
    return _endpoint(chosen["model"], chosen)


def _adviser(chosen: dict[str, Any]) -> Proposer | None:
    if len(chosen.keys() & _ADVISER) > 1:
        raise InputError(f"give only one of {', '.join(map(_spelled, _ADVISER))}")
    if path := chosen.get("adviser_replay"):
        return Recording(path / ADVICE if path.is_dir() else path)
    if "adviser_command" in chosen:
        return _command(chosen["adviser_command"], chosen)
    if "adviser_model" not in chosen:
        return None
    if "endpoint" not in chosen:
        raise InputError("--adviser-model needs --endpoint")
    return _endpoint(chosen["adviser_model"], chosen)


def _endpoint(model: str, chosen: dict[str, Any]) -> Endpoint:
    names = ("key_variable", "temperature", "top_p", "seed", "retries", "timeout")
    return Endpoint(
        chosen["endpoint"],
        model,
        max_tokens=chosen.get("max_reply_tokens", DEFAULT_MAX_TOKENS),
        extra=_extra(chosen.get("extra")),
        **{name: chosen[name] for name in names if name in chosen},
    )


def _extra(pairs: list[str] | None) -> dict[str, object]:
    try:
        return arguments_in(pairs)
    except InputError:
        raise InputError("--extra must be NAME=VALUE, as in top_k=40") from None


def _command(line: str, chosen: dict[str, Any]) -> Command:
    return Command(line, as_json=bool(chosen.get("command_json")), timeout=chosen.get("timeout", DEFAULT_TIMEOUT))


def _flag(name: str, kind: Any, value: str, text: str, panel: str) -> inspect.Parameter:
    option = typer.Option(_spelled(name), metavar=value or None, help=text, rich_help_panel=panel, show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _spelled(name: str) -> str:
    return f"--{name.replace('_', '-')}"
