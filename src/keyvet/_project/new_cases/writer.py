"""Write new cases into a file of tests, in the file's own style.

They go in one block at the end of the file. A case that is made from a method needs the set-up of that method's class,
so those go in a block at the end of their class.
"""

import ast
import builtins
import keyword
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from keyvet._core.edits import Edit, apply
from keyvet._languages.python.parsing import Definition, first_line, parse_expression
from keyvet._languages.python.repair.rewriting import tolerance_for
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import binds, bound_by, dotted_name, is_main_guard, names_in, parametrization, walk
from keyvet._languages.python.values import as_literal
from keyvet._project.assertions import parse_literal
from keyvet._project.edits.imports import MAX_COLUMNS, ensure_imported, import_edits
from keyvet._project.edits.values import is_round, quote_of
from keyvet._project.guest.new_cases.evaluation import AWAITED
from keyvet._project.guest.new_cases.observing import MASK
from keyvet._project.guest.new_cases.steps import CAPTURES, ENDING, RAISES
from keyvet._project.new_cases.calls import ReplayedCall
from keyvet._project.new_cases.candidates import CandidateCase
from keyvet._project.new_cases.names import names_of_call, names_of_replay, outcome_of, snake_case, unused_name
from keyvet._project.new_cases.scenarios import Step, StepKind, shifted, source_of, text_of
from keyvet._project.parsed import ParsedFile
from keyvet._project.plan import indent_at, last_line_of, name_or_attribute, parse_module
from keyvet._project.running.reports import CallOutcome

REASON = "added"
HEADER_COMMENT = "# Added by keyvet. These values are what the code gave, so read them."
FOOTER_COMMENT = "# End of what keyvet added."
# Some whole words of a message, with no sign that a regular expression would need escaped.
_PLAIN_PHRASE = re.compile(r"\b\w[\w ,:'-]{0,50}\b(?<=\w)")
# These do nothing until they are used. Any other fixture stays, since it may be what keeps a call from the real world.
_PLAIN_FIXTURES = {"tmp_path", "tmp_path_factory", "tmpdir", "monkeypatch", "request", "capsys", "capfd", "caplog"}
MAX_NAME = 72
_OPPOSITES = {ast.Eq: ("==", "!="), ast.In: ("in", "not in"), ast.Is: ("is", "is not")}


class MadeUpCase(NamedTuple):
    """A candidate for a `module` that is imported as `module_name`, with the outcome that the references agree on."""

    module: ParsedFile
    module_name: str
    candidate: CandidateCase
    outcome: CallOutcome


NewCase = MadeUpCase | ReplayedCall


def merged(cases: Sequence[NewCase]) -> list[NewCase]:
    """The cases, with one test for all the replayed calls that differ only in what they look at."""
    groups: defaultdict[object, dict[object, NewCase]] = defaultdict(dict)
    for number, case in enumerate(cases):
        if isinstance(case, MadeUpCase) or case.difference.expression == ENDING:
            groups[number][number] = case
        else:
            *steps, last = case.scenario.steps
            # Reading the printed output empties it, so a test can look at only one of its parts.
            printed = last.text if CAPTURES["capsys"] in last.text else ""
            groups[case.scenario.function, last.depth, printed, *steps].setdefault(
                (last.text, case.difference.code), case
            )
    result = []
    for first, *others in (group.values() for group in groups.values()):
        if isinstance(first, ReplayedCall):
            first = first._replace(further=tuple(each for each in others if isinstance(each, ReplayedCall)))
        result.append(first)
    return result


def can_be_written(outcome: CallOutcome) -> bool:
    """Whether a test can assert an outcome. unittest has no tolerance for a float inside a container."""
    value = parse_literal(outcome.text or "")
    return not outcome.unfit and (bool(outcome.raises) or isinstance(value, float) or is_round(value))


def without_added_cases(text: str) -> str:
    return re.sub(f"{re.escape(HEADER_COMMENT)}.*?{re.escape(FOOTER_COMMENT)}", "", text, flags=re.DOTALL)


