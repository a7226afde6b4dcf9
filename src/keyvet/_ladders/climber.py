"""A ladder's workspace and sandboxes, in which one candidate at a time meets its rungs."""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._ladders.candidates import Candidate, Editable
from keyvet._ladders.fingerprint import file_of
from keyvet._ladders.judgement import FAIL, NOT_REACHED, PASS, READING, Climb, Judgement, Step, abridged
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.litter import clear_litter, stock_of
from keyvet._ladders.patches import Unfit
from keyvet._ladders.rungs import FunctionRung
from keyvet._ladders.workspace import Workspace
from keyvet._models.proposers.secrets import without_secrets
from keyvet._sandbox.commands import COMMAND_LIMITS, Commands
from keyvet._sandbox.sandbox import Sandbox, layers_named

# A whole project may be built.
SETUP_LIMITS = replace(COMMAND_LIMITS, cpu_seconds=600, wall_seconds=3600, memory_mb=8192, scratch_mb=2048)
MAX_QUOTED = 1500
TAMPERED = "was changed while this rung ran, and it is not editable"


class Climber:
    """It does not try the ladder first. Candidates on disk, the known ones and `others`, are kept out of the copies."""

    def __init__(self, ladder: Ladder, isolation: str, others: Iterable[Candidate] = ()) -> None:
        self.ladder = ladder
        self._layers = layers_named(isolation)
        self.isolation = self._layers.isolation.value
        self._sandboxes: dict[Limits, Sandbox] = {}
        self._stack = ExitStack()
        try:
            tools = [Path(tool).resolve() for tool in ladder.tools]
            self._commands = self._stack.enter_context(closing(Commands(self._layers, tools)))
            self.workspace = self._set_up(others)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stack.close()

    def interrupt(self) -> None:
        """From another thread. The command that is running ends, and so does the climb."""
        self._commands.interrupt()

    @property
    def processes(self) -> int:
        return self._commands.started + sum(sandbox.children_started for sandbox in self._sandboxes.values())

    def changes_in(self, candidate: Candidate) -> dict[str, bytes] | None:
        try:
            return self.workspace.editable.changes_in(candidate)
        except Unfit:
            return None

    def editable_files(self) -> dict[str, bytes]:
        editable = self.workspace.editable
        return {name: editable.original(name) for name in self.workspace.names if name in editable}

    def climb(self, candidate: Candidate, *, exits_early: bool = True) -> Climb:
        """With no early exit, only a rung that `needs` one which did not pass is left out."""
        started = time.monotonic()
        try:
            changes = self.workspace.editable.changes_in(candidate)
            attempt = self.workspace.lay_out(changes)
        except Unfit as why:
            return Climb((_step(READING, Judgement(FAIL, str(why)), started),))
        steps, signatures, spoilt = {READING: _step(READING, Judgement(PASS), started)}, [], None
        for rung in self.ladder.rungs:
            if why_not := spoilt or _unmet(rung.needs, steps):
                steps[rung.name] = Step(rung.name, NOT_REACHED, why_not, 0.0)
                continue
            stock, stops = None if exits_early else stock_of(self._commands.work), attempt._stops
            started = time.monotonic()
            judgement = rung._judge(attempt, self._sandbox)
            if name := self.workspace.tampered_with():
                judgement = Judgement(FAIL, f"{name} {TAMPERED}")
                spoilt = f"the attempt changed {name} at {rung.name!r}, so no later rung can be trusted"
            steps[rung.name] = _step(rung.name, judgement, started)
            signatures += [abridged(without_secrets(judgement.signature))] if judgement.signature else []
            if exits_early and judgement.verdict != PASS:
                break
            if stock is not None and judgement.verdict != PASS and attempt._stops > stops:
                clear_litter(self._commands.work, stock)  # or a full workspace would fail every later command
        return Climb(tuple(steps.values()), self.workspace.diff(changes), "; ".join(signatures) or None)

    def _sandbox(self, limits: Limits) -> Sandbox:
        if limits not in self._sandboxes:
            self._sandboxes[limits] = self._stack.enter_context(Sandbox(self._layers, limits))
        return self._sandboxes[limits]

    def _set_up(self, others: Iterable[Candidate]) -> Workspace:
        ladder = self.ladder
        source, tests = (None if place is None else Path(place).resolve() for place in (ladder.source, ladder.tests))
        private = {Path(place).resolve() for place in ladder.private}
        known = (*ladder.known_good, *ladder.known_bad, *(each for rung in ladder.rungs for each in rung.rejects))
        on_disk = {Path(each).resolve() for each in (*known, *others) if isinstance(each, os.PathLike)}
        editable = Editable(ladder.editable, source or Path())
        # The source's own file, as it stands, may be a candidate.
        private |= {
            path for path in on_disk if not (source and path.is_file() and os.path.relpath(path, source) in editable)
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
                    output = abridged((ran.stdout + ran.stderr).decode(errors="replace"), MAX_QUOTED)
                    raise InputError(f"the ladder's setup failed: {command[0]} {ran.ending}\n{output}")
            workspace.keep_as_base(ladder.keep)
        return workspace


def _unmet(needs: Iterable[str], steps: Mapping[str, Step]) -> str | None:
    unmet = [repr(name) for name in needs if steps[name].verdict != PASS]
    return f"it needs {' and '.join(unmet)}" if unmet else None


def _step(rung: str, judgement: Judgement, started: float) -> Step:
    """The source may hold a key, as in a .env file, and a function has the environment."""
    return Step(
        rung, judgement.verdict, abridged(without_secrets(judgement.evidence)), round(time.monotonic() - started, 4)
    )
