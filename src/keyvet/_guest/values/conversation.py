"""The conversation between a suite and a program, as far as it is the same from either end.

`wire` lists the fields of a request and a reply. Each has its values standing alone, which is all that the host
reads. If those do not say all, it also has a graph, which is for the other side.
"""

import time
from _thread import RLock
from collections.abc import Callable, Collection
from typing import Any
from weakref import WeakValueDictionary

from keyvet._guest.values import codec, errors, handles
from keyvet._guest.values.codec import Decoder, Encoder, TooBig, Tree, Undecodable
from keyvet._guest.values.handles import ClassDescription, is_handle, target_of
from keyvet._guest.values.process_state import StateChanges
from keyvet._guest.values.shared_objects import Graph, GraphReader, GraphWriter, SharedObjects, core_of
from keyvet._guest.wire import Wire

# What a message holds if it mentions an object that exists only for the length of one conversation.
LIVE_TAGS = (b'{"handle":', b'{"yours":', b'{"keep":', b'"classes":')
# Not counting the graph.
REQUEST_FIELDS = 5


def encode_request(operation: str, target: str, keywords: list[str], trees: list[Tree]) -> bytes:
    """A request without a graph. The last of the trees are the values of the keyword arguments."""
    return b"\n".join((b"ask", operation.encode(), target.encode(), codec.dump(keywords), codec.dump(trees)))


def without_graph(request: bytes) -> bytes:
    """The part of a request that stands alone. It is the same object if the request has no graph."""
    if request.count(b"\n") == REQUEST_FIELDS:
        return request.rpartition(b"\n")[0]
    return request


def error_record(error: BaseException, max_bytes: int) -> Tree:
    """The tree that describes an exception.

    The host reads its head: the class's name, the text, and whether it was raised on purpose. The rest is what the
    other side needs to raise it again: the lineage, the arguments and the public attributes.
    """
    fields = {name: value for name, value in vars(error).items() if not name.startswith("_")}
    arguments = error.args
    if isinstance(error, OSError) and error.filename is not None:
        arguments = (*arguments, error.filename)
    parts = codec.describe((errors.lineage(type(error)), arguments, fields), max_bytes)
    return [type(error).__name__, errors.text_of(error), errors.is_on_purpose(error), *parts]


def _mention(value: object) -> Tree:
    """The tree that stands for an object which is not copied, in the host's record."""
    if is_handle(value):
        return {"yours": target_of(value)}
    return {"handle": ["#", type(value).__name__]}


