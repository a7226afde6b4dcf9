"""The programs that a task brings to judge with: its contract, its validator and its checker. All are sandboxed."""

import ast
from collections.abc import Callable
from functools import cached_property

from keyvet._core.observations import Kind, Outcome, is_live
from keyvet._core.tasks import Task
from keyvet._guest import codec
from keyvet._guest.peer import question as make_question
from keyvet._languages.pairs.plan import STDIN
from keyvet._languages.python.parsing import defined_names, parse
from keyvet._languages.python.prompt import CONTRACT_FUNCTION, contract_program
from keyvet._languages.python.syntax import walk

CHECKER_FUNCTION, VALIDATOR_FUNCTION = "check", "validate"
# Errors that say the task's own code is at fault, and not the input.
OWN_FAULTS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError")

# Asks a source one question, at an entry point or else as a script. Gives None if it does not load.
Consult = Callable[[str, str | None, bytes], Outcome | None]


class Referee:
    def __init__(self, task: Task, consult: Consult) -> None:
        self.reference = ""
        self.faults: dict[str, str] = {}
        self._task = task
        self._consult = consult
        self._contract: str | None = None
        self._refusals: dict[bytes, bool] = {}

    def refuses(self, question: bytes) -> bool:
        """Whether the task rules out this input."""
        if question not in self._refusals:
            self._refusals[question] = self._contract_refuses(question) or self._validator_refuses(question)
        return self._refusals[question]

    def checker_fault(self) -> str:
        asked = make_question("lookup", CHECKER_FUNCTION, [], [])
        loads = not self._task.checker or self._consult(self._task.checker, CHECKER_FUNCTION, asked)
        return "" if loads else f"the task's checker does not load, or does not define {CHECKER_FUNCTION}"

    def accepts(self, question: bytes, expected: bytes, output: bytes) -> bool:
        """An output that makes the checker raise is a wrong one."""
        if is_live(output):
            return False
        given = question.rpartition(b"\n")[2]
        trees = b",".join((given[1:-1] if _is_stdin(question) else given, expected, output))
        asked = make_question("call", CHECKER_FUNCTION, [], []).removesuffix(b"[]") + b"[" + trees + b"]"
        outcome = self._consult(self._task.checker, CHECKER_FUNCTION, asked)
        return outcome is not None and outcome.kind is Kind.RETURNED and outcome.value in self._approvals

    @cached_property
    def _approvals(self) -> tuple[bytes, ...]:
        """A checker that only asserts approves by coming to its end."""
        checks = (
            s for s in getattr(parse(self._task.checker), "body", ()) if getattr(s, "name", "") == CHECKER_FUNCTION
        )
        nodes = [node for check in checks for node in walk(check)]
        returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
        only_asserts = not returns and any(isinstance(node, ast.Assert | ast.Raise) for node in nodes)
        return (b"null",) if only_asserts else (b"true", b"1")

    def _contract_refuses(self, question: bytes) -> bool:
        if not (self._task.contract and self._is_entry_call(question)):
            return False
        self._contract = self._contract or contract_program(self._task, self.reference)
        if self._contract is None:
            self.faults["contract"] = "neither the prompt nor the reference names the entry point's parameters"
            return False
        asked = _redirected(question, CONTRACT_FUNCTION)
        return self._is_refusal("contract", self._consult(self._contract, CONTRACT_FUNCTION, asked))

    def _validator_refuses(self, question: bytes) -> bool:
        validator = self._task.validator
        if not (validator and (_is_stdin(question) or self._is_entry_call(question))):
            return False
        if _is_stdin(question) and (tree := parse(validator)) and VALIDATOR_FUNCTION not in defined_names(tree):
            return self._is_refusal("validator", self._consult(validator, None, question))
        outcome = self._consult(validator, VALIDATOR_FUNCTION, _redirected(question, VALIDATOR_FUNCTION))
        return self._is_refusal("validator", outcome) or (outcome is not None and outcome.value == codec.dump(False))

    def _is_entry_call(self, question: bytes) -> bool:
        is_plain = not is_live(question) and b'{"opaque"' not in question
        return is_plain and question.startswith(f"ask\ncall\n{self._task.entry_point}\n".encode())

    def _is_refusal(self, who: str, outcome: Outcome | None) -> bool:
        if outcome is None:
            self.faults[who] = "it does not load"
        elif outcome.kind is Kind.RAISED and outcome.raised.name in OWN_FAULTS:
            self.faults[who] = f"{outcome.raised.name}: {outcome.raised.text}"
        else:
            return outcome.kind is Kind.RAISED
        return False


def _is_stdin(question: bytes) -> bool:
    return question.startswith(f"ask\n{STDIN}\n".encode())


def _redirected(question: bytes, function: str) -> bytes:
    return b"\n".join((b"ask", b"call", function.encode(), question.split(b"\n", 3)[3]))
