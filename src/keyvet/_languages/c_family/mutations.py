"""The mutations of a program in C, C++ or Java: small changes of the kinds that contestants make by mistake.

Each mutant costs a build, and no types are known here. So a change is made only where it nearly always compiles.
"""

import re
from collections.abc import Iterator

from keyvet._core.edits import Edit
from keyvet._core.toolchains import Grammar
from keyvet._languages.c_family.constants import NUMBERS
from keyvet._languages.c_family.logic import logic_of
from keyvet._languages.c_family.narrowing import is_modulus, is_size, narrowings_of
from keyvet._languages.c_family.parsing import Node, Tree, called_name, declared_name, parse
from keyvet._languages.literals import number_in

_BOUNDARIES = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_EQUALITIES = {"==": ("<=", ">="), "!=": ("<", ">")}
_SIGNS = {"+": "-", "-": "+", "+=": "-=", "-=": "+="}
_CONNECTIVES = {"&&": "||", "||": "&&", "and": "or", "or": "and"}
_PAIRS = [
    ("min", "max"), ("fmin", "fmax"), ("min_element", "max_element"), ("lower_bound", "upper_bound"), ("floor", "ceil"),
]  # fmt: skip
_FUNCTION_SWAPS = {old: new for pair in _PAIRS for old, new in (pair, pair[::-1])}
_ABSOLUTE = ("abs", "fabs", "llabs", "labs")
# Any input shows that one of these is missing.
_OUTPUT = re.compile(r"f?printf?|println|puts|putchar|write|append|resize|assign|start|main|solve|run")
# These give texts, iterators or addresses, for which only one of + and - compiles.
_NOT_A_NUMBER = re.compile(
    r'"|\b(c?r?begin|c?r?end|substr|substring|to_string|toString|string|\w+_bound|\w+_element)\('
)
# A larger number is a size or a bound with room to spare, so one more or less changes nothing.
MAX_CHANGED_NUMBER = 999
# A smaller number is a tolerance.
MIN_CHANGED_NUMBER = 1e-4


def mutations_of(source: str, grammar: Grammar) -> list[Edit]:
    """The mutations of a program. Each edit alone makes a mutant, and its reason is the kind of change."""
    tree = parse(source, grammar)
    logic = logic_of(tree)
    mutator = _Mutator(tree, logic)
    edits = [edit for node in logic if _is_parsed(node) for edit in mutator.changes(node)]
    edits += narrowings_of(tree, logic)
    distinct = {(edit.start, edit.end, edit.new): edit for edit in edits if source[edit.start : edit.end] != edit.new}
    return list(distinct.values())


def _is_parsed(node: Node) -> bool:
    if node.parent and node.parent.kind == "ERROR":
        return False
    return not node.has_error or node.kind == "if_statement"


def _replace(node: Node, new: str, reason: str) -> Edit:
    return Edit(node.start, node.end, new, reason)


class _Mutator:
    """Lists what can be changed at each node of one program."""

    def __init__(self, tree: Tree, logic: list[Node]) -> None:
        self._tree = tree
        self._false = "0" if tree.grammar == "c" else "false"
        self._not_numbers = {declared_name(node) for node in logic if _declares_text_or_array(node)}
        # A program that has its own `max` may have no `min`.
        definitions = ("function_definition", "method_declaration", "preproc_function_def")
        self._own_functions = {declared_name(node) for node in tree.root.walk() if node.kind in definitions}

    def changes(self, node: Node) -> Iterator[Edit]:
        match node.kind:
            case "binary_expression" | "assignment_expression":
                yield from self._of_operator(node)
            case "if_statement" if macro := self._tree.macro_of(node):
                if self._tree.loop_macros[macro]:
                    yield from _of_loop_macro(node)
            case "if_statement" | "conditional_expression" | "ternary_expression":
                yield from self._of_condition(node)
            case "call_expression" | "method_invocation":
                yield from self._of_call(node)
            case "break_statement" | "continue_statement":
                yield self._dropped(node, "branch")
            case "expression_statement" if node.parts and _may_be_forgotten(node.parts[0]):
                yield self._dropped(node, "statement")
            case "true" | "false" if node.parent and node.parent.role != "condition":
                yield _replace(node, "false" if node.kind == "true" else "true", "constant")
            case kind if kind in NUMBERS:
                yield from _of_number(node)

    def _dropped(self, statement: Node, reason: str) -> Edit:
        if self._tree.grammar == "java" and reason == "branch":  # Java refuses code that cannot be reached
            return _replace(statement, f"{{ if (false) {statement.text} }}", reason)
        return _replace(statement, ";", reason)

    def _of_operator(self, node: Node) -> Iterator[Edit]:
        left, operator, right = node.child("left"), node.child("operator"), node.child("right")
        if not (left and operator and right) or is_size(node):
            return
        symbol = operator.text
        if symbol in _BOUNDARIES:
            yield _replace(operator, _BOUNDARIES[symbol], "comparison")
            if (
                symbol in ("<", ">")
                and node.role == "condition"
                and node.parent
                and node.parent.kind == "for_statement"
            ):
                yield _replace(right, f"{_bracketed(right)} {'-' if symbol == '<' else '+'} 1", "boundary")
        elif symbol in _EQUALITIES and right.kind in NUMBERS:
            # A count is never below 0, so `<= 0` would be the same program.
            for new in _EQUALITIES[symbol] if right.text != "0" else ():
                yield _replace(operator, new, "comparison")
        elif symbol in _CONNECTIVES:
            yield _replace(operator, _CONNECTIVES[symbol], "operator")
            yield _replace(node, left.text, "branch")
            yield _replace(node, right.text, "branch")
        elif symbol in _SIGNS and self._is_number(left) and self._is_number(right):
            # The space keeps `a+-b` from becoming `a--b`.
            space = " " if right.start == operator.end and right.text.startswith(("+", "-")) else ""
            yield _replace(operator, _SIGNS[symbol] + space, "operator")
        elif symbol == "%" and (is_modulus(right) or right.kind not in NUMBERS):
            yield _replace(node, left.text, "operator")

    def _is_number(self, node: Node) -> bool:
        return node.text not in self._not_numbers and not _NOT_A_NUMBER.search(node.text)

    def _of_condition(self, node: Node) -> Iterator[Edit]:
        condition = node.child("condition")
        if condition is None or condition.has_error:
            return
        if node.kind != "if_statement":
            yield _replace(condition, f"({self._false})", "branch")
        elif len(condition.parts) == 1 and condition.parts[0].kind != "declaration":
            yield _replace(condition.parts[0], self._false, "branch")

    def _of_call(self, node: Node) -> Iterator[Edit]:
        name, function, arguments = called_name(node), node.child("function", "name"), node.child("arguments")
        if not (function and arguments):
            return
        if name in _FUNCTION_SWAPS and (name in self._own_functions) == (_FUNCTION_SWAPS[name] in self._own_functions):
            yield _replace(function, function.text.replace(name, _FUNCTION_SWAPS[name]), "operator")
        elif name in _ABSOLUTE and name not in self._own_functions:
            yield _replace(node, arguments.text, "operator")


