"""The watched run, which records the values on both sides of each assertion, and the call to the source behind them.

The tests' source is instrumented so that each chosen statement and expression reports to the watcher. That keeps values
alive and carries on after a failed assertion, so a watched run explains verdicts and never gives one.
"""

from __future__ import annotations

import ast
import builtins
import dis
import inspect
import sys
from collections import deque
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType, FunctionType
from typing import Any, Iterator

from ..job import Job
from ..overrides import compile_quietly
from ..values import literal_of, show_value
from .failures import describe_failure

# The builtin through which instrumented code reaches the watcher.
NAME = "_keyvet_watch_"
# In place of a site, for the exception that a failure's call ended with.
RAISED = "raised"
# Beyond this a test stops at a failure as usual, or a loop could go on failing for ever.
MAX_FAILURES = 100
MAX_CALLS = 200
MAX_ARGUMENT_CHARACTERS = 80


def site_of(node: Any) -> str:
    """A key for a node that is the same on the host and in the guest."""
    return f"{type(node).__name__} {node.lineno}:{node.col_offset}-{node.end_lineno}:{node.end_col_offset}"


class _WatchedCall:
    """A call to the source from outside it.

    `statement` is how many watched statements had finished before it, and it `is_inside` if it was made within one.
    """

    def __init__(self, text: str, statement: int, is_inside: bool) -> None:
        self.text = text
        self.statement = statement
        self.is_inside = is_inside
        self.returned: list[Any] = []
        self.raised: BaseException | None = None

    def on_event(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "exception":
            self.raised = value[1]
        elif event == "return" and dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
            is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
            self.returned = [] if is_generator else [value]
            self.raised = None
        return self.on_event


class AssertionWatcher:
    """Records, test by test, each failure with the values that its assertion saw."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._sites = job.details["watched"]
        self._file: str = self._sites["file"]
        self._is_source = lru_cache(None)(job.is_source)
        self._has_called_source = False
        self._values: dict[str, Any] = {}
        self._failures: list[dict[str, Any]] = []
        self._entered: set[int] = set()
        self._not_plain: set[str] = set()
        self._calls: deque[_WatchedCall] = deque(maxlen=MAX_CALLS)
        self._statement: str | None = None
        self._statements_done = 0
        self._is_inside = False
        setattr(builtins, NAME, self)

    def instrumented_tests(self) -> CodeType:
        tree = compile_quietly(self._job.texts[self._file], self._file, ast.PyCF_ONLY_AST)
        wrapper = _Instrumenter(set(self._sites["statements"]), set(self._sites["values"]))
        code: CodeType = compile_quietly(ast.fix_missing_locations(wrapper.visit(tree)), self._file)
        return code

    def begin(self) -> None:
        """Start watching a test."""
        self._failures = []
        self._entered = set()
        self._has_called_source = False
        self._not_plain = set()
        self._statement = None
        self._is_inside = False
        self._calls.clear()
        sys.settrace(self._on_call)

    def end(self) -> dict[str, Any]:
        """Stop watching, and give what was seen as fields of the host's `TestRun`."""
        sys.settrace(None)
        return {
            "failures": self._failures,
            "entered": sorted(self._entered),
            "calls_source": self._has_called_source,
            "not_plain": sorted(self._not_plain),
        }

    def fail(self, error: BaseException) -> None:
        tracer = sys.gettrace()
        sys.settrace(None)  # a `__repr__` is no call of the test's
        failure = describe_failure(error, self._file, self._job)
        values = {site: show_value(value) for site, value in self._values.items()} if self._statement else {}
        call = self._call_behind(error, failure["is_check"])
        if call:
            failure["call"] = call.text
            if call.returned:
                failure["returned"] = show_value(call.returned[0])
            if call.raised is not None:
                raised = describe_failure(call.raised, self._file, self._job)
                values[RAISED] = {"text": f"{raised['error']}: {raised['text']}", "is_literal": False}
        self._failures.append({**failure, "statement": self._statement, "values": values})
        self._statement = None
        sys.settrace(tracer)

    def value(self, site: str, value: Any) -> Any:
        """Record the value of an expression. Instrumented code calls this."""
        self._values[site] = value
        if site not in self._not_plain and literal_of(value, exact=True) is None:
            self._not_plain.add(site)
        return value

    @contextmanager
    def statement(self, site: str) -> Iterator[None]:
        """Record the failure of a statement, and go on if it was only an assertion. Instrumented code enters this."""
        outer = self._values
        self._values = {}
        self._is_inside = True
        try:
            yield
        except Exception as error:
            self._statement = self._statement or site
            is_own = not describe_failure(error, self._file, self._job)["through_source"]
            if not (isinstance(error, AssertionError) and is_own) or len(self._failures) >= MAX_FAILURES:
                raise
            self.fail(error)
        self._values = outer
        self._statement = None
        self._is_inside = False
        self._statements_done += 1

    def _call_behind(self, error: BaseException, is_check: bool) -> _WatchedCall | None:
        """The call that most likely led to a failure, or None if it could as well be one as another."""
        raising = [call for call in self._calls if call.raised is error]
        if raising:
            return raising[-1]
        recent = [call for call in self._calls if call.statement == self._statements_done]
        if not self._statement:
            return recent[-1] if recent and is_check else None
        seen = {id(value) for value in self._values.values()}
        giving = [call for call in self._calls if call.returned and id(call.returned[0]) in seen]
        likely = [call for call in recent if call.is_inside] or giving or recent
        likely = [call for call in likely if call in giving] or likely
        return likely[0] if len({call.text for call in likely}) == 1 else None

    def _on_call(self, frame: FrameType, _event: str, _value: object) -> Any:
        code = frame.f_code
        if not self._is_in_source(frame) or code.co_name == "<module>":
            return None
        self._has_called_source = True
        if code.co_filename == self._job.module:
            self._entered.add(code.co_firstlineno)
        if frame.f_trace or code.co_name.startswith("<") or not self._is_outermost(frame):
            return frame.f_trace  # a generator that is resumed has one already
        if code.co_name.startswith("__") and code.co_name != "__init__":
            return None
        call = _WatchedCall(_describe_call(frame), self._statements_done, self._is_inside)
        self._calls.append(call)
        frame.f_trace_lines = False
        return call.on_event

    def _is_in_source(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        return file != self._file and self._is_source(file)

    def _is_outermost(self, frame: FrameType) -> bool:
        outer = frame.f_back
        while outer and not self._is_in_source(outer):
            outer = outer.f_back
        return outer is None


class _Instrumenter(ast.NodeTransformer):
    """Wraps the statements and the expressions at the given sites in calls to the watcher."""

    def __init__(self, statements: set[str], values: set[str]) -> None:
        self._statements = statements
        self._values = values

    def visit(self, node: ast.AST) -> ast.AST:
        site = site_of(node) if isinstance(node, (ast.stmt, ast.expr)) else ""
        self.generic_visit(node)
        if isinstance(node, ast.stmt) and site in self._statements:
            return ast.copy_location(ast.With([ast.withitem(_watcher_call("statement", site), None)], [node]), node)
        if isinstance(node, ast.expr) and site in self._values:
            return ast.copy_location(_watcher_call("value", site, node), node)
        return node


def _describe_call(frame: FrameType) -> str:
    """The source of the call that made a frame. Arguments at their defaults are left out if the function is found."""
    code = frame.f_code
    names, starred, keywords, given = inspect.getargvalues(frame)
    names = [name for name in names if name in given]
    classes: tuple[type, ...] = ()
    if names[:1] in (["self"], ["cls"]):
        classes = _classes_of(given[names.pop(0)])
    members = [namespace.get(code.co_name) for namespace in (*map(vars, classes), frame.f_globals)]
    callee = code.co_name
    if classes:
        callee = f"{classes[0].__name__}.{callee}".replace(".__init__", "")
    if any(type(member) is property for member in members) and not names:
        return callee

    defaults = _defaults_of(code, members)
    positional = code.co_varnames[: code.co_argcount]
    rest = given.get(starred or "", ())
    by_position = []
    by_name = {}
    for name in names:
        if name in positional and (rest or name not in defaults):
            by_position.append(given[name])
        elif name not in defaults or given[name] is not defaults[name]:
            by_name[name] = given[name]
    by_name.update(given.get(keywords or "", {}))
    arguments = [_brief(value) for value in (*by_position, *rest)]
    arguments += [f"{name}={_brief(value)}" for name, value in by_name.items()]
    return f"{callee}({', '.join(arguments)})"


def _classes_of(receiver: Any) -> tuple[type, ...]:
    """The classes in which a method of `self` or `cls` is looked up."""
    if receiver is None:
        return ()
    owner: type = receiver if type in type(receiver).__mro__ else type(receiver)
    return owner.__mro__


def _defaults_of(code: CodeType, members: list[Any]) -> dict[str, Any]:
    """The default arguments of the one of the `members` that has this code."""
    for function in reversed(members):
        if isinstance(function, FunctionType) and function.__code__ is code:
            positional = code.co_varnames[: code.co_argcount]
            defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ())))
            return {**defaults, **(function.__kwdefaults__ or {})}
    return {}


def _brief(value: Any) -> str:
    """A short text for an argument. It avoids `repr`, which would run the project's code in the midst of a test."""
    if type(value) is float:  # which may be one with no literal, such as nan
        return repr(value)
    text = literal_of(value) or f"<{type(value).__name__}>"
    if len(text) > MAX_ARGUMENT_CHARACTERS:
        return f"{text[:MAX_ARGUMENT_CHARACTERS]}..."
    return text


def _watcher_call(method: str, site: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(NAME, ast.Load()), method, ast.Load())
    return ast.Call(function, [ast.Constant(site), *arguments], [])
