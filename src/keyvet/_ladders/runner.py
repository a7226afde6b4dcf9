"""Set up a ladder's workspace, and run its rungs on one candidate at a time."""

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from keyvet._core.errors import InputError
from keyvet._core.limits import Limits
from keyvet._ladders.candidates import Candidate, EditableFiles
from keyvet._ladders.diffs import UnusableCandidate
from keyvet._ladders.files import remove_additions, take_snapshot
from keyvet._ladders.fingerprint import defining_file
from keyvet._ladders.judgement import FAIL, NOT_REACHED, PASS, READING, Climb, ClimbStep, Judgement, abridge
from keyvet._ladders.ladder import Ladder, StrPath
from keyvet._ladders.rungs import FunctionRung, Rung
from keyvet._ladders.workspace import Attempt, Workspace
from keyvet._models.proposers.secrets import without_secrets
from keyvet._sandbox.commands import COMMAND_LIMITS, CommandSandbox
from keyvet._sandbox.sandbox import Sandbox, layers_named

# The setup may build a whole project.
SETUP_LIMITS = replace(COMMAND_LIMITS, cpu_seconds=600, wall_seconds=3600, memory_mb=8192, scratch_mb=2048)
# The most characters of a command's output that an error message quotes.
MAX_QUOTED = 1500
TAMPERED = "was changed while this rung ran, and it is not editable"


class LadderRunner:
    """A ladder with the workspace and sandboxes that its rungs run in.

    It does not try the ladder on its known candidates; `oracle.run_trial` does that. Candidates that are on disk, both
    the known ones and `other_candidates`, are kept out of the workspace, so that no candidate can copy another.
    """

    def __init__(self, ladder: Ladder, isolation: str, other_candidates: Iterable[Candidate] = ()) -> None:
        self.ladder = ladder
        self._layers = layers_named(isolation)
        self.isolation = self._layers.isolation.value
        self._sandboxes: dict[Limits, Sandbox] = {}
        self._stack = ExitStack()
        try:
            tools = [Path(tool).resolve() for tool in ladder.tools]
            self._commands = self._stack.enter_context(closing(CommandSandbox(self._layers, tools)))
            self.workspace = _create_workspace(ladder, self._commands, other_candidates)
            _run_setup(ladder, self.workspace)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stack.close()

    def interrupt(self) -> None:
        """End the command that is running, and with it the climb. This is called from another thread."""
        self._commands.interrupt()

    @property
    def processes(self) -> int:
        """How many sandboxed processes it has started."""
        return self._commands.started + sum(sandbox.children_started for sandbox in self._sandboxes.values())

    def changes_in(self, candidate: Candidate) -> dict[str, bytes] | None:
        """The files that a candidate changes, or None if it cannot be read. `climb` then gives the reason."""
        try:
            return self.workspace.editable.changes_in(candidate)
        except UnusableCandidate:
            return None

    def climb(self, candidate: Candidate, *, exits_early: bool = True) -> Climb:
        """Run the rungs on a candidate, as far as the first that it does not pass.

        With no early exit, a rung is left out only if it `needs` one that did not pass, or a protected file changed.
        """
        started = time.monotonic()
        try:
            changes = self.workspace.editable.changes_in(candidate)
            attempt = self.workspace.lay_out(changes)
        except UnusableCandidate as error:
            return Climb((_finish_step(READING, Judgement(FAIL, str(error)), started),))

        steps = {READING: _finish_step(READING, Judgement(PASS), started)}
        signatures = []
        why_untrusted = None
        for rung in self.ladder.rungs:
            why_not_reached = why_untrusted or _describe_unmet_needs(rung, steps)
            if why_not_reached:
                steps[rung.name] = ClimbStep(rung.name, NOT_REACHED, why_not_reached, 0.0)
                continue
            step, signature, tampered = self._run_rung(rung, attempt, cleans_up=not exits_early)
            steps[rung.name] = step
            if signature:
                signatures.append(_clean_text(signature))
            if tampered:
                why_untrusted = f"the attempt changed {tampered} at {rung.name!r}, so no later rung can be trusted"
            if exits_early and step.verdict != PASS:
                break
        return Climb(tuple(steps.values()), self.workspace.diff(changes), "; ".join(signatures) or None)

    def _run_rung(self, rung: Rung, attempt: Attempt, cleans_up: bool) -> tuple[ClimbStep, str | None, str | None]:
        """Give the rung's result, its signature, and the name of any protected file that changed while it ran.

        With `cleans_up`, a rung that is lost by going over a limit has its files removed, since a full workspace would
        fail every later command.
        """
        snapshot = take_snapshot(self.workspace.path) if cleans_up else None
        stops_before = self.workspace.limit_stops
        started = time.monotonic()
        judgement = rung.judge(attempt, self._sandbox_for)
        tampered = self.workspace.find_tampered_file()
        if tampered:
            judgement = Judgement(FAIL, f"{tampered} {TAMPERED}")
        step = _finish_step(rung.name, judgement, started)
        if snapshot is not None and step.verdict != PASS and self.workspace.limit_stops > stops_before:
            remove_additions(self.workspace.path, snapshot)
        return step, judgement.signature, tampered

    def _sandbox_for(self, limits: Limits) -> Sandbox:
        if limits not in self._sandboxes:
            self._sandboxes[limits] = self._stack.enter_context(Sandbox(self._layers, limits))
        return self._sandboxes[limits]


