"""Read a test as a list of steps without its assertions, so that it can be replayed, varied and cut down.

An assertion gives way to the expressions that it checks, since those may be what reaches the mutant. A `with` statement
is a step that holds others, and so is each branch of an `if`. A loop over a short list is written out, item by item.
Any other compound statement is one step, as it is written.
"""

import ast
import io
import re
import tokenize
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from keyvet._languages.python.parsing import Definition, parse_expression
from keyvet._languages.python.syntax import (
    binds,
    called_name,
    can_jump,
    dotted_name,
    is_inert,
    is_literal,
    last_part,
    names_in,
    parametrization,
    walk,
)
from keyvet._languages.python.values import as_literal
from keyvet._project.assertions import parse_literal
from keyvet._project.edits.values import quote_of
from keyvet._project.guest.new_cases.state import LIBRARIES
from keyvet._project.guest.new_cases.steps import CAPTURES, RECORDER
from keyvet._project.parsed import FunctionScope, ParsedFile
from keyvet._project.plan import indent_at, name_or_attribute, parse_module
from keyvet._project.running.reports import TestRun

INDENT = "    "
MAX_ITEMS_OF_A_LOOP = 5
# Calls through which a test looks at a result, and that hide the rest of it.
_SUMMARIES = ("len", "bool", "isinstance", "any", "all", "type", "hasattr")
_quote_of = lru_cache(maxsize=256)(quote_of)
_EXPECTS_AN_ERROR = re.compile(r"raises|assertRaises\w*")


class StepKind(Enum):
    """What a step's text is: a statement, an expression, or the header of a `with` or `if` statement."""

    STATEMENT = auto()
    EXPRESSION = auto()
    BLOCK = auto()


class Step(NamedTuple):
    """A step's text without its indentation, and the number of blocks that it is in.

    It `is_check` if the test has it only for the sake of an assertion.
    """

    text: str
    kind: StepKind
    depth: int = 0
    is_check: bool = False

    @property
    def tree(self) -> ast.Module:
        if self.kind is StepKind.BLOCK:
            return _parsed(f"{self.text}\n pass")
        return _parsed(self.text)

    @property
    def is_branch(self) -> bool:
        return self.kind is StepKind.BLOCK and isinstance(self.tree.body[0], ast.If)

    @property
    def bound(self) -> set[str]:
        return {name for statement in self.tree.body for name in binds(statement)}

    @property
    def expects_an_error(self) -> bool:
        calls = (last_part(called_name(node)) for node in walk(self.tree))
        return self.kind is StepKind.BLOCK and any(map(_EXPECTS_AN_ERROR.fullmatch, calls))


