"""Write new cases at the end of a file of tests, in the file's own style, and give each a name."""

import ast
import builtins
import keyword
import re
from collections.abc import Container, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Definition, first_line
from keyvet._languages.python.repair.rewriting import tolerance_for
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import binds, bound_by, called_name, is_main_guard, last_part, literal, walk
from keyvet._languages.python.values import as_literal
from keyvet._project.assertions import parse_literal
from keyvet._project.edits.imports import ensure_imported, import_edit
from keyvet._project.edits.values import is_round, quote_of
from keyvet._project.guest.new_cases.evaluation import AWAITED
from keyvet._project.new_cases.candidates import CandidateCase
from keyvet._project.plan import indent_at, parse_expression, parse_module
from keyvet._project.running.reports import CallOutcome

REASON = "added"
HEADER_COMMENT = "# Added by keyvet. These values are what the code gave, so read them."
FOOTER_COMMENT = "# End of what keyvet added."
MAX_COLUMNS = 88
_OPPOSITES = {ast.Eq: ("==", "!="), ast.In: ("in", "not in")}


class NewCase(NamedTuple):
    """A candidate, with the outcome that the references agree on."""

    candidate: CandidateCase
    outcome: CallOutcome


class Additions(NamedTuple):
    """The edits that add some cases, and the names of the cases' functions."""

    edits: list[Edit]
    names: list[str]


def can_be_written(outcome: CallOutcome) -> bool:
    """Whether a test can assert an outcome. unittest has no tolerance for a float inside a container."""
    value = parse_literal(outcome.text or "")
    return not outcome.unfit and (bool(outcome.raises) or isinstance(value, float) or is_round(value))


def without_added_cases(text: str) -> str:
    return re.sub(f"{re.escape(HEADER_COMMENT)}.*?{re.escape(FOOTER_COMMENT)}", "", text, flags=re.DOTALL)


class CaseWriter:
    """Writes cases as pytest functions, or as the methods of one unittest class.

    `spellings` say how the file can already write the names of the `module`. Any other name is imported.
    """

    def __init__(
        self, plan: PythonPlan, module: str, module_text: str, spellings: Mapping[str, str], is_unittest: bool
    ) -> None:
        self._plan = plan
        self._module = module
        self._spellings = spellings
        self._is_unittest = is_unittest
        # If it has, `!=` does not run the code that `==` does.
        self._has_own_inequality = "__ne__" in module_text
        self._globals = {name for statement in plan.tree.body for name in binds(statement)}
        bodies = (each.body[0] for each in plan.tree.body if isinstance(each, Definition))
        self._indent = next(filter(None, (indent_at(plan, body.lineno) for body in bodies)), "    ")
        self._quote = quote_of(plan.source.text)
        self._imports: dict[Edit, None] = {}
        self._needed: dict[str, str] = {}

    def additions(self, cases: Sequence[NewCase]) -> Additions:
        self._imports = {}
        self._needed = {}
        taken = {name for node in walk(self._plan.tree) for name in bound_by(node)}
        functions: dict[str, str] = {}
        for case in cases:
            name = name_of_case(case, {*taken, *functions})
            functions[name] = self._function(name, self._body(case))
        if not functions:
            return Additions([], [])
        if self._is_unittest:
            header = f"class {unused_name('TestAdded', taken)}({self._imported_name('unittest')}.TestCase):\n"
            block = header + "\n\n".join(functions.values())
        else:
            block = "\n\n\n".join(functions.values())
        if self._needed:
            names = (name if name == alias else f"{name} as {alias}" for name, alias in sorted(self._needed.items()))
            self._imports[import_edit(self._plan, f"from {self._module} import {', '.join(names)}")] = None
        insertion = self._insertion(f"{HEADER_COMMENT}\n{block}\n\n\n{FOOTER_COMMENT}\n")
        return Additions([*self._imports, insertion], list(functions))

    def _function(self, name: str, body: list[str]) -> str:
        lines = [self._indent + line for line in body]
        if self._is_unittest:
            return "\n".join(self._indent + line for line in (f"def {name}(self):", *lines))
        return "\n".join((f"def {name}():", *lines))

    def _body(self, case: NewCase) -> list[str]:
        candidate, outcome = case
        *setup, call = candidate.lines(self._qualified_name, self._object_name(candidate), self._quote)
        if outcome.view == AWAITED:
            call = f"{self._imported_name('asyncio')}.run({call})"
        elif outcome.view:
            call = f"{outcome.view}({call})"
        if outcome.raises:
            return [*setup, self._raises_check(outcome.raises), self._indent + call]
        value = parse_literal(outcome.text or "")
        check = self._check(call, value)
        depth = 2 if self._is_unittest else 1
        if depth * len(self._indent.expandtabs(4)) + len(check) > MAX_COLUMNS:
            return [*setup, f"result = {call}", self._check("result", value)]
        return [*setup, check]

    def _object_name(self, candidate: CandidateCase) -> str:
        """The variable for a case's object, which is named after its class if that hides nothing."""
        name = snake_case(candidate.owner)
        used = re.findall(r"(?<![\w.])\w+", " ".join(candidate.lines(self._qualified_name, "_", self._quote)))
        if name in (*used, *vars(builtins), "self", "pytest") or keyword.iskeyword(name):
            return "subject"
        return name

    def _raises_check(self, error: str) -> str:
        if not hasattr(builtins, error):
            error = self._qualified_name(error)
        if self._is_unittest:
            return f"with self.assertRaises({error}):"
        return f"with {self._imported_name('pytest')}.raises({error}):"

    def _check(self, actual: str, value: object) -> str:
        expected = as_literal(value, self._quote)
        if actual.startswith("bool("):
            return self._truth_check(actual.removeprefix("bool(")[:-1], bool(value))
        if isinstance(value, float) and not is_round(value):
            if self._is_unittest:
                return f"self.assertAlmostEqual({actual}, {expected}, delta={tolerance_for(value, 0)})"
            return f"assert {actual} == {self._imported_name('pytest')}.approx({expected})"
        if not self._is_unittest:
            operator = "is" if value is None or isinstance(value, bool) else "=="
            return f"assert {actual} {operator} {expected}"
        if value is None:
            return f"self.assertIsNone({actual})"
        method = "assertIs" if isinstance(value, bool) else "assertEqual"
        return f"self.{method}({actual}, {expected})"

    def _truth_check(self, claim: str, holds: bool) -> str:
        """The assertion that a claim holds or does not. A false `==` or `in` is written as `!=` or `not in`."""
        match parse_module(claim).body:
            case [ast.Expr(ast.Compare(ops=[ast.Eq()]))] if self._has_own_inequality:
                pass
            case [ast.Expr(ast.Compare(left=left, ops=[operator]))] if not holds and type(operator) in _OPPOSITES:
                head = claim.encode()[: left.end_col_offset].decode()
                claim = head + claim.removeprefix(head).replace(*_OPPOSITES[type(operator)], 1)
                holds = True
        if self._is_unittest:
            return f"self.assert{holds}({claim})"
        return f"assert {claim}" if holds else f"assert not {claim}"

    def _qualified_name(self, name: str) -> str:
        """How to write one of the module's names. If the file has no way yet, the name will be imported."""
        if name not in self._spellings:
            self._needed[name] = unused_name(name, self._globals)
        return self._spellings.get(name) or self._needed[name]

    def _imported_name(self, module: str) -> str:
        """The file's name for a library, which will be imported if need be."""
        name, edits = ensure_imported(self._plan, module)
        self._imports.update(dict.fromkeys(edits))
        return name

    def _insertion(self, block: str) -> Edit:
        """The edit that puts a block at the end, but before a main guard, which would run the tests without it."""
        source = self._plan.source
        last = self._plan.tree.body[-1]
        if is_main_guard(last):
            line = first_line(last)
            while line > 1 and source.lines[line - 2].startswith("#"):
                line -= 1
            position = source.line_start(line)
            text = f"{block}\n\n"
        else:
            # Two blank lines come first, and the last line must be ended.
            line_ends = len(re.findall(r"\r\n?|\n", source.text[len(source.text.rstrip()) :]))
            needed = 0 if source.text.endswith(("\n", "\r")) else 1
            position = len(source.text)
            text = "\n" * max(3 - line_ends, needed) + block
        return Edit(position, position, text.replace("\n", source.newline), REASON)


