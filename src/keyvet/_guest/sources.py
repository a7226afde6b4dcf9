"""Where a suite gets the program's names: over the channel, or from a program in its own process."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import wraps
from types import FunctionType, ModuleType
from typing import Any, NoReturn, Protocol

from keyvet._guest import codec, errors, loading
from keyvet._guest.handles import is_handle
from keyvet._guest.peer import Peer, error_record, question
from keyvet._guest.recorder import MOST_READING_BYTES, Stopped
from keyvet._guest.wire import Wire


class Source(Protocol):
    calls: int

    def entry(self, name: str) -> object: ...

    def name(self, name: str) -> object: ...

    def module(self, name: str) -> ModuleType: ...


def _give_up(wire: Wire, kind: bytes, why: str) -> NoReturn:
    """End at once, so that the suite cannot catch this."""
    wire.send(kind, codec.dump(why))
    os._exit(0)


def _missing(name: str) -> NameError:
    error = NameError(f"name {name!r} is not defined")
    errors.mark_foreign(error)
    vars(error)["_keyvet_missing"] = True
    return error


class Remote(Peer):
    """The program is in another process, and may only call the functions, or step the iterators, that it is lent."""

    def __init__(self, wire: Wire, job: dict[str, Any], own_class: Callable[[str], object]) -> None:
        super().__init__(wire, job["result_bytes"], own_class)
        self._expects_stop_iteration = job["expects_stop_iteration"]
        self._answering = 0
        self._recursion_limit = sys.getrecursionlimit()
        self.calls = 0

    def entry(self, name: str) -> object:
        return self.handle(name, "function", ["call"])

    def name(self, name: str) -> object:
        try:
            return self.ask("lookup", name, (), {})
        except NameError:
            raise _missing(name) from None

    def module(self, name: str) -> ModuleType:
        remote = self

        class ProgramModule(ModuleType):
            def __getattr__(self, attribute: str) -> object:
                if attribute.startswith("__"):
                    raise AttributeError(attribute)
                return remote.name(attribute)

            def __setattr__(self, attribute: str, value: object) -> None:
                _give_up(remote.wire, b"unsupported", f"it replaces {name}.{attribute} inside the program")

        return ProgramModule(name)

    def ask(self, operation: str, target: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self.calls += 1
        if (limit := sys.getrecursionlimit()) != self._recursion_limit:  # the suite has made room for the program
            self._recursion_limit = limit
            super().ask("make_room", target, (limit,), {})
        try:
            return super().ask(operation, target, arguments, keywords)
        except (StopIteration, StopAsyncIteration, GeneratorExit) as error:
            if operation == "next" or self._expects_stop_iteration:
                raise
            # Raised inside `map` or `zip`, it would end the suite's loop as if every case had passed.
            replacement = RuntimeError(f"the program raised {type(error).__name__}")
            errors.mark_foreign(replacement)
            raise replacement from None

    def accept(self, reply: bytes, containers: list[object]) -> Any:
        if reply == b"stopped":
            raise Stopped
        try:
            return super().accept(reply, containers)
        except Exception as error:
            if errors.is_foreign(error):
                raise
            _give_up(self.wire, b"garbled", errors.text_of(error))

    def answer(self, message: bytes) -> None:
        self._answering += 1
        try:
            super().answer(message)
        except Exception as error:
            _give_up(self.wire, b"garbled", errors.text_of(error))
        finally:
            self._answering -= 1

    def perform(self, operation: str, target: str, arguments: list[Any], keywords: dict[str, Any]) -> object:
        lent: Any = self.find(target)
        if operation == "call":
            return lent(*arguments, **keywords)
        if operation in ("iter", "next") and isinstance(lent, Iterator):
            return lent if operation == "iter" else next(lent)
        if operation in ("bool", "hash"):
            return True if operation == "bool" else hash(target)
        if operation in ("str", "repr"):
            return "<function>"
        raise (AttributeError if operation == "getattr" else TypeError)("a function from the test can only be called")

    def export(self, value: Any) -> codec.Tree:
        is_error = isinstance(value, BaseException) or (isinstance(value, type) and issubclass(value, BaseException))
        is_function = callable(value) and not isinstance(value, type)
        if (
            is_handle(value)
            or is_error
            or type(value) is object
            or is_function
            or (isinstance(value, Iterator) and not hasattr(value, "read"))
        ):
            return super().export(value)
        why = f"it hands the program an object of its own ({type(value).__name__})"
        # The program chooses what it asks a callback, so it must not get "no verdict" that way.
        _give_up(self.wire, b"garbled" if self._answering else b"unsupported", why)

    def resolve(self, tag: str, body: Any) -> object:
        if tag == "function":
            return self.entry(body)
        if tag == "module":
            return ModuleType(str(body))  # only its name crosses
        found = super().resolve(tag, body)
        return self._awaited(body[0]) if tag == "handle" and body[1] == "coroutine" else found

    async def _awaited(self, target: str) -> object:
        return self.ask("await", target, (), {})

    def show_printed(self, printed: bytes) -> None:
        if printed:
            for stream, text in zip((sys.stdout, sys.stderr), codec.load(printed), strict=True):
                stream.write(text)


# The modules that a suite may use without importing them, if the program did, by the names that it would use.
ASSUMED_MODULES = {name: name for name in (*sys.stdlib_module_names, "numpy", "pytest")} | {"np": "numpy"}


class Local:
    """The program is loaded here. Its calls are still reported, for evidence."""

    def __init__(self, wire: Wire, code: bytes) -> None:
        self._wire = wire
        self.calls = 0
        try:
            self._module = loading.load_program(code)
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
            raise _missing(name) from None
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

    def _reporting(self, name: str, function: FunctionType) -> Callable[..., object]:
        @wraps(function)
        def call(*arguments: object, **keywords: object) -> object:
            self.calls += 1
            trees = codec.describe((*arguments, *keywords.values()), MOST_READING_BYTES)
            asked, started = question("call", name, list(keywords), trees), time.process_time()
            try:
                result = function(*arguments, **keywords)
            except BaseException as error:
                errors.mark_foreign(error)
                self._report(asked, b"raised", started, error_record(error, MOST_READING_BYTES))
                raise
            self._report(asked, b"returned", started, codec.describe([result], MOST_READING_BYTES)[0])
            return result

        return call

    def _report(self, asked: bytes, kind: bytes, started: float, tree: codec.Tree) -> None:
        self._wire.send(b"called", asked, kind, b"%.4f" % (time.process_time() - started), codec.dump(tree), b"", b"")
