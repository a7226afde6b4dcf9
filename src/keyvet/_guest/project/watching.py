"""A second look at tests that failed: the values on both sides of each assertion, and what the module was asked.

It keeps values alive and carries on after a failed assertion, so it explains verdicts and never gives one.
"""

from __future__ import annotations

import ast
import builtins
import sys
import warnings
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType
from typing import Any, Iterator

from .failures import described
from .job import Job
from .standins import compiled
from .tracing import is_outermost
from .values import literal_of, shown

NAME = "_keyvet_watch_"
# Beyond this a test stops at a failure as usual, or a loop could go on failing for ever.
MOST_FAILURES = 100
MOST_ARGUMENT_CHARACTERS = 80


def site_of(node: Any) -> str:
    return f"{type(node).__name__} {node.lineno}:{node.col_offset}-{node.end_lineno}:{node.end_col_offset}"


class Watch:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._values: dict[str, Any] = {}
        self._failures: list[dict[str, Any]] = []
        self._entered: set[int] = set()
        self._not_plain: set[str] = set()
        self._last_call: tuple[str, Any] | None = None
        self._statement: str | None = None
        setattr(builtins, NAME, self)

    def tests(self) -> CodeType:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(self._job.tests_text)
        wrapper = _Wrapper(set(self._job.details["statements"]), set(self._job.details["values"]))
        return compiled(ast.fix_missing_locations(wrapper.visit(tree)), self._job.tests)

    def begin(self) -> None:
        self._failures, self._entered, self._not_plain = [], set(), set()
        self._last_call = self._statement = None
        sys.settrace(self._call)

    def end(self) -> dict[str, Any]:
        sys.settrace(None)
        return {"failures": self._failures, "entered": sorted(self._entered), "not_plain": sorted(self._not_plain)}

    def fail(self, error: BaseException) -> None:
        tracer, call = sys.gettrace(), self._last_call
        sys.settrace(None)  # a `__repr__` is no call of the test's
        failure = described(error, self._job.tests, self._job.module)
        values = {site: shown(value) for site, value in self._values.items()} if self._statement else {}
        told = {"call": call[0], "returned": shown(call[1])} if call else {}
        self._failures.append({**failure, "statement": self._statement, "values": values, **told})
        self._statement = None
        sys.settrace(tracer)

    def value(self, site: str, value: Any) -> Any:
        self._values[site] = value
        if site not in self._not_plain and literal_of(value, exact=True) is None:
            self._not_plain.add(site)
        return value

    @contextmanager
    def statement(self, site: str) -> Iterator[None]:
        outer, self._values = self._values, {}
        try:
            yield
        except Exception as error:
            self._statement = self._statement or site
            is_own = not described(error, self._job.tests, self._job.module)["through_module"]
            if not (isinstance(error, AssertionError) and is_own) or len(self._failures) >= MOST_FAILURES:
                raise
            self.fail(error)
        self._values, self._statement = outer, None

    def _call(self, frame: FrameType, _event: str, _value: object) -> Any:
        code = frame.f_code
        if code.co_filename != self._job.module or code.co_name == "<module>":
            return None
        self._entered.add(code.co_firstlineno)
        if code.co_name.startswith(("<", "__")) or not is_outermost(frame):
            return None
        call = _call_in(frame)

        def on_return(_frame: FrameType, event: str, value: object) -> Any:
            if event == "return":
                self._last_call = call, value
            return on_return

        frame.f_trace_lines = False
        return on_return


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
    code, given = frame.f_code, frame.f_locals
    names = [name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name in given]
    defaults: dict[str, Any] = {}
    owners = [frame.f_globals, *(vars(kind) for name in names[:1] for kind in type(given[name]).__mro__)]
    for function in (owner.get(code.co_name) for owner in owners):
        if isinstance(function, FunctionType) and function.__code__ is code:
            positional = code.co_varnames[: code.co_argcount][::-1]
            defaults = {**dict(zip(positional, (function.__defaults__ or ())[::-1])), **(function.__kwdefaults__ or {})}
    arguments = (
        f"{name}=" * (name in defaults)
        + (literal_of(given[name]) or f"<{type(given[name]).__name__}>")[:MOST_ARGUMENT_CHARACTERS]
        for name in names
        if name not in ("self", "cls") and not (name in defaults and given[name] is defaults[name])
    )
    return f"{code.co_name}({', '.join(arguments)})"


def _call(method: str, site: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(NAME, ast.Load()), method, ast.Load())
    return ast.Call(function, [ast.Constant(site), *arguments], [])
