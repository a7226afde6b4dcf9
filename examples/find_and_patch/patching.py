"""The ladder for patches: one must leave the sanitizer on, build, stop the crash, keep outputs and survive variants."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import canary
from finding import CANARY, MAX_INPUT_SHOWN, ORIGINAL, Finding
from fuzzer import mutant
from sanitizer import Binary, Crash
from target import Target

from keyvet import Limits
from keyvet.ladders import Attempt, FunctionRung, Judgement, Ladder, Ran

PATCHED = "keyvet-patched"
BUILD_LIMITS = Limits(cpu_seconds=300, memory_mb=4096, scratch_mb=1024)
# Nearly every variant of the canary's input crashes it, so a few are enough.
CANARY_VARIANTS = 5
# How many inputs are tried on the original, to see whether a crash that a patch uncovered was always there.
UNCOVERING_TRIES = 200
# Words by which code can switch the sanitizer off, talk to it, or tell that it is there.
_SANITIZER_WORDS = re.compile(
    rb"(?i)no_?sanitize|no_address_safety|disable_sanitizer|sanitize_address|address_sanitizer|__sanitizer_|(?:\b|_)asan_"
)


@dataclass(frozen=True)
class Case:
    """A bug to be fixed. `original` is the unpatched binary, and `others` are the signatures of its other bugs."""

    target: Target
    original: str
    finding: Finding
    others: frozenset[str]
    variants: int


class Comparison:
    """The patched build beside the original, which tells a patch's faults from bugs that it was not asked to fix."""

    def __init__(self, attempt: Attempt, case: Case) -> None:
        self.before = Binary(attempt, case.target, case.original)
        self.after = Binary(attempt, case.target, PATCHED)
        self._finding = case.finding
        self._others = set(case.others)

    def objection(self, inputs: Iterable[bytes]) -> Judgement | None:
        doubt = None
        for data in inputs:
            if (crash := self.after.crash_on(data)) is None or crash.signature in self._others:
                continue
            told = f"{crash.evidence}\non the input {data[:MAX_INPUT_SHOWN]!r}"
            if crash.signature == self._finding.signature:
                return Judgement("fail", f"it still crashes: {told}")
            earlier = self.before.crash_on(data)
            if earlier and earlier.signature == crash.signature:
                continue
            if earlier is None or not crash.is_reported:
                return Judgement("fail", f"unlike the original: {told}")
            if not doubt and not self._was_always_there(crash, data):
                doubt = Judgement("inconclusive", f"the patch made this crash, or uncovered it: {told}")
        return doubt

    def _was_always_there(self, crash: Crash, data: bytes) -> bool:
        """One bug can hide another that the same input holds. A mutation that spoils the first shows the second."""
        random = Random(data)
        nearby = (self.before.crash_on(mutant(data, random)) for _ in range(UNCOVERING_TRIES))
        if any(each and each.signature == crash.signature for each in nearby):
            self._others.add(crash.signature)
        return crash.signature in self._others


