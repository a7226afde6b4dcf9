"""The mutants of a whole module. Each keeps every line in its place, so that one can be swapped in while it runs."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Function, parse
from keyvet._languages.python.programs.mutants import mutations
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import blocks, called, dotted, is_main_guard, is_output, last_part, walk
from keyvet._project.in_project import first_line_of
from keyvet._project.rebinding import Rebinding, Rebindings

_LINE_END = re.compile(r"\r\n?|\n")
_LOGGING = re.compile(r"(^|\.)_?(log|logger|logging)\.|(^|\.)warn$", re.IGNORECASE)
_ONLY_FOR_TYPES = ("TypeVar", "NewType", "ParamSpec", "TypeVarTuple", "Literal")
_ONLY_DESCRIBES = re.compile(r"__\w+__|TYPE_CHECKING")


class ModuleMutant(NamedTuple):
    """`shown` is the edit as a person should see it. `lines` are those of the statement that it changes."""

    edit: Edit
    shown: Edit
    lines: list[int]
    rebinding: Rebinding | None


def mutants_of(text: str) -> list[ModuleMutant]:
    if (tree := parse(text)) is None:
        return []
    source = Source(text)
    statements = [node for node in walk(tree) if isinstance(node, ast.stmt)]
    idle = [span for node in walk(tree) for span in _idle_spans(node, source)]
    owners = _lines_by_line(statements)
    rebindings, mutants = Rebindings(tree, source, owners), []
    for edit in sorted(
        {*mutations(text, None), *_omissions(statements, source)}, key=lambda e: (e.start, e.end, e.new)
    ):
        if not any(start <= edit.start < end for start, end in idle) and (kept := _in_its_lines(edit, text)):
            mutants.append(ModuleMutant(kept, edit, owners[source.line_of(edit.start)], rebindings.of(edit)))
    return mutants


def _omissions(statements: list[ast.stmt], source: Source) -> Iterator[Edit]:
    """A module's functions also work by their effects, which a task's one function seldom does."""
    inside = {node for each in statements if isinstance(each, Function) for node in walk(each)}
    for statement in (statement for statement in statements if statement in inside):
        match statement:
            case ast.Return(value=ast.expr() as value) if not isinstance(value, ast.Constant):
                yield Edit(*source.span(statement), "return None", "result")
            case ast.Expr(value=ast.Call()) | ast.Delete() | ast.Raise() | ast.AugAssign():
                yield Edit(*source.span(statement), "pass", "statement")
            case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
                yield Edit(*source.span(statement), "pass", "statement")
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in map(dotted, walk(value)):
                yield Edit(*source.span(statement), "pass", "statement")
            case ast.If(test=test) if not isinstance(test, ast.Compare | ast.NamedExpr):
                yield Edit(*source.span(test), "True", "branch")


def _idle_spans(node: ast.AST, source: Source) -> Iterator[tuple[int, int]]:
    """What only describes the module, logs, or runs it as a script."""
    match node:
        case ast.If(test=test) if is_main_guard(node) or last_part(dotted(test)) == "TYPE_CHECKING":
            yield source.span(node)[0], source.span(node.body[-1])[1]
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            if _ONLY_DESCRIBES.fullmatch(dotted(target)):
                yield source.span(node)
        case ast.Expr() if _LOGGING.search(called(node)) or (is_output(node) and called(node) != "print"):
            yield source.span(node)
        case ast.Call() if last_part(called(node)) in _ONLY_FOR_TYPES:
            yield source.span(node)
        case ast.Subscript(value=value) if last_part(dotted(value)) in _ONLY_FOR_TYPES:
            yield source.span(node)
        case ast.Call(args=[kind, _]) if last_part(called(node)) == "cast":
            yield source.span(kind)
        case ast.FunctionDef(decorator_list=marks) if "overload" in (last_part(dotted(mark)) for mark in marks):
            yield source.span(node)


def _lines_by_line(statements: list[ast.stmt]) -> dict[int, list[int]]:
    """Python may report any line of a statement for a part of it. Inner statements come later, and take their own."""
    owners: dict[int, list[int]] = {}
    for statement in statements:
        first, last = first_line_of(statement), statement.end_lineno or statement.lineno
        inner = {
            n for block in blocks(statement) for n in range(first_line_of(block[0]), (block[-1].end_lineno or 0) + 1)
        }
        own = sorted(({*range(first, last + 1)} - inner) | {first})
        owners |= {line: sorted({*own, *owners.get(line, ())}) for line in own}
    return owners


def _in_its_lines(edit: Edit, text: str) -> Edit | None:
    """None if it changes nothing."""
    lost = "\n" * (len(_LINE_END.findall(text[edit.start : edit.end])) - len(_LINE_END.findall(edit.new)))
    is_expression = (
        edit.new != "pass" and (tree := parse(edit.new)) and tree.body and isinstance(tree.body[0], ast.Expr)
    )
    kept = Edit(edit.start, edit.end, f"({edit.new}{lost})" if lost and is_expression else edit.new + lost, edit.reason)
    return kept if kept.new != text[edit.start : edit.end] else None
