"""`keyvet grade` on the command line."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import keyvet
from keyvet._cli import flags
from keyvet._cli.exits import print_result
from keyvet._cli.progress import options_with_progress
from keyvet._cli.run_lines import as_sentence, run_text, skip_cautions
from keyvet._cli.screen import Screen, counts_text, rate_text, tasks_text
from keyvet._execution.verdicts import Reason
from keyvet._grading.command import VERDICTS, GradeSummary, LabelAgreement
from keyvet._reporting.summary import Result
from keyvet._reporting.text import count, plain_text

MAX_SHOWN = 10


@flags.with_options
def run(
    tasks: flags.Tasks,
    *,
    programs: flags.GradedPrograms = None,
    suites: flags.Suites = None,
    out: flags.Out,
    as_json: flags.Json = False,
    options: keyvet.Options,
) -> None:
    with options_with_progress("Grading", options, as_json) as tracked:
        result = keyvet.grade(tasks, suites=suites, programs=programs, out=out, options=tracked)
    print_result(result, as_json, show)


def show(result: Result) -> None:
    screen = Screen()
    summary = GradeSummary.from_dict(result.summary)
    screen.heading(f"Graded {count(summary.programs, 'program')} on {count(summary.suites, 'suite')}")
    screen.facts(
        {
            "Verdicts": counts_text(summary.verdicts),
            "Reasons": counts_text(summary.reasons),
            "Run": run_text(summary.isolation, result.processes, summary.shared_process),
        }
    )
    if summary.labels:
        _show_labels(screen, summary.labels)
    else:
        _show_pass_at_k(screen, summary)
    files: dict[object, str] = {result.out / VERDICTS: "each verdict, with its first failing case"}
    screen.finish(_next_step(summary, result.out), _cautions(summary), files)


def _show_labels(screen: Screen, labels: LabelAgreement) -> None:
    screen.heading(f"{labels.agree:,} of {labels.agree + len(labels.differ):,} verdicts are what the label expects")
    for task, program in labels.differ[:MAX_SHOWN]:
        screen.print(plain_text(f"  not {task}: {program}"))
    if len(labels.differ) > MAX_SHOWN:
        screen.print(f"  and {len(labels.differ) - MAX_SHOWN:,} more, which --json lists")


def _show_pass_at_k(screen: Screen, summary: GradeSummary) -> None:
    for k, rate in (summary.pass_at_k or {}).items():
        line = f"pass@{k}: {rate_text(rate)}"
        if rate.n:
            line += f" over {count(rate.n, 'task')}"
        screen.heading(line)


def _lacks_shared_process(summary: GradeSummary) -> bool:
    return bool(summary.tasks_needing_shared_process) and not summary.shared_process


def _cautions(summary: GradeSummary) -> Iterator[str]:
    if summary.missing_libraries:
        tasks = list(dict.fromkeys(chain.from_iterable(summary.missing_libraries.values())))
        yield f"A library is missing for {tasks_text(tasks)}."
    if _lacks_shared_process(summary):
        yield f"Only --shared-process can judge a suite of {tasks_text(summary.tasks_needing_shared_process)}."
    if summary.tasks_whose_reference_fails:
        failing = tasks_text(summary.tasks_whose_reference_fails)
        yield f"In {failing}, the reference fails a suite, so right programs may fail too."
    if summary.tasks_passed_by_an_empty_reply:
        passed = tasks_text(summary.tasks_passed_by_an_empty_reply)
        yield f"An empty reply passes {passed}. The prompt may hold the answer."
    not_run = Counter(summary.not_run or {}).most_common(MAX_SHOWN)
    for why, number in not_run:
        yield f"No verdict for {count(number, 'program')}: {why}."
    if summary.reasons.get(Reason.UNSUPPORTED, 0) > sum(number for _, number in not_run):
        yield "Where a suite is unsupported, the `detail` field says what it needs."
    if summary.tasks_without_programs:
        yield f"{count(summary.tasks_without_programs, 'task')} had no program and went ungraded."
    if summary.programs_without_suites:
        yield f"{count(summary.programs_without_suites, 'program')} had no suite and went ungraded."
    yield from (as_sentence(note) for note in summary.notes if note not in (summary.not_run or ()))
    yield from skip_cautions(summary)


def _next_step(summary: GradeSummary, out: Path) -> str:
    """Mend the set-up first, then the key. Only then are the verdicts worth using."""
    if summary.missing_libraries:
        libraries = " ".join(summary.missing_libraries)
        return f"check the libraries' names, and grade again after: pip install {libraries}"
    if _lacks_shared_process(summary):
        return "grade again with --shared-process, if nobody is trying to cheat."
    if summary.tasks_whose_reference_fails:
        return "run keyvet audit on the same inputs, to find the cases that the reference fails."
    return f"read the verdicts in {out / VERDICTS}."
