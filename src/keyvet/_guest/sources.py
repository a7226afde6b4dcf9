"""Where a suite gets the program's names, and the source of them when the program is in the suite's own process."""

import builtins
import os
import sys
import time
from collections.abc import Callable
from functools import wraps
from types import FunctionType, ModuleType
from typing import Any, Protocol

from keyvet._guest import codec, errors, handles, loading
from keyvet._guest.context import SuiteContext
from keyvet._guest.peer import error_record, question
from keyvet._guest.recorder import MAX_READING_BYTES
from keyvet._guest.wire import Wire

# The modules that a suite may use without importing them, if the program did, by the names that it would use.
ASSUMED_MODULES = {name: name for name in (*sys.stdlib_module_names, "numpy", "pandas", "pytest")}
ASSUMED_MODULES |= {"np": "numpy", "pd": "pandas", "plt": "matplotlib.pyplot"}
_UNSET = object()


class Source(Protocol):
    calls: int

    def entry(self, name: str) -> object: ...

    def name(self, name: str) -> object: ...

    def module(self, name: str) -> ModuleType: ...


class Fallback(dict[str, Any]):
    """Serves as `__builtins__`, so that a name which nothing else defines is looked for elsewhere."""

    def __init__(self, find: Callable[[str], object], job: dict[str, Any]) -> None:
        # A copy is quicker to look in, but would hide a patch. Python itself reads `__import__` only from the copy.
        may_patch = any("builtins" in source for source in job["sources"])
        copied = {name: value for name, value in vars(builtins).items() if name[:2] == "__" or not may_patch}
        super().__init__(copied, issubclass=handles.is_subclass)
        self._find = find

    def __missing__(self, name: str) -> object:
        if name.startswith("__"):
            raise KeyError(name)
        return vars(builtins)[name] if name in vars(builtins) else self._find(name)


def missing_name(name: str) -> NameError:
    error = NameError(f"name {name!r} is not defined")
    errors.mark_foreign(error)
    vars(error)["_keyvet_missing"] = True
    return error


class Local:
    """The program is loaded here. Its calls are still reported, for evidence.

    A suite that does not import the program is meant to follow it in one file, so the program sees its names.
    """

    def __init__(self, wire: Wire, job: dict[str, Any], find_global: Callable[[str, object], object]) -> None:
        self._wire = wire
        self._find_global = find_global
        self._context = SuiteContext(job["sharing"] | {"seeded_modules": ()}, find_global)
        self.calls = 0
        sees_suite = job["sharing"]["is_one_namespace"] and job["has_unbound_names"]
        os.environ.update(job["sharing"]["early_environment"])
        try:
            self._module = loading.load_program(job["program"], Fallback(self._from_suite, job) if sees_suite else None)
        except BaseException as error:
            errors.mark_foreign(error)
            raise
        sys.modules["__main__"] = self._module

    def entry(self, name: str) -> object:
        return self.name(name)

    def name(self, name: str) -> object:
        try:
            found = loading.look_up(self._module, name)
        except NameError:
            raise missing_name(name) from None
        return self._reporting(name, found) if isinstance(found, FunctionType) else found

    def module(self, name: str) -> ModuleType:
        local = self

        # The program's own calls go through its globals, so only the suite's are reported.
        class ProgramModule(ModuleType):
            def __getattribute__(self, attribute: str) -> object:
                found = super().__getattribute__(attribute)
                return local._reporting(attribute, found) if isinstance(found, FunctionType) else found

        self._module.__class__ = ProgramModule
        return self._module

    def _from_suite(self, name: str) -> object:
        if (found := self._find_global(name, _UNSET)) is _UNSET:
            raise KeyError(name)
        return found

    def _reporting(self, name: str, function: FunctionType) -> Callable[..., object]:
        @wraps(function)
        def call(*arguments: object, **keywords: object) -> object:
            self.calls += 1
            vars(self._module).update(self._context.new_variables())
            trees = codec.describe((*arguments, *keywords.values()), MAX_READING_BYTES)
            asked, started = question("call", name, list(keywords), trees), time.process_time()
            try:
                result = function(*arguments, **keywords)
            except BaseException as error:
                errors.mark_foreign(error)
                self._report(asked, b"raised", started, error_record(error, MAX_READING_BYTES))
                raise
            self._report(asked, b"returned", started, codec.describe([result], MAX_READING_BYTES)[0])
            return result

        return call

    def _report(self, asked: bytes, kind: bytes, started: float, tree: codec.Tree) -> None:
        self._wire.send(b"called", asked, kind, b"%.4f" % (time.process_time() - started), codec.dump(tree), b"", b"")
