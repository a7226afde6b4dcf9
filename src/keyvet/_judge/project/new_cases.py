"""Write new cases at the end of a file of tests, in the file's own style."""

import ast
import builtins
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from keyvet._cases.in_project import first_line_of
from keyvet._cases.plan import Plan
from keyvet._cases.source import Edit
from keyvet._cases.syntax import bound_by, is_main_guard, names_in, walk
from keyvet._judge.project.explaining import value_in
from keyvet._judge.project.marking import import_edit, module_name
from keyvet._judge.rewriting import tolerance_for
from keyvet._judge.values import as_literal, holds_float
from keyvet._read.python import parse
from keyvet._run.project.reports import Observed, Value

REASON = "added"


class NewCase(NamedTuple):
    """`lines` gives its statements, from a way to write the module's names and a name for its object."""

    lines: Callable[[Callable[[str], str], str], list[str]]
    owner: str
    outcome: Observed


class Additions(NamedTuple):
    """`tests` are the name and the text of each case's function."""

    edits: list[Edit]
    tests: list[tuple[str, str]]


def can_be_written(outcome: Observed) -> bool:
    """A float needs a tolerance, and unittest has none for those inside a container."""
    value = value_in(Value(outcome.text or "", True))
    return not outcome.unfit and (bool(outcome.raises) or isinstance(value, float) or not holds_float(value))


class CaseWriter:
    """`spellings` are how the file can already write the module's names. `note` says where the values came from."""

    def __init__(self, plan: Plan, module: str, spellings: Mapping[str, str], is_unittest: bool, note: str) -> None:
        self._plan = plan
        self._module = module
        self._spellings = spellings
        self._is_unittest = is_unittest
        self._note = note
        self._bound = {name for node in walk(plan.tree) for name in bound_by(node)} | names_in(plan.tree)
        self._indent = next((m[1] for m in re.finditer(r":\r?\n([ \t]+)\S", plan.source.text)), "    ")

    def additions(self, cases: Sequence[NewCase]) -> Additions:
        imports: dict[Edit, None] = {}
        needed: dict[str, str] = {}
        taken = set(self._bound)

        def spell(name: str) -> str:
            if name not in self._spellings:
                needed[name] = _unused(name, self._bound)
            return self._spellings.get(name) or needed[name]

        def library(module: str) -> str:
            name, edits = module_name(self._plan, module)
            imports.update(dict.fromkeys(edits))
            return name

        tests = []
        for case in cases:
            this = _unused(_snake(case.owner) or "this", {*self._bound, *vars(builtins), *self._spellings})
            *setup, last = case.lines(spell, this)
            taken.add(name := _numbered(f"test_{_subject_of(last, case.owner)}_added", taken))
            body = [*setup, *self._check(last, case.outcome, spell, library)]
            head = f"def {name}({'self' * self._is_unittest}):"
            tests.append((name, "\n".join([head, *(self._indent + line for line in body)])))
        if not tests:
            return Additions([], [])
        block = "\n\n\n".join(text for _, text in tests)
        if self._is_unittest:
            members = "\n\n".join(re.sub(r"(?m)^", self._indent, text) for _, text in tests)
            block = f"class {_numbered('TestAdded', taken)}({library('unittest')}.TestCase):\n{members}"
        if needed:
            names = ", ".join(name if name == alias else f"{name} as {alias}" for name, alias in sorted(needed.items()))
            imports[import_edit(self._plan, f"from {self._module} import {names}")] = None
        return Additions([*imports, self._placed(f"# {self._note}\n{block}\n")], tests)

    def _check(
        self, call: str, outcome: Observed, spell: Callable[[str], str], library: Callable[[str], str]
    ) -> list[str]:
        call = call[1:-1] if call.startswith("(") and self._is_unittest else call
        if outcome.raises:
            error = outcome.raises if hasattr(builtins, outcome.raises) else spell(outcome.raises)
            context = "self.assertRaises" if self._is_unittest else f"{library('pytest')}.raises"
            return [f"with {context}({error}):", self._indent + call]
        actual, value = f"{outcome.view}({call})" if outcome.view else call, value_in(Value(outcome.text or "", True))
        expected = as_literal(value, '"')
        if isinstance(value, float):
            if self._is_unittest:
                return [f"self.assertAlmostEqual({actual}, {expected}, delta={tolerance_for(value, 0)})"]
            return [f"assert {actual} == {library('pytest')}.approx({expected})"]
        if value is None or isinstance(value, bool):
            return [f"self.assertIs({actual}, {value})" if self._is_unittest else f"assert {actual} is {value}"]
        return [f"self.assertEqual({actual}, {expected})" if self._is_unittest else f"assert {actual} == {expected}"]

    def _placed(self, block: str) -> Edit:
        """Before a closing main guard, which would run the tests before these were defined."""
        source, last = self._plan.source, self._plan.tree.body[-1]
        if is_main_guard(last):
            line = first_line_of(last)
            while line > 1 and source.lines[line - 2].startswith("#"):
                line -= 1
            at, text = source.line_start(line), f"{block}\n\n"
        else:
            blank = len(re.findall(r"\r\n?|\n", source.text[len(source.text.rstrip()) :]))
            at, text = len(source.text), "\n" * max(3 - blank, 0 if source.text.endswith(("\n", "\r")) else 1) + block
        return Edit(at, at, text.replace("\n", source.newline), REASON)


def _subject_of(call: str, owner: str) -> str:
    """The function or member that is called."""
    tree = parse(call)
    node = tree.body[0].value if tree and isinstance(tree.body[0], ast.Expr) else None
    node = node.func if isinstance(node, ast.Call) else node
    member = node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
    return "_".join(dict.fromkeys(filter(None, (_snake(owner), _snake(member)))))


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _unused(name: str, taken: set[str]) -> str:
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _numbered(name: str, taken: set[str]) -> str:
    return next(each for number in count(1) if (each := f"{name}_{number}".removesuffix("_1")) not in taken)
