"""`keyvet.audit` and `keyvet.harden`, which take either a data set or a file of tests in a project."""

import dataclasses
from collections.abc import Sequence

from keyvet._audit.command import audit_dataset
from keyvet._core.errors import InputError
from keyvet._datasets.files.rows import Rows
from keyvet._hardening.batch import Settings
from keyvet._hardening.command import harden_dataset
from keyvet._project.command import DEFAULT_MAX_MUTANTS, Place, Wanted, needed, vet_file
from keyvet._project.strength import Search
from keyvet._reporting.run_context import Options, Out, Result
from keyvet._reporting.thresholds import Thresholds

DEFAULT_BUDGET, DEFAULT_MAX_CASES = 2000, 100


def audit(
    tasks: Rows,
    *,
    suites: Rows | None = None,
    programs: Rows | None = None,
    rollouts: Rows | None = None,
    out: Out | None = None,
    consensus: bool = False,
    max_false_rejection: float | None = None,
    min_catch: float | None = None,
    options: Options | None = None,
    references: Sequence[Place] | Place = (),
    wrong: Sequence[Place] | Place = (),
    python: Place | None = None,
    write: bool = False,
    trust_reference: bool = False,
    max_mutants: int = DEFAULT_MAX_MUTANTS,
) -> Result:
    """Diagnose, repair and measure the suites, and write them with the evidence in `out`.

    Each input is the path of a data file, or an iterable of dicts. Without `suites`, each task's own test is audited.
    The input that held the suites is written again, repaired, as the file `summary["data"]` in `out`.
    With `consensus`, a task with no trusted program takes its panel from unlabelled programs that agree.
    One reference overrules a test only if an unlabelled program agrees with it, or with `trust_reference`.
    `rollouts` take no part in the repair; `summary["rollouts"]` says how often the original suites would mislead them.
    The thresholds are shares from 0 to 1; `summary["thresholds"]` says whether each was met.

    If `tasks` is a .py file of tests, it is run in its own project, with the `references` as its module. That needs no
    `out`, and takes the arguments after `options`. The file is changed only if `write` is true.
    """
    options, wanted = options or Options(), Wanted(references, wrong, python, write, max_mutants=max_mutants)
    for_data: dict[str, object] = {"suites": suites, "programs": programs, "rollouts": rollouts, "consensus": consensus}
    for_data |= {"max_false_rejection": max_false_rejection, "min_catch": min_catch}
    if file := wanted.file_in(tasks, for_data):
        return vet_file(file, dataclasses.replace(wanted, trust_reference=trust_reference), None, out, options)
    thresholds = Thresholds(max_false_rejection, min_catch)
    return audit_dataset(
        (tasks, suites, programs), rollouts, needed(out), options, thresholds, bool(consensus), bool(trust_reference)
    )


def harden(
    tasks: Rows,
    *,
    suites: Rows | None = None,
    programs: Rows | None = None,
    inputs: Rows | None = None,
    out: Out | None = None,
    consensus: bool = False,
    seed: int = 0,
    budget: int = DEFAULT_BUDGET,
    max_cases: int = DEFAULT_MAX_CASES,
    max_false_rejection: float | None = None,
    min_catch: float | None = None,
    options: Options | None = None,
    references: Sequence[Place] | Place = (),
    wrong: Sequence[Place] | Place = (),
    python: Place | None = None,
    write: bool = False,
    trust_reference: bool = False,
    max_mutants: int = DEFAULT_MAX_MUTANTS,
) -> Result:
    """Audit the suites, then write one suite of at most `max_cases` cases for each task in `out`.

    `budget` is how many new inputs are tried for a task. `inputs` are suites, such as `propose` writes, whose inputs
    are tried besides. For a .py file of tests, it offers the cases that are missing. The other arguments are those of
    `audit`.
    """
    options = options or Options()
    thresholds = Thresholds(max_false_rejection, min_catch)
    for name, number, least in (("seed", seed, 0), ("budget", budget, 0), ("max_cases", max_cases, 1)):
        if type(number) is not int or number < least:
            raise InputError(f"{name} must be a whole number, at least {least}, not {number!r}")
    wanted = Wanted(references, wrong, python, write, max_mutants=max_mutants)
    for_data: dict[str, object] = {"suites": suites, "programs": programs, "inputs": inputs, "consensus": consensus}
    if file := wanted.file_in(tasks, for_data | {"max_false_rejection": max_false_rejection, "min_catch": min_catch}):
        wanted = dataclasses.replace(wanted, trust_reference=trust_reference)
        return vet_file(file, wanted, Search(seed, budget, max_cases), out, options)
    settings = Settings(bool(consensus), seed, budget, max_cases, bool(trust_reference))
    return harden_dataset((tasks, suites, programs), inputs, needed(out), options, thresholds, settings)