class Peer:
    """One end of the conversation. A subclass says which of its objects may be lent, and what may be done to them.

    It is the `GraphPeer` of the graphs that it writes and reads, and the `HandlePeer` of its handles. Those protocols
    say what their methods are for. `own_class` finds an exception class that this side defines, by name.
    """

    # Whether a change of one number for an equal one must be noticed, at some cost in a long list.
    compares_exactly = False
    private_names: Collection[str] = ()

    def __init__(self, wire: Wire, max_bytes: int, own_class: Callable[[str], object]) -> None:
        self.wire = wire
        self.max_bytes = max_bytes
        self.minds_identity = False
        self.shared = SharedObjects()
        self._mirrors = errors.ErrorMirrors(own_class)
        # This side's objects that the other has handles to, by target, and their targets by id.
        self._lent: dict[str, object] = {}
        self._targets: dict[int, str] = {}
        self._descriptions: dict[type, ClassDescription] = {}
        # The local classes that stand for the other side's, by target.
        self._classes: dict[str, type] = {}
        # A handle that nothing refers to must go, or its copy of a list would be kept up to date for ever.
        self._handles: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._constant_handles: dict[str, Any] = {}  # those that cannot be referred to weakly
        # Held by the thread that is talking to the other side.
        self._turn = RLock()
        self._is_reading = False
        self._open_requests = 0

    def perform(self, operation: str, target: str, arguments: list[Any], keywords: dict[str, Any]) -> object:
        """Do what a request from the other side asks, and give the result."""
        raise NotImplementedError

    def state_changes(self) -> StateChanges:
        """What has changed in the state of this process, for the next message."""
        raise NotImplementedError

    def apply_state(self, changes: StateChanges) -> None:
        """Apply the other side's changes to the state of this process."""
        raise NotImplementedError

    def note_copying(self, seconds: float) -> None:
        """Take note of time that went on writing or reading a message."""

    def error_details(self, error: BaseException) -> dict[str, object]:
        """The attributes of an exception that cross as objects, beside its record."""
        return {}

    def take_printed(self) -> bytes:
        """What this side has printed since its last reply."""
        return b""

    def show_printed(self, printed: bytes) -> None:
        """Pass on what the other side printed while it answered."""

    def ask(self, operation: str, target: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Send a request, and answer those of the other side until the reply comes. Gives or raises its result."""
        with self._turn:
            trees, graph = self._write([*arguments, *keywords.values()], exactly=False)
            request = encode_request(operation, target, list(keywords), trees)
            if graph:
                self.wire.send(request, self._dump_graph(graph))
            else:
                self.wire.send(request)
            self._open_requests += 1
            try:
                while (message := self.wire.receive()).startswith(b"ask\n"):
                    self.answer(message)
            finally:
                self._open_requests -= 1
            return self.accept(message)

    def accept(self, reply: bytes) -> Any:
        """Give the value in a reply, or raise its exception."""
        kind, _, alone, graph, printed = reply.split(b"\n", 4)
        self.show_printed(printed)
        if kind == b"returned":
            [value] = self._read(b"[%b]" % alone, graph, is_request=False)
            return value
        [error] = self._read(b"[null]", graph, is_request=False)
        if isinstance(error, BaseException) and errors.is_foreign(error):  # it came in the graph, with its details
            raise error
        raise self._error(codec.load(alone))

    def answer(self, message: bytes) -> None:
        """Carry out a request, and send the reply."""
        try:
            self.wire.send(*self._reply(message))
        except (TooBig, RecursionError):
            self.wire.send(b"oversized")
        except MemoryError:
            self.wire.send(b"memory")

    def forget_other_side(self) -> None:
        """Drop all that is known of the other side, whose process has ended."""
        self.shared.keep_only(())
        for target, handle in (*self._handles.items(), *self._constant_handles.items()):
            if target.startswith("#"):  # the next process gives that number to another object
                handles.set_target(handle, "#lost")
        for held in (self._classes, self._handles, self._constant_handles):
            held.clear()

    def _reply(self, request: bytes) -> list[bytes]:
        _, operation, target, names, trees, *rest = request.split(b"\n")
        values = self._read(trees, b"".join(rest), is_request=True)
        keywords = {}
        if names != b"[]":
            for name in reversed(codec.load(names)):
                keywords[name] = values.pop()
            keywords = dict(reversed(keywords.items()))
        result = record = None
        started = time.process_time()
        try:
            result = self.perform(operation.decode(), target.decode(), values, keywords)
        except MemoryError:
            raise
        except BaseException as error:
            record = error_record(error, self.max_bytes)
            if self.error_details(error):
                result = error
        seconds = b"%.4f" % (time.process_time() - started)

        [tree], graph = self._write([result], self.compares_exactly and not self._open_requests)
        del values, keywords, result  # so that only what this side really keeps still counts as in use
        alone = codec.dump(record or tree)
        graph_text = self._dump_graph(graph)
        if max(len(alone), len(graph_text)) > self.max_bytes:
            raise TooBig
        word = b"raised" if record else b"returned"
        return [word, seconds, alone, graph_text, self.take_printed()]

    def _write(self, values: list[Any], exactly: bool) -> tuple[list[Tree], Graph]:
        """Encode a message's values. Gives their trees standing alone, and a graph that is empty if those say all."""
        started = time.perf_counter()
        shared = self.shared
        state_changes = self.state_changes()
        graph: Graph = {}
        if shared.objects:
            graph["first"] = shared.count
        changed = [] if self._is_reading else shared.changed(exactly)  # while reading, some are half filled
        encoder = Encoder(_mention, self.max_bytes)
        try:
            trees = encoder.trees(values)
        except RecursionError:
            encoder.repeats = True
            encoder.is_exact = False
        if encoder.repeats:
            trees = codec.describe(values, self.max_bytes, _mention)
        are_new = shared.numbers.keys().isdisjoint(map(id, encoder.containers))
        is_plain = encoder.is_exact and are_new and not self.minds_identity
        if is_plain:
            shared.extend(encoder.containers)
        if changed or state_changes or not is_plain:
            writer = GraphWriter(self)
            if not is_plain:
                graph["values"] = [writer.tree(value) for value in values]
            if state_changes:
                graph["context"] = writer.tree(tuple(state_changes.items()))
            graph |= writer.finish(changed)
        self.note_copying(time.perf_counter() - started)
        return trees, graph

    def _dump_graph(self, graph: Graph) -> bytes:
        """Forget the shared objects that this side no longer uses. Gives the graph's text, which lists the rest."""
        started = time.perf_counter()
        kept = self.shared.release() if self.may_keep() else []
        if kept:
            graph = {"keep": kept, **graph}
        else:
            self.shared.keep_only(())
        text = codec.dump(graph) if graph else b""
        self.note_copying(time.perf_counter() - started)
        return text

    def may_keep(self) -> bool:
        """Whether this side could still refer to an object that has crossed."""
        return True

    def _read(self, alone: bytes, graph_text: bytes, is_request: bool) -> list[Any]:
        """Decode a message's values, and apply its graph if it has one."""
        started = time.perf_counter()
        shared = self.shared
        reader = GraphReader(self)
        graph: Graph = codec.load(graph_text) if graph_text else {}
        if "first" not in graph:
            shared.keep_only(())
        shared.count = graph.get("first", 0)
        was_reading = self._is_reading
        self._is_reading = True
        try:
            if "values" not in graph:
                values: list[Any] = reader.value(codec.load(alone))
                # A plain request leaves all its containers in use, and a plain reply none.
                if graph or is_request:
                    shared.extend(reader.containers[1:])  # the first is the list of the values
            if graph:
                reader.read(graph)
                if "context" in graph:
                    self.apply_state(dict(reader.value(graph["context"])))
                if "values" in graph:
                    values = reader.value(graph["values"])
            return values
        finally:
            self._is_reading = was_reading
            reader.finish()
            self.note_copying(time.perf_counter() - started)

    def reference(self, value: Any, writer: GraphWriter) -> Tree | None:
        if is_handle(value):
            return {"yours": target_of(value)}
        if issubclass(type(value), type) and issubclass(value, BaseException):
            return {"error_class": errors.lineage(value)}
        if issubclass(type(value), BaseException):
            details: tuple[tuple[str, object], ...] = ()
            if id(value) not in writer.errors:
                details = tuple(self.error_details(value).items())
            writer.errors.add(id(value))
            return {"error": [error_record(value, self.max_bytes), writer.tree(details)]}
        return None

    def lend(self, value: Any, writer: GraphWriter) -> Tree | None:
        if issubclass(type(value), type):
            return {"class": self._mirrored(value, writer)}
        return {"handle": [self.target_for(value), self._mirrored(type(value), writer), writer.tree(core_of(value))]}

    def target_for(self, value: object) -> str:
        """Lend an object, and give its target."""
        target = self._targets.setdefault(id(value), f"#{len(self._targets)}")
        self._lent[target] = value
        return target

    def find(self, target: str) -> object:
        """The object of this side's that a target names."""
        return self._lent[target]

    def is_own_class(self, kind: type) -> bool:
        """Whether only this side can have a class, unlike a library's."""
        raise NotImplementedError

    def ancestor_of(self, kind: type) -> list[str]:
        """The module and name of the nearest class that is not this side's own, and if possible not built in."""
        others = [base for base in kind.__mro__ if not self.is_own_class(base)]
        ancestor = next((base for base in others if base.__module__ != "builtins"), others[0])
        return [str(ancestor.__module__), ancestor.__qualname__]

    def _mirrored(self, kind: type, writer: GraphWriter) -> str:
        """Have the message describe a class, and give its target."""
        target = self.target_for(kind)
        if target not in writer.classes:
            parents = [self._mirrored(base, writer) for base in kind.__bases__ if self.is_own_class(base)]
            if kind not in self._descriptions:
                self._descriptions[kind] = handles.describe_class(kind, target, parents, self.ancestor_of(kind))
            writer.classes[target] = {"mirror": self._descriptions[kind]}
        return target

    def define(self, description: Any) -> None:
        described = ClassDescription(*description["mirror"])
        if described.target not in self._classes:
            parents = [self._classes[parent] for parent in described.parents]
            self._classes[described.target] = handles.mirror_class(self, described, parents)

    def is_named(self, class_name: str) -> bool:
        return True

    def may_show(self, operation: str, operand: object, is_named: bool) -> bool:
        return operation not in handles.COMPARISONS

    def disguise(self, description: ClassDescription) -> type | None:
        raise NotImplementedError

    def refuse_subclass(self, class_name: str) -> None:
        raise TypeError(f"{class_name} cannot be subclassed")

    def resolve(self, tag: str, body: Any, reader: GraphReader) -> object:
        match tag:
            case "handle":
                target, kind, core = body
                return self.handle(target, self._classes[kind], reader.value(core))
            case "class":
                return self._classes[body]
            case "yours":
                return self.find(body)
            case "error_class":
                return self._mirrors.kind(body)
            case "error":
                error = self._error(body[0])
                details = dict(reader.value(body[1]))
                error.__cause__ = details.pop("__cause__", None)
                vars(error).update({name: details[name] for name in details if self._may_set_on_error(name)})
                return error
        raise Undecodable(f"unknown tag {tag!r}")

    def handle(self, target: str, kind: type, core: object = None) -> object:
        """The one handle for a target, which is made if there is none."""
        held = self._handles if kind.__weakrefoffset__ else self._constant_handles
        found = held.get(target)
        if found is None:
            found = held[target] = handles.make_handle(kind, target, core)
        return found

    def _may_set_on_error(self, name: str) -> bool:
        """Whether an exception may get this attribute. Most private ones steer keyvet and the frameworks."""
        return not name.startswith("_") or (name in self.private_names and not name.startswith(("__", "_keyvet")))

    def _error(self, record: Tree) -> BaseException:
        """The local exception for an error record."""
        _, text, _, *parts = record
        lineage, arguments, fields = map(Decoder(lambda *_: None).value, parts)
        return self._mirrors.error(lineage, text, arguments or (), fields or {})