class CaseWriter:
    """Writes cases for one `file`, as pytest functions or as the methods of unittest classes.

    `spellings` say, by each module's path, how the file can already write its names. Any other name is imported.
    `own_modules` are the names of the project's modules.
    """

    def __init__(
        self,
        file: ParsedFile,
        spellings: Mapping[str, Mapping[str, str]],
        own_modules: Container[str],
        is_unittest: bool,
    ) -> None:
        self.file = file
        self._own_modules = own_modules
        self._plan = plan = file.plan
        self._spellings = spellings
        self._is_file_unittest = is_unittest
        self._globals = {name for statement in plan.tree.body for name in binds(statement)}
        self._taken = {name for node in walk(plan.tree) for name in bound_by(node)}
        bodies = (each.body[0] for each in plan.tree.body if isinstance(each, Definition))
        self._indent = next(filter(None, (indent_at(plan, body.lineno) for body in bodies)), "    ")
        self._quote = quote_of(plan.source.text)
        self._libraries: set[str] = set()
        self._needed: defaultdict[str, dict[str, str]] = defaultdict(dict)
        # These two are of the case that is being written. With a `__ne__`, `!=` does not run the code that `==` does.
        self._is_unittest = is_unittest
        self._has_own_inequality = False

    def named(self, cases: Sequence[NewCase]) -> dict[str, NewCase]:
        """The cases by the names of their functions."""
        named: dict[str, NewCase] = {}
        for case in cases:
            names = sorted(_names_for(case), key=lambda name: len(name) > MAX_NAME)
            taken = {*self._taken, *named}
            named[next((name for name in names if name not in taken), unused_name(names[0], taken))] = case
        return named

    def line_of(self, case: NewCase) -> int:
        """The line after which a case goes."""
        owner = self._class_of(case)
        return last_line_of(owner) if owner else self._plan.source.line_of(self._insertion("").start)

    def edits(self, cases: Mapping[str, NewCase]) -> list[Edit]:
        self._libraries.clear()
        self._needed.clear()
        by_class: defaultdict[ast.ClassDef, list[str]] = defaultdict(list)
        functions: list[str] = []
        methods: list[str] = []
        for name, case in cases.items():
            owner = self._class_of(case)
            if isinstance(case, ReplayedCall):
                (by_class[owner] if owner else functions).append(self._replayed_function(name, case))
            else:
                (methods if self._is_file_unittest else functions).append(self._made_up_function(name, case))
        if methods:
            header = f"class {unused_name('TestAdded', self._taken)}({self._imported_name('unittest')}.TestCase):\n"
            functions.append(header + shifted("\n\n".join(methods), self._indent))
        edits = [self._insertion_in(owner, each) for owner, each in by_class.items()]
        if functions:
            block = "\n\n\n".join(functions)
            edits.append(self._insertion(f"{HEADER_COMMENT}\n{block}\n\n\n{FOOTER_COMMENT}\n"))
        names = {
            module: [name if name == alias else f"{name} as {alias}" for name, alias in aliases.items()]
            for module, aliases in sorted(self._needed.items())
        }
        return [*import_edits(self._plan, sorted(self._libraries), names), *edits]

    def _class_of(self, case: NewCase) -> ast.ClassDef | None:
        if isinstance(case, MadeUpCase):
            return None
        classes = (each for each in self.file.statements if isinstance(each, ast.ClassDef))
        return next((each for each in classes if case.scenario.function.node in each.body), None)

    def _replayed_function(self, name: str, call: ReplayedCall) -> str:
        """A test with the decorators, fixtures and steps of the one that was replayed, and the one missing check."""
        scenario, node = call.scenario, call.scenario.function.node
        self._is_unittest, self._has_own_inequality = call.is_unittest, False
        *steps, last = scenario.steps
        if call.difference.expression == ENDING:
            steps.append(Step(self._expecting(call), StepKind.BLOCK, last.depth))
            steps.append(last._replace(depth=last.depth + 1))
        else:
            depth = 1 + len(scenario.function.classes) + last.depth
            steps += (Step(line, StepKind.STATEMENT, last.depth) for line in self._checks_of(call, depth))
        lines = []
        for decorator in node.decorator_list:
            mark = parametrization(decorator)
            if not mark or not names_in(mark[0]).issubset(scenario.inlined):
                lines.append("@" + text_of(self.file, *self.file.source.span(decorator), decorator.lineno))
        unused = _PLAIN_FIXTURES - names_in(*(step.tree for step in steps))
        arguments = [each for each in scenario.arguments if each not in (*scenario.inlined, *unused)]
        for each in (call, *call.further):
            arguments += (fixture for fixture in each.scenario.new_fixtures if fixture not in arguments)
            self._libraries.update(each.scenario.new_libraries)
        start = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
        lines.append(f"{start} {name}({', '.join(arguments)}):")
        return "\n".join([*lines, *(shifted(text, self._indent) for text in source_of(_spaced(steps), self._indent))])

    def _checks_of(self, call: ReplayedCall, depth: int) -> Iterator[str]:
        """The lines that check the values of a call and its further ones. Each long text is read once."""
        fragments: defaultdict[str, list[Any]] = defaultdict(list)
        for each in (call, *call.further):
            actual, value = self._requoted(each.scenario.steps[-1].text), parse_literal(each.difference.code)
            if each.difference.is_fragment:
                fragments[actual].append(value)
            elif isinstance(parse_expression(actual), ast.Compare) and isinstance(value, bool):
                yield from self._checking(f"bool({actual})", value, depth)
            else:
                yield from self._checking(actual, value, depth)
        for whole, parts in fragments.items():
            if "(" in whole:
                yield f"shown = {whole}"
                whole = "shown"
            for part in parts:
                if not any(part != other and part in other for other in parts):
                    yield self._truth_check(f"{as_literal(part, self._quote)} in {whole}", holds=True)

    def _expecting(self, call: ReplayedCall) -> str:
        """The header of a block that expects the code's exception, and its message if the mutant raises its like."""
        error, _, message = call.difference.code.removeprefix(RAISES).partition("(")
        words = ""
        if call.difference.mutant.startswith(f"{RAISES}{error}("):
            phrases = _PLAIN_PHRASE.findall(str(parse_literal(message[:-1])).replace(MASK, "\n"))
            words = max((each for each in phrases if each not in call.difference.mutant), key=len, default="")
        spellings = (dotted_name(node) for node in walk(self._plan.tree) if name_or_attribute(node) == error)
        known = next((each for each in spellings if each.partition(".")[0] in self._globals), "")
        if known:
            error = known
        elif error not in self._taken and not hasattr(builtins, error):
            module = call.errors[error]
            if module in self._own_modules:
                self._needed[module][error] = error
            else:
                error = f"{self._imported_name(module)}.{error}"
        return self._raises_check(error, words)

    def _requoted(self, expression: str) -> str:
        """An expression with the file's own quotation marks."""
        source = Source(expression)
        nodes = walk(parse_module(expression))
        if any(isinstance(node, ast.JoinedStr) for node in nodes):
            return expression
        texts = (node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes))
        edits = [Edit(*source.span(node), as_literal(node.value, self._quote) or source.of(node), "") for node in texts]
        return apply(expression, sorted(edits, key=lambda edit: edit.start))

    def _made_up_function(self, name: str, case: MadeUpCase) -> str:
        self._is_unittest, self._has_own_inequality = self._is_file_unittest, "__ne__" in case.module.text
        header = f"def {name}(self):" if self._is_unittest else f"def {name}():"
        return "\n".join((header, *(shifted(text, self._indent) for text in self._made_up_body(case))))

    def _made_up_body(self, case: MadeUpCase) -> list[str]:
        candidate, outcome = case.candidate, case.outcome
        qualify = partial(self._qualified_name, case)
        *setup, call = candidate.lines(qualify, self._object_name(case), self._quote)
        if outcome.view == AWAITED:
            call = f"{self._imported_name('asyncio')}.run({call})"
        elif outcome.view:
            call = f"{outcome.view}({call})"
        if outcome.raises:
            error = outcome.raises if hasattr(builtins, outcome.raises) else qualify(outcome.raises)
            return [*setup, self._raises_check(error), self._indent + call]
        return [*setup, *self._checking(call, parse_literal(outcome.text or ""), 1 + self._is_unittest)]

    def _checking(self, actual: str, value: object, depth: int) -> list[str]:
        """The lines that check a value, for a body that is indented so many times."""
        room = MAX_COLUMNS - depth * len(self._indent.expandtabs(4))
        lines = [self._check(actual, value)]
        match parse_expression(actual):
            case _ if len(lines[0]) <= room:
                pass
            case ast.Call() if not actual.startswith("bool("):
                lines = [f"actual = {actual}", self._check("actual", value)]
        return [_wrapped(line, room, self._indent) for line in lines]

    def _object_name(self, case: MadeUpCase) -> str:
        """The variable for a case's object, which is named after its class if that hides nothing."""
        name = snake_case(case.candidate.owner)
        lines = case.candidate.lines(partial(self._qualified_name, case), "_", self._quote)
        used = re.findall(r"(?<![\w.])\w+", " ".join(lines))
        if name in (*used, *vars(builtins), "self", "pytest") or keyword.iskeyword(name):
            return "subject"
        return name

    def _raises_check(self, error: str, pattern: str = "") -> str:
        match = as_literal(pattern, self._quote)
        if self._is_unittest:
            return f"with self.assertRaisesRegex({error}, {match}):" if pattern else f"with self.assertRaises({error}):"
        arguments = f"{error}, match={match}" if pattern else error
        return f"with {self._imported_name('pytest')}.raises({arguments}):"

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

    def _qualified_name(self, case: MadeUpCase, name: str) -> str:
        """How to write one of a module's names. If the file has no way yet, the name will be imported."""
        spelling = self._spellings.get(str(case.module.path), {}).get(name)
        if spelling:
            return spelling
        others = {
            alias for module, each in self._needed.items() if module != case.module_name for alias in each.values()
        }
        return self._needed[case.module_name].setdefault(name, unused_name(name, self._globals | others))

    def _imported_name(self, module: str) -> str:
        """The file's name for a library, which will be imported if need be."""
        name, edits = ensure_imported(self._plan, module)
        if edits:
            self._libraries.add(module)
        return name

    def _insertion_in(self, owner: ast.ClassDef, methods: list[str]) -> Edit:
        """The edit that puts some methods at the end of a class."""
        source = self._plan.source
        block = f"{HEADER_COMMENT}\n" + "\n\n".join([*methods, FOOTER_COMMENT])
        text = "\n\n" + shifted(block, indent_at(self._plan, owner.body[-1].lineno))
        line = last_line_of(owner)
        position = source.line_start(line) + len(source.lines[line - 1].rstrip("\r\n"))
        return Edit(position, position, text.replace("\n", source.newline), REASON)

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


