"""The screen of `harden` for a data set."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from keyvet._cli import data_screens
from keyvet._cli.run_lines import run_text, skip_cautions
from keyvet._cli.screen import Screen, counts_text, rate_text, tasks_text
from keyvet._core.folder_names import PACKAGES
from keyvet._core.limits import in_bytes
from keyvet._core.rates import percent
from keyvet._core.tasks import Id
from keyvet._languages.python.runner.display import shorten
from keyvet._reporting.certified_summaries import HardenSummary
from keyvet._reporting.questions import QUESTIONS
from keyvet._reporting.rows import AUDITED, SUITES, HardenedSuite, read_rows
from keyvet._reporting.summary import Result
from keyvet._reporting.templates import REPORT
from keyvet._reporting.text import count, plain_text
from keyvet._reporting.text_files import BOUNDS, SURVIVORS

MAX_SUSPECTS = 5
MAX_SHOWN_CHARACTERS = 60


def show(result: Result) -> None:
    screen = Screen()
    summary = HardenSummary.from_dict(result.summary)
    mutants = summary.mutants
    by_status = {"caught": mutants.caught, "survived": mutants.survived, "undecided": mutants.undecided}
    gained = summary.tasks - sum(summary.gained_nothing.values())
    share = f"{gained:,} of " if summary.gained_nothing else ""
    screen.heading(f"Hardened {share}{count(summary.tasks, 'task')} from {count(summary.suites, 'suite')}")
    _show_suspects(screen, summary, result.out)
    screen.facts(
        {
            "Suites": counts_text(summary.statuses),
            "Cases": counts_text(summary.cases),
            **_added(summary),
            "Mutants": counts_text(by_status),
            "Run": run_text(summary.isolation, result.processes, summary.shared_process),
        }
    )
    data_screens.show_treatments(screen, summary)
    _show_gains(screen, summary)
    data_screens.show_assessment(screen, summary.certificate.review_depth, summary.certificate.why, summary.thresholds)
    screen.finish(_next_step(summary, result.out), _cautions(summary, result.out), _files(summary, result.out))


def _show_suspects(screen: Screen, summary: HardenSummary, out: Path) -> None:
    if not summary.suspects:
        return
    screen.print(f"{count(summary.suspects, 'reference')} {'is' if summary.suspects == 1 else 'are'} probably wrong:")
    suspects = ((row.task_id, row.suspect) for row in read_rows(out / SUITES, HardenedSuite) if row.suspect)
    for task_id, suspect in islice(suspects, MAX_SUSPECTS):
        did = shorten(suspect.panel[0].did, MAX_SHOWN_CHARACTERS)
        screen.print(
            plain_text(f"  {task_id}: on {shorten(suspect.input, MAX_SHOWN_CHARACTERS)} it {did}; {suspect.why}")
        )
    if summary.suspects > MAX_SUSPECTS:
        screen.print(f"  and {summary.suspects - MAX_SUSPECTS:,} more, in {out / QUESTIONS}")
    screen.print("")


def _added(summary: HardenSummary) -> dict[str, str]:
    if not summary.stdin:
        return {}
    added, megabytes = count(summary.stdin.added, "case"), summary.stdin.added_bytes / in_bytes(1)
    return {"Added": f"{added} for standard input, of which {summary.stdin.large:,} large, in {megabytes:,.1f} MB"}


def _show_gains(screen: Screen, summary: HardenSummary) -> None:
    if summary.stdin and summary.stdin.catch_of_slow.n:
        wrong, slow = rate_text(summary.stdin.catch_of_wrong), rate_text(summary.stdin.catch_of_slow)
        screen.print(f"Catch of programs that are wrong: {wrong}; of those that are only too slow: {slow}")
    pooled = summary.measured.mutants["pooled"].catch
    hardened = summary.measured.mutants["hardened"].catch
    if hardened.n:
        mutants = count(hardened.n, "wrong held-out mutant")
        screen.print(f"Of {mutants}: pooled {rate_text(pooled)}, hardened {rate_text(hardened)}")
    gain = summary.gain
    if gain.gone is not None and gain.apparent is not None:
        kept = f"{percent(gain.gone)} of that is lost" if gain.gone > 0 else "all of that is kept"
        apparent = f"{gain.apparent * 100:.1f} points of catch"
        screen.print(f"One reference gains {apparent}; with the whole panel, {kept}.")


def _cautions(summary: HardenSummary, out: Path) -> Iterator[str]:
    yield from data_screens.status_cautions(summary)
    yield from _search_cautions(summary, out)
    yield from data_screens.note_cautions(summary, out)
    yield from skip_cautions(summary)
    yield from data_screens.copy_cautions(summary, "task")


def _search_cautions(summary: HardenSummary, out: Path) -> Iterator[str]:
    """Where a search fell short, with the tasks for each reason."""
    if not (summary.stdin or summary.gained_nothing):
        return
    tasks: defaultdict[str, list[Id]] = defaultdict(list)
    for row in read_rows(out / SUITES, HardenedSuite):
        if row.why_none:
            tasks[f"no new case, since {row.why_none}"].append(row.task_id)
        elif row.search:
            if not row.search.has_validator:
                tasks[
                    "there is no validator that a person wrote, so new inputs keep to the bounds that keyvet read"
                ].append(row.task_id)
            if row.search.ran_out:
                tasks["the search ran out of time, and kept what it had found"].append(row.task_id)
    for why, ids in tasks.items():
        yield f"For {tasks_text(ids)}: {why}."


def _files(summary: HardenSummary, out: Path) -> dict[object, str]:
    files: dict[object, str] = {out / SUITES: "one hardened suite for each task, with its status"}
    if summary.data != PACKAGES:
        files[out / summary.data] = "your input in its own layout, with the hardened suites in it"
    if summary.stdin:
        if summary.stdin.packages:
            files[out / PACKAGES] = "each package, with its new tests and its time limit stated"
        files[out / BOUNDS] = "the layout and the bounds that each task's new inputs keep to"
    if any(summary.survivors.values()):
        survivors = {f"wrong {kind}": number for kind, number in summary.survivors.items() if number}
        listed = " and ".join(count(number, kind) for kind, number in survivors.items())
        files[out / SURVIVORS] = f"what still passes: {listed}"
    if summary.questions:
        files[out / QUESTIONS] = f"{count(summary.questions, 'input')} that the panel could not settle"
    if summary.suites:
        files[out / AUDITED] = "the audit of the suites that you gave"
    files[out / REPORT] = "the evidence, and figures by author"
    return files


def _next_step(summary: HardenSummary, out: Path) -> str:
    step = data_screens.step_if_mostly_unproven(summary, out)
    if step:
        return step
    if summary.stdin and summary.stdin.may_need_checker:
        return f"give a checker to each task that {out / BOUNDS} says may need one, and run again."
    if summary.stdin and summary.stdin.without_validator:
        return f"check the bounds in {out / BOUNDS} against the statements, or give those tasks a validator."
    if summary.questions:
        return data_screens.step_to_settle(out)
    if any(summary.survivors.values()):
        return f"read {out / SURVIVORS} to see what the hardened suites still miss."
    return data_screens.step_if_nothing_is_open(summary, out)
