"""Find the assertions that never ran in a test that passed.

Each is traced to the statement that kept it from running. Many are meant not to run: those that fail outright, and
those in a branch for another platform, version, library or parameter. The rest are certain only if no check ran at all.
"""

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from keyvet._languages.python.parsing import Definition
from keyvet._languages.python.syntax import (
    blocks,
    bound_by,
    called_name,
    dotted_name,
    last_part,
    names_in,
    parametrization,
    walk,
)
from keyvet._project.checks import (
    Loop,
    With,
    always_fails,
    condition_of,
    decorator_name,
    error_names,
    is_check,
    is_deferred,
    is_generator,
    is_skip,
    raises_call,
    statements_in,
    value_of,
)
from keyvet._project.diagnosis.outline import TestOutline, makes_mock
from keyvet._project.findings import FindingKind, ProjectFinding
from keyvet._project.plan import name_or_attribute

_ENVIRONMENT = re.compile(
    r"^(sys|os_name|param|find_spec|which|getenv|environ|vendor|dialect|getoption|settings)$|platform|version|support"
    r"|available|installed|features|windows|linux|darwin|macos|posix|pypy|^_?(has|have)_",
    re.IGNORECASE,
)
# A loop over one of these that denies something of each item is a check that there is no such item.
_RECORDS = re.compile(r"caplog|recwarn|warn|call_args_list|mock_calls")
_OTHER_PROCESSES = re.compile(r"Process|Pool|fork|getsource|subprocess")
_ERRORS_OF_ENVIRONMENT = frozenset({"ImportError", "ModuleNotFoundError", "NotImplementedError", "OSError"})
# Any other decorator may run its test somewhere that is not traced.
_PLAIN_MARKS = ("parametrize", "asyncio", "anyio", "skipif", "skipIf", "skipUnless", "usefixtures", "filterwarnings")


class _Cause(NamedTuple):
    """Why a check did not run. One that `is_doubtful` may be what the author meant."""

    why: str
    is_doubtful: bool = False
    is_always_wrong: bool = False


def never_starts(test: TestOutline, lines_run: Collection[int]) -> ProjectFinding | None:
    """The finding about a coroutine or a generator that passed as a test, though nothing ran its body."""
    node = test.node
    if any(statement.lineno in lines_run for statement in node.body) or not is_deferred(node):
        return None
    why = "the test is a coroutine, and nothing awaits it"
    if is_generator(node):
        why = "its `yield` makes the test a generator, and nothing iterates over it"
    is_plain = all(makes_mock(mark) or last_part(decorator_name(mark)) in _PLAIN_MARKS for mark in node.decorator_list)
    line = (test.checks or [node])[0].lineno
    return ProjectFinding(FindingKind.NEVER_CHECKS, line, why=why, is_warning=not is_plain)


def has_no_rows(test: TestOutline, test_id: str) -> ProjectFinding | None:
    """The finding about a skipped test, if it was skipped because a table of its parameters is empty."""
    marks = [*test.node.decorator_list, *getattr(test.owner, "decorator_list", ())]
    if any(last_part(decorator_name(mark)).startswith("skip") for mark in marks):
        return None
    tables = [found[1] for found in map(parametrization, marks) if found]
    is_written_empty = any(_is_written_empty(table, test) for table in tables)
    if not (is_written_empty or (tables and "NOTSET" in test_id.partition("[")[2])):
        return None
    why = "its `parametrize` has no rows, so pytest skips the test"
    # A table that is worked out may have rows on another machine.
    line = (test.checks or [test.node])[0].lineno
    return ProjectFinding(FindingKind.NEVER_CHECKS, line, why=why, is_warning=not is_written_empty)


def _is_written_empty(table: ast.expr, test: TestOutline) -> bool:
    if isinstance(table, ast.Name):
        others = (each for each in test.file.statements if not isinstance(each, Definition))
        in_bodies = (statement for function in test.file.functions for statement in function.body)
        if sum(table.id in names_in(each) for each in (*others, *in_bodies)) > 1:
            return False  # something may fill it
    value = value_of(table, test.file.variables)
    return isinstance(value, ast.List | ast.Tuple) and not value.elts


