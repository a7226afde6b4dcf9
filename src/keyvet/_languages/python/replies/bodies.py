"""Put a function's body back under its header, however the body is indented."""

import ast
from collections.abc import Iterator
from itertools import islice, product

from keyvet._languages.python.parsing import Function, parse
from keyvet._languages.python.replies.lines import LogicalLine, logical_lines, margin_of, shifted, text_of
from keyvet._languages.python.replies.statements import (
    Statement,
    always_exits,
    is_method,
    joined,
    leaves_function,
    split_statements,
)

_STEP = "    "
# Each margin that is tried for a stripped first line costs a pass over the body.
MAX_MARGINS = 4
# A body with no indentation at all has exponentially many readings, and seldom only one unless it is short.
MAX_READINGS = 300
MAX_FLAT_LINES = 20


def placements(header: str, body: str) -> Iterator[str]:
    """Ways to continue `header` with `body`, likeliest first."""
    header = header.rstrip() + "\n"
    own_margin, margin = _margins(header)
    if margin_of(body):
        yield header + shifted(body, margin)
    for restored in _reindentations(body):
        inside, outside = _split_off_rest(restored)
        methods = [each for each in outside if own_margin and is_method(each.node)]
        others = [each for each in outside if each not in methods]
        yield header + shifted(inside, margin) + shifted(joined(methods), own_margin) + joined(others)


def parameters_of(header: str) -> set[str]:
    """The names of the parameters of the header's last function."""
    tree = parse(f"{header.rstrip()}\n{_margins(header)[1]}pass\n") or ast.Module([], [])
    functions = [node for node in ast.walk(tree) if isinstance(node, Function)]
    if not functions:
        return set()
    last = max(functions, key=lambda function: function.lineno)
    return {node.arg for node in ast.walk(last.args) if isinstance(node, ast.arg)}


def _margins(header: str) -> tuple[str, str]:
    """The indentation of the header's last function, and that of its body."""
    own = ""
    body = _STEP
    is_after_signature = False
    for line in logical_lines(header):
        if line.bare.startswith(("def ", "async def ")):
            own = line.margin
            body = line.margin + _STEP
            is_after_signature = True
        elif line.bare and is_after_signature:
            body = line.margin
            is_after_signature = False
    return own, body


def _reindentations(body: str) -> Iterator[str]:
    """The body as it may have been before it lost indentation."""
    yield body
    # Chat clients strip a reply, which takes the indentation off its first line only.
    lines = list(logical_lines(body))
    first = next((at for at, line in enumerate(lines) if line.bare), 0)
    rest = lines[first + 1 :]
    margins = sorted({line.margin for line in rest if line.bare and line.margin}, key=len)
    for margin in margins[:MAX_MARGINS]:
        yield margin + lines[first].text.lstrip(" \t") + text_of(rest)
    if not margins:
        only = _only_reading([line for line in lines if line.bare])
        if only:
            yield only


def _split_off_rest(code: str) -> tuple[str, list[Statement]]:
    """The body itself, and the helpers and examples that follow it."""
    if margin_of(code):
        lines = list(logical_lines(code))
        end = next((at for at, line in enumerate(lines) if line.bare and not line.margin), len(lines))
        return text_of(lines[:end]), split_statements(text_of(lines[end:]))
    statements = split_statements(code)
    last_exit = max((at for at, each in enumerate(statements) if leaves_function(each)), default=-1)
    used = set[str]()
    for at, statement in enumerate(statements):
        previous = statements[at - 1].node if at else None
        # Inside the body, a helper would be defined too late for the lines that call it.
        is_late = statement.is_definition and not used.isdisjoint(statement.binds)
        is_guard = isinstance(statement.node, ast.If) and "__name__" in statement.uses
        if at > max(last_exit, 0) and (is_late or is_guard or (previous and always_exits([previous]))):
            return joined(statements[:at]), statements[at:]
        if statement.runs:
            used |= statement.words
    return code, []


def _only_reading(lines: list[LogicalLine]) -> str | None:
    """Indent lines that have no indentation, if only one way gives a function that makes sense."""
    if len(lines) > MAX_FLAT_LINES:
        return None
    # The line after a colon is one step deeper. Any other line closes some of the blocks that are open.
    readings = [[0]]
    for previous in lines[:-1]:
        if previous.bare.endswith(":"):
            readings = [[*depths, depths[-1] + 1] for depths in readings]
        else:
            readings = [[*depths, depth] for depths in readings for depth in range(depths[-1] + 1)]
        if len(readings) > MAX_READINGS:
            return None
    texts = ("".join(_STEP * n + line.text for n, line in zip(depths, lines, strict=False)) for depths in readings)
    sensible = list(islice(filter(_makes_sense, texts), 2))
    return sensible[0] if len(sensible) == 1 else None


def _makes_sense(body: str) -> bool:
    """Whether a body returns on every path, can reach each line, and has no loop that always ends in its first turn."""
    tree = parse("def f():\n" + shifted(body, _STEP), whole=True)
    if not tree:
        return False
    function = tree.body[0]
    if not (isinstance(function, Function) and always_exits(function.body)):
        return False
    for node, field in product(ast.walk(function), ("body", "orelse")):
        block = getattr(node, field, None)
        if not isinstance(block, list):
            continue
        is_loop_body = isinstance(node, ast.For | ast.While) and field == "body"
        must_go_on = block if is_loop_body else block[:-1]
        if any(always_exits([each]) or isinstance(each, ast.Break | ast.Continue) for each in must_go_on):
            return False
    return True
