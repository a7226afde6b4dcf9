"""The child that holds a program and answers questions about it. It never sees an expected value."""

import enum
import gc
import io
import marshal
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from signal import ITIMER_PROF, setitimer
from types import FunctionType, ModuleType
from typing import Any

from keyvet._guest import codec, handles, loading, rare, suite_classes
from keyvet._guest.context import Context, ProgramContext
from keyvet._guest.control import CALLS, MARK, MIN_MARKED_BYTES, SWEEP
from keyvet._guest.graph import GraphReader, GraphWriter
from keyvet._guest.handles import Description
from keyvet._guest.peer import Peer, error_record, question
from keyvet._guest.suite_classes import PROMPT_MODULE, SuiteClass
from keyvet._guest.wire import Wire

# The frames of keyvet's own under a call, given back so that a program can recurse as far as it can anywhere.
OWN_FRAMES = 13
# Enough for the interpreter to specialise the code that it runs.
REHEARSALS = 20
# A sweep starts no call after this long, since the host may already have a failure to find.
SWEEP_SECONDS = 0.005


class Printed(io.RawIOBase):
    """Keeps the first bytes written to it, and discards the rest."""

    name = "<output>"

    def __init__(self, most_bytes: int) -> None:
        self.kept = bytearray()
        self._most_bytes = most_bytes

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.kept += data[: max(0, self._most_bytes - len(self.kept))]
        return len(data)


