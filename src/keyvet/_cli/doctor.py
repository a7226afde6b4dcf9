"""`keyvet doctor` on the command line."""

from typing import Any

import msgspec
import typer

import keyvet
from keyvet._cli import flags
from keyvet._cli.exits import Exit, print_summary
from keyvet._cli.screen import Screen
from keyvet._doctor import DoctorReport, LayerCheck
from keyvet._reporting.text import plain_text


def run(toolchains: flags.Toolchains = None, python: flags.Python = None, as_json: flags.Json = False) -> None:
    report = keyvet.doctor(toolchains, python)
    print_summary(report, as_json, lambda: show(report))
    if report["isolation"] is None:
        raise typer.Exit(Exit.KEYVET_FAILED)


def show(plain_report: dict[str, Any]) -> None:
    screen = Screen()
    report = msgspec.convert(plain_report, DoctorReport)
    user = "root" if report.root else "an ordinary user"
    screen.heading(f"keyvet {report.keyvet}, Python {report.python}, {report.system}, as {user}")
    _show_checks(screen, report.layers)
    for isolation, profiles in report.profiles.items():
        screen.heading(f"With --isolation {isolation}")
        _show_checks(screen, profiles)
    screen.heading("Languages")
    _show_checks(screen, report.languages)
    if report.isolation:
        screen.print(f"Runs will be isolated with: {report.isolation}", style="green")
        if not report.profiles[report.isolation]["commands"].works:
            screen.print("Other languages, problem packages, ladders and projects cannot run here.", style="yellow")
        screen.finish("run keyvet demo to see an audit.")
    else:
        screen.print("keyvet will refuse to run here.", style="red")
        screen.finish("use a machine where these layers work, or give --isolation none if you trust the code.")


def _show_checks(screen: Screen, checks: dict[str, LayerCheck]) -> None:
    for name, check in checks.items():
        if check.works:
            screen.print(f"  {name:<11} works  {plain_text(check.detail)}")
        else:
            screen.print(f"  {name:<11} no     {plain_text(check.detail)}", style="yellow")
