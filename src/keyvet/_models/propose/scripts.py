"""Proposals that are whole Python scripts, for a task that reads standard input: validators and generators of inputs.

A script is kept only if it passes a trial in the sandbox. That shows that it works, and not that it is right, so
`harden` still puts each input through its own checks.
"""

import re
from collections.abc import Iterator

from keyvet._core.cache import Cache
from keyvet._core.limits import MAX_SCALE, REFERENCE_SCALE
from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._core.tasks import Task
from keyvet._execution.checkers import VALIDATOR_FUNCTION
from keyvet._execution.judges import BROKEN_CODE_ERRORS, KATTIS_YES
from keyvet._execution.runtimes import Runtimes
from keyvet._execution.stdin import StdinExecutor
from keyvet._languages.python.programs.inspection import is_program_for, lacks_definition
from keyvet._languages.python.replies.lines import shifted
from keyvet._languages.python.runner import encoding, requests
from keyvet._languages.python.runner.display import show_outcome, show_request
from keyvet._languages.replies.blocks import answer_of, code_blocks
from keyvet._models.propose.examples import stdin_tests
from keyvet._models.propose.proposal import Proposal, SampleOutcome
from keyvet._sandbox.sandbox import Sandbox

SIZES = ("small", "medium", "large")
TRIAL_SEED = 1
# A validator must refuse each of these. The second has several lines and a control character, since a task may well
# allow any one line of words.
_GARBAGE = {
    "an empty input": "",
    "an unrelated text": "?! This text has nothing to do with the task.\n\n\x01 ~ \u00a7\n-\n",
}
_NO_SCRIPT = "it has no Python script that compiles"


class ScriptTrial:
    """Reads the scripts in the replies for one task, and tries them in the sandbox."""

    def __init__(self, task: Task, sandbox: Sandbox, cache: Cache) -> None:
        self._task = task
        self._texts = cache.texts
        # These scripts are not solutions, so the task's limits and the files that it adds to one do not apply.
        bare = Task(task.task_id)
        self._stdin = StdinExecutor(bare, Runtimes(bare), sandbox, cache)

    def read_validator(self, reply: str) -> Proposal:
        """Keep a reply's validator if it accepts every test of the task, and refuses garbage."""
        source = _script_in(reply)
        if not source:
            return Proposal(SampleOutcome.UNREADABLE, _NO_SCRIPT)
        if not lacks_definition(source, VALIDATOR_FUNCTION):
            # A task's validator that defines this name is called as a function, and not run as a script.
            source = re.sub(rf"\b{VALIDATOR_FUNCTION}\b", f"{VALIDATOR_FUNCTION}_stdin", source)
        fault = next(self._validator_faults(source), None)
        if fault:
            return Proposal(SampleOutcome.REJECTED, fault)
        return Proposal(SampleOutcome.USABLE, fields={"validator": source})

    def read_generator(self, reply: str) -> Proposal:
        """Keep a reply's generator if it prints something for some size. `why` names the first size that fails."""
        source = _script_in(reply)
        if not source:
            return Proposal(SampleOutcome.UNREADABLE, _NO_SCRIPT)
        faults = list(self._generator_faults(source))
        why = faults[0] if faults else ""
        if len(faults) == len(SIZES):
            return Proposal(SampleOutcome.REJECTED, why)
        return Proposal(SampleOutcome.USABLE, why, {"generator": source})

    def _validator_faults(self, source: str) -> Iterator[str]:
        """What is wrong with a validator. Each fault is found only when it is asked for, since runs may be slow."""
        tests = stdin_tests(self._task)
        for test in tests:
            self._texts.register(test.given.stdin)
            request = requests.for_file_case(test)
            outcome = self._run(source, request, MAX_SCALE)
            if not _accepts(outcome):
                verb = "refuses" if _refuses(outcome) else "fails on"
                yield f"it {verb} the test {test.name or show_request(request)} ({show_outcome(outcome)})"
        valid = {test.given.stdin.strip() for test in tests if isinstance(test.given.stdin, str)}
        for name, text in _GARBAGE.items():
            if text.strip() in valid:
                continue
            outcome = self._run(source, requests.for_stdin(text), 1)
            if _accepts(outcome):
                yield f"it accepts {name}"
            elif not _refuses(outcome):
                yield f"it fails on {name} ({show_outcome(outcome)})"

    def _generator_faults(self, source: str) -> Iterator[str]:
        for size in SIZES:
            outcome = self._run(source, requests.for_stdin(f"{TRIAL_SEED} {size}\n"), REFERENCE_SCALE)
            if outcome.kind is not OutcomeKind.RETURNED:
                yield f"it fails for the size {size} ({show_outcome(outcome)})"
            elif not self._texts.read(encoding.text_in(outcome.value)).strip():
                yield f"it prints nothing for the size {size}"

    def _run(self, source: str, request: bytes, scale: int) -> Outcome:
        outcome = self._stdin.consult(source, request, scale)
        return outcome or Outcome(OutcomeKind.CRASHED, b"it does not load")


def _script_in(reply: str) -> str:
    """The longest block of a reply that compiles, or nothing. A shorter one is likely to show how it is used."""
    blocks = [shifted(block.code) for block in code_blocks(answer_of(reply))]
    return max((block for block in blocks if is_program_for(block, None)), key=len, default="")


def _accepts(outcome: Outcome) -> bool:
    if outcome.kind is OutcomeKind.RAISED:
        raised = encoding.raised_in(outcome)
        return (raised.name, raised.text) == ("SystemExit", str(KATTIS_YES))
    return outcome.kind is OutcomeKind.RETURNED


def _refuses(outcome: Outcome) -> bool:
    """Whether a validator that did not accept an input turned it down, as opposed to failing by a fault of its own."""
    return outcome.kind is OutcomeKind.RAISED and encoding.raised_in(outcome).name not in BROKEN_CODE_ERRORS
