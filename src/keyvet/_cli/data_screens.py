"""The parts that the screens of `audit`, `harden` and `verify` share.

A caution only states a fact. All advice is in the one next step, so that no two lines can contradict each other.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from rich.table import Table

from keyvet._audit.vetting import Status
from keyvet._cli.run_lines import as_sentence
from keyvet._cli.screen import Screen, rate_text, tasks_text
from keyvet._core.rates import NOT_MEASURED, percent
from keyvet._core.tasks import Id
from keyvet._reporting.assessment import ThresholdResult
from keyvet._reporting.certified_summaries import CertifiedSummary
from keyvet._reporting.rows import PANELS, SUITES, PanelRow, read_rows
from keyvet._reporting.templates import REPORT
from keyvet._reporting.text import count, spaced

# The statuses that need a caution, worst first, and what each means.
_SHORTFALLS = {
    Status.UNPROVEN: "could not be checked",
    Status.UNUSABLE: "no case is left",
    Status.WEAK: "a program that always gives one answer passes",
    Status.CONSENSUS: "backed by no trusted program",
    Status.PROVISIONAL: "confirmed by one trusted program only, or by a panel that contradicts the task's text",
}


def rates_table(*headings: str) -> Table:
    return Table("", *headings, box=None, pad_edge=False, header_style="dim")


def show_treatments(screen: Screen, summary: CertifiedSummary) -> None:
    """Print the rates of each treatment. The last is the one whose suites were written."""
    split = summary.split
    if not (split.held_out_correct or split.held_out_wrong):
        screen.print("\nNo labelled program was held out, so no program measured the suites.")
        return
    held_out = f"{split.held_out_correct:,} correct and {split.held_out_wrong:,} wrong"
    screen.heading(f"\nOn held-out programs ({held_out}), with 95% intervals")
    table = rates_table("yield", "false rejection", "catch")
    for treatment, rates in summary.measured.overall.items():
        kept = rate_text(rates.kept) if rates.kept else ""
        table.add_row(spaced(treatment), kept, rate_text(rates.false_rejection), rate_text(rates.catch))
    table.rows[-1].style = "bold"
    screen.table(table)


def show_assessment(screen: Screen, review_depth: str, why: str, thresholds: list[ThresholdResult]) -> None:
    screen.heading(f"Review depth {review_depth}: {why}")
    for threshold in thresholds:
        flag = f"--{threshold.name.replace('_', '-')} {threshold.limit:g}"
        found = NOT_MEASURED
        if threshold.worse_end is not None:
            found = f"the interval reaches {percent(threshold.worse_end)}"
        if threshold.met:
            screen.print(f"{flag}: met; {found}", style="green")
        else:
            screen.print(f"{flag}: MISSED; {found}", style="bold red")


def copy_cautions(summary: CertifiedSummary, unit: str) -> Iterator[str]:
    if summary.left_out:
        yield f"{count(summary.left_out, unit)} left out of the copy, as {' or '.join(summary.settings.leave_out)}."


def status_cautions(summary: CertifiedSummary) -> Iterator[str]:
    for status, meaning in _SHORTFALLS.items():
        if summary.statuses[status]:
            yield f"{count(summary.statuses[status], f'{status} suite')}: {meaning}."


def note_cautions(summary: CertifiedSummary, out: Path) -> Iterator[str]:
    """Each note on the data once, with the tasks that it is about. The notes on single tasks are only counted."""
    tasks_by_note: defaultdict[str, list[Id]] = defaultdict(list)
    tasks_with_own_notes = []
    if summary.tasks_with_notes:
        for task in read_rows(out / PANELS, PanelRow):
            shared = [note for note in task.notes if note in summary.notes]
            for note in shared:
                tasks_by_note[note].append(task.task_id)
            if len(shared) < len(task.notes):
                tasks_with_own_notes.append(task.task_id)
    for note in summary.notes:
        if note in tasks_by_note:
            yield f"For {tasks_text(tasks_by_note[note])}: {note}."
        else:
            yield as_sentence(note)
    if tasks_with_own_notes:
        yield f"{out / PANELS} has notes on the programs or the examples of {tasks_text(tasks_with_own_notes)}."


def step_if_mostly_unproven(summary: CertifiedSummary, out: Path) -> str | None:
    """The next step if most suites could not be checked, since little else matters then."""
    if 2 * summary.statuses[Status.UNPROVEN] <= sum(summary.statuses.values()):
        return None
    if summary.split.unlabelled and not summary.settings.consensus and not summary.split.panel:
        return "run again with --consensus, so that unlabelled programs that agree can stand in for trusted ones."
    if not summary.split.panel and not summary.split.unlabelled and not summary.tasks_with_notes:
        return "give correct programs with --programs, or unlabelled ones with --programs and --consensus."
    return f"read `why` in {out / SUITES}, which says what stopped each unproven suite."


def step_to_settle(out: Path) -> str:
    return f"answer the questions in {out / REPORT}, download your decisions, and run again with --decisions."


def step_if_nothing_is_open(summary: CertifiedSummary, out: Path) -> str:
    """The next step once no question or change is left for a person."""
    bounds = summary.certificate.bounds
    if bounds.accept is None or bounds.catch is None:
        return "give more labelled programs with --programs. About half of those beyond the panel measure the suites."
    return f"open {out / REPORT} to see the evidence."