def sole_all(test: TestOutline) -> ast.expr | None:
    """What a test goes through, if its one check is like `assert all(... for item in items)`."""
    if len(test.checks) != 1 or test.checks[0] not in test.straight_statements or test.has_failure:
        return None
    match condition_of(test.checks[0]):
        case ast.Call(ast.Name("all"), [ast.GeneratorExp(_, [loop, *_]) | ast.ListComp(_, [loop, *_])]):
            return None if loop.is_async or test.helper_calls else loop.iter
    return None


def all_of_nothing(test: TestOutline, lines_run: Collection[int]) -> ProjectFinding | None:
    """The finding about a test whose `sole_all` was seen to have no items."""
    [check] = test.checks
    match condition_of(check):
        case ast.Call(args=[ast.GeneratorExp(claim, [loop, *_]) | ast.ListComp(claim, [loop, *_])]):
            why = "`all` is given nothing, and is then true"
            cause = _Tracer(test, lines_run).judge_items(loop.iter, ast.Assert(claim), why)
            if cause:
                return ProjectFinding(FindingKind.NEVER_CHECKS, check.lineno, why=why, is_warning=cause.is_doubtful)
    return None


def never_checks(test: TestOutline, lines_run: Collection[int]) -> ProjectFinding | None:
    """The most certain of a test's assertions that never ran."""
    if all(statement.lineno in lines_run for statement in test.statements):
        return None
    if not any(statement.lineno in lines_run for statement in test.node.body):
        return None  # it ran somewhere that was not traced
    if any(
        is_skip(each) and each.lineno in lines_run and "import" not in ast.unparse(each) for each in test.statements
    ):
        return None
    tracer = _Tracer(test, lines_run)
    has_checked = tracer.has_checked(test.node.body) or any(call.lineno in lines_run for call in test.helper_calls)
    found = []
    for check, cause in tracer.unrun_under(test.node):
        is_certain = cause.is_always_wrong or not (has_checked or cause.is_doubtful)
        if is_certain or not (has_checked and cause.is_doubtful):
            found.append(
                ProjectFinding(FindingKind.NEVER_CHECKS, check.lineno, why=cause.why, is_warning=not is_certain)
            )
    return min(found, key=lambda finding: finding.is_warning, default=None)


