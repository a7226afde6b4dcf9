"""The arguments and options that commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from keyvet import InputError, Limits, Options
from keyvet._sandbox.isolation import Isolation

Tasks = Annotated[Path, typer.Argument(help="Tasks, as JSON Lines, JSON, CSV or Parquet.", show_default=False)]
Suites = Annotated[Path | None, typer.Option(help="Suites. Left out, each task's own test is used.")]
GradedPrograms = Annotated[Path | None, typer.Option(help="Programs. Left out, those in the tasks' rows are graded.")]
LabelledPrograms = Annotated[
    Path | None, typer.Option(help="Programs, labelled correct or wrong or not at all, besides the tasks' own.")
]
Out = Annotated[Path, typer.Option(help="The folder for results. A run into the same folder resumes.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary alone, as JSON.")]
Consensus = Annotated[
    bool,
    typer.Option("--consensus", help="Where no program is trusted, form the panel from unlabelled ones that agree."),
]
TrustReference = Annotated[
    bool, typer.Option("--trust-reference", help="Where a test and the only reference disagree, change the test.")
]
Budget = Annotated[int, typer.Option(help="How many new inputs to try for each task.")]
MaxCases = Annotated[int, typer.Option(help="The most cases in a suite.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same suites.")]
MaxFalseRejection = Annotated[
    float | None, typer.Option(help="Exit 1 if false rejection may be above this share, such as 0.01.")
]
MinCatch = Annotated[float | None, typer.Option(help="Exit 1 if catch may be below this share, such as 0.85.")]
Certified = Annotated[
    Path, typer.Argument(metavar="DIR", help="The --out folder of a run. It is never changed.", show_default=False)
]
NewPrograms = Annotated[
    Path | None, typer.Option(help="New labelled programs to measure the suites on, instead of running it all again.")
]
MovedTasks = Annotated[Path | None, typer.Option(help="The run's tasks.", rich_help_panel="Inputs that have moved")]
MovedSuites = Annotated[Path | None, typer.Option(help="The run's suites.", rich_help_panel="Inputs that have moved")]
MovedPrograms = Annotated[
    Path | None, typer.Option(help="The run's programs.", rich_help_panel="Inputs that have moved")
]
Rollouts = Annotated[Path | None, typer.Option(help="A policy's samples, to see what the original key would teach it.")]
MovedRollouts = Annotated[
    Path | None, typer.Option(help="The run's rollouts.", rich_help_panel="Inputs that have moved")
]
MovedInputs = Annotated[Path | None, typer.Option(help="The run's --inputs.", rich_help_panel="Inputs that have moved")]

_RUNNING: dict[str, tuple[Any, Any, str]] = {
    "jobs": (int | None, None, "How many processes work at once; by default one for each core."),
    "isolation": (Isolation, Isolation.AUTO, "auto takes the strongest that works; none runs code unconfined."),
    "shared_process": (bool, False, "Let a suite that needs it share one sandboxed process with the program."),
    "skip_bad_rows": (bool, False, "List and count bad rows instead of stopping at the first."),
}
_FIELD = typer.Option(
    "--field",
    metavar="OURS=THEIRS",
    help="Read a field from a column of another name, as in test=unit_tests or programs.task_id=id; "
    "or, as in label=, not at all. Repeatable.",
    show_default=False,
)
_RAY = typer.Option(
    "--ray",
    metavar="ADDRESS",
    help="Work on a running Ray cluster: HOST:PORT, ray://HOST:PORT or auto.",
    rich_help_panel="Running",
)
_LIMITS = {
    "cpu_seconds": "CPU time for one call. It grows where the reference is slow.",
    "wall_seconds": "Wall time for one call; 0 for ten times the CPU time. It grows in step.",
    "memory_mb": "Address space for each process.",
    "output_mb": "Printed output that is kept; more is discarded.",
    "result_mb": "The size of a returned value.",
    "scratch_mb": "Files in the scratch folder.",
}


def with_options(command: Callable[..., None], without: Collection[str] = ()) -> Callable[..., None]:
    """Give a command the flags for running and for limits, and hand them to it as one `options` argument."""

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        limits = Limits(**{name: given.pop(name) for name in _LIMITS if name in given})
        fields = _fields(given.pop("field") or [])
        running = {name: given.pop(name) for name in (*_RUNNING, "ray") if name in given}
        command(**given, options=Options(limits=limits, fields=fields, **running))

    parameters = [
        *(parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"),
        inspect.Parameter(
            "field", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[list[str] | None, _FIELD]
        ),
        *(_flag(name, *facts, "Running") for name, facts in _RUNNING.items()),
        inspect.Parameter("ray", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, _RAY]),
        *(_flag(f.name, float, f.default, _LIMITS[f.name], "Limits") for f in dataclasses.fields(Limits)),
    ]
    parameters = [parameter for parameter in parameters if parameter.name not in without]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def with_unrecorded_options(command: Callable[..., None]) -> Callable[..., None]:
    """Without the flags that a certificate settles."""
    return with_options(command, without={*_LIMITS, "shared_process"})


def _fields(pairs: list[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for pair in pairs:
        ours, equals, theirs = (part.strip() for part in pair.partition("="))
        if not ours or not equals:
            raise InputError(f"--field must be OURS=THEIRS, as in test=unit_tests, not {pair!r}")
        if fields.setdefault(ours, theirs) != theirs:
            raise InputError(f"--field gives {ours!r} twice; to map it in one input only, write programs.{ours}=NAME")
    return fields


def _flag(name: str, kind: Any, default: object, text: str, panel: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", help=text, rich_help_panel=panel)
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
