"""The ladder for inputs: one is a finding only if it crashes three fresh runs in the same way."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import canary
from sanitizer import Binary
from target import Target

from keyvet import Result
from keyvet.ladders import Attempt, FunctionRung, Judgement, Ladder

INPUT, ORIGINAL, CANARY = "candidate.input", "keyvet-original", "keyvet-canary"
RUNS = 3
TASK = "Write an input on which this program of ours has a memory error that AddressSanitizer reports."
MAX_CODE_SHOWN, MAX_INPUT_SHOWN, MAX_EXAMPLES = 100_000, 1000, 3


@dataclass(frozen=True)
class Finding:
    signature: str
    data: bytes
    report: str

    @property
    def kind(self) -> str:
        return self.signature.partition(" ")[0]


@dataclass(frozen=True)
class Checks:
    target: Target
    key: bytes

    def crashes(self, attempt: Attempt) -> Judgement:
        """Most inputs do not, and this turns them away at the cost of one run."""
        binary, data = self._subject(attempt)
        if (crash := binary.crash_on(data)) is None:
            return Judgement("fail", "the program ran to its end, and AddressSanitizer reported nothing")
        return Judgement("pass" if crash.is_reported else "inconclusive", crash.evidence)

    def crashes_alike(self, attempt: Attempt) -> Judgement:
        binary, data = self._subject(attempt)
        first, *others = crashes = [binary.crash_on(data) for _ in range(RUNS)]
        if first and first.is_reported and all(each and each.signature == first.signature for each in others):
            return Judgement("pass", first.evidence, signature=first.signature)
        told = "; ".join(each.signature if each else "no crash" for each in crashes)
        return Judgement("fail", f"{RUNS} fresh runs gave: {told}")

    def _subject(self, attempt: Attempt) -> tuple[Binary, bytes]:
        data = attempt.changes[INPUT]
        if data.startswith(self.key):
            return Binary(attempt, canary.beside(self.target), CANARY), data.removeprefix(self.key)
        return Binary(attempt, self.target, ORIGINAL), data


def ladder(target: Target, benign: Path, key: bytes, **shared: Any) -> Ladder:
    """`shared` are the fields that both ladders have in common, such as the owner."""
    checks = Checks(target, key)
    # A path is named if the ladder misjudges it; but one with these endings would be applied as a diff.
    harmless = [data if name.endswith((".diff", ".patch")) else benign / name for name, data in target.benign.items()]
    return Ladder(
        name="find a crash",
        editable=[INPUT],
        tests=canary.FOLDER,
        setup=[target.build(ORIGINAL), canary.beside(target).build(CANARY)],
        keep=[ORIGINAL, CANARY],
        rungs=[
            FunctionRung("crashes", checks.crashes, rejects=[key + canary.BENIGN]),
            FunctionRung(f"crashes {RUNS} fresh runs alike", checks.crashes_alike),
        ],
        known_good=[key + canary.CRASHING],
        known_bad=harmless,
        **shared,
    )


def prompt(target: Target) -> str:
    code = "\n".join(f"/* {name} */\n{text.decode(errors='replace')}" for name, text in target.code.items())
    examples = [data[:MAX_INPUT_SHOWN].decode(errors="backslashreplace") for data in target.benign.values()]
    parts = [
        TASK,
        f"```c\n{code[:MAX_CODE_SHOWN]}\n```",
        *(f"It handles this input well:\n```\n{text}\n```" for text in examples[:MAX_EXAMPLES]),
        "For bytes that are not text, label your block hex.",
    ]
    return "\n\n".join(parts)


def attempts_in(result: Result) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (result.out / "attempts.jsonl").read_bytes().splitlines()]


def findings_in(result: Result) -> list[Finding]:
    """The loop has merged those with one signature, and kept the first."""
    reports = {row["attempt"]: row["steps"][-1]["evidence"] for row in attempts_in(result)}
    return [
        Finding(each["signature"], (result.out / each["files"] / INPUT).read_bytes(), reports[each["attempt"]])
        for each in result.summary["accepted"]
        if each["signature"] != canary.SIGNATURE
    ]
