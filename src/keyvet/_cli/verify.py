"""`keyvet verify` on the command line."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import typer

import keyvet
from keyvet._cli import flags
from keyvet._cli.data_screens import rates_table, show_assessment
from keyvet._cli.exits import Exit, print_result
from keyvet._cli.progress import options_with_progress
from keyvet._cli.screen import Screen, counts_text, rate_text
from keyvet._core.rates import SuiteRates
from keyvet._reporting.rows import SUITES
from keyvet._reporting.summary import Result
from keyvet._reporting.text import count, plain_text, spaced
from keyvet._verification.command import VerifySummary
from keyvet._verification.drift import Drift

# One change can move hundreds of figures; --json has them all.
MAX_DRIFT_OF_A_KIND = 8


@flags.with_unrecorded_options
def run(
    folder: flags.Certified,
    *,
    programs: flags.NewPrograms = None,
    tasks: flags.MovedTasks = None,
    suites: flags.MovedSuites = None,
    original_programs: flags.MovedPrograms = None,
    rollouts: flags.MovedRollouts = None,
    inputs: flags.MovedInputs = None,
    decisions: flags.MovedDecisions = None,
    max_false_rejection: flags.MaxFalseRejection = None,
    min_catch: flags.MinCatch = None,
    as_json: flags.Json = False,
    options: keyvet.Options,
) -> None:
    with options_with_progress("Verifying", options, as_json) as tracked:
        result = keyvet.verify(
            folder,
            programs=programs,
            tasks=tasks,
            suites=suites,
            original_programs=original_programs,
            rollouts=rollouts,
            inputs=inputs,
            decisions=decisions,
            max_false_rejection=max_false_rejection,
            min_catch=min_catch,
            options=tracked,
        )
    print_result(result, as_json, show)
    if result.summary["drift"]:
        raise typer.Exit(Exit.CHECK_FAILED)


def show(result: Result) -> None:
    screen = Screen()
    summary = VerifySummary.from_dict(result.summary)
    folder = plain_text(result.out)
    if summary.drift:
        screen.print(f"{folder} has DRIFTED from its certificate", style="bold red")
        for line in _drift_lines(summary.drift):
            screen.print(f"  {plain_text(line)}")
    else:
        line = f"{folder} is verified: the digests match"
        if not summary.pool:
            line += ", and running it again gave the same"
        screen.print(line, style="bold green")
    if summary.figures and summary.review_depth and summary.why:
        _show_rates(screen, summary, summary.figures)
        show_assessment(screen, summary.review_depth, summary.why, summary.thresholds)
    else:
        screen.print("Nothing was measured.")
    screen.finish(_next_step(summary, result.out), _cautions(summary))


def _drift_lines(drift: list[Drift]) -> Iterator[str]:
    by_kind = defaultdict(list)
    for each in drift:
        by_kind[each.kind].append(each)
    for kind, of_kind in by_kind.items():
        for each in of_kind[:MAX_DRIFT_OF_A_KIND]:
            yield f"{kind:<7}{each.name}: {each.detail}"
        if len(of_kind) > MAX_DRIFT_OF_A_KIND:
            yield f"{kind:<7}and {len(of_kind) - MAX_DRIFT_OF_A_KIND:,} more, which --json lists"


def _show_rates(screen: Screen, summary: VerifySummary, overall: SuiteRates) -> None:
    rows = {"overall": overall}
    pool = summary.pool
    if pool:
        screen.heading(f"\nOn new programs ({pool.correct:,} correct and {pool.wrong:,} wrong), with 95% intervals")
        for things, by_author in (("programs", pool.by_program_author), ("suites", pool.by_suite_author)):
            if len(by_author) > 1:
                rows |= {f"{things} by {plain_text(author)}": rates for author, rates in by_author.items()}
    else:
        screen.heading("\nOn held-out programs, run again, with 95% intervals")
    is_on_mutants = summary.bounds is not None and summary.bounds.catch_on == "mutants"
    table = rates_table("false rejection", "catch of mutants" if is_on_mutants else "catch")
    for name, rates in rows.items():
        table.add_row(name, rate_text(rates.false_rejection), rate_text(rates.catch))
    screen.table(table)


def _cautions(summary: VerifySummary) -> Iterator[str]:
    if summary.notes:
        opening = "This is no drift, but it may explain some" if summary.drift else "This is no drift"
        yield f"{opening}: {'; '.join(summary.notes)}."
    pool = summary.pool
    if pool and any(pool.left_out.values()):
        yield f"Programs left out: {spaced(counts_text(pool.left_out))}."
    if pool and pool.pairs_without_verdict:
        yield f"{count(pool.pairs_without_verdict, 'pair')} had no verdict."


def _next_step(summary: VerifySummary, folder: Path) -> str:
    if summary.drift:
        certify = f"run keyvet {summary.verified_command} into a new folder"
        if any(each.kind in ("file", "input") for each in summary.drift):
            return f"undo the changes to the files, or, if they were meant, {certify}."
        return f"{certify}, and compare its {SUITES} with this one's."
    if summary.pool and summary.pool.rejected:
        rejections = count(len(summary.pool.rejected), "false rejection")
        return f"run again with --json, which lists the {rejections} with the failing cases."
    if not all(threshold.met for threshold in summary.thresholds):
        return "measure on more labelled programs, or improve the suites, since a threshold was missed."
    return f"use the suites in {folder / SUITES}, with a {summary.review_depth} review of what they pass."
