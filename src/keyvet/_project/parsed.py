"""The project's Python files as syntax trees, each read and parsed once."""

import ast
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from keyvet._core.errors import InputError
from keyvet._languages.python.parsing import Definition, Function, first_line, parse
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import binds, blocks, header, walk
from keyvet._project.discovery.files import PythonFile, read_file
from keyvet._project.plan import last_line_of, name_or_attribute, plan_in_project


class FunctionScope(NamedTuple):
    """A function that is inside no other, with the names of the `classes` that it is in.

    Its text is from `start` to `end`, and its body starts at `body`.
    """

    node: Function
    classes: tuple[str, ...]
    start: int
    body: int
    end: int

    @property
    def name(self) -> str:
        return ".".join((*self.classes, self.node.name))

    @property
    def lines(self) -> range:
        return range(first_line(self.node), last_line_of(self.node) + 1)


class ParsedFile:
    """A Python file. One that keyvet's own Python cannot parse has an empty `tree`, and is not `is_parsed`."""

    def __init__(self, file: PythonFile, packages: frozenset[str] = frozenset()) -> None:
        self.file = file
        self.name, self.path, self.text = file.name, file.path, file.text
        self._packages = packages

    @cached_property
    def source(self) -> Source:
        return Source(self.text)

    @cached_property
    def _tree(self) -> ast.Module | None:
        return parse(self.text)

    @property
    def is_parsed(self) -> bool:
        return self._tree is not None

    @property
    def tree(self) -> ast.Module:
        return self._tree or ast.Module([], [])

    @cached_property
    def plan(self) -> PythonPlan:
        """The plan of a file of tests."""
        return plan_in_project(self.text if self.is_parsed else "", set(self._packages))

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """Every statement, with each block after the statement that holds it."""
        found = list(self.tree.body)
        for statement in found:
            found += (inner for block in blocks(statement) for inner in block)
        return found

    @cached_property
    def functions(self) -> list[FunctionScope]:
        """In the order of the source."""
        return list(self._functions_in(self.tree.body, ()))

    @cached_property
    def statement_lines(self) -> dict[int, list[int]]:
        """For each line, all the lines of its statement, without those of the statements nested in it."""
        by_line: dict[int, list[int]] = {}
        for statement in self.statements:
            first = first_line(statement)
            lines = set(range(first, last_line_of(statement) + 1))
            for block in blocks(statement):
                lines -= set(range(first_line(block[0]), last_line_of(block[-1]) + 1))
            lines.add(first)
            for line in sorted(lines):
                by_line[line] = sorted(lines.union(by_line.get(line, ())))
        return by_line

    def statement_at(self, line: int) -> ast.stmt | None:
        """The innermost statement that has a line."""
        return self._innermost.get(line)

    @cached_property
    def _innermost(self) -> dict[int, ast.stmt]:
        return {line: each for each in self.statements for line in range(first_line(each), last_line_of(each) + 1)}

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.text))

    def branch_at(self, line: int) -> ast.stmt | None:
        """The statement that has a line and that an import may skip, since it is under an `if`, a `try` or the like."""
        block, found = self.tree.body, None
        while holder := next((each for each in block if first_line(each) <= line <= last_line_of(each)), None):
            if block is not self.tree.body:
                found = holder
            block = [] if isinstance(holder, Definition) else [each for inner in blocks(holder) for each in inner]
        return found

    def function_round(self, start: int, end: int) -> FunctionScope | None:
        """The function whose text, with its signature and decorators, holds all of a span."""
        index = bisect_right(self.functions, start, key=lambda function: function.start) - 1
        return self.functions[index] if index >= 0 and end <= self.functions[index].end else None

    def lines_using(self, is_wanted: Callable[[list[ast.AST]], bool]) -> list[int]:
        """The lines of the statements whose own nodes are wanted, or that read a constant or a default that is."""
        own = self._own_nodes
        wanted = [statement for statement, nodes in own.items() if is_wanted(nodes)]
        lines = [statement.lineno for statement in wanted]
        names: set[str] = set()
        for statement in wanted:
            if isinstance(statement, Function):
                lines.append(statement.body[0].lineno)
            elif not self.function_round(*self.source.span(statement)):
                names |= binds(statement)
        if names:
            lines += (each.lineno for each, nodes in own.items() if not names.isdisjoint(map(name_or_attribute, nodes)))
        return lines

    @cached_property
    def _own_nodes(self) -> dict[ast.stmt, list[ast.AST]]:
        """The nodes of each statement, without those of its blocks."""
        return {
            each: [node for part in header(each) for node in walk(part)] if any(blocks(each)) else walk(each)
            for each in self.statements
        }

    def _functions_in(self, block: list[ast.stmt], classes: tuple[str, ...]) -> Iterator[FunctionScope]:
        for statement in block:
            if isinstance(statement, Function):
                start = self.source.line_start(first_line(statement))
                body = self.source.span(statement.body[0])[0]
                end = self.source.line_start(last_line_of(statement) + 1)
                yield FunctionScope(statement, classes, start, body, end)
                continue
            inside = (*classes, statement.name) if isinstance(statement, ast.ClassDef) else classes
            for inner in blocks(statement):
                yield from self._functions_in(inner, inside)


class ParsedFiles:
    """The files by their real paths. The `given` ones are as the user named them, and may be other versions."""

    def __init__(self, given: Mapping[Path, PythonFile], packages: frozenset[str]) -> None:
        self._packages = packages
        self._files = {path: ParsedFile(file, packages) for path, file in given.items()}

    def __getitem__(self, path: Path) -> ParsedFile:
        """A file that cannot be read is taken to be empty, since pytest reports that where it matters."""
        if path not in self._files:
            name = os.path.relpath(path)
            try:
                file = read_file(name)
            except InputError:
                file = PythonFile(name, path, b"", "utf-8", "")
            self._files[path] = ParsedFile(file, self._packages)
        return self._files[path]
