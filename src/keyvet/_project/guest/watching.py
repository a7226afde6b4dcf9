"""A second look at tests that failed: the values on both sides of each assertion, and what the module was asked.

It keeps values alive and carries on after a failed assertion, so it explains verdicts and never gives one.
"""

from __future__ import annotations

import ast
import builtins
import dis
import inspect
import sys
import warnings
from collections import deque
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType
from typing import Any, Iterator

from .failures import described
from .job import Job
from .standins import compiled
from .tracing import is_outermost
from .values import literal_of, shown

NAME = "_keyvet_watch_"
# In place of a site, for the exception that a failure's call ended with.
RAISED = "raised"
# Beyond this a test stops at a failure as usual, or a loop could go on failing for ever.
MAX_FAILURES = 100
MAX_CALLS, MAX_ARGUMENT_CHARACTERS = 200, 80


def site_of(node: Any) -> str:
    return f"{type(node).__name__} {node.lineno}:{node.col_offset}-{node.end_lineno}:{node.end_col_offset}"


class _Call:
    """One from outside the module. `statement` is the turn of the assertion that it was made in, or before."""

    def __init__(self, text: str, statement: int, is_inside: bool) -> None:
        self.text, self.statement, self.is_inside = text, statement, is_inside
        self.returned: list[Any] = []
        self.raised: BaseException | None = None

    def hear(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "exception":
            self.raised = value[1]
        elif event == "return" and dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            self.returned, self.raised = [] if frame.f_code.co_flags & inspect.CO_GENERATOR else [value], None
        return self.hear


class Watch:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._values: dict[str, Any] = {}
        self._failures: list[dict[str, Any]] = []
        self._entered: set[int] = set()
        self._not_plain: set[str] = set()
        self._calls: deque[_Call] = deque(maxlen=MAX_CALLS)
        self._statement: str | None = None
        self._statements_done, self._is_inside = 0, False
        setattr(builtins, NAME, self)

    def tests(self) -> CodeType:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(self._job.tests_text)
        wrapper = _Wrapper(set(self._job.details["statements"]), set(self._job.details["values"]))
        return compiled(ast.fix_missing_locations(wrapper.visit(tree)), self._job.tests)

    def begin(self) -> None:
        self._failures, self._entered, self._not_plain = [], set(), set()
        self._statement, self._is_inside = None, False
        self._calls.clear()
        sys.settrace(self._call)

    def end(self) -> dict[str, Any]:
        sys.settrace(None)
        return {"failures": self._failures, "entered": sorted(self._entered), "not_plain": sorted(self._not_plain)}

    def fail(self, error: BaseException) -> None:
        tracer = sys.gettrace()
        sys.settrace(None)  # a `__repr__` is no call of the test's
        failure = described(error, self._job.tests, self._job.module)
        values = {site: shown(value) for site, value in self._values.items()} if self._statement else {}
        if call := self._call_behind(error, failure["is_check"]):
            failure.update(call=call.text, returned=shown(call.returned[0]) if call.returned else None)
            if call.raised is not None:
                raised = described(call.raised, self._job.tests, self._job.module)
                values[RAISED] = {"text": f"{raised['error']}: {raised['text']}", "is_literal": False}
        self._failures.append({**failure, "statement": self._statement, "values": values})
        self._statement = None
        sys.settrace(tracer)

    def value(self, site: str, value: Any) -> Any:
        self._values[site] = value
        if site not in self._not_plain and literal_of(value, exact=True) is None:
            self._not_plain.add(site)
        return value

    @contextmanager
    def statement(self, site: str) -> Iterator[None]:
        outer, self._values, self._is_inside = self._values, {}, True
        try:
            yield
        except Exception as error:
            self._statement = self._statement or site
            is_own = not described(error, self._job.tests, self._job.module)["through_module"]
            if not (isinstance(error, AssertionError) and is_own) or len(self._failures) >= MAX_FAILURES:
                raise
            self.fail(error)
        self._values, self._statement, self._is_inside = outer, None, False
        self._statements_done += 1

    def _call_behind(self, error: BaseException, is_check: bool) -> _Call | None:
        """None, where it could as well be one as another."""
        if raising := [call for call in self._calls if call.raised is error]:
            return raising[-1]
        recent = [call for call in self._calls if call.statement == self._statements_done]
        if not self._statement:
            return recent[-1] if recent and is_check else None
        seen = {id(value) for value in self._values.values()}
        giving = [call for call in self._calls if call.returned and id(call.returned[0]) in seen]
        likely = [call for call in recent if call.is_inside] or giving or recent
        likely = [call for call in likely if call in giving] or likely
        return likely[0] if len({call.text for call in likely}) == 1 else None

    def _call(self, frame: FrameType, _event: str, _value: object) -> Any:
        code = frame.f_code
        if code.co_filename != self._job.module or code.co_name == "<module>":
            return None
        self._entered.add(code.co_firstlineno)
        if frame.f_trace or code.co_name.startswith("<") or not is_outermost(frame):
            return frame.f_trace  # which a generator has from its first turn
        if code.co_name.startswith("__") and code.co_name != "__init__":
            return None
        self._calls.append(call := _Call(_call_in(frame), self._statements_done, self._is_inside))
        frame.f_trace_lines = False
        return call.hear


class _Wrapper(ast.NodeTransformer):
    def __init__(self, statements: set[str], values: set[str]) -> None:
        self._statements = statements
        self._values = values

    def visit(self, node: ast.AST) -> ast.AST:
        site = site_of(node) if isinstance(node, (ast.stmt, ast.expr)) else ""
        self.generic_visit(node)
        if isinstance(node, ast.stmt) and site in self._statements:
            return ast.copy_location(ast.With([ast.withitem(_call("statement", site), None)], [node]), node)
        if isinstance(node, ast.expr) and site in self._values:
            return ast.copy_location(_call("value", site, node), node)
        return node


def _call_in(frame: FrameType) -> str:
    """Without the arguments that have their defaults, where the function can be found."""
    names, starred, keywords, given = inspect.getargvalues(frame)
    code, names = frame.f_code, [name for name in names if name in given]
    first = given[names.pop(0)] if names[:1] in (["self"], ["cls"]) else None
    kinds = () if first is None else (first if type in type(first).__mro__ else type(first)).__mro__
    members = [owner.get(code.co_name) for owner in (*map(vars, kinds), frame.f_globals)]
    callee = f"{kinds[0].__name__}.{code.co_name}".replace(".__init__", "") if kinds else code.co_name
    if any(type(member) is property for member in members) and not names:
        return callee
    defaults: dict[str, Any] = {}
    for function in members:
        if isinstance(function, FunctionType) and function.__code__ is code:
            positional = code.co_varnames[: code.co_argcount][::-1]
            defaults = {**dict(zip(positional, (function.__defaults__ or ())[::-1])), **(function.__kwdefaults__ or {})}
    rest = given.get(starred or "", ())
    by_place = [
        name for name in names if name in code.co_varnames[: code.co_argcount] and (rest or name not in defaults)
    ]
    by_name = {n: given[n] for n in names if n not in by_place and not (n in defaults and given[n] is defaults[n])}
    arguments = [_brief(value) for value in (*(given[name] for name in by_place), *rest)]
    arguments += [f"{name}={_brief(value)}" for name, value in {**by_name, **given.get(keywords or "", {})}.items()]
    return f"{callee}({', '.join(arguments)})"


def _brief(value: Any) -> str:
    """An object is not asked for its `repr`, which would run the project's code in the midst of a test."""
    text = literal_of(value) or (repr(value) if type(value) is float else f"<{type(value).__name__}>")
    return text if len(text) <= MAX_ARGUMENT_CHARACTERS else f"{text[:MAX_ARGUMENT_CHARACTERS]}..."


def _call(method: str, site: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(NAME, ast.Load()), method, ast.Load())
    return ast.Call(function, [ast.Constant(site), *arguments], [])
