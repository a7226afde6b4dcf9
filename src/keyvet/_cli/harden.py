"""`keyvet harden` on the command line. Its screens are in `harden_screen.py` and `project_screen.py`."""

from functools import partial
from typing import Any

import keyvet
from keyvet._api import DEFAULT_BUDGET, DEFAULT_MAX_CASES, DEFAULT_MAX_MB, DEFAULT_MAX_SECONDS
from keyvet._cli import flags, project
from keyvet._cli.subjects import Reporting, vet_each


@flags.with_options
@project.with_project_flags
def run(
    tasks: project.Subjects = None,
    *,
    suites: flags.Suites = None,
    programs: flags.LabelledPrograms = None,
    inputs: flags.Inputs = None,
    decisions: flags.Decisions = None,
    out: project.Out = None,
    consensus: flags.Consensus = False,
    trust_reference: flags.TrustReference = False,
    leave_out: flags.LeaveOut = None,
    budget: flags.Budget = DEFAULT_BUDGET,
    max_cases: flags.MaxCases = DEFAULT_MAX_CASES,
    max_seconds: flags.MaxSeconds = DEFAULT_MAX_SECONDS,
    max_mb: flags.MaxMb = DEFAULT_MAX_MB,
    seed: flags.Seed = 0,
    max_false_rejection: flags.MaxFalseRejection = None,
    min_catch: flags.MinCatch = None,
    as_json: flags.Json = False,
    github: project.GitHub = False,
    in_project: dict[str, Any],
    options: keyvet.Options,
) -> None:
    given = {"suites": suites, "programs": programs, "inputs": inputs, "decisions": decisions, "consensus": consensus}
    search = {"seed": seed, "budget": budget, "max_cases": max_cases, "max_seconds": max_seconds, "max_mb": max_mb}
    thresholds = {"max_false_rejection": max_false_rejection, "min_catch": min_catch}
    command = partial(
        keyvet.harden,
        out=out,
        trust_reference=trust_reference,
        leave_out=leave_out or (),
        **{**given, **search, **thresholds, **in_project},
    )
    vet_each(command, tasks or [], Reporting("Hardening", "harden_screen", out, as_json, github), options)