_OPERATIONS = {"Eq": "equality", "NotEq": "inequality", "In": "contains", "Subscript": "item", "USub": "negation"}
_OPERATIONS |= {"Lt": "less_than", "LtE": "at_most", "Gt": "greater_than", "GtE": "at_least"}
_PLAIN_VALUE = re.compile(r"-?[\w .-]{1,16}", re.ASCII)


def name_of_case(case: NewCase, taken: Container[str]) -> str:
    """Name a case after its last call and what is special about it, as in `test_slugify_of_none_raises_type_error`."""
    node = parse_expression(case.candidate.lines(str, "this", "'")[-1])
    if isinstance(node, ast.Call) and called_name(node) == "bool":
        node = node.args[0]
    subject = filter(None, (snake_case(case.candidate.owner), snake_case(_operation(node))))
    name = "test_" + "_".join(dict.fromkeys(subject))
    if isinstance(node, ast.Call):
        first_argument = _word_for(node.args[0]) if node.args else ""
        if first_argument:
            name += f"_of_{first_argument}"
        if node.keywords:
            name += "_with_" + "_and_".join(option.arg or "" for option in node.keywords[:2])
    if case.outcome.raises:
        name += f"_raises_{snake_case(case.outcome.raises)}"
    return unused_name(name, taken)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def unused_name(name: str, taken: Container[str]) -> str:
    """The name itself, or with the lowest number from 2 that makes it new."""
    if name not in taken:
        return name
    return next(f"{name}_{number}" for number in count(2) if f"{name}_{number}" not in taken)


def _operation(node: ast.expr | None) -> str:
    match node:
        case ast.Call():
            return last_part(called_name(node))
        case ast.Attribute(attr=name):
            return name
        case ast.Compare(ops=[operator]) | ast.BinOp(op=operator) | ast.UnaryOp(op=operator):
            return _OPERATIONS.get(type(operator).__name__, type(operator).__name__)
    return _OPERATIONS.get(type(node).__name__, "")


def _word_for(node: ast.expr) -> str:
    """A word for an argument that is empty or short and plain, and otherwise an empty string."""
    value = literal(node)
    if isinstance(value, str | list | dict | tuple) and not value:
        return f"empty_{type(value).__name__}"
    if not isinstance(value, str | int | float | None) or not _PLAIN_VALUE.fullmatch(str(value)):
        return ""
    words = re.findall(r"[a-z0-9]+", str(value).lower())
    if not isinstance(value, str) and str(value).startswith("-"):
        words.insert(0, "minus")
    return "_".join(words)
