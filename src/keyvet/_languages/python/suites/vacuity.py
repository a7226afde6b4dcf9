"""Recognise, from the text, checks that cannot fail.

Each `why_` function gives the reason as a user reads it, or an empty string if the check could fail.
"""

import ast

from keyvet._languages.python.syntax import (
    called_name,
    dotted_name,
    is_inert,
    is_literal,
    is_output,
    last_part,
    literal,
    walk,
)

_OPPOSITES: dict[type, type] = {
    ast.Eq: ast.NotEq,
    ast.Is: ast.IsNot,
    ast.In: ast.NotIn,
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
}
_METHOD_OPERATORS = {"assertEqual": ast.Eq(), "assertGreaterEqual": ast.GtE(), "assertGreater": ast.Gt()}
_CATCH_ASSERTIONS = ("AssertionError", "Exception", "BaseException")


def why_always_true(test: ast.expr, functions: set[str]) -> str:
    """Why a test cannot be false. `functions` are the names that are known to be functions."""
    match test:
        case ast.Tuple(elts=[first, *_]) | ast.List(elts=[first, *_]) | ast.Set(elts=[first, *_]):
            if not isinstance(first, ast.Starred):
                return "a tuple or list that is not empty is always true"
        case ast.GeneratorExp() | ast.Lambda():
            return "a generator or function is always true, whatever it would give"
        case ast.ListComp(elt=ast.Compare(), generators=[ast.comprehension(ifs=[], iter=source)]):
            if called_name(source) == "range" or isinstance(source, ast.List | ast.Tuple):
                return "a list of results is true whatever they are"
        case ast.Call(args=[_]) if called_name(test) == "type":
            return "what type gives is always true"
        case ast.Call(args=[ast.Compare()]) if called_name(test) == "str":
            return "what str gives is always true"
        case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.Tuple(elts=items) | ast.List(elts=items)]):
            is_boolean = isinstance(left, ast.Compare) or called_name(left) == "bool"
            if is_boolean and {"True", "False"} <= set(map(ast.unparse, items)):
                return "it accepts both True and False"
        case ast.Name(id=name) if name in functions:
            return f"{name} is never called, and a function is always true"
        case ast.JoinedStr(values=parts) if any(isinstance(part, ast.Constant) for part in parts):
            return "text that is not empty is always true"
        case ast.BoolOp(op=ast.And(), values=parts):
            reasons = [why_always_true(part, functions) for part in parts]
            if all(reasons):
                return reasons[0]
        case ast.BoolOp(values=parts):
            if any(why_always_true(part, functions) for part in parts):
                return "one side of its `or` is always true"
            if _has_opposites(parts):
                return "it accepts both a thing and its opposite"
        case ast.UnaryOp(op=ast.Not(), operand=operand) if is_literal(operand) and not literal(operand):
            return "it is a constant"
        case ast.Call(args=[ast.Name(id=name)]) if called_name(test) == "callable" and name in functions:
            return f"{name} is never called"
        case ast.Compare(left=ast.Name(id=name), ops=[ast.IsNot()], comparators=[ast.Constant()]) if name in functions:
            return f"{name} is never called"
        case ast.IfExp(test=condition, body=body, orelse=other) if is_literal(condition):
            taken = body if literal(condition) else other
            return why_always_true(taken, functions)
        case ast.IfExp(body=body, orelse=other):
            if why_always_true(other, functions):
                return why_always_true(body, functions)
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            return _why_comparison_holds(left, op, right)
        case ast.Call(args=[_, ast.Name(id="object")]) if called_name(test) == "isinstance":
            return "everything is an object"
        case _ if is_literal(test) and literal(test):
            return "it is a constant"
    return ""


