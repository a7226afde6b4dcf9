"""What `propose` and `loop` share: the flags that choose a proposer and its budget, and the line on what it spent."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from msgspec import UNSET

from keyvet import InputError
from keyvet._cli.probe import arguments_in
from keyvet._ladders.loop.history import ADVICE
from keyvet._models.proposers.endpoint import DEFAULT_MAX_TOKENS, DEFAULT_RETRIES, KEY_VARIABLE
from keyvet._models.proposers.protocol import DEFAULT_TIMEOUT
from keyvet._models.proposers.session import Spending
from keyvet._reporting.text import count
from keyvet.proposers import Budget, Command, Endpoint, Proposer, Recording


class _Flag(NamedTuple):
    """One flag. `metavar` stands for its value in the help, and is None for a switch."""

    type: Any
    metavar: str | None
    help: str


_CHOICE = {
    "endpoint": _Flag(str, "URL", "An OpenAI-compatible address, such as http://localhost:8000/v1. It needs --model."),
    "command": _Flag(str, "COMMAND", "A program of yours that reads the conversation and prints a reply. No sandbox."),
    "replay": _Flag(Path, "PATH", "An earlier run's folder, or its exchanges.jsonl. Nothing is called."),
}
_ENDPOINT = {
    "model": _Flag(str, "NAME", "The endpoint's model."),
    "key_variable": _Flag(str, "NAME", f"The environment variable that holds the key; by default {KEY_VARIABLE}."),
    "max_reply_tokens": _Flag(int, "N", f"The longest reply; by default {DEFAULT_MAX_TOKENS}."),
    "temperature": _Flag(float, "X", "Left out, the server's own."),
    "top_p": _Flag(float, "X", "Left out, the server's own."),
    "seed": _Flag(int, "N", "The first sample's seed. Each later one gets the next number."),
    "extra": _Flag(list[str], "NAME=VALUE", "One more field for the request's body, as JSON or else text. Repeatable."),
    "retries": _Flag(int, "N", f"Further tries after a fault that may pass; by default {DEFAULT_RETRIES}."),
}
_CALLING = {
    "timeout": _Flag(float, "SECONDS", f"For one try, or one run of the command; by default {DEFAULT_TIMEOUT:g}."),
    "command_json": _Flag(bool, None, "Give the command a JSON list of messages instead of text."),
}
_BUDGET = {
    "max_calls": _Flag(int, "N", "The most calls."),
    "max_tokens": _Flag(int, "N", "The most tokens, in prompts and replies together."),
    "max_seconds": _Flag(float, "N", "The most time, added up over the calls."),
}
_ADVISER = {
    "adviser_model": _Flag(str, "NAME", "A model at the same endpoint."),
    "adviser_command": _Flag(str, "COMMAND", "A program of yours."),
    "adviser_replay": _Flag(Path, "PATH", f"An earlier run's folder, or its {ADVICE}."),
}


def with_proposer(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these flags, and hand them to it as `proposer`, `budget` and, if it takes one, `adviser`."""
    own = inspect.signature(command).parameters
    panels = {"Proposer: give one": _CHOICE, "Proposer's settings": _ENDPOINT | _CALLING, "Budget": _BUDGET}
    if "adviser" in own:
        panels["Adviser: reviews each candidate, and has no say"] = _ADVISER
    added: list[inspect.Parameter] = []
    for panel, flags in panels.items():
        added += [_parameter(name, flag, panel) for name, flag in flags.items()]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        values = {parameter.name: arguments.pop(parameter.name) for parameter in added}
        chosen = {name: value for name, value in values.items() if value is not None}
        arguments["budget"] = Budget(**{name.removeprefix("max_"): chosen.get(name) for name in _BUDGET})
        arguments["proposer"] = _make_proposer(chosen)
        if "adviser" in own:
            arguments["adviser"] = _make_adviser(chosen)
        command(**arguments)

    # Typer finds a command's flags in its signature.
    parameters = [each for name, each in own.items() if name not in ("proposer", "budget", "adviser")] + added
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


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
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; --prompt takes a file") from None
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
                raise InputError(f"{_flag_name(name)} is for --endpoint, and means nothing to --command")
        return _make_command(chosen["command"], chosen)
    if "model" not in chosen:
        raise InputError("--endpoint needs --model NAME")
    return _make_endpoint(chosen["model"], chosen)


def _make_adviser(chosen: dict[str, Any]) -> Proposer | None:
    if len(chosen.keys() & _ADVISER) > 1:
        raise InputError(f"give only one of {', '.join(map(_flag_name, _ADVISER))}")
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
        extra=_parse_extra(chosen.get("extra")),
        **{name: chosen[name] for name in names if name in chosen},
    )


def _parse_extra(pairs: list[str] | None) -> dict[str, object]:
    try:
        return arguments_in(pairs)
    except InputError:
        raise InputError("--extra must be NAME=VALUE, as in top_k=40") from None


def _make_command(line: str, chosen: dict[str, Any]) -> Command:
    return Command(line, as_json=bool(chosen.get("command_json")), timeout=chosen.get("timeout", DEFAULT_TIMEOUT))


def _parameter(name: str, flag: _Flag, panel: str) -> inspect.Parameter:
    value_type: Any = flag.type
    option = typer.Option(
        _flag_name(name), metavar=flag.metavar, help=flag.help, rich_help_panel=panel, show_default=False
    )
    annotation = Annotated[value_type | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag_name(name: str) -> str:
    return f"--{name.replace('_', '-')}"
