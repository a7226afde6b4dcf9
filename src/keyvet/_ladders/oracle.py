"""A ladder at work. It exists only once the ladder has judged its known candidates rightly."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from keyvet._errors import InputError
from keyvet._ladders.advice import Advice, counted
from keyvet._ladders.attempt import Attempt
from keyvet._ladders.candidates import Candidate, Editable
from keyvet._ladders.fingerprint import file_of, fingerprint
from keyvet._ladders.judgement import FAIL, PASS, READING, Climb, Judgement, Step, abridged
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.patches import Unfit
from keyvet._ladders.rungs import FunctionRung, Rung
from keyvet._ladders.workspace import Workspace
from keyvet._propose.secrets import without_secrets
from keyvet._read.records import Row
from keyvet._run.commands import COMMAND_LIMITS, Commands
from keyvet._run.limits import Limits
from keyvet._run.sandbox import Sandbox, layers_named

# A whole project may be built.
SETUP_LIMITS = replace(COMMAND_LIMITS, cpu_seconds=600, wall_seconds=3600, memory_mb=8192, scratch_mb=2048)
MOST_QUOTED = 1500
_TAMPERED = "was changed while this rung ran, and it is not editable"


class _Known(NamedTuple):
    name: str
    candidate: Candidate
    verdict: str
    # Where it must fall.
    rung: str | None = None


class Oracle:
    """Judges one candidate at a time. `digest` changes when anything that the ladder is made of does."""

    def __init__(self, ladder: Ladder, *, isolation: str = "auto") -> None:
        self.ladder = ladder
        self._layers = layers_named(isolation)
        self.isolation = self._layers.isolation.value
        self._sandboxes: dict[Limits, Sandbox] = {}
        self._stack = ExitStack()
        try:
            tools = [Path(tool).resolve() for tool in ladder.tools]
            self._commands = self._stack.enter_context(closing(Commands(self._layers, tools)))
            self._workspace = self._set_up()
            self.digest = self._try_on_known()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def judge(self, candidate: Candidate, *, advice: Advice | None = None) -> Climb:
        """It passes only if every rung does. `advice` is kept with the result, and no rung sees it."""
        return replace(self._climb(candidate), advice=advice)

    def _changes(self, candidate: Candidate) -> dict[str, bytes] | None:
        try:
            return self._workspace.editable.changes_in(candidate)
        except Unfit:
            return None

    def _editable_files(self) -> dict[str, bytes]:
        editable = self._workspace.editable
        return {name: editable.original(name) for name in self._workspace.names if name in editable}

    def _processes(self) -> int:
        return self._commands.started + sum(sandbox.children_started for sandbox in self._sandboxes.values())

    def _climb(self, candidate: Candidate) -> Climb:
        started = time.monotonic()
        try:
            changes = self._workspace.editable.changes_in(candidate)
            attempt = self._workspace.lay_out(changes)
        except Unfit as why:
            return Climb((_step(READING, Judgement(FAIL, str(why)), started),))
        steps, signatures = [_step(READING, Judgement(PASS), started)], []
        for rung in self.ladder.rungs:
            started = time.monotonic()
            judgement = self._judgement(rung, attempt)
            steps.append(_step(rung.name, judgement, started))
            signatures += [abridged(without_secrets(judgement.signature))] if judgement.signature else []
            if judgement.verdict != PASS:
                break
        return Climb(tuple(steps), self._workspace.diff(changes), "; ".join(signatures) or None)

    def _judgement(self, rung: Rung, attempt: Attempt) -> Judgement:
        judgement = rung._judge(attempt, self._sandbox)
        if name := self._workspace.tampered_with():
            return Judgement(FAIL, f"{name} {_TAMPERED}")
        return judgement

    def _sandbox(self, limits: Limits) -> Sandbox:
        if limits not in self._sandboxes:
            self._sandboxes[limits] = self._stack.enter_context(Sandbox(self._layers, limits))
        return self._sandboxes[limits]

    def _set_up(self) -> Workspace:
        ladder = self.ladder
        source, tests = (None if place is None else Path(place).resolve() for place in (ladder.source, ladder.tests))
        private = {Path(place).resolve() for place in ladder.private}
        known = {Path(k.candidate).resolve() for k in self._known() if isinstance(k.candidate, os.PathLike)}
        editable = Editable(ladder.editable, source or Path())
        # The source's own file, as it stands, may be a known candidate.
        private |= {
            path for path in known if not (source and path.is_file() and os.path.relpath(path, source) in editable)
        }
        files = (file_of(rung.function) for rung in ladder.rungs if isinstance(rung, FunctionRung))
        private |= set(filter(None, files))
        workspace = Workspace(self._commands, source, tests, ladder.editable, private)
        if source and tests and tests.is_relative_to(source):
            inside = (name for name in workspace.names if (source / name).is_relative_to(tests))
            if exposed := next((name for name in inside if name in workspace.editable), None):
                raise InputError(f"{exposed} is one of the ladder's tests, so it must not be editable")
        if ladder.setup or ladder.keep:
            attempt = workspace.lay_out({})
            for command in ladder.setup:
                if not (ran := attempt.run(command, limits=SETUP_LIMITS)).ok:
                    output = abridged((ran.stdout + ran.stderr).decode(errors="replace"), MOST_QUOTED)
                    raise InputError(f"the ladder's setup failed: {command[0]} {ran.ending}\n{output}")
            workspace.keep_as_base(ladder.keep)
        return workspace

    def _known(self) -> Iterator[_Known]:
        groups = [("known_good", self.ladder.known_good, PASS, None), ("known_bad", self.ladder.known_bad, FAIL, None)]
        for field, candidates, verdict, rung in (
            *groups,
            *(("rejects", r.rejects, FAIL, r.name) for r in self.ladder.rungs),
        ):
            for at, candidate in enumerate(candidates):
                name = os.fspath(candidate) if isinstance(candidate, os.PathLike) else f"{field}[{at}]"
                yield _Known(name, candidate, verdict, rung)

    def _try_on_known(self) -> str:
        """Gives the ladder's digest."""
        ladder, contents = self.ladder, list[Mapping[str, bytes] | None]()
        has_fallen = False
        for known in self._known():
            climb = self._climb(known.candidate)
            if climb.verdict != known.verdict or (known.rung and climb.fell_at != known.rung):
                raise InputError(_misjudged(ladder, known, climb))
            has_fallen |= climb.fell_at not in (None, READING)
            contents.append(self._changes(known.candidate))
        if not has_fallen:
            raise InputError(f"no known-bad candidate reaches a rung of {ladder.name!r}: {climb.steps[-1].evidence}")
        rungs = [replace(rung, rejects=()) for rung in ladder.rungs]
        parts = (ladder.owner, ladder.editable, ladder.setup, ladder.keep, [*map(str, ladder.tools)], rungs, contents)
        return hashlib.sha256(f"{self._workspace.digest} {fingerprint(parts)}".encode()).hexdigest()