def _of_loop_macro(node: Node) -> Iterator[Edit]:
    """Be off by one in the last bound of such a loop as `rep(i, 0, n)`."""
    condition = node.child("condition")
    if condition is None or condition.has_error or not condition.parts:
        return
    bound = condition.parts[-1]
    while bound.kind == "comma_expression" and bound.parts:
        bound = bound.parts[-1]
    if bound.kind not in NUMBERS and bound.parent is not condition:
        yield _replace(bound, f"{_bracketed(bound)} - 1", "boundary")
        yield _replace(bound, f"{_bracketed(bound)} + 1", "boundary")


def _of_number(node: Node) -> Iterator[Edit]:
    value = number_in(node.text)
    if value is None or is_size(node) or _must_stay(node):
        return
    if 0 < value < MIN_CHANGED_NUMBER:
        yield _replace(node, re.sub(r"^[\d.eE+-]+", "1e-2", node.text), "constant")
    elif abs(value) <= MAX_CHANGED_NUMBER and (
        found := re.fullmatch(r"(-?(?:0|[1-9]\d*))(\.\d*\w?|[uUlL]*)", node.text)
    ):
        whole = int(found[1])
        is_factor = node.parent is not None and node.parent.text_of("operator") in ("*", "/", "%", "/=", "%=", "<<")
        if is_factor and whole == 1:  # as in `1LL * a`, where it only sets the type
            return
        for new in (whole + 1, whole - 1) if whole > 0 else (whole + 1,):
            yield _replace(node, f"{new}{found[2]}", "constant")


def _must_stay(number: Node) -> bool:
    """Whether a number is a label, a part of a type or an exit status."""
    parent = number.parent
    if parent is None or parent.kind in ("case_statement", "switch_label", "template_argument_list"):
        return True
    functions = (node for node in number.ancestors() if node.kind in ("function_definition", "lambda_expression"))
    return parent.kind == "return_statement" and declared_name(next(functions, parent)) == "main"


def _may_be_forgotten(expression: Node) -> bool:
    """Whether a statement is a call or an update. A first assignment is not, since Java would refuse its loss."""
    if expression.kind == "assignment_expression":
        target = expression.text_of("left")
        is_update = target in re.findall(r"\w+", expression.text_of("right"))
        return expression.text_of("operator") != "=" or "[" in target or is_update
    name = called_name(expression)
    return expression.kind == "update_expression" or bool(name and not _OUTPUT.fullmatch(name))


def _declares_text_or_array(node: Node) -> bool:
    if node.kind in ("array_declarator", "pointer_declarator"):
        return True
    is_declared = node.role in ("declarator", "name") and node.parent is not None
    return is_declared and node.parent is not None and node.parent.text_of("type").lower().endswith("string")


def _bracketed(node: Node) -> str:
    """The text of an expression, fit to have a number added to it."""
    is_loose = node.kind in ("conditional_expression", "ternary_expression", "assignment_expression")
    if is_loose or (node.kind == "binary_expression" and node.text_of("operator") not in "+-*/%"):
        return f"({node.text})"
    return node.text
