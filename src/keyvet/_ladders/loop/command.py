"""`keyvet loop`: a proposer against a ladder, unattended, until a preset exit."""

import hashlib
import math
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError
from keyvet._ladders.advice import Advice
from keyvet._ladders.climber import Climber
from keyvet._ladders.judgement import READING
from keyvet._ladders.ladder import Ladder
from keyvet._ladders.loop import dialogue, history
from keyvet._ladders.loop.history import ACCEPTED, ADVICE, ATTEMPTS, RUN
from keyvet._ladders.loop.judging import Judge, Judged
from keyvet._ladders.loop.ledger import LoopLedger
from keyvet._ladders.toml_file import load_ladder
from keyvet._ladders.trial import try_on_known
from keyvet._models.proposers.protocol import Proposer, ProposerError, Request
from keyvet._models.proposers.recording import EXCHANGES
from keyvet._models.proposers.session import Budget, Meter, Session, Spent, recorded_identity
from keyvet._reporting.folder import OBSERVATIONS, Folder
from keyvet._reporting.run_context import Out, Result
from keyvet._version import __version__

FORMAT_VERSION = 1
# So that a loop always has an exit.
DEFAULT_CALLS = 20
STALLED, UNPROVEN = "stalled", "unproven"


def loop(
    ladder: Ladder | str | os.PathLike[str],
    *,
    proposer: Proposer,
    prompt: str,
    out: Out,
    budget: Budget | None = None,
    accept: int | None = 1,
    patience: int | None = None,
    adviser: Proposer | None = None,
    isolation: str = "auto",
    progress: Callable[[int, int], object] | None = None,
) -> Result:
    """Ask for candidates, feeding back why each fell, until `accept` distinct ones pass the ladder.

    It also ends when the budget does, and after `patience` attempts in a row with nothing new. A run into the same
    folder resumes. `adviser` reviews each candidate, and has no say. `progress` gets the attempts and acceptances.
    """
    for name, number in (("accept", accept), ("patience", patience)):
        if number is not None and (type(number) is not int or number < 1):
            raise InputError(f"{name} must be a whole number, at least 1, not {number!r}")
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError("the prompt must be text that says what is wanted")
    model, advised_by = recorded_identity(proposer), adviser and recorded_identity(adviser)
    meter = Meter(budget if budget and budget != Budget() else Budget(calls=DEFAULT_CALLS))
    ladder = ladder if isinstance(ladder, Ladder) else load_ladder(ladder)
    history.check_usable(Path(out), ladder)
    with ExitStack() as stack:
        climber = stack.enter_context(closing(Climber(replace(ladder, private=[*ladder.private, out]), isolation)))
        digest = try_on_known(climber).digest
        folder = stack.enter_context(Folder(Path(out), "loop", [RUN, ATTEMPTS, EXCHANGES, ADVICE], []))
        store = stack.enter_context(Cache(folder.path / OBSERVATIONS))
        prompt_digest = hashlib.sha256(prompt.encode(errors="surrogatepass")).hexdigest()
        run = history.begin(folder, history.Run(ladder=digest, prompt=prompt_digest, model=model))
        asking, advising = Session(proposer, folder.path / EXCHANGES, meter), Meter(Budget())
        ledger, judge = LoopLedger(ladder, folder), Judge(climber, digest, store, run.number)
        reviews = Session(adviser, folder.path / ADVICE, advising) if adviser else None
        turns = _Turns(climber, prompt, asking, meter, judge, reviews, ledger)
        ended_by = turns.play(accept or math.inf, patience, progress or (lambda attempts, accepted: None))
        run = history.finish(folder, run, sorted(ledger.models))
        summary = {
            "format_version": FORMAT_VERSION,
            "command": "loop",
            "keyvet": __version__,
            "isolation": climber.isolation,
            "status": ACCEPTED if ledger.accepted else UNPROVEN,
            "exit": ended_by,
            "run": run.number,
            "changed": run.changed,
            "ladder": {"name": ladder.name, "owner": ladder.owner, "sha256": run.ladder},
            "prompt_sha256": run.prompt,
            "proposer": model,
            "answered_as": run.answered_as,
            "adviser": advised_by,
            "settings": {"accept": accept, "patience": patience},
            "spent": meter.figures() | {"new_calls": asking.new_calls},
            "spent_on_advice": advising.figures() if adviser else None,
            **ledger.figures(adviser is not None),
        }
        folder.publish({ATTEMPTS: ledger.spool}, summary)
        return Result(folder.path, summary, climber.processes)


@dataclass
class _Turns:
    """A resumed run plays every turn again, from the record and the store."""

    climber: Climber
    prompt: str
    proposer: Session
    meter: Meter
    judge: Judge
    adviser: Session | None
    ledger: LoopLedger

    def play(self, accept: float, patience: int | None, progress: Callable[[int, int], object]) -> str:
        """Gives the exit that was taken."""
        ladder, accepted = self.climber.ladder, self.ledger.accepted
        first, last = dialogue.opening(self.prompt, ladder, self.climber.editable_files()), None
        for number in count(1):
            try:
                request = Request(f"attempt {number}", dialogue.conversation(first, last), number - 1)
                reply, exchange = self.proposer.ask(request)
            except Spent as spent:
                return spent.shortage.value
            judged = self.judge.judge(number, reply)
            self.meter.add(seconds=sum(step.seconds for step in judged.climb.steps))
            is_new = self.ledger.take(number, exchange, judged, self._advice(number, judged))
            progress(number, len(accepted))
            if len(accepted) >= accept or number - (accepted[-1]["attempt"] if accepted else 0) == patience:
                break
            found = [each["signature"] for each in accepted if each["signature"]]
            last = reply.text or "(nothing)", dialogue.feedback(ladder, judged.climb, is_new, found)
        return ACCEPTED if len(accepted) >= accept else STALLED

    def _advice(self, number: int, judged: Judged) -> Advice | None:
        if self.adviser is None or judged.repeats or judged.climb.fell_at == READING:
            return None
        request = Request(f"review {number}", dialogue.review_request(self.prompt, judged.climb), number - 1)
        try:
            return Advice(self.adviser.ask(request)[0].text)
        except (ProposerError, Spent):  # not even by failing may it change a run; its record has the error
            return Advice("")
