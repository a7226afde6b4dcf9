"""Add an import to a file of tests, unless the file has it already."""

import ast

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import first_line
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import is_inert
from keyvet._project.plan import last_line_of

IMPORT_REASON = "import"


def ensure_imported(plan: PythonPlan, module: str) -> tuple[str, list[Edit]]:
    """The name that the file has for a module, and the edit that imports it if one is needed."""
    imports = (statement for statement in _leading_imports(plan) if isinstance(statement, ast.Import))
    for alias in (alias for statement in imports for alias in statement.names):
        if alias.name == module or (alias.name.startswith(f"{module}.") and not alias.asname):
            return alias.asname or module, []
    return module, [import_edit(plan, f"import {module}")]


def import_edit(plan: PythonPlan, statement: str) -> Edit:
    """The edit that adds an import. It goes after the file's leading imports, which may have set the path."""
    leading = _leading_imports(plan)
    line = last_line_of(leading[-1]) + 1 if leading else first_line(plan.tree.body[0])
    start = plan.source.line_start(line)
    return Edit(start, start, statement + plan.source.newline, IMPORT_REASON)


def _leading_imports(plan: PythonPlan) -> list[ast.stmt]:
    """The file's docstring, and its imports before the first step that is not set-up."""
    body = plan.tree.body
    first_test = next((step.node for step in plan.steps if not step.is_setup and not step.parent), None)
    leading = []
    for statement in body:
        if statement is first_test:
            break
        if isinstance(statement, ast.Import | ast.ImportFrom) or (statement is body[0] and is_inert(statement)):
            leading.append(statement)
    return leading
