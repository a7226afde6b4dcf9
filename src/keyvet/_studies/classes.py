"""The registered classes of input: which calls of the entry point are of each."""

import ast
import builtins
import symtable
from collections.abc import Iterable

from keyvet._core.errors import InputError
from keyvet._core.observations import Kind
from keyvet._execution.checkers import OWN_FAULTS
from keyvet._execution.executor import Executor
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.runner.wording import show_outcome
from keyvet._studies.design import Class

# A name of its own, since a predicate may call the entry point.
_PREDICATE = "keyvet_predicate"


class Classifier:
    """Each predicate becomes a function beside the reference, with the entry point's parameters."""

    def __init__(self, classes: list[Class], reference: str, parameters: ast.arguments) -> None:
        header = f"{reference}\ndef {_PREDICATE}({ast.unparse(parameters)}):"
        self._sources = {}
        for each in classes:
            if not parse(f"(\n{each.predicate}\n)", whole=True):
                raise InputError(f"the predicate of the class {each.name!r} is not a Python expression")
            self._sources[each.name] = f"{header}\n    return bool((\n{each.predicate}\n    ))\n"

    def check(self) -> None:
        """The reference must be known to load."""
        for name, source in self._sources.items():
            if "import *" not in source and (unknown := _undefined_in(source)):
                raise InputError(f"the class {name!r} uses {min(unknown)!r}, which the reference does not define")

    def members(self, questions: Iterable[bytes], executor: Executor) -> dict[str, set[bytes]]:
        """The calls that are of each class. One on which the predicate raises is not."""
        calls = list(dict.fromkeys(questions))
        old, new = (f"\ncall\n{name}\n".encode() for name in (executor.task.entry_point, _PREDICATE))
        redirected = [call.replace(old, new, 1) for call in calls]
        members = {}
        for name, source in self._sources.items():
            outcomes = executor.ask_all(source, redirected)
            raised = [each for each in outcomes if each.kind is Kind.RAISED and each.raised.name in OWN_FAULTS]
            # An odd input may leave a variable unset, and one reply must not keep a study from being reported.
            if raised and not any(outcome.kind is Kind.RETURNED for outcome in outcomes):
                raise InputError(f"the predicate of the class {name!r} {show_outcome(raised[0])}")
            members[name] = {call for call, outcome in zip(calls, outcomes, strict=True) if outcome.value == b"true"}
        return members


def _undefined_in(source: str) -> set[str]:
    """The global names that its last function reads, and that nothing defines."""
    module = symtable.symtable(source, "<class>", "exec")
    defined = {symbol.get_name() for symbol in module.get_symbols() if symbol.is_local() or symbol.is_declared_global()}
    return _globals_of(module.get_children()[-1]) - defined - vars(builtins).keys()


def _globals_of(scope: symtable.SymbolTable) -> set[str]:
    own = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    return own.union(*map(_globals_of, scope.get_children()))
