"""`keyvet audit` on the command line. Its screens are in `audit_screen.py` and `project_screen.py`."""

from functools import partial
from typing import Any

import keyvet
from keyvet._cli import flags, project
from keyvet._cli.subjects import Reporting, vet_each


@flags.with_options
@project.with_project_flags
def run(
    tasks: project.Subjects = None,
    *,
    suites: flags.Suites = None,
    programs: flags.LabelledPrograms = None,
    rollouts: flags.Rollouts = None,
    decisions: flags.Decisions = None,
    out: project.Out = None,
    consensus: flags.Consensus = False,
    trust_reference: flags.TrustReference = False,
    leave_out: flags.LeaveOut = None,
    max_false_rejection: flags.MaxFalseRejection = None,
    min_catch: flags.MinCatch = None,
    as_json: flags.Json = False,
    github: project.GitHub = False,
    budget: project.Budget = None,
    in_project: dict[str, Any],
    options: keyvet.Options,
) -> None:
    given = {
        "suites": suites,
        "programs": programs,
        "rollouts": rollouts,
        "decisions": decisions,
        "consensus": consensus,
        "leave_out": leave_out or (),
        "budget": budget,
    }
    thresholds = {"max_false_rejection": max_false_rejection, "min_catch": min_catch}
    command = partial(keyvet.audit, out=out, trust_reference=trust_reference, **{**given, **thresholds, **in_project})
    vet_each(command, tasks or [], Reporting("Auditing", "audit_screen", out, as_json, github), options)