class Scenario(NamedTuple):
    """Steps that run in place of the body of a `test`, which is given by its id, and whose `function` is in a `file`.

    `inlined` are the parameters that the first steps assign. `variation` has a few words for what was changed in the
    test, if anything was, and `oddness` says how unlike a person's test that has made it.
    """

    test: str
    file: ParsedFile
    function: FunctionScope
    steps: tuple[Step, ...]
    inlined: tuple[str, ...] = ()
    variation: str = ""
    oddness: int = 0

    def with_parameters(self, given: Mapping[str, str | int | None]) -> "Scenario":
        """The scenario with an assignment for each parameter in the function's own marks.

        Each is `given` as its literal, or as the index of the row that has its source, or else is left as it is.
        """
        values: dict[str, str] = {}
        for names, rows in filter(None, map(parametrization, self.function.node.decorator_list)):
            columns = [node.id for node in walk(names) if isinstance(node, ast.Name)]
            texts = {name: self._text_of(given.get(name), rows, columns, name) for name in columns}
            if all(texts.values()):
                values |= texts
        first = (Step(f"{name} = {text}", StepKind.STATEMENT) for name, text in values.items())
        return self._replace(steps=(*first, *self.steps), inlined=tuple(values))

    def _text_of(self, given: str | int | None, rows: ast.expr, columns: list[str], name: str) -> str:
        if not isinstance(given, int):
            return (given and as_literal(parse_literal(given), self.quote)) or ""
        items = getattr(rows, "elts", [])
        if given >= len(items) or any(isinstance(item, ast.Starred) for item in items):
            return ""
        row = items[given]
        cells = getattr(row, "elts", []) if len(columns) > 1 else [row]
        if len(cells) != len(columns):
            return ""
        cell = cells[columns.index(name)]
        text = text_of(self.file, *self.file.source.span(cell), cell.lineno)
        return text if parse_expression(text) else ast.unparse(cell)

    def end_of(self, number: int) -> int:
        """The number after a step and all those that it holds."""
        depth = self.steps[number].depth
        later = range(number + 1, len(self.steps))
        return next((index for index in later if self.steps[index].depth <= depth), len(self.steps))

    def up_to(self, number: int, ran: Collection[int]) -> tuple[list[Step], int]:
        """The steps that `ran` until one had ended, and that one's depth among them.

        They have no `if`, and no block around that step that expects it to raise.
        """
        steps = []
        depth = 0
        ends: list[int] = []
        for index, step in enumerate(self.steps[: self.end_of(number)]):
            step = step._replace(depth=step.depth - sum(index < end for end in ends))
            if index == number:
                depth = step.depth
            if step.is_branch or (step.expects_an_error and index < number < self.end_of(index)):
                ends.append(self.end_of(index))
            elif index in ran:
                steps.append(step)
        return steps, depth

    def instrumented(self, is_exact: bool) -> str:
        """The source that the guest runs. Its last step is the last to start if it `is_exact`, or else to end."""
        node = self.function.node
        keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
        last = max(index for index, step in enumerate(self.steps) if is_exact or not step.depth)
        lines = [f"{keyword} {node.name}({', '.join(self.arguments)}):", f" {RECORDER}.begin()"]
        lines += (f" {name} = {RECORDER}.capture({name!r})" for name in self.new_fixtures)
        lines += (f" import {name}" for name in self.new_libraries)
        for number, step in enumerate(self.steps):
            margin = " " * (1 + 2 * step.depth)
            lines.append(f"{margin}with {RECORDER}.step({number}, {_subjects_of(step)!r}, {number == last}):")
            text = f"{RECORDER}.value = {step.text}" if step.kind is StepKind.EXPRESSION else step.text
            lines.append(shifted(text, f"{margin} "))
            if step.kind is StepKind.BLOCK and self.end_of(number) == number + 1:
                lines.append(f"{margin}  pass")
        return "\n".join(lines) + "\n"

    @property
    def arguments(self) -> list[str]:
        arguments = self.function.node.args
        return [each.arg for each in (*arguments.posonlyargs, *arguments.args)]

    @property
    def quote(self) -> str:
        return _quote_of(self.file.text)

    @property
    def called(self) -> list[str]:
        """The names of the functions, methods and classes that the steps call."""
        return sorted({name for step in self.steps for name in called_in(step)})

    @property
    def new_fixtures(self) -> list[str]:
        """The fixtures that an observation among the steps reads, and that the test does not have."""
        return self._unbound(CAPTURES)

    @property
    def new_libraries(self) -> list[str]:
        """The modules that an observation among the steps names, and that the test's file does not import."""
        names = self._unbound(LIBRARIES)
        return [name for name in names if not any(name in binds(each) for each in self.file.tree.body)]

    def _unbound(self, names: Collection[str]) -> list[str]:
        read = [name for name in names if any(name in step.text and name in names_in(step.tree) for step in self.steps)]
        return [name for name in read if name not in self.arguments and all(name not in s.bound for s in self.steps)]


@lru_cache(maxsize=4096)
def called_in(step: Step) -> set[str]:
    return {name_or_attribute(node.func) for node in walk(step.tree) if isinstance(node, ast.Call)}


@lru_cache(maxsize=4096)
def _parsed(text: str) -> ast.Module:
    return parse_module(text)


def read_scenario(test: TestRun, file: ParsedFile) -> Scenario | None:
    """The scenario of a test that is defined in a file, or None if it is not a plain function."""
    _, line, name = test.definition or ("", 0, "")
    functions = [each for each in file.functions if each.name == name.replace("::", ".")]
    if not functions:
        return None
    function = min(functions, key=lambda each: abs(each.lines.start - line))
    steps = tuple(_steps_in(file, function.node.body, 0))
    return Scenario(test.id, file, function, steps) if steps else None


def source_of(steps: Sequence[Step], indent: str = INDENT) -> list[str]:
    """The text of each step, indented for its depth."""
    texts = []
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        texts.append(shifted(step.text, indent * step.depth))
        if step.kind is StepKind.BLOCK and (following is None or following.depth <= step.depth):
            texts.append(f"{indent * (step.depth + 1)}pass")
    return texts


@lru_cache(maxsize=4096)
def shifted(text: str, margin: str, old_margin: str = "") -> str:
    """Some source with another margin on each line, but for the lines that continue a string."""
    in_strings: set[int] = set()
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            in_strings.update(range(token.start[0] + 1, token.end[0] + 1))
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if line and index + 1 not in in_strings:
            lines[index] = margin + line.removeprefix(old_margin)
    return "\n".join(lines)


def text_of(file: ParsedFile, start: int, end: int, line: int) -> str:
    """A span of a file as it would be if the statement at a line were not indented."""
    margin = indent_at(file.plan, line)
    return shifted(margin + re.sub(r"\r\n?", "\n", file.text[start:end]), "", margin)


