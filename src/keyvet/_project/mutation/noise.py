"""The code that gets no mutant, and the mutants that would tell a reader nothing."""

import ast
import math
import re
from collections.abc import Iterator

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Function, first_line
from keyvet._languages.python.programs.mutations import MAX_DROPPED_MEMBERS
from keyvet._languages.python.syntax import blocks, called_name, dotted_name, is_main_guard, is_output, last_part, walk
from keyvet._project.parsed import ParsedFile
from keyvet._project.plan import last_line_of

_LOGGING = re.compile(r"(^|\.)_?(log|logger|logging)\.|(^|\.)warn$", re.IGNORECASE)
_ONLY_FOR_TYPES = ("TypeVar", "NewType", "ParamSpec", "TypeVarTuple", "Literal")
_ONLY_DESCRIBES = re.compile(r"__\w+__|TYPE_CHECKING|VERSION|verbose_name\w*")
_DESCRIBING_KEYWORDS = re.compile(r"help(_text)?|description|epilog|metavar|verbose_name\w*|encoding|stacklevel")
_TRANSLATORS = ("_", "gettext", "gettext_lazy", "ngettext", "pgettext")
_ABOUT_THE_MACHINE = re.compile(
    r"(^|\.)(version_info|hexversion|PY[23]\w*|VERSION|__version__|sqlite_version\w*)(\.|$)"
    r"|^(sys\.(platform|implementation|version)|os\.name|platform\.)"
)
_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}
_NO_MUTATE = re.compile(r"#\s*pragma:[^#\r\n]*?no[ -]mutate:?[ \t]*(block|start|end)?", re.IGNORECASE)
_NO_COVER = re.compile(r"#\s*pragma:[^#\r\n]*?no\s*cover", re.IGNORECASE)
_MAY_MATTER = (
    *(ast.stmt, ast.ExceptHandler, ast.keyword, ast.Call, ast.Compare, ast.IfExp, ast.Subscript),
    *(ast.Constant, ast.List, ast.Set, ast.Tuple, ast.Dict),
)
Span = tuple[int, int]


class NoiseFilter:
    """Says which edits of one file are worth trying."""

    def __init__(self, file: ParsedFile) -> None:
        self._file = file
        self._skipped = bytearray(len(file.text) + 1)
        self._optional = bytearray(len(file.text) + 1)
        self._nodes: dict[Span, ast.expr] = {}
        self._texts_changed: set[Span] = set()
        self._spared: set[Span] = set()
        for node in walk(file.tree):
            if not isinstance(node, _MAY_MATTER):
                continue
            self._spared.update(map(file.source.span, _spared_members(node)))
            if isinstance(node, ast.Compare | ast.Constant):
                self._nodes[file.source.span(node)] = node
            _mark(self._skipped, self._skipped_spans(node))
            _mark(self._optional, self._optional_spans(node))
        _mark(self._skipped, self._exempted_spans())

    def worth_trying(self, edit: Edit) -> Edit | None:
        """The edit, or a plainer one in its place, or None."""
        if self._skipped[edit.start] or (edit.start, edit.end) in self._spared:
            return None
        if edit.new == "(-1)" and self._file.text[edit.start - 1 : edit.end + 1] == "[0]":  # often the same item
            return None
        match self._nodes.get((edit.start, edit.end)):
            case ast.Constant(value=str(text)):
                is_first = (edit.start, edit.end) not in self._texts_changed
                self._texts_changed.add((edit.start, edit.end))
                # A message that lacks a letter is no bug, and one misspelling of a word says as much as all of them.
                if len(text.split()) > 1 or (not is_first and re.fullmatch(r"[\w.-]*[A-Za-z]{2}[\w.-]*", text)):
                    return None
            case ast.Compare(ops=[ast.Eq() | ast.NotEq()]) as node if edit.reason == "comparison":
                return edit if _compares_numbers(node) else Edit(edit.start, edit.end, _negated(node), edit.reason)
        return edit

    def is_exempt(self, edit: Edit) -> bool:
        """Whether all the text that an edit replaces is in code that gets no mutant."""
        text = self._file.text
        places = [place for place in range(edit.start, edit.end) if not text[place].isspace()]
        return bool(places) and all(self._skipped[place] for place in places)

    def may_go_unreached(self, edit: Edit) -> bool:
        """Whether an edit is in code that is for another machine, or that the project does not ask to be covered."""
        return bool(self._optional[edit.start])

    def _skipped_spans(self, node: ast.AST) -> Iterator[Span]:
        """The spans that only describe the module, log, ask about the machine, or run the module as a script."""
        span = self._file.source.span
        yield from map(span, getattr(node, "decorator_list", ()))
        match node:
            case ast.If(test=test) if is_main_guard(node) or last_part(dotted_name(test)) == "TYPE_CHECKING":
                yield span(node)[0], span(node.body[-1])[1]
            case ast.If(test=test) | ast.IfExp(test=test) if _asks_about_the_machine(test):
                yield span(test) if self._file.function_round(*span(node)) else span(node)
            case ast.Compare() if _asks_about_the_machine(node):
                yield span(node)
            case ast.ExceptHandler() if _handles_missing_import(node) and not self._file.function_round(
                *span(node.body[0])
            ):
                yield from map(span, node.body)
            case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
                if _ONLY_DESCRIBES.fullmatch(dotted_name(target)):
                    yield span(node)
            case ast.Expr() if _only_logs(node):
                yield span(node)
            case ast.If(test=test, body=body, orelse=[]) if all(map(_only_logs, body)):
                yield span(test)
            case ast.Call() if last_part(called_name(node)) in (*_ONLY_FOR_TYPES, *_TRANSLATORS):
                yield span(node)
            case ast.Subscript(value=value) if last_part(dotted_name(value)) in _ONLY_FOR_TYPES:
                yield span(node)
            case ast.Call(args=[kind, _]) if last_part(called_name(node)) == "cast":
                yield span(kind)
            case ast.keyword(arg=str(name), value=value) if _DESCRIBING_KEYWORDS.fullmatch(name):
                if isinstance(value, ast.Constant):
                    yield span(value)
            case ast.Raise(exc=ast.expr() as error) if "NotImplementedError" in (
                dotted_name(error),
                called_name(error),
            ):
                yield span(node)
            case ast.FunctionDef(decorator_list=marks) if "overload" in (
                last_part(dotted_name(mark)) for mark in marks
            ):
                yield span(node)

    def _optional_spans(self, node: ast.AST) -> Iterator[Span]:
        source = self._file.source
        if isinstance(node, ast.If) and _asks_about_the_machine(node.test):
            yield source.span(node)
        elif isinstance(node, ast.ExceptHandler | ast.stmt):
            is_uncovered = _NO_COVER.search(source.lines[node.lineno - 1])
            if is_uncovered or (isinstance(node, ast.ExceptHandler) and _handles_missing_import(node)):
                yield self._span_of_lines(node.lineno, node.end_lineno or node.lineno)

    def _exempted_spans(self) -> Iterator[Span]:
        """The spans under `# pragma: no mutate`: a statement, a `block`, or from a `start` to an `end`."""
        file = self._file
        opened = None
        for found in _NO_MUTATE.finditer(file.text):
            line, word = file.source.line_of(found.start()), (found[1] or "").lower()
            if word == "start":
                opened = opened or line
            elif word == "end":
                yield self._span_of_lines(opened or line, line)
                opened = None
            elif word == "block":
                yield self._span_of_lines(line, self._end_of_block(line))
            else:
                yield from (self._span_of_lines(each, each) for each in self._lines_exempted_at(line))
        if opened:
            yield self._span_of_lines(opened, len(file.source.lines))

    def _lines_exempted_at(self, line: int) -> list[int]:
        """On a statement's first or last line the comment is for all of it, and on another for that line alone."""
        lines = self._file.statement_lines.get(line, [line])
        return lines if line in (lines[0], lines[-1]) else [line]

    def _end_of_block(self, line: int) -> int:
        """The last line of the statement that a comment is on. For one on its own line, that of what follows it."""
        statements = self._file.statements
        if not self._file.source.lines[line - 1].lstrip().startswith("#"):
            holders = (each for each in statements if first_line(each) <= line <= last_line_of(each))
            return min(map(last_line_of, holders), default=line)
        following = min((each for each in statements if first_line(each) > line), key=first_line, default=None)
        if isinstance(following, Function | ast.ClassDef):
            return last_line_of(following)
        every_block = (self._file.tree.body, *(block for each in statements for block in blocks(each)))
        return next((last_line_of(block[-1]) for block in every_block if following in block), line)

    def _span_of_lines(self, first: int, last: int) -> Span:
        return self._file.source.line_start(first), self._file.source.line_start(last + 1)


