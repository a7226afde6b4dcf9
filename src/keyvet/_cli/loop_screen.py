"""What a person sees of `keyvet loop`."""

import sys
import time
from collections.abc import Callable

from rich.console import Console
from rich.table import Table

from keyvet import Result
from keyvet._cli.screens import LOG_SECONDS, _console, _count, _counts, _pairs, _rate
from keyvet._core.tasks import Row
from keyvet._ladders.loop.history import ATTEMPTS, EARLIER
from keyvet._reporting.text import plain_text

MAX_DIFFS, MAX_DIFF_LINES = 5, 40
EXITS = {
    "accepted": "it has as many as were asked for",
    "stalled": "nothing new came within --patience",
    "proposals": "the proposer had no more",
    **{name: f"the budget of {name} was spent" for name in ("calls", "tokens", "seconds")},
}


def progress(quiet: bool) -> Callable[[int, int], None]:
    """A line now and then, since a loop is left alone and its end is not known."""
    last = time.monotonic()

    def log(attempts: int, accepted: int) -> None:
        nonlocal last
        if not quiet and time.monotonic() - last >= LOG_SECONDS:
            last = time.monotonic()
            print(f"{_count(attempts, 'attempt')}, {accepted:,} accepted", file=sys.stderr)

    return log


def show(result: Result) -> None:
    console, summary = _console(), result.summary
    ladder, accepted = summary["ladder"], summary["accepted"]
    title = f"{len(accepted):,} accepted" if accepted else "Unproven: nothing accepted"
    where = f"the ladder {ladder['name']!r} (owner: {ladder['owner']})"
    console.print(plain_text(f"{title} in {_count(summary['attempts'], 'attempt')} at {where}"), style="bold")
    lines = {
        "Ended": EXITS[summary["exit"]],
        "Attempts": _counts(summary["outcomes"]),
        "Spent": _spent(summary["spent"]),
    }
    lines |= {"Advice": _advice(summary["advice"])} if summary["advice"] else {}
    _pairs(console, **lines, Changed=_changed(result), Run=f"isolation {summary['isolation']}")
    console.print()
    console.print(_funnel(summary["funnel"]), soft_wrap=False)
    for each in accepted[:MAX_DIFFS]:
        _diff(console, result, each)
    if len(accepted) > MAX_DIFFS:
        console.print(f"\nAnd {len(accepted) - MAX_DIFFS:,} more beside those.")
    if accepted:
        console.print(
            "\nNobody has read these changes yet. They passed the ladder, which shows only what its rungs check."
        )
    else:
        console.print("\nThat does not show that there is nothing to find.")
    console.print(f"Every attempt, with its evidence: {result.out / ATTEMPTS}")


def _funnel(rungs: list[Row]) -> Table:
    table = Table("Rung", box=None, pad_edge=False)
    columns = {"Reached": "reached", "Failed": "fail", "Inconclusive": "inconclusive", "Tokens lost": "tokens_lost"}
    for heading in (*columns, "Seconds"):
        table.add_column(heading, justify="right")
    for rung in rungs:
        table.add_row(
            plain_text(rung["rung"]), *(f"{rung[name]:,}" for name in columns.values()), f"{rung['seconds']:.1f}"
        )
    return table


def _diff(console: Console, result: Result, accepted: Row) -> None:
    path = result.out / accepted["diff"]
    merged = f" (and {accepted['merged']:,} more with its signature)" if accepted["merged"] else ""
    console.print(f"\n{path}{merged}", style="bold")
    lines = path.read_bytes().decode(errors="backslashreplace").replace("\r\n", "\n").split("\n")[1:-1]
    for line in lines[:MAX_DIFF_LINES]:
        console.print(plain_text(line[:200].expandtabs()), style={"+": "green", "-": "red"}.get(line[:1]))
    if len(lines) > MAX_DIFF_LINES:
        console.print("...")


def _spent(spent: Row) -> str:
    recorded = spent["calls"] - spent["new_calls"]
    calls = _count(spent["calls"], "call") + (f" ({recorded:,} from this folder's record)" if recorded > 0 else "")
    tokens = "about " * spent["tokens_are_estimated"] + _count(spent["tokens"], "token")
    return f"{calls}, {tokens}, {spent['seconds']:.1f} s"


def _advice(advice: Row) -> str:
    rate, table = advice["agreement"], advice["by_verdict"]
    agreed = f"agreed with the ladder on {rate['k']} of {rate['n']}, {_rate(rate)}" if rate["n"] else "gave no opinion"
    unclear = sum(row["unclear"] for row in table.values())
    wrong = f"against {table['pass']['reject']} that passed, for {table['fail']['accept']} that failed"
    return f"{agreed}; {wrong}, {unclear} unclear"


def _changed(result: Result) -> str:
    if (changed := result.summary["changed"]) is None:
        return "this is the folder's first run"
    if not (names := [name for name, differs in changed.items() if differs]):
        return "nothing since the last run"
    earlier = f"; earlier runs are in {result.out / EARLIER}" if result.summary["run"] > 1 else ""
    return f"the {' and the '.join(names)}, since the last run{earlier}"
