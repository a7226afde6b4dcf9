"""The arguments and options that commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from keyvet import Limits, Options
from keyvet._run.isolation import Isolation

Tasks = Annotated[Path, typer.Argument(help="Tasks, as JSON Lines, gzipped or not.", show_default=False)]
Suites = Annotated[Path | None, typer.Option(help="Suites. Left out, each task's own test is used.")]
PROGRAMS = typer.Option(help="Programs; the audit uses those labelled correct or wrong.", show_default=False)
Out = Annotated[Path, typer.Option(help="The folder for results. A run into the same folder resumes.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary alone, as JSON.")]
MaxFalseRejection = Annotated[
    float | None, typer.Option(help="Exit 1 if false rejection may be above this share, such as 0.01.")
]
MinCatch = Annotated[float | None, typer.Option(help="Exit 1 if catch may be below this share, such as 0.85.")]

_RUNNING: dict[str, tuple[Any, Any, str]] = {
    "jobs": (int | None, None, "How many processes work at once; by default one for each core."),
    "isolation": (Isolation, Isolation.AUTO, "auto takes the strongest that works; none runs code unconfined."),
    "shared_process": (bool, False, "Let a suite that needs it share one sandboxed process with the program."),
    "skip_bad_rows": (bool, False, "List and count bad rows instead of stopping at the first."),
}
_LIMITS = {
    "cpu_seconds": "CPU time for one call. It grows where the reference is slow.",
    "wall_seconds": "Wall time for one call. It grows in step.",
    "memory_mb": "Address space for each process.",
    "output_mb": "Printed output that is kept; more is discarded.",
    "result_mb": "The size of a returned value.",
    "scratch_mb": "Files in the scratch folder.",
}


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags for running and for limits, and hand them to it as one `options` argument."""

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        limits = Limits(**{name: given.pop(name) for name in _LIMITS})
        options = Options(limits=limits, **{name: given.pop(name) for name in _RUNNING})
        command(**given, options=options)

    parameters = [
        *(parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"),
        *(_flag(name, *facts, "Running") for name, facts in _RUNNING.items()),
        *(_flag(f.name, float, f.default, _LIMITS[f.name], "Limits") for f in dataclasses.fields(Limits)),
    ]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _flag(name: str, kind: Any, default: object, text: str, panel: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", help=text, rich_help_panel=panel)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