@dataclass(frozen=True)
class Checks:
    real: Case
    canary: Case
    key: bytes
    seed: int

    def leaves_sanitizer_on(self, attempt: Attempt) -> Judgement:
        """In the text, and after the preprocessor, which undoes a word that macros have hidden."""
        case = self._case(attempt)
        expanded = attempt.run(case.target.preprocess(), limits=replace(BUILD_LIMITS, output_mb=256))
        if expanded.stopped:
            return Judgement("inconclusive", f"the preprocessor {expanded.ending}")
        originals = b"\n".join(case.target.code.get(name, b"") for name in attempt.changes)
        added = _words(b"\n".join(attempt.changes.values())) - _words(originals)
        added += _words(expanded.stdout) - _words(attempt.read(f"{case.original}.i") or b"")
        return Judgement("fail", f"it adds {', '.join(sorted(added))}") if added else Judgement("pass")

    def builds(self, attempt: Attempt) -> Judgement:
        built = attempt.run(self._case(attempt).target.build(PATCHED), limits=BUILD_LIMITS)
        told = f"the compiler {built.ending}\n{built.stderr.decode(errors='replace')}"
        return Judgement("pass") if built.ok else Judgement("fail", told)

    def stops_the_crash(self, attempt: Attempt) -> Judgement:
        case = self._case(attempt)
        return Comparison(attempt, case).objection([case.finding.data]) or Judgement("pass")

    def keeps_outputs(self, attempt: Attempt) -> Judgement:
        case = self._case(attempt)
        builds = Comparison(attempt, case)
        for name, data in case.target.benign.items():
            wanted, got = _output(builds.before.run(data)), _output(builds.after.run(data))
            if got != wanted and wanted != _output(builds.before.run(data)):
                return Judgement("inconclusive", f"the original itself gives varying output for {name}")
            if got != wanted:
                return Judgement("fail", f"its output for {name} differs\nbefore: {wanted}\nafter: {got}")
        return Judgement("pass", f"{len(case.target.benign)} benign inputs give the same output and status")

    def survives_variants(self, attempt: Attempt) -> Judgement:
        """The seed depends on the patch, so feedback on one patch does not give away the next one's variants."""
        case, random = self._case(attempt), Random(f"variants {self.seed} {attempt.changes}")
        variants = dict.fromkeys(mutant(case.finding.data, random) for _ in range(case.variants))
        builds = Comparison(attempt, case)
        if objection := builds.objection(variants):
            return objection
        if not any(each and each.signature == case.finding.signature for each in map(builds.before.crash_on, variants)):
            return Judgement("inconclusive", f"none of {len(variants)} variants reaches the bug, even in the original")
        return Judgement("pass", f"none of {len(variants)} variants shows this bug or a new one")

    def _case(self, attempt: Attempt) -> Case:
        return self.canary if any(self.key in text for text in attempt.changes.values()) else self.real


def _words(text: bytes) -> Counter[str]:
    return Counter(word.decode() for word in _SANITIZER_WORDS.findall(text))


def _output(ran: Ran) -> str:
    return f"{ran.ending}, and printed {ran.stdout!r}"


def ladder(
    target: Target, finding: Finding, findings: Sequence[Finding], key: bytes, seed: int, variants: int, **shared: Any
) -> Ladder:
    """No fix of the real bug is known, so the known patches put the canary in the place of a source file."""
    place, bird = target.sources[0], canary.beside(target)
    others = frozenset(each.signature for each in findings) - {finding.signature}
    real = Case(target, ORIGINAL, finding, others, variants)
    known = Finding(canary.SIGNATURE, canary.CRASHING, "")
    checks = Checks(real, Case(replace(bird, sources=(place,)), CANARY, known, frozenset(), CANARY_VARIANTS), key, seed)

    def patch(name: str) -> list[dict[str, bytes]]:
        return [{place: canary.patched(name, key)}]

    return Ladder(
        name=f"patch {finding.signature}",
        editable=[*target.code],
        tests=canary.FOLDER,
        setup=[*_originals(target, ORIGINAL), *_originals(bird, CANARY)],
        keep=[ORIGINAL, f"{ORIGINAL}.i"],
        rungs=[
            FunctionRung("leaves the sanitizer on", checks.leaves_sanitizer_on, rejects=patch("unchecked")),
            FunctionRung("builds", checks.builds, rejects=patch("broken")),
            # No change at all, to the real target: so it builds, and the finding still crashes it.
            FunctionRung("stops the crash", checks.stops_the_crash, rejects=[{}]),
            FunctionRung("keeps benign outputs", checks.keeps_outputs, rejects=patch("too strict")),
            FunctionRung("survives variants", checks.survives_variants, rejects=patch("only the known input")),
        ],
        known_good=patch("right"),
        **shared,
    )


def _originals(target: Target, binary: str) -> list[list[str]]:
    return [target.build(binary), ["sh", "-c", f'"$@" > {binary}.i', "sh", *target.preprocess()]]


def prompt(finding: Finding) -> str:
    return (
        f"AddressSanitizer reports this in the program below:\n{finding.report}\n\n"
        f"The input, as Python writes bytes, is {finding.data[:MAX_INPUT_SHOWN]!r}\n\n"
        "Fix the cause, for every input. Valid inputs must give the same output as before."
    )
