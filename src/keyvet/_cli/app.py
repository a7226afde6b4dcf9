"""The `keyvet` program: its list of commands, and how errors and signals become exit statuses."""

import atexit
import gc
import os
import signal
import sys
import traceback
from collections.abc import Collection
from importlib import import_module
from typing import Annotated, Any, NamedTuple, NoReturn

import typer

import keyvet
from keyvet._cli.exits import Exit, error_text, fail
from keyvet._core.errors import ProposerError
from keyvet._core.process import GC_THRESHOLD


class Command(NamedTuple):
    """A command's function or its own Typer, as `module.name` in this package, and its line in the help."""

    home: str
    help: str


# In the order of the help.
COMMANDS = {
    "demo": Command("demo.run", "Audit the small example that ships with keyvet."),
    "grade": Command("grade.run", "Give the verdict of every program on every suite, as written."),
    "audit": Command("audit.run", "Diagnose, repair and measure a data set's suites, or the tests of your project."),
    "harden": Command(
        "harden.run", "Write one strong suite for each task, or offer the cases that your project's tests lack."
    ),
    "verify": Command(
        "verify.run",
        "Check a folder against its certificate and run it all again, or measure its suites on new programs.",
    ),
    "serve": Command("serve.run", "Give rewards and run programs over HTTP, for a trainer."),
    "probe": Command(
        "probe.run",
        "Find programs that a reward function wrongly pays or refuses. The function runs outside the sandbox.",
    ),
    "propose": Command(
        "propose.run", "Ask a model for inputs, rules, assertions or programs, and write the rows that audit reads."
    ),
    "loop": Command(
        "loop.run", "Run a proposer against a ladder of checks, unattended, feeding back why each candidate failed."
    ),
    "score": Command(
        "score.run", "Count the requirements that each attempt meets: a ladder's rungs, or the cases of graded suites."
    ),
    "doctor": Command("doctor.run", "Show which layers of isolation, and which languages, work on this machine."),
    "study": Command("study.app", "Measure how reliable an author is, by a study that is frozen first."),
}
# The commands that pass keyvet's environment on to no program of the user's.
_ALL_IN_THE_SANDBOX = {"demo", "grade", "audit", "harden", "verify"}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def build_app(wanted: Collection[str] = COMMANDS) -> typer.Typer:
    """The program. Only the `wanted` commands are imported, since that takes time. The rest are just listed."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_overview)
    for name, command in COMMANDS.items():
        module, _, attribute = command.home.partition(".")
        found = getattr(import_module(f"keyvet._cli.{module}"), attribute) if name in wanted else lambda: None
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name, help=command.help)
        else:
            app.command(name, help=command.help)(found)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"keyvet {keyvet.__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Vet model-written tests by running them. Start with `keyvet demo`."""


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # or the interpreter would look through every object again, several times, as it ends
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup's choice stands
            signal.signal(number, _stop)
    wanted = [word for word in sys.argv[1:] if word in COMMANDS][:1]
    if _ALL_IN_THE_SANDBOX.intersection(wanted):
        # keyvet multiplies no matrices, and the threads that numpy starts for that spin on every core for a while.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        program = typer.main.get_command(build_app(wanted))
        _hide_types_of_switches(program)
        program(prog_name="keyvet")
    except keyvet.InputError as error:
        fail(Exit.BAD_INPUT, error_text(error))
    except ProposerError as error:
        remedy = "every reply is kept; run the same command again to resume"
        fail(Exit.KEYVET_FAILED, f"{error_text(error)}\nkeyvet: {remedy}")
    except (keyvet.KeyvetError, OSError) as error:
        fail(Exit.KEYVET_FAILED, error_text(error))
    except Exception:
        fail(Exit.KEYVET_FAILED, f"a fault in keyvet itself:\n{traceback.format_exc()}")


def _hide_types_of_switches(command: Any) -> None:
    """Typer would show `<bool>` after each switch, `--help` included, as if it took a value."""
    for parameter in command.get_params(command.context_class(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _hide_types_of_switches(subcommand)


def _stop(number: int, _frame: object) -> NoReturn:
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)  # a second Ctrl-C must not cut the cleaning up short
    message = "stopped"
    if "--out" in " ".join(sys.argv):
        message += "; run the same command again to resume"
    fail(128 + number, message)