def _create_workspace(ladder: Ladder, commands: CommandSandbox, other_candidates: Iterable[Candidate]) -> Workspace:
    source = _resolve(ladder.source)
    tests = _resolve(ladder.tests)
    workspace = Workspace(commands, source, tests, ladder.editable, _private_paths(ladder, source, other_candidates))
    if source and tests and tests.is_relative_to(source):
        for name in workspace.source_files:
            if (source / name).is_relative_to(tests) and name in workspace.editable:
                raise InputError(f"{name} is one of the ladder's tests, so it must not be editable")
    return workspace


def _resolve(path: StrPath | None) -> Path | None:
    if path is None:
        return None
    return Path(path).resolve()


def _private_paths(ladder: Ladder, source: Path | None, other_candidates: Iterable[Candidate]) -> set[Path]:
    """What the workspace leaves out: what the ladder calls private, its rungs' own code, and candidates on disk."""
    private = {Path(path).resolve() for path in ladder.private}
    candidates = [*ladder.known_good, *ladder.known_bad, *other_candidates]
    for rung in ladder.rungs:
        candidates += rung.rejects
        if isinstance(rung, FunctionRung):
            file = defining_file(rung.function)
            if file:
                private.add(file)
    editable = EditableFiles(ladder.editable, source or Path())
    for candidate in candidates:
        if isinstance(candidate, os.PathLike):
            path = Path(candidate).resolve()
            # An editable file of the source may serve as a candidate as it stands, and must still be copied.
            is_editable_source = source and path.is_file() and os.path.relpath(path, source) in editable
            if not is_editable_source:
                private.add(path)
    return private


def _run_setup(ladder: Ladder, workspace: Workspace) -> None:
    if not ladder.setup and not ladder.keep:
        return
    attempt = workspace.lay_out({})
    for command in ladder.setup:
        ran = attempt.run(command, limits=SETUP_LIMITS)
        if not ran.ok:
            output = abridge((ran.stdout + ran.stderr).decode(errors="replace"), MAX_QUOTED)
            raise InputError(f"the ladder's setup failed: {command[0]} {ran.ending}\n{output}")
    workspace.keep_setup(ladder.keep)


def _describe_unmet_needs(rung: Rung, steps: Mapping[str, ClimbStep]) -> str | None:
    unmet = [repr(name) for name in rung.needs if steps[name].verdict != PASS]
    if not unmet:
        return None
    return f"it needs {' and '.join(unmet)}"


def _finish_step(name: str, judgement: Judgement, started: float) -> ClimbStep:
    return ClimbStep(name, judgement.verdict, _clean_text(judgement.evidence), round(time.monotonic() - started, 4))


def _clean_text(text: str) -> str:
    """Make a rung's words fit to store. The source may hold a key, as in .env, and a function sees the environment."""
    return abridge(without_secrets(text))