class _Tracer:
    """Follows the statements of one test that ran, to the places where a check was left out."""

    def __init__(self, test: TestOutline, lines_run: Collection[int]) -> None:
        self._test = test
        self._lines_run = lines_run

    def _ran(self, statement: ast.stmt) -> bool:
        return statement.lineno in self._lines_run

    def has_checked(self, block: list[ast.stmt]) -> bool:
        return any(self._ran(statement) for statement in _checks_in(block))

    def unrun_under(self, holder: ast.stmt) -> Iterator[tuple[ast.stmt, _Cause]]:
        """The first check of each stretch of statements that did not run, unless it was meant not to."""
        for block in blocks(holder):
            started = max((at + 1 for at, statement in enumerate(block) if self._ran(statement)), default=0)
            for statement in block[:started]:
                yield from self.unrun_under(statement)
            check = next(_checks_in(block[started:]), None)
            if check is None:
                continue
            if started:
                cause = self._why_cut_short(holder, block, block[started - 1])
            else:
                cause = self._why_not_entered(holder, block, check)
            if cause:
                yield check, cause

    def _why_cut_short(self, holder: ast.stmt, block: list[ast.stmt], last: ast.stmt) -> _Cause | None:
        """Why a block never got past its statement `last`."""
        inside = [last, *statements_in(last, nested=False)]
        jumps = [each for each in inside if isinstance(each, ast.Return | ast.Continue | ast.Break) and self._ran(each)]
        if last in jumps:
            return _Cause(f"line {last.lineno} always leaves before it")
        if jumps and isinstance(last, ast.If) and not self.has_checked([last]):
            return self._judge(last.test, f"the `if` on line {last.lineno} always leaves before it")
        if jumps and isinstance(last, ast.Try):
            return self._judge_error(last)
        if jumps and isinstance(last, With) and not self.has_checked([last]):
            ran = [each for each in last.body if self._ran(each)]
            return self._why_cut_short(last, last.body, ran[-1])
        if jumps:
            return None
        if isinstance(holder, With) and raises_call(holder):
            why = f"line {last.lineno} raises the expected exception, which ends the block before it"
            return _Cause(why, is_always_wrong=True)
        if isinstance(holder, ast.Try) and block is holder.body:
            return self._judge_error(holder)
        if isinstance(holder, With) and "suppress" in map(_context_name, holder.items):
            return _Cause(f"line {last.lineno} raises an exception that is suppressed", is_doubtful=True)
        return None

    def _why_not_entered(self, holder: ast.stmt, block: list[ast.stmt], check: ast.stmt) -> _Cause | None:
        if isinstance(holder, Definition):
            return self._judge_function(holder)
        if isinstance(holder, ast.Try) and block is holder.orelse:
            return self._judge_error(holder)
        if self.has_checked([holder]):
            return None  # another branch made its own check
        if isinstance(holder, ast.Try):
            handler = next((each for each in holder.handlers if each.body is block), None)
            if handler is None or error_names(handler.type) <= {"ImportError", "ModuleNotFoundError"}:
                return None
            # A handler may only tolerate an error, in a test that is content with none.
            is_doubtful = self.has_checked(self._test.node.body)
            return _Cause("nothing was raised, and nothing fails if no exception is raised", is_doubtful)
        if isinstance(holder, ast.If):
            if block is holder.body and _only_explains(holder.test, check):
                return None
            outcome = "true" if block is holder.body else "false"
            return self._judge(holder.test, f"the condition on line {holder.lineno} is never {outcome}")
        if isinstance(holder, ast.Match):
            return self._judge(holder.subject, f"its case of the `match` on line {holder.lineno} is never taken")
        if isinstance(holder, Loop) and block is holder.body:
            return self._judge_loop(holder, check)
        return None

    def _judge_function(self, function: Definition) -> _Cause | None:
        if any(_OTHER_PROCESSES.search(name_or_attribute(node)) for node in self._test.nodes):
            return None
        is_handed_on = bool(function.decorator_list) or function.name in names_in(self._test.node)
        is_method = function not in statements_in(self._test.node, nested=False)
        return _Cause(f"{function.name} is never called", is_doubtful=is_handed_on or is_method)

    def _judge_error(self, statement: ast.Try) -> _Cause | None:
        """The cause where a `try` block always raised."""
        handlers = [handler for handler in statement.handlers if self._ran(handler.body[0])]
        if not handlers or any(self.has_checked(handler.body) for handler in handlers):
            return None
        imports = any(isinstance(each, ast.Import | ast.ImportFrom) for each in statement.body)
        if any(error_names(handler.type) & _ERRORS_OF_ENVIRONMENT for handler in handlers):
            return None
        why = f"an exception always comes first, and the handler on line {handlers[0].lineno} lets the test pass"
        return _Cause(why, is_doubtful=imports or self._test.has_failure)

    def _judge_loop(self, loop: Loop, check: ast.stmt) -> _Cause | None:
        source = loop.test if isinstance(loop, ast.While) else loop.iter
        return self.judge_items(source, check, f"the loop on line {loop.lineno} runs over nothing")

    def judge_items(self, source: ast.expr, check: ast.stmt, why: str) -> _Cause | None:
        """The cause where a check is made of each item of a `source` that had none."""
        if _is_denial(check):
            if any(_RECORDS.search(name_or_attribute(node)) for node in self._sources_of(source)):
                return None
            return _Cause(why, is_doubtful=True)
        cause = self._judge(source, why)
        is_named_table = isinstance(source, ast.Name) and source.id not in self._test.parametrized
        if cause is None and is_named_table and not _ENVIRONMENT.search(dotted_name(source)):
            return _Cause(why, is_doubtful=True)
        return cause

    def _judge(self, condition: ast.expr, why: str) -> _Cause | None:
        """The cause where a condition kept a check from running. None if it is about where or how the test runs."""
        test = self._test
        if not names_in(condition):
            return _Cause(why)
        if names_in(condition) & test.parametrized and not any(map(self._calls_project, walk(condition))):
            return None
        sources = self._sources_of(condition)
        is_result = any(map(self._calls_project, sources))
        # The arguments of the project's call say nothing of what its result is about.
        named = walk(condition) if is_result else sources
        if any(_ENVIRONMENT.search(name_or_attribute(node)) for node in named):
            return None
        if all(self._is_fixed(name) for name in names_in(condition)):
            # A switch outside the test may be there to be turned on by hand.
            return _Cause(why, is_doubtful=not names_in(condition) <= test.values.keys())
        if is_result:
            # A question with no arguments, such as `if can_fork():`, may be about the machine.
            is_question = any(self._calls_project(node) and not _has_input(node) for node in walk(condition))
            return _Cause(why, is_doubtful=is_question and condition not in self._iterables())
        is_local = not names_in(condition).isdisjoint(test.values)
        if any(isinstance(node, ast.Call) for node in sources):
            uses_fixture = any(getattr(node, "id", "") in test.parameters for node in sources)
            may_be_result = is_local or uses_fixture or condition in self._iterables()
        else:
            is_filled = is_local and any(isinstance(node, ast.List | ast.Dict) for node in sources)
            is_state = any(isinstance(node, ast.Attribute) and self._is_fixture(node.value) for node in sources)
            may_be_result = is_filled or is_state
        return _Cause(why, is_doubtful=True) if may_be_result else None

    def _is_fixed(self, name: str) -> bool:
        """Whether a variable is given one constant, and no other value."""
        test = self._test
        values = test.values.get(name) or test.file.variables.get(name, [])
        is_rebound = sum(name in bound_by(node) for node in test.nodes) > (name in test.values)
        return len(values) == 1 and isinstance(values[0], ast.Constant) and not (is_rebound or name in test.parameters)

    def _iterables(self) -> list[ast.expr]:
        return [each.iter for each in self._test.statements if isinstance(each, ast.For | ast.AsyncFor)]

    def _is_fixture(self, node: ast.expr) -> bool:
        name = dotted_name(node)
        return name.startswith("self.") or (name in self._test.parameters and name not in self._test.parametrized)

    def _calls_project(self, node: ast.AST) -> bool:
        """Whether it calls something that is imported from the project, or a method of a fixture."""
        if not isinstance(node, ast.Call):
            return False
        if isinstance(node.func, ast.Attribute) and self._is_fixture(node.func.value):
            return True
        root = called_name(node).partition(".")[0]
        return bool(root) and self._test.is_of_project(root)

    def _sources_of(self, expression: ast.expr) -> list[ast.AST]:
        """The nodes of an expression, and of the values of the test's variables that it comes from."""
        nodes = walk(expression)
        seen = set()
        for node in nodes:
            if isinstance(node, ast.Name) and node.id not in seen:
                seen.add(node.id)
                nodes += [inner for value in self._test.values.get(node.id, ()) for inner in walk(value)]
        return nodes


