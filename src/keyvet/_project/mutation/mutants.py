"""The mutants of a source file.

They are the mutations that hardening uses, and also a statement left out or a result lost. Each keeps every line number
as it was, so that its code can be swapped into the module after the module has been imported.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import parse_expression
from keyvet._languages.python.programs.mutations import mutations_of
from keyvet._languages.python.syntax import dotted_name, walk
from keyvet._project.discovery.contents import digest_of
from keyvet._project.mutation.noise import NoiseFilter
from keyvet._project.parsed import FunctionScope, ParsedFile

# The reasons of the edits that undo one hunk of a change, and that put a wrong program in place of a file.
HUNK = "hunk"
WHOLE_FILE = "wrong program"
ID_LENGTH = 12
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True, eq=False)
class Mutant:
    """One mutant. `shown` is its edit as a person should see it, and `lines` are those of the statements it changes.

    Its `id` stays the same while its statement does, wherever in the file that moves. One that `may_go_unreached` is
    dropped if no test reaches it.
    """

    id: str
    file: ParsedFile
    shown: Edit
    lines: list[int]
    may_go_unreached: bool = False

    @property
    def line(self) -> int:
        return self.file.source.line_of(self.shown.start)

    @cached_property
    def edit(self) -> Edit:
        """The edit that is run. It is padded with as many line ends as it removes."""
        edit = self.shown
        if edit.reason in (HUNK, WHOLE_FILE):
            return edit
        lost = len(_LINE_END.findall(self.file.text[edit.start : edit.end])) - len(_LINE_END.findall(edit.new))
        new = edit.new + "\n" * lost
        if lost > 0 and parse_expression(edit.new) is not None:
            new = f"({new})"
        return Edit(edit.start, edit.end, new, edit.reason)

    @cached_property
    def function(self) -> FunctionScope | None:
        """The function whose body it changes, or None if it changes what runs at import."""
        function = self.file.function_round(self.shown.start, self.shown.end)
        if function is None or self.shown.reason == WHOLE_FILE:
            return None
        if self.shown.reason != HUNK:
            return function if self.shown.start >= function.body else None
        # The lines that a hunk puts back must all be indented as the body is.
        indents = [len(line) - len(line.lstrip()) for line in self.shown.new.splitlines() if line.strip()]
        first = function.node.body[0]
        is_in_body = self.shown.start >= self.file.source.line_start(first.lineno) > function.start
        is_one_liner = first.lineno == function.node.lineno
        return function if is_in_body and not is_one_liner and min(indents, default=99) >= first.col_offset else None


class MutantNamer:
    """Gives ids to the mutants of one file, in order. `name` is the file's path from the project's root."""

    def __init__(self, file: ParsedFile, name: str) -> None:
        self._file = file
        self._name = name
        self._seen: Counter[tuple[str, ...]] = Counter()

    def id_of(self, edit: Edit) -> str:
        source = self._file.source
        line = source.line_of(edit.start)
        function = self._file.function_round(edit.start, edit.end)
        texts = source.lines[line - 1], source.text[edit.start : edit.end], edit.new
        key = self._name, function.name if function else "", *(" ".join(text.split()) for text in texts)
        self._seen[key] += 1
        return digest_of([*key, self._seen[key]])[:ID_LENGTH]


def mutants_of(file: ParsedFile, name: str) -> list[Mutant]:
    """All the mutants of a file, in the order of the source. `name` is its path from the project's root."""
    noise = NoiseFilter(file)
    namer = MutantNamer(file, name)
    made = sorted(
        {*mutations_of(file.text, None), *_omissions(file)}, key=lambda edit: (edit.start, edit.end, edit.new)
    )
    edits = {(edit.start, edit.end, edit.new): edit for edit in map(noise.worth_trying, made) if edit}
    mutants = []
    for edit in edits.values():
        if edit.new != file.text[edit.start : edit.end]:
            lines = file.statement_lines[file.source.line_of(edit.start)]
            mutants.append(Mutant(namer.id_of(edit), file, edit, lines, noise.may_go_unreached(edit)))
    return mutants


def _omissions(file: ParsedFile) -> Iterator[Edit]:
    """Edits that leave out a statement, a result or a condition.

    A module's functions also work by their side effects, which a task's one function seldom does.
    """
    span = file.source.span
    for statement in file.statements:
        if not file.function_round(*span(statement)):
            continue
        match statement:
            case ast.Return(value=ast.expr() as value) if not isinstance(value, ast.Constant):
                yield Edit(*span(statement), "return None", "result")
            case ast.Expr(value=ast.Call() | ast.Await()) | ast.Delete() | ast.Raise() | ast.AugAssign():
                yield Edit(*span(statement), "pass", "statement")
            case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
                yield Edit(*span(statement), "pass", "statement")
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in map(dotted_name, walk(value)):
                yield Edit(*span(statement), "pass", "statement")
            case ast.If(test=test) if not isinstance(test, ast.Compare | ast.NamedExpr):
                yield Edit(*span(test), "True", "branch")
