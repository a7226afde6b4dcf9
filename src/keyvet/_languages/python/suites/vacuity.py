"""Recognise, from the text, checks that cannot fail."""

import ast

from keyvet._languages.python.syntax import (
    NOT_LITERAL,
    called,
    dotted,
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
_CATCH_ASSERTIONS = ("AssertionError", "Exception", "BaseException")


def why_always_true(test: ast.expr, functions: set[str]) -> str:
    """The reason, or nothing if the test could be false. `functions` are names known to be functions."""
    match test:
        case ast.Tuple(elts=[first, *_]) | ast.List(elts=[first, *_]) | ast.Set(elts=[first, *_]):
            return "" if isinstance(first, ast.Starred) else "a tuple or list that is not empty is always true"
        case ast.GeneratorExp() | ast.Lambda():
            return "a generator or function is always true, whatever it would give"
        case ast.ListComp(elt=ast.Compare(), generators=[ast.comprehension(ifs=[], iter=source)]):
            is_fixed = called(source) == "range" or isinstance(source, ast.List | ast.Tuple)
            return "a list of results is true whatever they are" if is_fixed else ""
        case ast.Call(args=[inner]) if called(test) == "type" or (
            called(test) == "str" and isinstance(inner, ast.Compare)
        ):
            return f"what {called(test)} gives is always true"
        case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.Tuple(elts=items) | ast.List(elts=items)]):
            is_boolean = isinstance(left, ast.Compare) or called(left) == "bool"
            return (
                "it accepts both True and False"
                if is_boolean and {"True", "False"} <= set(map(ast.unparse, items))
                else ""
            )
        case ast.Name(id=name) if name in functions:
            return f"{name} is never called, and a function is always true"
        case ast.JoinedStr(values=parts) if any(isinstance(part, ast.Constant) for part in parts):
            return "text that is not empty is always true"
        case ast.BoolOp(op=ast.And(), values=parts):
            reasons = [why_always_true(part, functions) for part in parts]
            return reasons[0] if all(reasons) else ""
        case ast.BoolOp(values=parts):
            if any(why_always_true(part, functions) for part in parts):
                return "one side of its `or` is always true"
            return "it accepts both a thing and its opposite" if _has_opposites(parts) else ""
        case ast.UnaryOp(op=ast.Not(), operand=operand) if is_literal(operand):
            return "" if literal(operand) else "it is a constant"
        case ast.Call(args=[ast.Name(id=name)]) if called(test) == "callable" and name in functions:
            return f"{name} is never called"
        case ast.Compare(left=ast.Name(id=name), ops=[ast.IsNot()], comparators=[ast.Constant()]) if name in functions:
            return f"{name} is never called"
        case ast.IfExp(test=condition, body=body, orelse=other) if is_literal(condition):
            return why_always_true(body if literal(condition) else other, functions)
        case ast.IfExp(body=body, orelse=other):
            return why_always_true(other, functions) and why_always_true(body, functions)
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            return why_always_holds(left, op, right)
        case ast.Call(args=[_, ast.Name(id="object")]) if called(test) == "isinstance":
            return "everything is an object"
    value = literal(test)
    return "it is a constant" if value is not NOT_LITERAL and value else ""


def expects_own_result(case: ast.stmt, setup: list[ast.stmt]) -> bool:
    """As in `expected = f(3); assert f(3) == expected`."""
    values: dict[str, ast.expr] = {}
    for statement in reversed(setup):
        if not (isinstance(statement, ast.Assign) and isinstance(name := statement.targets[0], ast.Name)):
            return False
        values[name.id] = values.get(dotted(statement.value), statement.value)
    match case:
        case ast.Assert(test=ast.Compare(left=left, ops=[ast.Eq() as op], comparators=[right])):
            left, right = (values.get(dotted(side), side) for side in (left, right))
            has_fixed_input = isinstance(left, ast.Call) and bool(left.args) and all(map(is_literal, left.args))
            return has_fixed_input and bool(why_always_holds(left, op, right))
    return False


def why_method_holds(call: ast.Call, functions: set[str]) -> str:
    name, given = last_part(called(call)), call.args
    if name == "assertTrue" and given:
        return why_always_true(given[0], functions)
    if name == "assertFalse" and given:
        return "it is a constant" if literal(given[0]) is not NOT_LITERAL and not literal(given[0]) else ""
    op = {"assertEqual": ast.Eq, "assertGreaterEqual": ast.GtE, "assertGreater": ast.Gt}.get(name)
    return why_always_holds(given[0], op(), given[1]) if op and len(given) >= 2 else ""


def why_always_holds(left: ast.expr, op: ast.cmpop, right: ast.expr) -> str:
    if isinstance(op, ast.Eq | ast.LtE | ast.GtE) and type(left) is type(right) and ast.dump(left) == ast.dump(right):
        stateful = any(called(node) == "next" or "." in called(node) for node in walk(left))
        return "" if stateful else "it compares a thing with itself"
    if isinstance(op, ast.Lt | ast.LtE):
        left, op, right = right, ast.Gt() if isinstance(op, ast.Lt) else ast.GtE(), left
    match right:
        case ast.Call(args=[ast.BinOp(op=ast.Sub()) as gap]) if called(right) == "abs" and isinstance(
            op, ast.Gt | ast.GtE
        ):
            return why_always_holds(gap.left, ast.Eq(), gap.right) if is_literal(left) and literal(left) else ""
    bound = literal(right)
    is_below = isinstance(bound, int | float) and (bound < 0 or (bound == 0 and isinstance(op, ast.GtE)))
    if called(left) in ("len", "abs") and isinstance(op, ast.Gt | ast.GtE) and is_below:
        return f"{called(left)} is never negative"
    return ""


def _has_opposites(parts: list[ast.expr]) -> bool:
    said = {ast.dump(part) for part in parts}
    for part in parts:
        match part:
            case ast.UnaryOp(op=ast.Not(), operand=operand) if ast.dump(operand) in said:
                return True
            case ast.Compare(left=left, ops=[op], comparators=right) if type(op) in _OPPOSITES:
                if ast.dump(ast.Compare(left, [_OPPOSITES[type(op)]()], right)) in said:
                    return True
    return False


def swallows_assertions(statement: ast.stmt) -> bool:
    """Whether an assertion that fails in this statement's first block is caught and forgotten."""
    if isinstance(statement, ast.With):
        contexts = [item.context_expr for item in statement.items]
        return any(last_part(called(c)) == "suppress" and _names_assertions(c) for c in contexts)
    for handler in getattr(statement, "handlers", ()):
        if handler.type is None or _names_assertions(handler.type):
            return all(map(is_harmless, handler.body))
    return False


def is_harmless(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assert):
        return bool(why_always_true(statement.test, set()))
    return is_inert(statement) or is_output(statement) or isinstance(statement, ast.Continue)


def _names_assertions(node: ast.expr) -> bool:
    return any(dotted(inner) in _CATCH_ASSERTIONS for inner in walk(node))
