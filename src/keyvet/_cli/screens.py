"""What a person sees: progress, then one screen that ends with what to do next."""

import dataclasses
import io
import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table

from keyvet import Options, Result
from keyvet._audit.results import CHANGES, QUESTIONS
from keyvet._audit.rollout_results import GROUPS
from keyvet._core.rates import NOT_MEASURED, percent
from keyvet._core.tasks import Row
from keyvet._demo.command import INPUTS
from keyvet._grading.command import VERDICTS
from keyvet._hardening.ledger import SURVIVORS
from keyvet._hardening.mutation import MutantStatus
from keyvet._reporting.certificate import AUDITED, PANELS, SUITES
from keyvet._reporting.folder import SUMMARY
from keyvet._reporting.html import REPORT
from keyvet._reporting.html.words import FAULTS, on_rollouts
from keyvet._reporting.text import plain_text

# Where there is no terminal to redraw, progress is a line this often.
LOG_SECONDS = 10
# One change can move hundreds of figures; --json has them all.
MAX_DRIFT_OF_A_KIND = 8
MAX_NAMED_TASKS = 3


class _Screen(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with 1, which here means a missed threshold


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return _Screen(markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(verb: str, options: Options, quiet: bool) -> Iterator[Options]:
    """Gives the options with progress switched on. It goes to standard error."""
    if quiet:
        yield options
    elif sys.stderr.isatty():
        columns = (TextColumn(verb), BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(verb, total=None)
            yield dataclasses.replace(
                options, progress=lambda done, total: bar.update(task, completed=done, total=total)
            )
    else:
        last = time.monotonic()

        def log(done: int, total: int) -> None:
            nonlocal last
            if done and time.monotonic() - last >= LOG_SECONDS:
                last = time.monotonic()
                print(f"{verb}: {percent(done / total)}", file=sys.stderr)

        yield dataclasses.replace(options, progress=log)


def show_grade(result: Result) -> None:
    console, summary = _console(), result.summary
    console.print(
        f"Graded {_count(summary['programs'], 'program')} on {_count(summary['suites'], 'suite')}", style="bold"
    )
    _pairs(console, Verdicts=_counts(summary["verdicts"]), Reasons=_counts(summary["reasons"]), Run=_how(result))
    for k, rate in (summary["pass_at_k"] or {}).items():
        over = f" over {_count(rate['n'], 'task')}" if rate["n"] else ""
        console.print(f"pass@{k}: {_rate(rate)}{over}", style="bold")
    steps = [f"Each verdict, with its first failing case: {result.out / VERDICTS}"]
    if count := summary["tasks_without_programs"]:
        steps.append(f"{_count(count, 'task')} had no program and went ungraded.")
    if count := summary["programs_without_suites"]:
        steps.append(f"{_count(count, 'program')} had no suite and went ungraded.")
    _next(console, summary, [*steps, *_key_faults(summary)])


def _key_faults(summary: Row) -> Iterator[str]:
    if missing := summary["missing_libraries"]:
        tasks = list(dict.fromkeys(task for each in missing.values() for task in each))
        yield f"A library is missing for {_tasks(tasks)}. Check the names, then: pip install {' '.join(missing)}"
    if (tasks := summary["tasks_needing_shared_process"]) and not summary["shared_process"]:
        yield f"Only --shared-process can judge a suite of {_tasks(tasks)}. Use it if nobody is trying to cheat."
    if tasks := summary["tasks_whose_reference_fails"]:
        yield f"The reference fails a suite of {_tasks(tasks)}, so right programs may fail too. Run keyvet audit."
    if tasks := summary["tasks_passed_by_an_empty_reply"]:
        yield f"An empty reply passes {_tasks(tasks)}. The prompt may hold the answer."
    if summary["reasons"].get("unsupported"):
        yield "Where a suite is unsupported, the `detail` field says what it needs."


def _tasks(ids: Sequence[object]) -> str:
    named = ", ".join(plain_text(str(each)) for each in ids[:MAX_NAMED_TASKS])
    return f"{_count(len(ids), 'task')} ({named}{', ...' if len(ids) > MAX_NAMED_TASKS else ''})"


def show_audit(result: Result) -> None:
    console, summary = _console(), result.summary
    console.print(f"Audited {_count(summary['suites'], 'suite')} of {_count(summary['tasks'], 'task')}", style="bold")
    _pairs(console, Suites=_counts(summary["statuses"]), Cases=_counts(summary["diagnoses"]), Run=_how(result))
    _treatments(console, summary)
    _assessment(console, summary["certificate"], summary["thresholds"])
    if "rollouts" in summary:
        _rollouts(console, summary["rollouts"])
    _next(console, summary, list(_audit_steps(result)))


def show_harden(result: Result) -> None:
    console, summary = _console(), result.summary
    console.print(
        f"Hardened {_count(summary['tasks'], 'task')} from {_count(summary['suites'], 'suite')}", style="bold"
    )
    fates = _counts({fate: summary["mutants"][fate] for fate in MutantStatus})
    _pairs(
        console, Suites=_counts(summary["statuses"]), Cases=_counts(summary["cases"]), Mutants=fates, Run=_how(result)
    )
    _treatments(console, summary)
    pooled, hardened = (rates["catch"] for rates in summary["measured"]["mutants"].values())
    if hardened["n"]:
        console.print(
            f"Of {hardened['n']:,} wrong held-out mutants: pooled {_rate(pooled)}, hardened {_rate(hardened)}"
        )
    if (gain := summary["gain"])["gone"] is not None:
        gone = f"{percent(gain['gone'])} of it is gone" if gain["gone"] > 0 else "none of it is gone"
        console.print(f"One reference gains {gain['apparent'] * 100:.1f} points of catch; with the panel, {gone}.")
    _assessment(console, summary["certificate"], summary["thresholds"])
    _next(console, summary, list(_harden_steps(result)))


def show_demo(result: Result) -> None:
    console = _console()
    with (result.out / SUITES).open(encoding="utf-8") as lines:
        first = json.loads(next(lines))
    console.print("One of the example's suites, repaired", style="bold")
    for line in first["diff"].splitlines()[3:]:
        console.print(f"  {line}", style={"-": "red", "+": "green"}.get(line[:1]))
    console.print()
    show_audit(result)
    console.print(
        plain_text(f"  For your own data, copy the layout of {result.out / INPUTS}; see `keyvet audit --help`.")
    )


def show_verify(result: Result) -> None:
    console, summary = _console(), result.summary
    pool, where = summary["pool"], plain_text(result.out)
    if summary["drift"]:
        console.print(f"{where} has DRIFTED from its certificate", style="bold red")
        for line in _drift(summary["drift"]):
            console.print(f"  {plain_text(line)}")
    else:
        again = "" if pool else f", and the {summary['verified_command']} gave the same when run again"
        console.print(f"{where} is verified: the digests match{again}", style="bold green")
    for note in summary["notes"]:
        console.print(f"Note: {plain_text(note)}. That alone is no drift.", style="yellow")
    if summary["figures"] is None:
        console.print("Nothing was measured.")
        return
    rows = {"overall": summary["figures"]}
    if pool:
        console.print(
            f"\nOn new programs ({pool['correct']:,} correct and {pool['wrong']:,} wrong), with 95% intervals",
            style="bold",
        )
        for kind in ("program", "suite"):
            authors = pool[f"by_{kind}_author"]
            rows |= {f"{kind}s by {plain_text(author)}": authors[author] for author in authors if len(authors) > 1}
    else:
        console.print("\nOn held-out programs, run again, with 95% intervals", style="bold")
    catch = "catch of mutants" if summary["bounds"]["catch_on"] == "mutants" else "catch"
    table = Table("", "false rejection", catch, box=None, pad_edge=False, header_style="dim")
    for name, rates in rows.items():
        table.add_row(name, _rate(rates["false_rejection"]), _rate(rates["catch"]))
    console.print(table, soft_wrap=False)
    if pool:
        console.print(f"Programs left out: {_counts(pool['left_out']).replace('_', ' ')}")
        if count := pool["pairs_without_verdict"]:
            console.print(f"{_count(count, 'pair')} had no verdict.")
        if count := len(pool["rejected"]):
            console.print(f"--json lists the {_count(count, 'false rejection')}, with the failing cases.")
    _assessment(console, summary, summary["thresholds"])


def show_doctor(report: dict[str, Any]) -> None:
    console = _console()
    user = "root" if report["root"] else "an ordinary user"
    console.print(f"keyvet {report['keyvet']}, Python {report['python']}, {report['system']}, as {user}", style="bold")
    for name, layer in report["layers"].items():
        line = f"  {name:<11} {'works' if layer['works'] else 'no':<6} {plain_text(layer['detail'])}"
        console.print(line, style=None if layer["works"] else "yellow")
    if report["isolation"]:
        console.print(f"Runs will be isolated with: {report['isolation']}", style="green")
    else:
        console.print(
            "keyvet will refuse to run here. `--isolation none` runs code unconfined, if you trust it.", style="red"
        )


def _treatments(console: Console, summary: Row) -> None:
    """The last treatment is the one whose suites were written."""
    split, treatments = summary["split"], summary["measured"]["overall"]
    held_out = f"{split['held_out_correct']:,} correct and {split['held_out_wrong']:,} wrong"
    console.print(f"\nOn held-out programs ({held_out}), with 95% intervals", style="bold")
    table = Table("", "yield", "false rejection", "catch", box=None, pad_edge=False, header_style="dim")
    for left, (name, rates) in enumerate(treatments.items(), 1 - len(treatments)):
        table.add_row(name.replace("_", " "), *map(_rate, rates.values()), style=None if left else "bold")
    console.print(table, soft_wrap=False)


def _rollouts(console: Console, figures: Row) -> None:
    read = f"{_count(figures['rollouts'], 'rollout')} in {_count(figures['groups'], 'group')}"
    console.print(f"\nOn {read}, for each pair of a group and a suite, the original key", style="bold")
    table = Table.grid(padding=(0, 2))
    for name, fault in FAULTS.items():
        rate = figures["original_key"][name]
        table.add_row(fault, f"{rate['k']:,} of {rate['n']:,}" if rate["n"] else "", _rate(rate))
    console.print(table, soft_wrap=False)
    for line in on_rollouts(figures):
        console.print(line)


def _uses(result: Result) -> Iterator[str]:
    statuses, suites = result.summary["statuses"], result.out / SUITES
    if usable := statuses["vetted"] + statuses["provisional"]:
        yield f"Use the {_count(usable, 'vetted or provisional suite')} in {suites}."
    if count := statuses["consensus"]:
        yield f"Use the {_count(count, 'consensus suite')} in {suites} with care: no trusted program backs them."


def _harden_steps(result: Result) -> Iterator[str]:
    summary, out = result.summary, result.out
    yield from _uses(result)
    if count := sum(summary["survivors"].values()):
        yield f"See the {_count(count, 'wrong program or mutant')} that still pass, in {out / SURVIVORS}."
    if count := summary["actions"]["set_aside"] + summary["inputs"]["disputed"]:
        yield f"Settle {_count(count, 'input')} that the panel could not, in {out / QUESTIONS}."
    yield from _shortfalls(result)
    if summary["suites"]:
        yield f"The audit of the suites that you gave is in {out / AUDITED}."
    yield _report_step(result)


def _report_step(result: Result) -> str:
    return f"Open {result.out / REPORT} for the evidence, and figures by author."


def _shortfalls(result: Result) -> Iterator[str]:
    summary = result.summary
    statuses, split = summary["statuses"], summary["split"]
    if count := statuses["weak"] + statuses["unusable"]:
        yield f"Write new cases for {_count(count, 'weak or unusable suite')}."
    if count := statuses["unproven"] + statuses["provisional"]:
        yield f"See `why` on {_count(count, 'unproven or provisional suite')}; more correct programs may help."
    if statuses["unproven"] and split["unlabelled"] and not summary["settings"]["consensus"]:
        yield "With --consensus, unlabelled programs that agree can stand in for trusted ones."
    if count := summary["tasks_with_notes"]:
        yield f"Check the notes on {_count(count, 'task')} in {result.out / PANELS}."
    if not (split["held_out_correct"] and split["held_out_wrong"]):
        yield "To measure more, label more programs: about half of those beyond the panel of 3 are held out."


def _audit_steps(result: Result) -> Iterator[str]:
    summary, out = result.summary, result.out
    yield from _uses(result)
    if summary["changed_suites"]:
        yield f"Read the changes to {_count(summary['changed_suites'], 'suite')} in {out / CHANGES}."
        yield f"The input with its proven faults repaired, in its own layout, is {out / summary['data']}."
    if count := summary["actions"]["set_aside"]:
        yield f"Settle {_count(count, 'case')} that the panel could not, in {out / QUESTIONS}."
        if summary["statuses"]["provisional"] and not summary["settings"]["trust_reference"]:
            yield "One reference overrules no test. Give more programs, or --trust-reference if it is surely right."
    if count := summary["cases_with_stale_text"]:
        yield f"Reword what a repair made false in {_count(count, 'case')}; see `stale`."
    if count := summary["suites_with_unstated_names"]:
        yield f"Check {_count(count, 'suite')} for names that the task never gives; see `unstated_names`."
    if "rollouts" in summary:
        yield f"See each group of rollouts, and whom each suite paid or refused wrongly, in {out / GROUPS}."
    yield from _shortfalls(result)
    yield _report_step(result)


def _assessment(console: Console, review: Row, thresholds: list[Row]) -> None:
    console.print(f"Review depth {review['review_depth']}: {review['why']}", style="bold")
    for threshold in thresholds:
        console.print(_threshold(threshold), style="green" if threshold["met"] else "bold red")


def _drift(drift: list[Row]) -> Iterator[str]:
    for kind in dict.fromkeys(each["kind"] for each in drift):
        alike = [each for each in drift if each["kind"] == kind]
        yield from (f"{kind:<7}{each['name']}: {each['detail']}" for each in alike[:MAX_DRIFT_OF_A_KIND])
        if more := len(alike[MAX_DRIFT_OF_A_KIND:]):
            yield f"{kind:<7}and {more:,} more, which --json lists"


def _next(console: Console, summary: Row, steps: list[str]) -> None:
    if summary["skipped_rows"]:
        steps.append(f"{_count(len(summary['skipped_rows']), 'bad row')} skipped, and listed in {SUMMARY}.")
    if skipped := summary["skipped_programs"]:
        steps.append(f"{_count(sum(skipped.values()), 'program')} in the tasks' rows skipped: {_counts(skipped)}.")
    for note in summary["notes"]:
        console.print(f"\nNote: {plain_text(note)}.", style="yellow")
    console.print("\nNext", style="bold")
    for step in steps:
        console.print(f"  {plain_text(step)}")


def _pairs(console: Console, **lines: str) -> None:
    table = Table.grid(padding=(0, 2))
    for name, text in lines.items():
        table.add_row(name, text)
    console.print(table, soft_wrap=False)


def _how(result: Result) -> str:
    summary = result.summary
    shared = f"; {summary['shared_process']:,} with a shared process" if summary["shared_process"] else ""
    work = f"{result.processes:,} sandboxed processes" if result.processes else "nothing to run: all was stored"
    return f"isolation {summary['isolation']}; {work}{shared}"


def _threshold(threshold: Row) -> str:
    flag, worse = f"--{threshold['name'].replace('_', '-')} {threshold['limit']:g}", threshold["worse_end"]
    found = NOT_MEASURED if worse is None else f"the interval reaches {percent(worse)}"
    return f"{flag}: {'met' if threshold['met'] else 'MISSED'}; {found}"


def _rate(rate: Row) -> str:
    if rate["rate"] is None:
        return NOT_MEASURED
    return f"{percent(rate['rate'])} ({percent(rate['low']).rstrip('%')}-{percent(rate['high']).rstrip('%')})"


def _counts(counts: dict[str, int]) -> str:
    return (
        ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items(), key=lambda item: -item[1]) if count)
        or "none"
    )


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
