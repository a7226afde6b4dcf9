"""The screen of `audit` for a data set."""

from collections.abc import Iterator
from pathlib import Path

from rich.table import Table

from keyvet._audit.rollouts import GROUPS
from keyvet._audit.vetting import Status
from keyvet._cli import data_screens
from keyvet._cli.run_lines import run_text, skip_cautions
from keyvet._cli.screen import Screen, counts_text, rate_text
from keyvet._core.diagnoses import Action
from keyvet._core.folder_names import PACKAGES
from keyvet._reporting.certified_summaries import AuditSummary, LabelCounts, RolloutFigures
from keyvet._reporting.diffs import CHANGES
from keyvet._reporting.html.words import FAULTS, on_rollouts
from keyvet._reporting.questions import QUESTIONS
from keyvet._reporting.rows import SUITES
from keyvet._reporting.summary import Result
from keyvet._reporting.templates import REPORT
from keyvet._reporting.text import count, plain_text
from keyvet._reporting.text_files import label_findings_in

MAX_LABEL_FINDINGS = 12


def show(result: Result) -> None:
    screen = Screen()
    summary = AuditSummary.from_dict(result.summary)
    show_figures(screen, summary, result.processes)
    if summary.labels and _has_label_results(summary, summary.labels):
        _show_labels(screen, result.out)
    screen.finish(_next_step(summary, result.out), _cautions(summary, result.out), _files(summary, result.out))


def show_figures(screen: Screen, summary: AuditSummary, processes: int) -> None:
    screen.heading(f"Audited {count(summary.suites, 'suite')} of {count(summary.tasks, 'task')}")
    screen.facts(
        {
            "Suites": counts_text(summary.statuses),
            "Cases": counts_text(summary.diagnoses),
            "Run": run_text(summary.isolation, processes, summary.shared_process),
        }
    )
    data_screens.show_treatments(screen, summary)
    data_screens.show_assessment(screen, summary.certificate.review_depth, summary.certificate.why, summary.thresholds)
    if isinstance(summary.rollouts, RolloutFigures):
        _show_rollouts(screen, summary.rollouts)


def _has_label_results(summary: AuditSummary, labels: LabelCounts) -> bool:
    """Whether there is a finding, or else some suite was judged, so that the lack of one means something."""
    findings = labels.invalid_tests + labels.correct_that_fail + labels.wrong_that_pass
    return findings > 0 or summary.statuses[Status.UNPROVEN] < summary.suites


def _show_labels(screen: Screen, out: Path) -> None:
    screen.heading("\nThe tests, against the validators and the labels")
    findings, more = label_findings_in(out / SUITES, MAX_LABEL_FINDINGS)
    for finding in findings:
        screen.print(f"  {plain_text(finding)}")
    if not findings:
        screen.print("  Nothing was found.")
    if more:
        screen.print(f"  And {more:,} more, under `labels` in {SUITES}.")


def _show_rollouts(screen: Screen, figures: RolloutFigures) -> None:
    rollouts = f"{count(figures.rollouts, 'rollout')} in {count(figures.groups, 'group')}"
    screen.heading(f"\nOn {rollouts}, for each pair of a group and a suite, the original key")
    table = Table.grid(padding=(0, 2))
    for name, fault in FAULTS.items():
        rate = figures.original_key[name]
        table.add_row(fault, f"{rate.k:,} of {rate.n:,}" if rate.n else "", rate_text(rate))
    screen.table(table)
    for line in on_rollouts(figures):
        screen.print(line)


def _cautions(summary: AuditSummary, out: Path) -> Iterator[str]:
    yield from data_screens.status_cautions(summary)
    has_questions = summary.actions[Action.SET_ASIDE] > 0
    if has_questions and summary.statuses[Status.PROVISIONAL] and not summary.settings.trust_reference:
        yield "One reference overrules no test, unless it has a second witness or --trust-reference is given."
    if summary.cases_with_stale_text:
        yield f"A repair made a name or a comment false in {count(summary.cases_with_stale_text, 'case')} (`stale`)."
    if summary.suites_with_unstated_names:
        suites = count(summary.suites_with_unstated_names, "suite")
        yield f"Names that the task never gives are needed by {suites} (`unstated_names`)."
    if summary.labels and summary.labels.without_verdict:
        programs = count(summary.labels.without_verdict, "labelled program")
        yield f"{programs} got no verdict; `labels` in {SUITES} says why."
    yield from data_screens.note_cautions(summary, out)
    yield from skip_cautions(summary)
    yield from data_screens.copy_cautions(summary, "suite")


def _files(summary: AuditSummary, out: Path) -> dict[object, str]:
    files: dict[object, str] = {out / SUITES: "each suite, with its status and its cases"}
    if summary.changed_suites:
        files[out / CHANGES] = f"the changes to {count(summary.changed_suites, 'suite')}"
    if summary.changed_suites or summary.left_out:
        files[out / summary.data] = "your input in its own layout, with its proven faults repaired"
    if summary.data == PACKAGES:
        files[out / PACKAGES] = "each package, with its proven faults repaired and its time limit stated"
    if summary.actions[Action.SET_ASIDE]:
        files[out / QUESTIONS] = f"{count(summary.questions, 'input')} that the panel could not settle"
    if isinstance(summary.rollouts, RolloutFigures):
        files[out / GROUPS] = "each group of rollouts, and whom each suite paid or refused wrongly"
    files[out / REPORT] = "the evidence, and figures by author"
    return files


def _next_step(summary: AuditSummary, out: Path) -> str:
    step = data_screens.step_if_mostly_unproven(summary, out)
    if step:
        return step
    if summary.actions[Action.SET_ASIDE]:
        return data_screens.step_to_settle(out)
    if summary.changed_suites:
        return f"read {out / CHANGES} before you use the repaired suites."
    if summary.labels and summary.labels.wrong_that_pass:
        return "add a test that each wrong program fails, or correct its label, and run again."
    if summary.data != PACKAGES and (summary.statuses[Status.WEAK] or summary.statuses[Status.UNUSABLE]):
        return "run keyvet harden on the same inputs, to write new cases where a suite is weak or unusable."
    return data_screens.step_if_nothing_is_open(summary, out)