def _steps_in(file: ParsedFile, body: list[ast.stmt], depth: int) -> Iterator[Step]:
    span = file.source.span
    for statement in body:
        text = text_of(file, *span(statement), statement.lineno)
        checked = checked_by(statement)
        if raising := _as_a_block(file, statement):
            yield Step(raising[0], StepKind.BLOCK, depth, True)
            yield Step(raising[1], StepKind.EXPRESSION, depth + 1)
        elif checked is not None:
            for node in checked:
                text = text_of(file, *span(node), statement.lineno)
                yield Step(text if parse_expression(text) else f"({text})", StepKind.EXPRESSION, depth, True)
        elif isinstance(statement, ast.With | ast.AsyncWith):
            last = statement.items[-1]
            end = file.text.index(":", span(last.optional_vars or last.context_expr)[1]) + 1
            step = Step(text_of(file, span(statement)[0], end, statement.lineno), StepKind.BLOCK, depth)
            yield step._replace(is_check=step.expects_an_error)
            yield from _steps_in(file, statement.body, depth + 1)
        elif isinstance(statement, ast.If):
            condition = text_of(file, *span(statement.test), statement.lineno)
            for start, block in (("if", statement.body), ("if not", statement.orelse)):
                if block:
                    yield Step(f"{start} ({condition}):", StepKind.BLOCK, depth)
                    yield from _steps_in(file, block, depth + 1)
        elif isinstance(statement, ast.For) and (items := _items_of(statement)):
            for item in items:
                target, value = (text_of(file, *span(each), statement.lineno) for each in (statement.target, item))
                yield Step(
                    f"{target} = {value if parse_expression(value) else f'({value})'}", StepKind.STATEMENT, depth
                )
                yield from _steps_in(file, statement.body, depth)
        elif isinstance(statement, ast.Expr) and not is_inert(statement):
            yield Step(text, StepKind.EXPRESSION, depth)
        elif not is_inert(statement):
            has_checks = any(checked_by(node) is not None for node in walk(statement))
            yield Step(text, StepKind.STATEMENT, depth, has_checks and not isinstance(statement, Definition))


def _as_a_block(file: ParsedFile, statement: ast.stmt) -> tuple[str, str] | None:
    """The header and the call that `raises(Error, function, argument)` stands for, if a statement is like that."""
    match statement:
        case ast.Expr(ast.Call(func=check, args=[error, function, *arguments], keywords=keywords)):
            if name_or_attribute(check) in ("raises", "assertRaises") and dotted_name(function):
                given = ", ".join([*map(file.source.of, arguments), *map(ast.unparse, keywords)])
                return f"with {ast.unparse(check)}({ast.unparse(error)}):", f"{dotted_name(function)}({given})"
    return None


def _items_of(loop: ast.For) -> list[ast.expr]:
    """The items of a loop that can be written out, and none for any other loop."""
    if not isinstance(loop.iter, ast.List | ast.Tuple) or loop.orelse or any(map(can_jump, loop.body)):
        return []
    items = loop.iter.elts
    is_plain = not any(isinstance(item, ast.Starred) for item in items)
    return items if is_plain and len(items) <= MAX_ITEMS_OF_A_LOOP else []


def checked_by(statement: ast.AST) -> list[ast.expr] | None:
    """The expressions that do some work in an assertion, or None for any other statement."""
    match statement:
        case ast.Assert(test=test):
            operands = [test]
        case ast.Expr(value=ast.Call(args=operands) as call) if last_part(called_name(call)).startswith("assert"):
            if _EXPECTS_AN_ERROR.fullmatch(last_part(called_name(call))):
                return []
        case _:
            return None
    return [node for operand in operands for node in _results_in(operand)]


def _results_in(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.Compare(left=left, comparators=others):
            parts = [left, *others]
        case ast.BoolOp(values=[first, *_]) | ast.UnaryOp(operand=first):
            parts = [first]
        case ast.Call(args=[first, *_]) if called_name(node) in _SUMMARIES and not isinstance(first, ast.GeneratorExp):
            parts = [first]
        case ast.Attribute(value=ast.Call() as first) | ast.Subscript(value=ast.Call() as first):
            parts = [first]
        case _:
            parts = []
            if not is_literal(node) and not isinstance(node, ast.Name | ast.Starred | ast.GeneratorExp):
                yield node
    for part in parts:
        yield from _results_in(part)


@lru_cache(maxsize=4096)
def _subjects_of(step: Step) -> list[str]:
    """What a step may have changed: the names that it assigns, and the receivers and arguments of its calls."""
    if step.is_branch or any(isinstance(statement, Definition) for statement in step.tree.body):
        return sorted(step.bound)
    subjects = sorted(step.bound)
    for call in (node for node in walk(step.tree) if isinstance(node, ast.Call)):
        receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
        for node in (*receiver, *call.args, *(keyword.value for keyword in call.keywords)):
            is_place = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
            if is_place and not any(isinstance(inner, ast.Call) for inner in walk(node)):
                subjects.append(ast.unparse(node))
    return list(dict.fromkeys(subjects))
