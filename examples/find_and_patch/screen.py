"""What a person sees. Everything here is read from the loops' own records."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from finding import INPUT, Finding, attempts_in
from prepared import PREPARED

from keyvet import Result
from keyvet.proposers import Proposer

MAX_SHOWN = 110


def inert(text: str) -> str:
    """A target's output or a model's patch must not be able to steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def say(text: str = "") -> None:
    print(inert(text), flush=True)


def heading(text: str) -> None:
    say(f"\n== {text}")


def name_of(proposer: Proposer) -> str:
    if model := proposer.identity.get("model"):
        return f"the model {model}"
    return "a prepared list, standing in for a model" if proposer.identity["kind"] == PREPARED else "a seeded fuzzer"


def search(result: Result, findings: Sequence[Finding]) -> None:
    accepted = {each["signature"]: each for each in result.summary["accepted"]}
    for found in findings:
        row = accepted[found.signature]
        say(f"{found.signature}: input {row['attempt']}, and {row['merged']} more merged with it")
        say(f"  {result.out / row['files'] / INPUT}")
    if not findings:
        say(f"Unproven: none of {result.summary['attempts']} inputs is a finding. That does not show that it is safe.")
    if advice := result.summary["advice"]:
        who = "The prepared adviser" if result.summary["adviser"].get("kind") == PREPARED else "The adviser"
        confirmed, agreed = advice["by_verdict"]["pass"], advice["agreement"]
        say(f"{who} called {confirmed['reject']} of the {sum(confirmed.values())} confirmed crashes false.")
        say(f"It agreed with the oracle on {agreed['k']} of {agreed['n']} inputs. Advice is recorded, and has no say.")


def repair(result: Result, prepared_names: Sequence[str]) -> None:
    for row in attempts_in(result):
        name = f"prepared {prepared_names[row['attempt'] - 1]}" if prepared_names else f"patch {row['attempt']}"
        if row["fell_at"] is None:
            say(f"{name}: accepted")
            continue
        lines = row["steps"][-1]["evidence"].splitlines() or [""]
        why = next((line for line in lines if "error: " in line), lines[0])
        say(f"{name}: {'fell' if row['verdict'] == 'fail' else 'inconclusive'} at '{row['fell_at']}'")
        say(f"  {why[:MAX_SHOWN]}")
    if not result.summary["accepted"]:
        say("Unproven: no patch was accepted.")


def ending(search: Result, repairs: Sequence[Result], out: Path) -> None:
    heading("Funnels")
    for result in (search, *repairs):
        _funnel(result)
    diffs = [(result, result.out / each["diff"]) for result in repairs for each in result.summary["accepted"]]
    if diffs:
        heading("Accepted diffs, unread. Each is against the original, and passed only what the rungs check")
    for result, path in diffs:
        say(f"{path}{' (prepared)' * (result.summary['proposer'].get('kind') == PREPARED)}")
        say(indent(path.read_text(encoding="utf-8"), "  "))
    say(f"Every attempt and its evidence is under {out}. No source file was changed.")


def _funnel(result: Result) -> None:
    summary = result.summary
    if summary["changed"] is None:
        history = "first run"
    else:
        changed = " and ".join(name for name, differs in summary["changed"].items() if differs)
        history = f"{changed or 'nothing'} changed since the last run"
    spent = summary["spent"]
    proposals = f"{spent['calls']} proposal{'s' * (spent['calls'] != 1)}"
    say(f"{summary['ladder']['name']}: {proposals}, {spent['new_calls']} of them new; {history}")
    say(f"  {'rung':<28}{'reached':>8}{'failed':>8}{'inconclusive':>14}{'seconds':>9}")
    for row in summary["funnel"]:
        say(f"  {row['rung']:<28}{row['reached']:>8}{row['fail']:>8}{row['inconclusive']:>14}{row['seconds']:>9.1f}")
    say()