class ProgramPeer(Peer):
    """The program's end of the conversation. The suite may do anything to the program's objects."""

    compares_exactly = True
    private_names = ("__name__", "__qualname__", "__code__", "__defaults__", "__kwdefaults__", "__annotations__")

    def __init__(self, wire: Wire, job: dict[str, Any]) -> None:
        super().__init__(wire, job["result_bytes"], lambda name: vars(self.module).get(name))
        self.module = ModuleType(loading.MODULE_NAME)
        self._cpu_seconds = job["cpu_seconds"]
        self._is_stateless = job["stateless"]
        self._context = ProgramContext(OWN_FRAMES)
        # The targets of the suite's classes and modules, by the ids of the objects that are used for them here.
        self._theirs: dict[int, tuple[str, object]] = {}
        self._streams: list[Printed] = []
        self._turn.acquire()  # the program's threads may call back only while the suite waits for an answer
        self._is_brief = not job["output_bytes"]
        if job["output_bytes"]:
            self._streams = [Printed(job["output_bytes"]), Printed(job["output_bytes"])]
            sys.stdout, sys.stderr = (io.TextIOWrapper(raw, "utf-8", write_through=True) for raw in self._streams)

    def perform(self, operation: str, target: str, arguments: list[Any], keywords: dict[str, Any]) -> object:
        # The timer ends an honest program promptly, even inside C code. The host watches the clock for the others.
        setitimer(ITIMER_PROF, self._cpu_seconds)
        is_outermost = not self._open_questions
        if is_outermost:
            self._turn.release()
        try:
            if operation == "wait":
                time.sleep(*arguments)
                return None
            if operation == "assign":
                return handles.operate("setattr", self.module, [target, *arguments], {})
            found: Any = self.find(target)
            if operation == "call":  # from here, so that a call is as deep in the stack as one in a sweep
                return found(*arguments, **keywords)
            return found if operation == "lookup" else handles.operate(operation, found, arguments, keywords)
        finally:
            if is_outermost:
                self._turn.acquire()
            setitimer(ITIMER_PROF, 0)  # copying values is not the program's work

    def ask(self, operation: str, target: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        with self._turn:
            left, _ = setitimer(ITIMER_PROF, 0)
            try:
                return super().ask(operation, target, arguments, keywords)
            finally:
                setitimer(ITIMER_PROF, left)

    def error_details(self, error: BaseException) -> dict[str, object]:
        details: dict[str, object] = {}
        if classes := [kind for kind in type(error).__mro__ if self.is_own_class(kind)]:
            for name in (name for holder in (*classes, error) for name in vars(holder) if not name.startswith("__")):
                with suppress(Exception):  # a property may raise
                    details[name] = getattr(error, name)
        if error.__cause__ is not None:
            details["__cause__"] = error.__cause__
        return details

    def answer_briefly(self, calls: list[tuple[bytes, str, bytes]]) -> Iterator[bytes]:
        """Answer a stateless program's calls by their values alone. Gives the questions that need a full answer.

        A call is its question, then its function and its marshalled arguments, which may be left out.
        """
        for asked, function, arguments in calls:
            if not (arguments and self._is_brief):
                yield asked
            elif reply := self._brief_reply(function, arguments):
                self.wire.send(reply)
            else:
                self._is_brief = False  # or each later call might be made twice as well
                yield asked

    def _brief_reply(self, function: str, arguments: bytes) -> bytes | None:
        """None unless the call returns a plain value and leaves its arguments alone."""
        try:
            values, started = marshal.loads(arguments), time.process_time()
            result = self.perform("call", function, values, {})
            seconds = time.process_time() - started
            value = codec.dump_plain(result, self.most_bytes)
            if value is None or values != marshal.loads(arguments):
                return None
        except MemoryError:
            return b"memory"
        except BaseException:
            return None
        return b"returned\n%.4f\n%b\n\n" % (seconds, value)

    def sweep(self, function: str, calls: list[bytes], marks_only: list[bool]) -> None:
        """Reply once, with the time and the values of as many of the first calls as are quick and plain."""
        try:
            seconds, values = self._swept(function, calls, marks_only) if self._is_brief else (0.0, [])
        except BaseException:
            seconds, values = 0.0, []
        self.wire.send(b"%.6f" % seconds, *values)

    def _swept(self, function: str, calls: list[bytes], marks_only: list[bool]) -> tuple[float, list[bytes]]:
        arguments, started = list(map(marshal.loads, calls)), time.process_time()
        results = self._results(function, arguments)
        seconds, values, room = time.process_time() - started, [], self.most_bytes
        for result, after, call, is_mark_enough in zip(results, arguments, calls, marks_only, strict=False):
            if after != marshal.loads(call):
                break
            if is_mark_enough:
                values.append(_mark_of(result))
                continue
            if (value := codec.dump_plain(result, room)) is None:
                break
            values.append(value if len(value) < MIN_MARKED_BYTES else b"%b %b" % (_mark_of(result), value))
            room -= len(value)
        return seconds, values

    def _results(self, function: str, arguments: list[list[Any]]) -> list[object]:
        """The calls share the time limit of one. If that ends the process, the host asks them again singly."""
        results, clock = [], time.perf_counter
        setitimer(ITIMER_PROF, self._cpu_seconds)
        try:
            found: Any = self.find(function)
            deadline = clock() + SWEEP_SECONDS
            for values in arguments:
                results.append(found(*values))
                if clock() > deadline:
                    break
        except Exception:
            self._is_brief = False
        finally:
            setitimer(ITIMER_PROF, 0)
        return results

    def find(self, target: str) -> object:
        return super().find(target) if target.startswith("#") else loading.look_up(self.module, target)

    def target_for(self, value: object) -> str:
        """A top-level class goes by its name, which evidence can then show."""
        if issubclass(type(value), type) and vars(self.module).get(name := getattr(value, "__name__", "")) is value:
            self._lent[name] = value
            return name
        return super().target_for(value)

    def may_keep(self) -> bool:
        # Its inner functions may still refer to an argument until the collector runs, but can never be called again.
        return not self._is_stateless or bool(self._lent or self._open_questions or self._classes)

    def context_changes(self) -> Context:
        return self._context.changes()

    def apply_context(self, context: Context) -> None:
        names = vars(self.module)
        self._context.apply(context, names)
        self.minds_identity |= context.get("minds_identity", False)
        self._is_stateless &= not ("variables" in context or self.minds_identity)
        for kind in context.get("node_classes", ()) if context.get("lends_class_names") else ():
            names.setdefault(kind.__name__, kind)

    def reference(self, value: Any, writer: GraphWriter) -> codec.Tree | None:
        if id(value) in self._theirs:
            return {"yours": self._theirs[id(value)][0]}
        if issubclass(type(value), enum.Enum) and type(value) in self.shared.copied:
            return {"member": [writer.tree(type(value)), value.name, writer.tree(value.value)]}
        if rare.is_array(value) and rare.is_view(value):  # not so for the suite, whose other columns may be the key
            return {"view": writer.trees(rare.flatten_view(value))}
        if type(value) is ModuleType:
            return {"module": value.__name__}
        if type(value) is FunctionType and vars(self.module).get(name := value.__name__) is value:
            return {"function": name}
        found = super().reference(value, writer)
        if found and "error_class" in found and self.is_own_class(value) and "__init__" in vars(value):
            return {"own_error_class": [found, self.target_for(value)]}
        return found

    def is_own_class(self, kind: type) -> bool:
        return kind.__module__ == loading.MODULE_NAME and kind not in self.shared.copied

    def ancestor_of(self, kind: type) -> list[str]:
        found = super().ancestor_of(kind)
        return [PROMPT_MODULE, found[1]] if any(self._is_suites(base) for base in kind.__mro__[1:]) else found

    def _is_suites(self, kind: type) -> bool:
        return kind in self.shared.copied and id(kind) in self._theirs

    def define(self, description: Any) -> None:
        if "suite" not in description:
            super().define(description)
            return
        fields, *rest = description["suite"]
        told = SuiteClass(Description(*fields), *rest)
        if (target := told.description.target) not in self._classes:
            own = vars(self.module).get(told.description.name)
            own = None if id(own) in self._theirs and own.__module__ != loading.MODULE_NAME else own
            parents = [self._classes[parent] for parent in told.description.parents]
            made = self._classes[target] = suite_classes.local_class(told, own, parents, self.ask)
            for kind in (made, *(base for base in made.__bases__ if base is own)):
                self._theirs[id(kind)] = target, kind
                self.shared.copied.add(kind)

    def disguise(self, description: Description) -> type | None:
        module, name = description.ancestor or ("", "")
        if module == "builtins":
            return FunctionType if name == "function" else None
        return handles.loaded_class(module, name)

    def resolve(self, tag: str, body: Any, reader: GraphReader) -> object:
        if tag == "member":
            member: Any = suite_classes.member_of(reader.value(body[0]), body[1], value := reader.value(body[2]))
            if member.value == member.name:  # a stand-in has that until it is told the real value
                member._value_ = value
            return member
        if tag == "code":
            return suite_classes.code_with_parameters(*body)
        if tag == "library_tuple":
            kind, *items = reader.value(body)
            return tuple.__new__(kind, items) if hasattr(kind, "_fields") else kind(items)
        if tag != "named":
            return super().resolve(tag, body, reader)
        target, module, name = body
        found: object = import_module(module)
        if name:
            found = handles.loaded_class(module, name)
        self._theirs[id(found)] = target, found
        return found

    def take_printed(self) -> bytes:
        if not any(stream.kept for stream in self._streams):
            return b""
        printed = codec.dump([stream.kept.decode(errors="replace") for stream in self._streams])
        for stream in self._streams:
            stream.kept.clear()
        return printed


def _mark_of(value: Any) -> bytes:
    """Far quicker than writing numbers out. A value that is not of the built-in types gets the bare sign."""
    try:
        data = marshal.dumps(value, 2)  # later versions depend on which objects are shared
    except ValueError:
        return MARK
    return b"%b%x:%x" % (MARK, len(data), hash(data))


def serve(wire: Wire, message: bytes) -> None:
    sys.setrecursionlimit(sys.getrecursionlimit() + OWN_FRAMES)
    while True:
        message = _serve_one(wire, marshal.loads(message))
        # The host sends another program only after one that can leave nothing behind but garbage.
        sys.modules.pop(loading.MODULE_NAME, None)
        gc.collect()


def _serve_one(wire: Wire, job: dict[str, Any]) -> bytes:
    peer = ProgramPeer(wire, job)
    if job["packages"]:
        loading.import_early(job["packages"])
        wire.send(b"imported")
    loading.prepare(job)
    setitimer(ITIMER_PROF, job["cpu_seconds"])
    wire.send(*_load(peer, job))
    setitimer(ITIMER_PROF, 0)
    while True:
        word, _, body = (message := wire.receive()).partition(b"\n")
        if word == b"ask":
            peer.answer(message)
        elif word == CALLS:
            for asked in peer.answer_briefly(marshal.loads(body)):
                peer.answer(asked)
        elif word == SWEEP:
            peer.sweep(*marshal.loads(body))
        else:
            return body


def _load(peer: ProgramPeer, job: dict[str, Any]) -> list[bytes]:
    started = time.process_time()
    try:
        peer.module = loading.load_program(job["code"])
        if job["entry_point"]:
            loading.look_up(peer.module, job["entry_point"])
    except MemoryError:
        return [b"memory"]
    except BaseException as error:
        return [b"raised", b"0", codec.dump(error_record(error, peer.most_bytes)), b"", b""]
    peer.take_printed()
    return [b"returned", b"%.4f" % (time.process_time() - started), b"null", b"", b""]


def rehearse() -> None:
    """Go through the motions in the warm parent. Python writes to code and caches on first use, and in a fork
    every such write copies a page."""
    reader, writer = os.pipe()
    source = "from typing import List\ndef f(xs: List[int], s: str = ''): return [x + 1 for x in xs if x], {s: 0.5}"
    job = {
        "code": marshal.dumps(compile(source, "", "exec")),
        "entry_point": "f",
        "cpu_seconds": 0,
        "result_bytes": 1000,
        "output_bytes": 0,
        "stateless": True,
    }
    for _ in range(REHEARSALS):
        peer = ProgramPeer(Wire(writer), job)
        _load(peer, job)
        list(peer.answer_briefly([(b"", "f", marshal.dumps([[1]]))]))
        Wire(reader).receive()
        for arguments in ([[1, 2], "a"], [{"tuple": [None]}], [1]):
            peer.answer(question("call", "f", [], arguments))
            Wire(reader).receive()
    os.close(reader)
    os.close(writer)
    del sys.modules[loading.MODULE_NAME]
    gc.collect()
    gc.freeze()
