"""The program's end of the conversation with a suite. The `values` package explains that conversation."""

import enum
import io
import os
import sys
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from signal import ITIMER_PROF, setitimer
from types import FunctionType, ModuleType
from typing import Any

from keyvet._guest.program import loading
from keyvet._guest.program.recording import Recording
from keyvet._guest.values import codec, handles, library_types, suite_classes
from keyvet._guest.values.conversation import Peer
from keyvet._guest.values.handles import ClassDescription
from keyvet._guest.values.process_state import ProgramState, StateChanges
from keyvet._guest.values.shared_objects import GraphReader, GraphWriter
from keyvet._guest.values.suite_classes import PROMPT_MODULE, SuiteClass
from keyvet._guest.wire import Wire, frame

# keyvet's own stack frames under a call, given back so that a program can recurse as far as it can anywhere.
OWN_FRAMES = 13
OUT_OF_MEMORY = frame(b"memory")


class CapturedOutput(io.RawIOBase):
    """A stream that keeps the first bytes written to it, and discards the rest."""

    name = "<output>"

    def __init__(self, max_bytes: int) -> None:
        self.kept = bytearray()
        self._max_bytes = max_bytes

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.kept += data[: max(0, self._max_bytes - len(self.kept))]
        return len(data)


class ProgramPeer(Peer):
    """The program's end of the conversation. The suite may do anything to the program's objects."""

    compares_exactly = True
    private_names = ("__name__", "__qualname__", "__code__", "__defaults__", "__kwdefaults__", "__annotations__")

    def __init__(self, wire: Wire, job: dict[str, Any]) -> None:
        super().__init__(wire, job["result_bytes"], lambda name: vars(self.module).get(name))
        self.module = ModuleType(loading.MODULE_NAME)
        self.cpu_seconds = job["cpu_seconds"]
        self._is_stateless = job["stateless"]
        self._state = ProgramState(OWN_FRAMES)
        # The targets of the suite's classes and modules, by the ids of the objects that are used for them here.
        self._suite_targets: dict[int, tuple[str, object]] = {}
        self._streams: list[CapturedOutput] = []
        self._recording: Recording | None = None
        self._turn.acquire()  # the program's threads may call back only while the suite waits for an answer
        if job["output_bytes"]:
            self._streams = [CapturedOutput(job["output_bytes"]), CapturedOutput(job["output_bytes"])]
            sys.stdout, sys.stderr = (io.TextIOWrapper(raw, "utf-8", write_through=True) for raw in self._streams)

    def perform(self, operation: str, target: str, arguments: list[Any], keywords: dict[str, Any]) -> object:
        # The timer ends an honest program promptly, even inside C code. The host watches the clock for the others.
        setitimer(ITIMER_PROF, self.cpu_seconds)
        is_outermost = not self._open_requests
        if is_outermost:
            self._turn.release()
        try:
            if operation == "wait":
                time.sleep(*arguments)
                return None
            if operation == "assign":
                return handles.operate("setattr", self.module, [target, *arguments], {})
            if operation == "record":
                self._recording = self._recording or Recording()
                return self._recording.events.copy()
            found: Any = self.find(target)
            if self._recording and is_outermost and operation != "lookup":
                perform = partial(handles.operate, operation, found, arguments, keywords)
                return self._recording.record(operation, found, arguments, keywords, perform)
            if operation == "call":  # from here, so that a call is as deep in the stack as a batched one
                return found(*arguments, **keywords)
            if operation == "lookup":
                return found
            return handles.operate(operation, found, arguments, keywords)
        except MemoryError:
            # Passing the error on needs memory too, and Python tries that for ever. The host has no more use for us.
            os.write(self.wire.descriptor, OUT_OF_MEMORY)
            os._exit(0)
        finally:
            if is_outermost:
                self._turn.acquire()
            setitimer(ITIMER_PROF, 0)  # copying values is not the program's work

    def ask(self, operation: str, target: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Call back to the suite, with the program's timer stopped meanwhile."""
        with self._turn:
            left, _ = setitimer(ITIMER_PROF, 0)
            try:
                return super().ask(operation, target, arguments, keywords)
            finally:
                setitimer(ITIMER_PROF, left)

    def error_details(self, error: BaseException) -> dict[str, object]:
        details: dict[str, object] = {}
        classes = [kind for kind in type(error).__mro__ if self.is_own_class(kind)]
        if classes:
            for holder in (*classes, error):
                for name in vars(holder):
                    if not name.startswith("__"):
                        with suppress(Exception):  # a property may raise
                            details[name] = getattr(error, name)
        if error.__cause__ is not None:
            details["__cause__"] = error.__cause__
        return details

    def find(self, target: str) -> object:
        if target.startswith("#"):
            return super().find(target)
        return loading.look_up(self.module, target)

    def target_for(self, value: object) -> str:
        if issubclass(type(value), type):  # a top-level class goes by its name, which evidence can then show
            name = getattr(value, "__name__", "")
            if vars(self.module).get(name) is value:
                self._lent[name] = value
                return name
        return super().target_for(value)

    def may_keep(self) -> bool:
        # A stateless program's inner functions may refer to an argument until the collector runs, but are never called.
        return not self._is_stateless or bool(self._lent or self._open_requests or self._classes)

    def state_changes(self) -> StateChanges:
        return self._state.changes()

    def apply_state(self, changes: StateChanges) -> None:
        names = vars(self.module)
        self._state.apply(changes, names)
        self.minds_identity |= changes.get("minds_identity", False)
        if "variables" in changes or self.minds_identity:
            self._is_stateless = False
        if changes.get("lends_class_names"):
            for kind in changes.get("node_classes", ()):
                names.setdefault(kind.__name__, kind)

    def reference(self, value: Any, writer: GraphWriter) -> codec.Tree | None:
        if id(value) in self._suite_targets:
            return {"yours": self._suite_targets[id(value)][0]}
        if issubclass(type(value), enum.Enum) and type(value) in self.shared.copied:
            return {"member": [writer.tree(type(value)), value.name, writer.tree(value.value)]}
        if library_types.is_array(value) and library_types.is_view(
            value
        ):  # not so for the suite, whose other columns may be the key
            return {"view": writer.trees(library_types.flatten_view(value))}
        if type(value) is ModuleType:
            return {"module": value.__name__}
        if type(value) is FunctionType:
            name = value.__name__
            if vars(self.module).get(name) is value:
                return {"function": name}
        found = super().reference(value, writer)
        if found and "error_class" in found and self.is_own_class(value) and "__init__" in vars(value):
            return {"own_error_class": [found, self.target_for(value)]}
        return found

    def is_own_class(self, kind: type) -> bool:
        return kind.__module__ == loading.MODULE_NAME and kind not in self.shared.copied

    def ancestor_of(self, kind: type) -> list[str]:
        found = super().ancestor_of(kind)
        if any(self._stands_for_suite_class(base) for base in kind.__mro__[1:]):
            return [PROMPT_MODULE, found[1]]
        return found

    def _stands_for_suite_class(self, kind: type) -> bool:
        return kind in self.shared.copied and id(kind) in self._suite_targets

    def define(self, description: Any) -> None:
        if "suite" not in description:
            super().define(description)
            return
        fields, *rest = description["suite"]
        described = SuiteClass(ClassDescription(*fields), *rest)
        target = described.description.target
        if target in self._classes:
            return
        own = vars(self.module).get(described.description.name)
        if id(own) in self._suite_targets and own.__module__ != loading.MODULE_NAME:
            own = None  # it is a stand-in that the program was lent under that name
        parents = [self._classes[parent] for parent in described.description.parents]
        made = self._classes[target] = suite_classes.local_class(described, own, parents, self.ask)
        own_bases = [base for base in made.__bases__ if base is own]
        for kind in (made, *own_bases):
            self._suite_targets[id(kind)] = target, kind
            self.shared.copied.add(kind)

    def disguise(self, description: ClassDescription) -> type | None:
        module, name = description.ancestor or ("", "")
        if module == "builtins":
            return FunctionType if name == "function" else None
        return handles.loaded_class(module, name)

    def resolve(self, tag: str, body: Any, reader: GraphReader) -> object:
        match tag:
            case "member":
                enumeration = reader.value(body[0])
                value = reader.value(body[2])
                member: Any = suite_classes.enum_member(enumeration, body[1], value)
                if member.value == member.name:  # a stand-in has that until it is told the real value
                    member._value_ = value
                return member
            case "code":
                return suite_classes.code_with_parameters(*body)
            case "library_tuple":
                kind, *items = reader.value(body)
                if hasattr(kind, "_fields"):
                    return tuple.__new__(kind, items)
                return kind(items)
            case "named":
                target, module, name = body
                found: object = import_module(module)
                if name:
                    found = handles.loaded_class(module, name)
                self._suite_targets[id(found)] = target, found
                return found
        return super().resolve(tag, body, reader)

    def take_printed(self) -> bytes:
        if not any(stream.kept for stream in self._streams):
            return b""
        printed = codec.dump([stream.kept.decode(errors="replace") for stream in self._streams])
        for stream in self._streams:
            stream.kept.clear()
        return printed
