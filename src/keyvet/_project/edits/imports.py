"""Add imports to a file of tests, where isort and ruff would put them by default.

That is in sections: the standard library, other libraries, the project, and relative imports. Within one, `import x`
comes before `from x import y`, and each kind is in the order of its modules. A name joins an import from its module.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import first_line
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import binds, is_inert
from keyvet._project.plan import last_line_of

IMPORT_REASON = "import"
MAX_COLUMNS = 88
_Import = ast.Import | ast.ImportFrom


class _Section(IntEnum):
    FUTURE = 0
    STANDARD = 1
    LIBRARY = 2
    PROJECT = 3
    RELATIVE = 4


def ensure_imported(plan: PythonPlan, module: str) -> tuple[str, list[Edit]]:
    """The name that the file has for a module, and the edit that imports it if one is needed."""
    imports = (statement for statement in _leading_imports(plan) if isinstance(statement, ast.Import))
    for alias in (alias for statement in imports for alias in statement.names):
        if alias.name == module or (alias.name.startswith(f"{module}.") and not alias.asname):
            return alias.asname or module, []
    return module, [import_edit(plan, f"import {module}")]


def import_edit(plan: PythonPlan, statement: str) -> Edit:
    """The edit that adds one statement, which imports a library."""
    [edit] = _insertions(plan, [statement], ())
    return edit


def import_edits(plan: PythonPlan, modules: Iterable[str], names: Mapping[str, Iterable[str]]) -> list[Edit]:
    """The edits that import some libraries, and some `names` from each of the project's modules.

    A name may be written as `name as alias`.
    """
    existing = [each for each in _leading_imports(plan) if isinstance(each, ast.ImportFrom) and not each.level]
    edits = []
    statements = [f"import {module}" for module in modules]
    for module, wanted in names.items():
        # An alias gets a statement of its own.
        statements += (f"from {module} import {name}" for name in wanted if " " in name)
        plain = sorted((name for name in wanted if " " not in name), key=_name_order)
        alike = [each for each in existing if each.module == module and _is_plain(each)]
        if plain and alike:
            edits += _merged(plan, alike[0], plain)
        elif plain:
            statements.append(_from_import(module, plain, plan.source.newline))
    return [*_insertions(plan, statements, {module.partition(".")[0] for module in names}), *edits]


def _insertions(plan: PythonPlan, statements: list[str], packages: Iterable[str]) -> list[Edit]:
    newline = plan.source.newline
    existing = _leading_imports(plan)
    own = set(packages)
    for each in existing:
        if not binds(each).isdisjoint(plan.binding.names):
            own.add(_module_of(each).partition(".")[0])
    by_section: defaultdict[_Section, list[tuple[tuple[object, ...], str]]] = defaultdict(list)
    for text in statements:
        [node] = ast.parse(text).body
        assert isinstance(node, _Import)
        by_section[_section_of(node, own)].append((_order_of(node), text + newline))
    edits = []
    for section, added in sorted(by_section.items()):
        peers = [each for each in existing if _section_of(each, own) is section]
        earlier = [each for each in existing if _section_of(each, own) < section]
        texts = "".join(text for _, text in sorted(added))
        if peers:
            for order, text in sorted(added):
                before = [each for each in peers if _order_of(each) <= order]
                line = last_line_of(before[-1]) + 1 if before else _start_of(plan, peers[0])
                edits.append(_insertion(plan, line, text))
        elif earlier:
            edits.append(_insertion(plan, last_line_of(earlier[-1]) + 1, newline + texts))
        elif existing:
            edits.append(_insertion(plan, _start_of(plan, existing[0]), texts + newline))
        else:
            first = plan.tree.body[0]
            if is_inert(first):
                edits.append(_insertion(plan, last_line_of(first) + 1, newline + texts))
            else:
                edits.append(_insertion(plan, first_line(first), texts + newline))
    return edits


def _merged(plan: PythonPlan, statement: ast.ImportFrom, names: list[str]) -> list[Edit]:
    """The edits that add names to an import. One that has a name on each line keeps its lines and their comments."""
    source = plan.source
    aliases = statement.names
    lines = [statement.lineno, *(alias.lineno for alias in aliases), last_line_of(statement)]
    if len(set(lines)) < len(lines) or "," not in source.lines[aliases[-1].lineno - 1].partition("#")[0]:
        every = sorted({*names, *(alias.name for alias in aliases)}, key=_name_order)
        return [
            Edit(*source.span(statement), _from_import(statement.module or "", every, source.newline), IMPORT_REASON)
        ]
    margin = " " * aliases[0].col_offset
    edits = []
    for name in names:
        before = [alias for alias in aliases if _name_order(alias.name) < _name_order(name)]
        line = before[-1].lineno + 1 if before else statement.lineno + 1
        edits.append(_insertion(plan, line, f"{margin}{name},{source.newline}"))
    return edits


def _from_import(module: str, names: list[str], newline: str) -> str:
    line = f"from {module} import {', '.join(names)}"
    if len(line) <= MAX_COLUMNS:
        return line
    return newline.join([f"from {module} import (", *(f"    {name}," for name in names), ")"])


def _insertion(plan: PythonPlan, line: int, text: str) -> Edit:
    start = plan.source.line_start(line)
    return Edit(start, start, text, IMPORT_REASON)


def _start_of(plan: PythonPlan, statement: _Import) -> int:
    """The first line of an import with the comments above it, unless those open the file."""
    line = statement.lineno
    while line > 1 and plan.source.lines[line - 2].startswith("#"):
        line -= 1
    return statement.lineno if line == 1 else line


def _is_plain(statement: ast.ImportFrom) -> bool:
    return not any(alias.asname or alias.name == "*" for alias in statement.names)


def _module_of(statement: _Import) -> str:
    if isinstance(statement, ast.Import):
        return statement.names[0].name
    return "." * statement.level + (statement.module or "")


def _section_of(statement: _Import, packages: set[str]) -> _Section:
    package = _module_of(statement).partition(".")[0]
    if not package:
        return _Section.RELATIVE
    if package == "__future__":
        return _Section.FUTURE
    if package in sys.stdlib_module_names:
        return _Section.STANDARD
    return _Section.PROJECT if package in packages else _Section.LIBRARY


def _order_of(statement: _Import) -> tuple[object, ...]:
    is_from = isinstance(statement, ast.ImportFrom)
    return is_from, _naturally(_module_of(statement)), _name_order(statement.names[0].name)


def _name_order(name: str) -> tuple[object, ...]:
    """Constants come first, then classes, and then the rest."""
    is_constant = len(name) > 1 and name.isupper()
    return not is_constant, not name[0].isupper(), _naturally(name), name


def _naturally(name: str) -> str:
    """A key that ignores case, and puts `a2` before `a10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.lower())


def _leading_imports(plan: PythonPlan) -> list[_Import]:
    """The file's imports before the first step that is not set-up."""
    first_test = next((step.node for step in plan.steps if not step.is_setup and not step.parent), None)
    leading = []
    for statement in plan.tree.body:
        if statement is first_test:
            break
        if isinstance(statement, _Import):
            leading.append(statement)
    return leading
