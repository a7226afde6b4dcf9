"""Questions about Python source, for the packages that do not handle syntax trees.

Everything here takes and gives text or plain values, and nothing is run.
"""

import ast
import builtins
import re
import symtable
from collections.abc import Collection
from typing import Any

from keyvet._core.tasks import Task
from keyvet._languages.python.parsing import (
    Definition,
    Function,
    defined_names,
    last_function,
    parse,
    parse_expression,
    top_level,
)
from keyvet._languages.python.prompt import entry_point_parameters
from keyvet._languages.python.replies.calls import FoundCalls, calls_in, literal_value, positional_arguments
from keyvet._languages.python.syntax import (
    NOT_LITERAL,
    has_return_value,
    is_inert,
    is_main_guard,
    literal,
    nodes_within,
    walk,
)

_FLOAT_FUNCTION = re.compile(r"float|(math\.)?(sqrt|cbrt|log\w*|exp|fabs)|math\.pow")


class Parameters:
    """The parameters of a function. Where its definition is not known, they accept any positional arguments."""

    def __init__(self, arguments: ast.arguments | None = None) -> None:
        self._arguments = arguments

    @classmethod
    def of_entry_point(cls, task: Task, reference: str) -> "Parameters":
        """The parameters of a task's entry point, from its prompt or else from its reference."""
        return cls(entry_point_parameters(task, reference))

    @classmethod
    def of_function(cls, source: str, name: str) -> "Parameters":
        function = _find_function(source, name)
        if function is None:
            return cls()
        return cls(function.args)

    @property
    def are_known(self) -> bool:
        return self._arguments is not None

    @property
    def names(self) -> list[str]:
        """The names of those that can be given by position."""
        if self._arguments is None:
            return []
        return [each.arg for each in (*self._arguments.posonlyargs, *self._arguments.args)]

    @property
    def source(self) -> str:
        """The text between the brackets of the definition, which must be known."""
        assert self._arguments is not None
        return ast.unparse(self._arguments)

    def bind(self, values: tuple[Any, ...], named: dict[str, Any] | None = None) -> tuple[Any, ...] | None:
        """Put all the arguments of a call in their positions. None if they do not fit, or are not literals."""
        return positional_arguments(values, named or {}, self._arguments)

    def accept(self, values: tuple[Any, ...]) -> bool:
        return self.bind(values) is not None

    def find_calls(self, text: str, function: str) -> FoundCalls:
        """The calls of `function`, anywhere in a text, whose arguments are literals that fit."""
        return calls_in(text, function, self._arguments)


def compiles(source: str) -> bool:
    return parse(source, whole=True) is not None


def is_expression(text: str, *, must_compile: bool = False) -> bool:
    """Whether text parses when it is put in brackets. `must_compile` also rules out such things as `yield`."""
    return parse(f"(\n{text}\n)", whole=must_compile) is not None


def literal_in(text: str) -> object:
    """The value of text that is one Python or JSON literal and nothing else. Other text gives `NOT_LITERAL`."""
    expression = parse_expression(text)
    if expression is None:
        return NOT_LITERAL
    return literal_value(expression)


def is_program_for(source: str, entry_point: str | None) -> bool:
    """Whether source compiles, is not empty, and defines the entry point or a class `Solution` that may hold it."""
    tree = parse(source, whole=True)
    if tree is None or not tree.body:
        return False
    return not entry_point or not {entry_point, "Solution"}.isdisjoint(defined_names(tree))


def returns_a_value(source: str, name: str) -> bool:
    """Whether a function has a `return` with a value in it."""
    function = _find_function(source, name)
    return function is not None and has_return_value(function)


def without_functions(source: str, names: Collection[str]) -> str:
    """Source written out again without the top-level functions of these names."""
    tree = parse(source)
    if tree is None:
        return ""
    kept = [each for each in tree.body if not (isinstance(each, Function) and each.name in names)]
    return ast.unparse(ast.Module(kept, []))


def undefined_in_last_function(source: str) -> set[str]:
    """The global names that the last function reads and that nothing defines. The source must compile."""
    module = symtable.symtable(source, "<source>", "exec")
    defined = {symbol.get_name() for symbol in module.get_symbols() if symbol.is_local() or symbol.is_declared_global()}
    return _globals_used(module.get_children()[-1]) - defined - vars(builtins).keys()


def _globals_used(scope: symtable.SymbolTable) -> set[str]:
    own = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    return own.union(*map(_globals_used, scope.get_children()))


def _find_function(source: str, name: str) -> Function | None:
    """The last top-level definition of a function, if the source compiles."""
    tree = parse(source, whole=True)
    if tree is None:
        return None
    return last_function(tree.body, name)


def lacks_definition(source: str, name: str) -> bool:
    """Whether the program parses, and defines no function or class of this name."""
    tree = parse(source)
    return tree is not None and name not in defined_names(tree)


def only_asserts(source: str, function: str) -> bool:
    """Whether a function returns no value, and says no only by raising."""
    definitions = [each for each in top_level(source) if getattr(each, "name", "") == function]
    if any(map(has_return_value, definitions)):
        return False
    return any(isinstance(node, ast.Assert | ast.Raise) for node in nodes_within(definitions))


def parameters_of(source: str, name: str) -> list[str]:
    """The positional parameters of a function, a method or a class, without `self`."""
    for node in (node for statement in top_level(source) for node in walk(statement)):
        if isinstance(node, Definition) and node.name == name:
            function = last_function(node.body, "__init__") if isinstance(node, ast.ClassDef) else node
            parameters = [*function.args.posonlyargs, *function.args.args] if function else []
            return [each.arg for each in parameters if each.arg not in ("self", "cls")]
    return []


def uses_floats(source: str) -> bool:
    """Whether a program may turn an integer into a float."""
    for node in (node for statement in top_level(source) for node in walk(statement)):
        is_division = isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Div)
        is_float = isinstance(node, ast.Constant) and isinstance(node.value, float)
        is_conversion = isinstance(node, ast.Call) and _FLOAT_FUNCTION.fullmatch(ast.unparse(node.func))
        if is_division or is_float or (is_conversion and not _is_of_text(node)):
            return True
    return False


def _is_of_text(node: ast.AST) -> bool:
    """Whether it is a call such as `float("inf")`."""
    return isinstance(node, ast.Call) and any(isinstance(literal(each), str) for each in node.args)


def constants_in(source: str) -> list[object]:
    """The constants in a program's logic. Those in its docstrings, error messages and main guard are left out."""
    tree = parse(source)
    if tree is None:
        return []
    nodes = walk(tree)
    ignored = nodes_within(filter(_is_outside_logic, nodes))
    return [node.value for node in nodes if isinstance(node, ast.Constant) and node not in ignored]


def _is_outside_logic(node: ast.AST) -> bool:
    return isinstance(node, ast.stmt) and (is_inert(node) or is_main_guard(node) or isinstance(node, ast.Raise))