def expects_own_result(case: ast.stmt, setup: list[ast.stmt]) -> bool:
    """Whether a case is like `expected = f(3); assert f(3) == expected`. `setup` has the nearest statement first."""
    values: dict[str, ast.expr] = {}
    for statement in reversed(setup):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name), *_], value=value):
                values[name] = values.get(dotted_name(value), value)
            case _:
                return False
    match case:
        case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq() as op], comparators=[right])):
            left = values.get(dotted_name(left), left)
            right = values.get(dotted_name(right), right)
            has_fixed_input = isinstance(left, ast.Call) and bool(left.args) and all(map(is_literal, left.args))
            return has_fixed_input and bool(_why_comparison_holds(left, op, right))
    return False


def why_method_holds(call: ast.Call, functions: set[str]) -> str:
    """Why an assertion method, such as `self.assertTrue`, cannot fail."""
    name = last_part(called_name(call))
    given = call.args
    if name == "assertTrue" and given:
        return why_always_true(given[0], functions)
    if name == "assertFalse" and given and is_literal(given[0]) and not literal(given[0]):
        return "it is a constant"
    if name in _METHOD_OPERATORS and len(given) >= 2:
        return _why_comparison_holds(given[0], _METHOD_OPERATORS[name], given[1])
    return ""


def _why_comparison_holds(left: ast.expr, op: ast.cmpop, right: ast.expr) -> str:
    if isinstance(op, ast.Eq | ast.LtE | ast.GtE) and type(left) is type(right) and ast.dump(left) == ast.dump(right):
        may_have_state = any(called_name(node) == "next" or "." in called_name(node) for node in walk(left))
        if may_have_state:
            return ""
        return "it compares a thing with itself"
    if isinstance(op, ast.Gt | ast.GtE):
        return _why_always_greater(left, right, or_equal=isinstance(op, ast.GtE))
    if isinstance(op, ast.Lt | ast.LtE):
        return _why_always_greater(right, left, or_equal=isinstance(op, ast.LtE))
    return ""


def _why_always_greater(greater: ast.expr, lesser: ast.expr, or_equal: bool) -> str:
    match lesser:
        case ast.Call(args=[ast.BinOp(op=ast.Sub()) as gap]) if called_name(lesser) == "abs":
            if is_literal(greater) and literal(greater):
                return _why_comparison_holds(gap.left, ast.Eq(), gap.right)
    bound = literal(lesser)
    is_below_any_size = isinstance(bound, int | float) and (bound < 0 or (bound == 0 and or_equal))
    if called_name(greater) in ("len", "abs") and is_below_any_size:
        return f"{called_name(greater)} is never negative"
    return ""


def _has_opposites(parts: list[ast.expr]) -> bool:
    dumps = {ast.dump(part) for part in parts}
    for part in parts:
        match part:
            case ast.UnaryOp(op=ast.Not(), operand=operand) if ast.dump(operand) in dumps:
                return True
            case ast.Compare(left=left, ops=[op], comparators=right) if type(op) in _OPPOSITES:
                if ast.dump(ast.Compare(left, [_OPPOSITES[type(op)]()], right)) in dumps:
                    return True
    return False


def swallows_assertions(statement: ast.stmt) -> bool:
    """Whether an assertion that fails in this statement's first block is caught and forgotten."""
    if isinstance(statement, ast.With):
        contexts = [item.context_expr for item in statement.items]
        return any(
            last_part(called_name(context)) == "suppress" and _catches_assertions(context) for context in contexts
        )
    for handler in getattr(statement, "handlers", ()):
        if handler.type is None or _catches_assertions(handler.type):
            return all(map(is_harmless, handler.body))
    return False


def is_harmless(statement: ast.stmt) -> bool:
    """Whether a statement cannot fail the suite, and changes no variable."""
    if isinstance(statement, ast.Assert):
        return bool(why_always_true(statement.test, set()))
    return is_inert(statement) or is_output(statement) or isinstance(statement, ast.Continue)


def _catches_assertions(node: ast.expr) -> bool:
    """Whether it names an exception class that would catch a failed assertion."""
    return any(dotted_name(inner) in _CATCH_ASSERTIONS for inner in walk(node))