def count_advice(climbs: Iterable[Climb]) -> Row:
    """How often the advice on these candidates was for or against, by the oracle's verdict, and how often it agreed."""
    return counted((climb.verdict, climb.advice) for climb in climbs if climb.advice is not None)


def _step(rung: str, judgement: Judgement, started: float) -> Step:
    """The source may hold a key, as in a .env file, and a function has the environment."""
    return Step(
        rung, judgement.verdict, abridged(without_secrets(judgement.evidence)), round(time.monotonic() - started, 4)
    )


def _misjudged(ladder: Ladder, known: _Known, climb: Climb) -> str:
    last = climb.steps[-1]
    wanted = "pass" if known.verdict == PASS else f"fail at {known.rung!r}" if known.rung else "fail"
    got = "passed every rung" if climb.verdict == PASS else f"got {last.verdict!r} at {last.rung!r}"
    evidence = "" if climb.verdict == PASS else f"\n{abridged(last.evidence, MOST_QUOTED)}".rstrip()
    if known.verdict == PASS and last.evidence.endswith(_TAMPERED):
        evidence += "\nIf it is left from an earlier build, remove it or list it in `private`."
    refusal = f"the ladder {ladder.name!r} misjudges a known candidate, so it will not run (owner: {ladder.owner})"
    return f"{refusal}: {known.name} should {wanted}, but {got}{evidence}"
