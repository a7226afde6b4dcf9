"""Mark a test, or one row of its table, as expected to fail. Its own text stays as it is."""

import ast
from collections.abc import Mapping

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.rows import Row
from keyvet._languages.python.syntax import called, is_inert, last_part
from keyvet._project.in_project import first_line_of
from keyvet._project.reports import Value

REASON, PREFIX = "marked", "keyvet: "
MAX_CONDITION_CHARACTERS = 200


def mark_function(plan: Plan, function: ast.stmt, reason: str, *, is_unittest: bool, may_pass: bool) -> list[Edit]:
    """A unittest file must go on running without pytest, and there a test that may pass can only be skipped."""
    source, line = plan.source, first_line_of(function)
    if is_unittest and not may_pass:
        name, imports = module_name(plan, "unittest")
        mark = f"{name}.expectedFailure  # {_escaped(reason)}"
    elif is_unittest and module_name(plan, "pytest")[1]:
        name, imports = module_name(plan, "unittest")
        mark = f"{name}.skip({_quoted(reason)})"
    else:
        mark, imports = _xfail(plan, reason, may_pass)
    at = source.line_start(line)
    return [*imports, Edit(at, at, f"{indent_at(plan, line)}@{mark}{source.newline}", REASON)]


def mark_row(plan: Plan, row: Row, reason: str, *, may_pass: bool) -> list[Edit]:
    """Nothing, if other tests read the row or it is not written in one piece."""
    if not row.is_case or len(row.values) != 1 or row.items[0][0] is not row.items[0][1]:
        return []
    source, node, width = plan.source, row.items[0][0], row.uses[0].width
    (mark, imports), (start, end) = _xfail(plan, reason, may_pass), source.span(node)
    if isinstance(node, ast.Call) and last_part(called(node)) == "param":
        if (marks := next((word.value for word in node.keywords if word.arg == "marks"), None)) is None:
            return [*imports, _before_closing(plan, node, f"marks={mark}")]
        if isinstance(marks, ast.List | ast.Tuple):
            return [*imports, _before_closing(plan, marks, mark)]
        return [*imports, Edit(*source.span(marks), f"[{source.of(marks)}, {mark}]", REASON)]
    param = f"{module_name(plan, 'pytest')[0]}.param"
    if not width:
        return [*imports, Edit(start, end, f"{param}({source.of(node)}, marks={mark})", REASON)]
    if not isinstance(node, ast.Tuple | ast.List) or len(node.elts) != width or source.of(node)[0] not in "([":
        return []
    added = _before_closing(plan, node, f"marks={mark}")
    inside = source.text[start + 1 : added.start] + added.new + source.text[added.end : end - 1]
    return [*imports, Edit(start, end, f"{param}({inside})", REASON)]


def mark_turn(plan: Plan, function: ast.stmt, parameters: Mapping[str, Value], reason: str) -> list[Edit]:
    """For a turn that has no row of its own, as where tables are stacked, shared or worked out."""
    if not isinstance(function, Function):
        return []
    names = [each.arg for each in function.args.args if each.arg in parameters and parameters[each.arg].is_literal]
    condition = " and ".join(f"{name} {_equal_to(parameters[name].text)}" for name in names)
    line = first_line_of(function.body[len(function.body) > 1 and is_inert(function.body[0])])
    outer, inner = indent_at(plan, function.lineno), indent_at(plan, line)
    if not 0 < len(condition) <= MAX_CONDITION_CHARACTERS or inner == outer:
        return []
    (name, imports), at = module_name(plan, "pytest"), plan.source.line_start(line)
    lines = (f"if {condition}:", f"{inner.removeprefix(outer)}{name}.xfail({_quoted(reason)})")
    return [*imports, Edit(at, at, "".join(inner + each + plan.source.newline for each in lines), REASON)]


def indent_at(plan: Plan, line: int) -> str:
    text = plan.source.lines[line - 1]
    return text[: len(text) - len(text.lstrip())]


def module_name(plan: Plan, module: str) -> tuple[str, list[Edit]]:
    """What the file calls a module; and if it has not imported it, the edit that does."""
    opening = _opening(plan)
    for alias in (alias for statement in opening if isinstance(statement, ast.Import) for alias in statement.names):
        if alias.name == module or (alias.name.startswith(f"{module}.") and not alias.asname):
            return alias.asname or module, []
    return module, [import_edit(plan, f"import {module}")]


def import_edit(plan: Plan, statement: str) -> Edit:
    """It goes after the imports that the file starts with, which may have set the path."""
    source, opening = plan.source, _opening(plan)
    last = next((each for each in reversed(opening) if not is_inert(each)), opening[0] if opening else None)
    line = (last.end_lineno or 0) + 1 if last else first_line_of(plan.tree.body[0])
    return Edit(source.line_start(line), source.line_start(line), statement + source.newline, "import")


def _opening(plan: Plan) -> list[ast.stmt]:
    body = plan.tree.body
    first = next((step.node for step in plan.steps if not step.is_setup and not step.parent), None)
    before = body[: body.index(first)] if first else body
    return [
        each for each in before if isinstance(each, ast.Import | ast.ImportFrom) or (each is body[0] and is_inert(each))
    ]


def _xfail(plan: Plan, reason: str, may_pass: bool) -> tuple[str, list[Edit]]:
    name, imports = module_name(plan, "pytest")
    return f"{name}.mark.xfail(reason={_quoted(reason)}{', strict=False' * may_pass})", imports


def _equal_to(value: str) -> str:
    return f"is {value}" if value in ("None", "True", "False") else f"== {value}"


def _escaped(reason: str) -> str:
    """On one line, and in ASCII so that it suits any encoding."""
    return "".join(each if each.isascii() and each.isprintable() else ascii(each)[1:-1] for each in PREFIX + reason)


def _quoted(reason: str) -> str:
    return '"' + _escaped(reason.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _before_closing(plan: Plan, node: ast.Call | ast.List | ast.Tuple, addition: str) -> Edit:
    """One more item in its brackets. The last may be followed by brackets of its own, a comma or a comment."""
    items = [*node.args, *(word.value for word in node.keywords)] if isinstance(node, ast.Call) else node.elts
    closing = plan.source.span(node)[1] - 1
    after = max((plan.source.span(item)[1] for item in items), default=closing)
    rest = "".join(line.partition("#")[0] for line in plan.source.text[after:closing].splitlines())
    at = after if not rest.strip() else closing
    lead = "" if not items else " " if "," in rest else ", "
    return Edit(at, at, lead + addition, REASON)
