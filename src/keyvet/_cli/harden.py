"""The screen of `keyvet harden` on a data set."""

from collections.abc import Iterator
from pathlib import Path

from keyvet._cli import data_screens
from keyvet._cli.screen import Screen, counts_text, rate_text
from keyvet._core.diagnoses import Action
from keyvet._core.rates import percent
from keyvet._reporting.certified_summaries import HardenSummary
from keyvet._reporting.rows import AUDITED, SUITES
from keyvet._reporting.summary import Result
from keyvet._reporting.templates import REPORT
from keyvet._reporting.text import count
from keyvet._reporting.text_files import QUESTIONS, SURVIVORS


def show(result: Result) -> None:
    screen = Screen()
    summary = HardenSummary.from_dict(result.summary)
    mutants = summary.mutants
    by_status = {"caught": mutants.caught, "survived": mutants.survived, "undecided": mutants.undecided}
    screen.heading(f"Hardened {count(summary.tasks, 'task')} from {count(summary.suites, 'suite')}")
    screen.facts(
        {
            "Suites": counts_text(summary.statuses),
            "Cases": counts_text(summary.cases),
            "Mutants": counts_text(by_status),
            "Run": data_screens.run_text(summary.isolation, result.processes, summary.shared_process),
        }
    )
    data_screens.show_treatments(screen, summary)
    _show_gains(screen, summary)
    data_screens.show_assessment(screen, summary.certificate.review_depth, summary.certificate.why, summary.thresholds)
    screen.finish(_next_step(summary, result.out), _cautions(summary, result.out), _files(summary, result.out))


def _show_gains(screen: Screen, summary: HardenSummary) -> None:
    pooled = summary.measured.mutants["pooled"].catch
    hardened = summary.measured.mutants["hardened"].catch
    if hardened.n:
        mutants = count(hardened.n, "wrong held-out mutant")
        screen.print(f"Of {mutants}: pooled {rate_text(pooled)}, hardened {rate_text(hardened)}")
    gain = summary.gain
    if gain.gone is not None and gain.apparent is not None:
        gone = percent(gain.gone) if gain.gone > 0 else "none"
        apparent = f"{gain.apparent * 100:.1f} points of catch"
        screen.print(f"One reference gains {apparent}; with the panel, {gone} of it is gone.")


def _count_questions(summary: HardenSummary) -> int:
    return summary.actions[Action.SET_ASIDE] + summary.inputs.disputed


def _cautions(summary: HardenSummary, out: Path) -> Iterator[str]:
    yield from data_screens.status_cautions(summary)
    yield from data_screens.note_cautions(summary, out)
    yield from data_screens.skip_cautions(summary)


def _files(summary: HardenSummary, out: Path) -> dict[object, str]:
    files: dict[object, str] = {out / SUITES: "one hardened suite for each task, with its status"}
    if any(summary.survivors.values()):
        survivors = {f"wrong {kind}": number for kind, number in summary.survivors.items() if number}
        listed = " and ".join(count(number, kind) for kind, number in survivors.items())
        files[out / SURVIVORS] = f"what still passes: {listed}"
    if _count_questions(summary):
        files[out / QUESTIONS] = f"{count(_count_questions(summary), 'input')} that the panel could not settle"
    if summary.suites:
        files[out / AUDITED] = "the audit of the suites that you gave"
    files[out / REPORT] = "the evidence, and figures by author"
    return files


def _next_step(summary: HardenSummary, out: Path) -> str:
    step = data_screens.step_if_mostly_unproven(summary, out)
    if step:
        return step
    if _count_questions(summary):
        return f"settle the inputs in {out / QUESTIONS} by correcting the test or the program, and run again."
    if any(summary.survivors.values()):
        return f"read {out / SURVIVORS} to see what the hardened suites still miss."
    return data_screens.step_if_nothing_is_open(summary, out)
