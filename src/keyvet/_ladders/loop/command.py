"""`keyvet loop`: run a proposer against a ladder, unattended, until a preset exit."""

import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from keyvet._core.cache import Cache
from keyvet._core.errors import InputError, ProposerError
from keyvet._ladders.judgement import READING, Advice, compare_advice
from keyvet._ladders.ladder import Ladder, check_output_folder, with_private
from keyvet._ladders.loop import prompts
from keyvet._ladders.loop.history import ADVICE, ATTEMPTS, RUN, LoopRun, begin_run, check_loop_folder, finish_run
from keyvet._ladders.loop.judging import JudgedReply, ReplyJudge
from keyvet._ladders.loop.results import ACCEPTED, LoopResults, LoopSettings, LoopSummary
from keyvet._ladders.oracle import run_trial
from keyvet._ladders.runner import LadderRunner
from keyvet._ladders.toml_file import load_ladder
from keyvet._models.proposers.protocol import Proposer, Request
from keyvet._models.proposers.recording import EXCHANGES
from keyvet._models.proposers.session import Budget, BudgetMeter, Exhausted, ProposerSession, recorded_identity
from keyvet._reporting.folder import OutputFolder
from keyvet._reporting.manifest import OBSERVATIONS
from keyvet._reporting.options import Out
from keyvet._reporting.summary import Result

# The budget when none is given, so that a loop always has an exit.
DEFAULT_CALLS = 20
# The exit that is taken when `patience` runs out.
STALLED = "stalled"
# The status of a run that accepted nothing.
UNPROVEN = "unproven"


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
    """Ask for candidates, feeding back why each failed, until `accept` distinct ones pass the ladder.

    It also ends when the budget does, and after `patience` attempts in a row with nothing new. A run into the same
    folder resumes. `adviser` reviews each candidate, and has no say. `progress` is called with the number of attempts
    and the number accepted.
    """
    settings = LoopSettings(accept, patience)
    _check_arguments(settings, prompt)
    proposer_identity = recorded_identity(proposer)
    adviser_identity = recorded_identity(adviser) if adviser else None
    if not budget or budget == Budget():
        budget = Budget(calls=DEFAULT_CALLS)
    meter = BudgetMeter(budget)
    advice_meter = BudgetMeter(Budget())
    if not isinstance(ladder, Ladder):
        ladder = load_ladder(ladder)
    # The folder is checked before the ladder's trial, which can take long.
    out = Path(out)
    check_output_folder(ladder, out)
    check_loop_folder(out)

    with ExitStack() as stack:
        runner = stack.enter_context(closing(LadderRunner(with_private(ladder, out), isolation)))
        identity = run_trial(runner).ladder
        folder = stack.enter_context(OutputFolder(out, "loop", [RUN, ATTEMPTS, EXCHANGES, ADVICE], []))
        cache = stack.enter_context(Cache(out / OBSERVATIONS))
        prompt_digest = hashlib.sha256(prompt.encode(errors="surrogatepass")).hexdigest()
        run = begin_run(folder, LoopRun(ladder=identity.sha256, prompt=prompt_digest, model=proposer_identity))

        results = LoopResults(ladder, identity, folder)
        conversation = _Conversation(
            runner=runner,
            prompt=prompt,
            proposer=ProposerSession(proposer, out / EXCHANGES, meter),
            meter=meter,
            judge=ReplyJudge(runner, identity.sha256, cache, run.number),
            adviser=ProposerSession(adviser, out / ADVICE, advice_meter) if adviser else None,
            results=results,
        )
        exit_taken = conversation.run(settings, progress)

        run = finish_run(folder, run, sorted(results.model_names))
        summary = LoopSummary(
            command="loop",
            isolation=runner.isolation,
            status=ACCEPTED if results.accepted else UNPROVEN,
            exit=exit_taken,
            run=run.number,
            changed=run.changed,
            ladder=identity,
            prompt_sha256=run.prompt,
            proposer=proposer_identity,
            answered_as=run.answered_as,
            adviser=adviser_identity,
            settings=settings,
            spent=meter.spending(conversation.proposer.new_calls),
            spent_on_advice=advice_meter.spending() if adviser else None,
            attempts=sum(results.outcomes.values()),
            outcomes=results.outcomes,
            funnel=list(results.funnel.values()),
            accepted=results.accepted,
            advice=compare_advice(results.reviews) if adviser else None,
        ).as_dict()
        folder.publish({ATTEMPTS: results.rows}, summary)
        return Result(out, summary, runner.processes)


def _check_arguments(settings: LoopSettings, prompt: str) -> None:
    for name, number in (("accept", settings.accept), ("patience", settings.patience)):
        if number is not None and (type(number) is not int or number < 1):
            raise InputError(f"{name} must be a whole number, at least 1, not {number!r}")
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError("the prompt must be text that says what is wanted")


@dataclass(kw_only=True)
class _Conversation:
    """The turns of asking, judging and feeding back.

    It has no saved state of its own. A resumed run goes through every turn again, taking the replies from the recording
    and their results from the cache, until it comes to a turn that is new.
    """

    runner: LadderRunner
    prompt: str
    proposer: ProposerSession
    meter: BudgetMeter
    judge: ReplyJudge
    adviser: ProposerSession | None
    results: LoopResults

    def run(self, settings: LoopSettings, progress: Callable[[int, int], object] | None) -> str:
        """Take turns until an exit is reached, and give the name of that exit."""
        ladder = self.runner.ladder
        accepted = self.results.accepted
        opening = prompts.opening_messages(self.prompt, ladder, self.runner.workspace.editable_files())
        messages = opening
        last_accepted = 0
        for number in count(1):
            try:
                reply, exchange = self.proposer.ask(Request(f"attempt {number}", messages, number - 1))
            except Exhausted as spent:
                return spent.shortage.value
            judged = self.judge.judge(number, reply)
            self.meter.add(seconds=sum(step.seconds for step in judged.climb.steps))
            outcome = self.results.add(number, exchange, judged, self._ask_adviser(number, judged))
            if outcome == ACCEPTED:
                last_accepted = number
            if progress:
                progress(number, len(accepted))
            if len(accepted) == settings.accept:
                return ACCEPTED
            if number - last_accepted == settings.patience:
                break
            signatures = [each.signature for each in accepted if each.signature]
            feedback = prompts.feedback_on(ladder, judged.climb, outcome == ACCEPTED, signatures)
            messages = prompts.follow_up_messages(opening, reply.text, feedback)
        return STALLED

    def _ask_adviser(self, number: int, judged: JudgedReply) -> Advice | None:
        if self.adviser is None or judged.repeats or judged.climb.fell_at == READING:
            return None
        request = Request(f"review {number}", prompts.review_messages(self.prompt, judged.climb.diff), number - 1)
        try:
            reply, _ = self.adviser.ask(request)
        except (
            ProposerError,
            Exhausted,
        ):  # an adviser may not change a run even by failing; its recording has the error
            return Advice("")
        return Advice(reply.text)