def _mark(marks: bytearray, spans: Iterator[Span]) -> None:
    for start, end in spans:
        marks[start:end] = b"\1" * (end - start)


def _spared_members(node: ast.AST) -> list[ast.expr]:
    """The constants of a table that get no mutant of their own, so that one table does not fill the report."""
    if isinstance(node, ast.List | ast.Set | ast.Tuple) and len(node.elts) > 1:
        constants = [each for each in node.elts if isinstance(each, ast.Constant)]
        # Leaving a text out of such a table says the same as misspelling it.
        if len(constants) == len(node.elts) and all(isinstance(each.value, str) for each in constants):
            return [*constants]
    elif isinstance(node, ast.Dict):
        constants = [each for each in (*node.keys, *node.values) if isinstance(each, ast.Constant)]
    else:
        return []
    stride = math.ceil(len(constants) / MAX_DROPPED_MEMBERS)
    return [each for index, each in enumerate(constants) if index % stride]


def _only_logs(statement: ast.stmt) -> bool:
    name = called_name(statement)
    return bool(_LOGGING.search(name)) or (is_output(statement) and name != "print")


def _asks_about_the_machine(test: ast.expr) -> bool:
    """Whether a condition is only about the version of Python or of a library, or about the system."""
    if isinstance(test, ast.BoolOp):
        return all(map(_asks_about_the_machine, test.values))
    names = (dotted_name(node) for node in walk(test) if isinstance(node, ast.Name | ast.Attribute))
    return any(_ABOUT_THE_MACHINE.search(name) for name in names if not name.startswith("self."))


def _handles_missing_import(handler: ast.ExceptHandler) -> bool:
    return handler.type is not None and not _IMPORT_ERRORS.isdisjoint(map(dotted_name, walk(handler.type)))


def _compares_numbers(node: ast.Compare) -> bool:
    """Whether `<=` for `==` is a likely mistake. It is not for texts, and is no change for a length and zero."""
    sides = node.left, *node.comparators
    numbers = [side.value for side in sides if isinstance(side, ast.Constant) and type(side.value) in (int, float)]
    return bool(numbers) and numbers != [0]


def _negated(node: ast.Compare) -> str:
    operator = ast.NotEq() if isinstance(node.ops[0], ast.Eq) else ast.Eq()
    return ast.unparse(ast.Compare(node.left, [operator], node.comparators))
