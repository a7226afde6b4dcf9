"""The programs that a task brings to judge with: its contract, its validator and its checker. All are sandboxed."""

from collections.abc import Callable, Sequence
from functools import cached_property

from keyvet._core.errors import Unavailable
from keyvet._core.observations import Outcome, OutcomeKind
from keyvet._core.tasks import Task
from keyvet._execution.decisions import Decisions
from keyvet._execution.judges import BROKEN_CODE_ERRORS, KATTIS_YES, JudgeProgram, validator_objection
from keyvet._languages.pairs.conversion import request_for
from keyvet._languages.python.programs.inspection import lacks_definition, only_asserts
from keyvet._languages.python.prompt import CONTRACT_FUNCTION, contract_program
from keyvet._languages.python.runner import encoding, requests

CHECKER_FUNCTION, VALIDATOR_FUNCTION = "check", "validate"

# Puts one request to a program, at an entry point or else as a script. Gives None if it does not load.
Consult = Callable[[str, str | None, bytes], Outcome | None]


class ProgramChecker:
    """The checker that a task brings: a Python function of the input, the expected output and the output.

    It judges pairs that call `function`, or else pairs of standard input.
    """

    def __init__(self, task: Task, function: str | None, consult: Consult) -> None:
        self._task = task
        self._function = function
        self._consult = consult
        self._encoded_inputs: dict[str, bytes] = {}

    def fault(self, samples: Sequence[tuple[str, bytes]]) -> str:
        """Why it cannot be used, or nothing."""
        if self._consult(self._task.checker, CHECKER_FUNCTION, requests.for_lookup(CHECKER_FUNCTION)):
            return ""
        return f"the task's checker does not load, or does not define {CHECKER_FUNCTION}"

    def accepts(self, given: str, expected: bytes, output: bytes) -> bool:
        """Ask the checker about one output. An output that makes it raise is a wrong one."""
        if encoding.is_live(output):
            return False
        if given not in self._encoded_inputs:
            request = request_for(self._function, given, self._task.rules.arguments)
            self._encoded_inputs[given] = requests.input_of(request)
        call = requests.for_encoded_call(CHECKER_FUNCTION, (self._encoded_inputs[given], expected, output))
        outcome = self._consult(self._task.checker, CHECKER_FUNCTION, call)
        return outcome is not None and outcome.kind is OutcomeKind.RETURNED and outcome.value in self._approvals

    @cached_property
    def _approvals(self) -> tuple[bytes, ...]:
        """The results that mean yes. A checker that only asserts approves by coming to its end."""
        if only_asserts(self._task.checker, CHECKER_FUNCTION):
            return (encoding.NONE,)
        return encoding.TRUE, encoding.ONE


class InputValidator:
    """Says which inputs a task rules out, by its contract, its validator and the decisions of a person.

    `reference` gives the trusted program, whose parameters and helpers a contract may need. `programs` are the
    validators that are whole programs. `faults` says why the contract or a validator could not always be used.
    """

    def __init__(
        self,
        task: Task,
        consult: Consult,
        reference: Callable[[], str],
        programs: list[JudgeProgram],
        decisions: Decisions,
    ) -> None:
        self._decisions = decisions
        self._programs = list(programs)
        self.faults: dict[str, str] = {}
        self._task = task
        self._consult = consult
        self._reference = reference
        self._contract: str | None = None
        self._refusals: dict[bytes, bool] = {}
        # How many times a rule has failed to decide.
        self._undecided = 0

    def refuses(self, request: bytes) -> bool:
        if self._decisions.is_outside(request):
            return True
        if request not in self._refusals:
            self._refusals[request] = self._contract_refuses(request) or self._validator_refuses(request)
        return self._refusals[request]

    def approves(self, request: bytes) -> bool:
        """Whether there is a validator, and every one has decided for an input."""
        before = self._undecided
        has_any = bool(self._programs or self._task.validator)
        if not has_any or self._decisions.is_outside(request):
            return False
        return not self._validator_refuses(request) and self._undecided == before

    def refuses_text(self, text: str) -> bool:
        return self._validator_refuses(requests.for_stdin(text))

    def objection(self, request: bytes) -> str | None:
        """What the first validator that is a whole program has against a standard input, if any has."""
        is_input = requests.is_stdin(request) or requests.is_file_case(request)
        for program in self._programs if is_input else ():
            said = self._objection_of(program, request)
            if said is not None:
                return f"{program.judge.name} refuses this input: {said}"
        return None

    def drop_those_that_refuse_all(self, own_inputs: Sequence[bytes]) -> None:
        """Stop using a validator that accepts none of the task's own inputs. The fault is then the validator's."""
        for program in list(self._programs):
            objections = (self._objection_of(program, request) for request in own_inputs)
            if own_inputs and all(said is not None for said in objections):
                said = self._objection_of(program, own_inputs[0])
                self.faults[f"validator {program.judge.name}"] = f"it refuses every test, the first with: {said}"
                self._programs.remove(program)

    def _objection_of(self, program: JudgeProgram, request: bytes) -> str | None:
        try:
            return validator_objection(program, requests.case_in(request))
        except Unavailable as error:
            self.faults[f"validator {program.judge.name}"] = str(error)
            self._undecided += 1
            return None

    def _contract_refuses(self, request: bytes) -> bool:
        if not (self._task.contract and self._is_entry_call(request)):
            return False
        if not self._contract:
            self._contract = contract_program(self._task, self._reference())
        if self._contract is None:
            self.faults["contract"] = "neither the prompt nor the reference names the entry point's parameters"
            return False
        call = requests.redirected(request, CONTRACT_FUNCTION)
        return self._is_refusal("contract", self._consult(self._contract, CONTRACT_FUNCTION, call))

    def _validator_refuses(self, request: bytes) -> bool:
        validator = self._task.validator
        is_stdin = requests.is_stdin(request)
        if self._programs:
            return self.objection(request) is not None
        if not (validator and (is_stdin or self._is_entry_call(request))):
            return False
        if is_stdin and lacks_definition(validator, VALIDATOR_FUNCTION):  # then it is a script
            return self._is_refusal("validator", self._consult(validator, None, request))
        outcome = self._consult(validator, VALIDATOR_FUNCTION, requests.redirected(request, VALIDATOR_FUNCTION))
        return self._is_refusal("validator", outcome) or (outcome is not None and outcome.value == encoding.FALSE)

    def _is_entry_call(self, request: bytes) -> bool:
        return requests.is_call_of(request, self._task.entry_point) and encoding.is_copy(request)

    def _is_refusal(self, rule: str, outcome: Outcome | None) -> bool:
        """Whether the contract or the validator raised because of the input. A fault of its own is noted instead."""
        if outcome is None:
            self.faults[rule] = "it does not load"
            self._undecided += 1
            return False
        if outcome.kind is not OutcomeKind.RAISED:
            self._undecided += outcome.kind is not OutcomeKind.RETURNED
            return False
        raised = encoding.raised_in(outcome)
        if raised.name in BROKEN_CODE_ERRORS:
            self.faults[rule] = f"{raised.name}: {raised.text}"
            self._undecided += 1
            return False
        return (raised.name, raised.text) != ("SystemExit", str(KATTIS_YES))
