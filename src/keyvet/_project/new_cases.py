"""Write new cases at the end of a file of tests, in the file's own style."""

import ast
import builtins
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import Definition, parse
from keyvet._languages.python.repair.rewriting import tolerance_for
from keyvet._languages.python.repair.values import as_literal
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.syntax import binds, bound_by, is_main_guard, walk
from keyvet._project.case_names import name_of_case, numbered, snake
from keyvet._project.explaining import value_in
from keyvet._project.guest.probing import AWAITED
from keyvet._project.in_project import first_line_of
from keyvet._project.marking import import_edit, indent_at, module_name
from keyvet._project.new_values import is_round, quote_of
from keyvet._project.reports import Observed, Value

REASON = "added"
OPENING = "# Added by keyvet. These values are what the code gave, so read them."
CLOSING = "# End of what keyvet added."
MAX_COLUMNS = 88
_OPPOSITES = {ast.Eq: ("==", "!="), ast.In: ("in", "not in")}


class NewCase(NamedTuple):
    """`lines` gives its statements, from a way to write the module's names, a name for its object, and a quote."""

    lines: Callable[[Callable[[str], str], str, str], list[str]]
    owner: str
    outcome: Observed


class Additions(NamedTuple):
    """`names` are those of the cases' functions."""

    edits: list[Edit]
    names: list[str]


def can_be_written(outcome: Observed) -> bool:
    """A float that is not round needs a tolerance, and unittest has none for those inside a container."""
    value = value_in(Value(outcome.text or "", True))
    return not outcome.unfit and (bool(outcome.raises) or isinstance(value, float) or is_round(value))


def without_added_cases(text: str) -> str:
    return re.sub(f"{re.escape(OPENING)}.*?{re.escape(CLOSING)}", "", text, flags=re.DOTALL)


class CaseWriter:
    """`spellings` are how the file can already write the names of the `module`, whose source is `module_text`."""

    def __init__(
        self, plan: Plan, module: str, module_text: str, spellings: Mapping[str, str], is_unittest: bool
    ) -> None:
        self._plan = plan
        self._module = module
        self._spellings = spellings
        self._is_unittest = is_unittest
        # Then `!=` would not run the code that `==` does.
        self._has_own_inequality = "__ne__" in module_text
        self._globals = {name for statement in plan.tree.body for name in binds(statement)}
        bodies = (each.body[0] for each in plan.tree.body if isinstance(each, Definition))
        self._indent = next(filter(None, (indent_at(plan, body.lineno) for body in bodies)), "    ")
        self._quote = quote_of(plan.source.text)
        self._imports: dict[Edit, None] = {}
        self._needed: dict[str, str] = {}

    def additions(self, cases: Sequence[NewCase]) -> Additions:
        self._imports, self._needed = {}, {}
        taken = {name for node in walk(self._plan.tree) for name in bound_by(node)}
        tests: dict[str, str] = {}
        for case in cases:
            name = name_of_case(case.owner, case.lines(str, "this", "'")[-1], case.outcome.raises, {*taken, *tests})
            lines = [f"def {name}({'self' * self._is_unittest}):", *(self._indent + line for line in self._body(case))]
            tests[name] = "\n".join(self._indent * self._is_unittest + line for line in lines)
        if not tests:
            return Additions([], [])
        block = ("\n\n" if self._is_unittest else "\n\n\n").join(tests.values())
        if self._is_unittest:
            block = f"class {numbered('TestAdded', taken)}({self._library('unittest')}.TestCase):\n{block}"
        if self._needed:
            names = (name if name == alias else f"{name} as {alias}" for name, alias in sorted(self._needed.items()))
            self._imports[import_edit(self._plan, f"from {self._module} import {', '.join(names)}")] = None
        return Additions([*self._imports, self._placed(f"{OPENING}\n{block}\n\n\n{CLOSING}\n")], [*tests])

    def _body(self, case: NewCase) -> list[str]:
        this, outcome = snake(case.owner), case.outcome
        used = re.findall(r"(?<![\w.])\w+", " ".join(case.lines(self._spell, "_", self._quote)))
        is_free = this not in (*used, *vars(builtins), "self", "pytest") and not keyword.iskeyword(this)
        *setup, call = case.lines(self._spell, this if is_free else "subject", self._quote)
        if outcome.view:
            view = f"{self._library('asyncio')}.run" if outcome.view == AWAITED else outcome.view
            call = f"{view}({call})"
        if outcome.raises:
            error = outcome.raises if hasattr(builtins, outcome.raises) else self._spell(outcome.raises)
            context = "self.assertRaises" if self._is_unittest else f"{self._library('pytest')}.raises"
            return [*setup, f"with {context}({error}):", self._indent + call]
        value = value_in(Value(outcome.text or "", True))
        check = self._check(call, value)
        is_long = len(self._indent.expandtabs(4)) * (1 + self._is_unittest) + len(check) > MAX_COLUMNS
        return [*setup, f"result = {call}", self._check("result", value)] if is_long else [*setup, check]

    def _check(self, actual: str, value: object) -> str:
        expected = as_literal(value, self._quote)
        if actual.startswith("bool("):
            return self._truth(actual.removeprefix("bool(")[:-1], bool(value))
        if isinstance(value, float) and not is_round(value):
            if self._is_unittest:
                return f"self.assertAlmostEqual({actual}, {expected}, delta={tolerance_for(value, 0)})"
            return f"assert {actual} == {self._library('pytest')}.approx({expected})"
        if not self._is_unittest:
            return f"assert {actual} {'is' if value is None or isinstance(value, bool) else '=='} {expected}"
        if value is None:
            return f"self.assertIsNone({actual})"
        return f"self.{'assertIs' if isinstance(value, bool) else 'assertEqual'}({actual}, {expected})"

    def _truth(self, claim: str, holds: bool) -> str:
        match getattr(parse(claim), "body", None):
            case [ast.Expr(ast.Compare(ops=[ast.Eq()]))] if self._has_own_inequality:
                pass
            case [ast.Expr(ast.Compare(left=left, ops=[operator]))] if not holds and type(operator) in _OPPOSITES:
                head = claim.encode()[: left.end_col_offset].decode()
                claim, holds = head + claim.removeprefix(head).replace(*_OPPOSITES[type(operator)], 1), True
        return f"self.assert{holds}({claim})" if self._is_unittest else f"assert {'not ' * (not holds)}{claim}"

    def _spell(self, name: str) -> str:
        if name not in self._spellings:
            self._needed[name] = numbered(name, self._globals)
        return self._spellings.get(name) or self._needed[name]

    def _library(self, module: str) -> str:
        name, edits = module_name(self._plan, module)
        self._imports.update(dict.fromkeys(edits))
        return name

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