def _checks_in(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The checks among and inside some statements. A block that holds an outright failure is a check itself."""
    for statement in statements_in(ast.Module(block, [])):
        if isinstance(statement, Definition):
            continue
        if is_check(statement) or any(always_fails(inner) for each in blocks(statement) for inner in each):
            yield statement


def _context_name(item: ast.withitem) -> str:
    return called_name(item.context_expr).rpartition(".")[2]


def _has_input(call: ast.AST) -> bool:
    return isinstance(call, ast.Call) and bool(call.args or call.keywords)


def _is_denial(check: ast.stmt) -> bool:
    """Whether a check says that something is absent, which no items at all may rightly satisfy."""
    match condition_of(check):
        case ast.Compare(ops=[ast.NotEq() | ast.NotIn()]) | ast.UnaryOp(ast.Not()):
            return True
    return isinstance(check, ast.If)


def _only_explains(condition: ast.expr, check: ast.stmt) -> bool:
    """Whether an `if` is the real check, and its assertion is there to fail with a good message."""
    match condition, condition_of(check):
        case ast.Compare(ops=[ast.NotEq()]), ast.Compare(ops=[ast.Eq()]) as demanded:
            operands = {ast.dump(node) for node in walk(demanded)}
            return all(ast.dump(side) in operands for side in (condition.left, *condition.comparators))
        case (ast.UnaryOp(ast.Not(), denied), ast.expr() as other) if ast.dump(denied) == ast.dump(other):
            return True
        case other, ast.UnaryOp(ast.Not(), denied) | ast.Compare(denied, [ast.Eq()], [ast.List([]) | ast.Constant(0)]):
            return ast.dump(other) == ast.dump(denied) or f"len({ast.unparse(other)})" == ast.unparse(denied)
    return False