def _names_for(case: NewCase) -> Iterator[str]:
    """The names that a case may have, the best first."""
    if isinstance(case, MadeUpCase):
        value = parse_literal(case.outcome.text or "")
        yield from names_of_call(case.candidate, case.outcome.raises, value)
        return
    scenario, difference = case.scenario, case.difference
    if difference.expression == ENDING:
        outcome = difference.code.partition("(")[0]
    else:
        outcome = outcome_of(scenario.steps[-1].text, parse_literal(difference.code), difference.is_fragment)
    nodes = (node for step in reversed(scenario.steps) for node in walk(step.tree))
    details = [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
    yield from names_of_replay(scenario.function.node.name, case.subject, scenario.variation, outcome, details)


def _spaced(steps: Sequence[Step]) -> list[Step]:
    """Some steps with the blank lines that formatters want: after imports, and around definitions."""
    spaced = [steps[0]]
    for before, step in pairwise(steps):
        first, second = (next(iter(each.tree.body), None) for each in (before, step))
        ends_imports = isinstance(first, ast.Import | ast.ImportFrom) and not isinstance(
            second, ast.Import | ast.ImportFrom
        )
        if ends_imports or isinstance(first, Definition) or isinstance(second, Definition):
            spaced.append(Step("", StepKind.STATEMENT, step.depth))
        spaced.append(step)
    return spaced


def _wrapped(line: str, room: int, indent: str) -> str:
    """A line that is too long, with an item on each line of the call, list or dictionary that ends it."""
    if len(line) <= room or "\n" in line:
        return line
    source = Source(line)
    ending = (node for node in walk(parse_module(line)) if isinstance(node, ast.Call | ast.List | ast.Dict))
    node = next((each for each in ending if source.span(each)[1] == len(line)), None)
    if isinstance(node, ast.Dict):
        starts = [source.span(key)[0] for key in node.keys if key]
    elif isinstance(node, ast.List):
        starts = [source.span(item)[0] for item in node.elts]
    else:
        starts = [source.span(each)[0] for each in node.args] if node and not node.keywords else []
    if not starts or any(isinstance(each, ast.GeneratorExp) for each in getattr(node, "args", ())):
        return line
    items = (line[start:end].rstrip(", ") for start, end in pairwise([*starts, len(line) - 1]))
    inner = (shifted(_wrapped(item, room - len(indent) - 1, indent), indent) + "," for item in items)
    return "\n".join([line[: starts[0]], *inner, line[-1]])
