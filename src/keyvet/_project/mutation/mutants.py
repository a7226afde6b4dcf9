"""The mutants of a whole module.

They are the mutations that hardening uses, and also a statement left out or a result lost. Each mutant keeps every
line number as it was, so that its code can be swapped into the module after the module has been imported.
"""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Function, first_line, parse
from keyvet._languages.python.programs.mutations import mutations_of
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import blocks, called_name, dotted_name, is_main_guard, is_output, last_part, walk
from keyvet._project.mutation.rebinding import Rebinding, RebindingFinder
from keyvet._project.plan import last_line_of, parse_expression

_LINE_END = re.compile(r"\r\n?|\n")
_LOGGING = re.compile(r"(^|\.)_?(log|logger|logging)\.|(^|\.)warn$", re.IGNORECASE)
_ONLY_FOR_TYPES = ("TypeVar", "NewType", "ParamSpec", "TypeVarTuple", "Literal")
_ONLY_DESCRIBES = re.compile(r"__\w+__|TYPE_CHECKING")


class ModuleMutant(NamedTuple):
    """One mutant. `shown` is its edit as a person should see it, and `lines` are those of the statement it changes."""

    edit: Edit
    shown: Edit
    lines: list[int]
    rebinding: Rebinding | None


def mutants_of(text: str) -> list[ModuleMutant]:
    """All the mutants of a module, in the order of the source. There are none if it does not parse."""
    tree = parse(text)
    if tree is None:
        return []
    source = Source(text)
    statements = [node for node in walk(tree) if isinstance(node, ast.stmt)]
    skipped = [span for node in walk(tree) for span in _skipped_spans(node, source)]
    statement_lines = _statement_lines(statements)
    rebindings = RebindingFinder(tree, source, statement_lines)
    edits = {*mutations_of(text, None), *_omissions(statements, source)}
    mutants = []
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end, edit.new)):
        if any(start <= edit.start < end for start, end in skipped):
            continue
        padded = _keeping_line_numbers(edit, text)
        if padded.new != text[edit.start : edit.end]:
            lines = statement_lines[source.line_of(edit.start)]
            mutants.append(ModuleMutant(padded, edit, lines, rebindings.for_edit(edit)))
    return mutants


def _omissions(statements: list[ast.stmt], source: Source) -> Iterator[Edit]:
    """Edits that leave out a statement, a result or a condition.

    A module's functions also work by their side effects, which a task's one function seldom does.
    """
    inside = {node for each in statements if isinstance(each, Function) for node in walk(each)}
    for statement in (statement for statement in statements if statement in inside):
        match statement:
            case ast.Return(value=ast.expr() as value) if not isinstance(value, ast.Constant):
                yield Edit(*source.span(statement), "return None", "result")
            case ast.Expr(value=ast.Call()) | ast.Delete() | ast.Raise() | ast.AugAssign():
                yield Edit(*source.span(statement), "pass", "statement")
            case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
                yield Edit(*source.span(statement), "pass", "statement")
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in map(dotted_name, walk(value)):
                yield Edit(*source.span(statement), "pass", "statement")
            case ast.If(test=test) if not isinstance(test, ast.Compare | ast.NamedExpr):
                yield Edit(*source.span(test), "True", "branch")


def _skipped_spans(node: ast.AST, source: Source) -> Iterator[tuple[int, int]]:
    """The spans that get no mutant, since they only describe the module, log, or run it as a script."""
    match node:
        case ast.If(test=test) if is_main_guard(node) or last_part(dotted_name(test)) == "TYPE_CHECKING":
            yield source.span(node)[0], source.span(node.body[-1])[1]
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            if _ONLY_DESCRIBES.fullmatch(dotted_name(target)):
                yield source.span(node)
        case ast.Expr() if _LOGGING.search(called_name(node)) or (is_output(node) and called_name(node) != "print"):
            yield source.span(node)
        case ast.Call() if last_part(called_name(node)) in _ONLY_FOR_TYPES:
            yield source.span(node)
        case ast.Subscript(value=value) if last_part(dotted_name(value)) in _ONLY_FOR_TYPES:
            yield source.span(node)
        case ast.Call(args=[kind, _]) if last_part(called_name(node)) == "cast":
            yield source.span(kind)
        case ast.FunctionDef(decorator_list=marks) if "overload" in (last_part(dotted_name(mark)) for mark in marks):
            yield source.span(node)


def _statement_lines(statements: list[ast.stmt]) -> dict[int, list[int]]:
    """For each line, all the lines of its statement, without those of the statements nested in it.

    A trace may report any of these lines when one part of the statement runs.
    """
    by_line: dict[int, list[int]] = {}
    for statement in statements:
        first = first_line(statement)
        lines = set(range(first, last_line_of(statement) + 1))
        for block in blocks(statement):
            lines -= set(range(first_line(block[0]), last_line_of(block[-1]) + 1))
        lines.add(first)
        for line in sorted(lines):
            by_line[line] = sorted(lines.union(by_line.get(line, ())))
    return by_line


def _keeping_line_numbers(edit: Edit, text: str) -> Edit:
    """The same edit, padded with as many line ends as it removes."""
    lost = len(_LINE_END.findall(text[edit.start : edit.end])) - len(_LINE_END.findall(edit.new))
    new = edit.new + "\n" * lost
    if lost > 0 and parse_expression(edit.new) is not None:
        new = f"({new})"
    return Edit(edit.start, edit.end, new, edit.reason)
