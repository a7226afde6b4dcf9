"""The conversation between a suite and a program, which is the same from either end.

A question is `ask`, operation, target, keyword names, arguments. A reply is `returned` or `raised`, then seconds,
the value standing alone, the value linked to the arguments with their changes (if that differs), and what was printed.
"""

import operator
import time
from _thread import RLock
from collections.abc import Callable
from typing import Any

from keyvet._guest import codec, errors, rare
from keyvet._guest.codec import Decoder, Encoder, TooBig, Tree, Undecodable
from keyvet._guest.handles import Handle, abilities_of, handle_class, is_handle
from keyvet._guest.wire import Wire

# The tags of objects that exist only for the length of one conversation.
LIVE_TAGS = (b'{"handle":', b'{"yours":')


def question(operation: str, target: str, keywords: list[str], trees: list[Tree]) -> bytes:
    return b"\n".join((b"ask", operation.encode(), target.encode(), codec.dump(keywords), codec.dump(trees)))


def error_record(error: BaseException, most_bytes: int) -> Tree:
    """Class name, text and whether it was on purpose, for the host; then what the other side needs to raise it."""
    fields = {name: value for name, value in vars(error).items() if not name.startswith("_")}
    names_file = isinstance(error, OSError) and error.filename is not None
    arguments = (*error.args, error.filename) if isinstance(error, OSError) and names_file else error.args
    parts = codec.describe((errors.lineage(type(error)), arguments, fields), most_bytes)
    return [type(error).__name__, errors.text_of(error), errors.is_on_purpose(error), *parts]


class Peer:
    """One end. Subclasses say which of their objects may be lent, and what may be done to them."""

    def __init__(self, wire: Wire, most_bytes: int, own_class: Callable[[str], object]) -> None:
        self.wire = wire
        self.most_bytes = most_bytes
        self._mirrors = errors.Mirrors(own_class)
        self._lent: dict[str, object] = {}
        self._handles: dict[str, Handle] = {}
        self._targets: dict[int, str] = {}
        self._turn = RLock()

    def perform(self, operation: str, target: str, arguments: list[Any], keywords: dict[str, Any]) -> object:
        raise NotImplementedError

    def take_printed(self) -> bytes:
        return b""

    def show_printed(self, printed: bytes) -> None:
        """Pass on what the other side printed while it answered."""

    def ask(self, operation: str, target: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        with self._turn:
            encoder = Encoder(self.export, self.most_bytes)
            self.wire.send(question(operation, target, list(keywords), encoder.trees((*arguments, *keywords.values()))))
            while (message := self.wire.receive()).startswith(b"ask\n"):
                self.answer(message)
            return self.accept(message, encoder.containers)

    def accept(self, reply: bytes, containers: list[object]) -> Any:
        kind, _, alone, linked, printed = reply.split(b"\n", 4)
        self.show_printed(printed)
        decoder = Decoder(self.resolve, containers)
        if linked:
            tree, changes = codec.load(linked)
            value = decoder.value(tree)
            for number, contents in changes:
                decoder.refill(number, contents)
        elif kind == b"returned":
            value = decoder.value(codec.load(alone))
        if kind == b"returned":
            return value
        raise self._error(codec.load(alone))

    def answer(self, message: bytes) -> None:
        try:
            self.wire.send(*self._reply(message))
        except (TooBig, RecursionError):
            self.wire.send(b"oversized")
        except MemoryError:
            self.wire.send(b"memory")

    def _reply(self, message: bytes) -> list[bytes]:
        _, operation, target, names, trees = message.split(b"\n")
        decoder = Decoder(self.resolve)
        values = [decoder.value(tree) for tree in codec.load(trees)]
        keywords = {name: values.pop() for name in reversed(codec.load(names))} if names != b"[]" else {}
        before = [_snapshot(container) for container in decoder.containers]
        started, result, record = time.process_time(), None, None
        try:
            result = self.perform(operation.decode(), target.decode(), values, dict(reversed(keywords.items())))
        except MemoryError:
            raise
        except BaseException as error:
            record = error_record(error, self.most_bytes)
        seconds = b"%.4f" % (time.process_time() - started)

        encoder = Encoder(self.export, self.most_bytes, decoder.containers)
        tree = encoder.tree(result)
        changes = [
            [number, encoder.contents(container)]
            for number, container in enumerate(decoder.containers)
            if _has_changed(container, before[number])
        ]
        linked = codec.dump([tree, changes]) if changes or encoder.repeats else b""
        alone = codec.dump(record or (codec.describe([result], self.most_bytes)[0] if encoder.repeats else tree))
        if max(len(alone), len(linked)) > self.most_bytes:
            raise TooBig
        return [b"raised" if record else b"returned", seconds, alone, linked, self.take_printed()]

    def export(self, value: Any) -> Tree:
        if is_handle(value):
            return {"yours": value._target}
        if isinstance(value, type) and issubclass(value, BaseException):
            return {"error_class": errors.lineage(value)}
        if isinstance(value, BaseException):
            return {"error": error_record(value, self.most_bytes)}
        target = self._targets.setdefault(id(value), f"#{len(self._targets)}")
        self._lent[target] = value
        return {"handle": [target, type(value).__name__, abilities_of(value)]}

    def resolve(self, tag: str, body: Any) -> object:
        match tag:
            case "handle":
                return self.handle(*body)
            case "yours":
                return self.find(body)
            case "error_class":
                return self._mirrors.kind(body)
            case "error":
                return self._error(body)
        raise Undecodable(f"unknown tag {tag!r}")

    def handle(self, target: str, type_name: str, abilities: list[str]) -> object:
        if target not in self._handles:
            self._handles[target] = handle_class(type_name, tuple(abilities))(self.ask, target)
        return self._handles[target]

    def find(self, target: str) -> object:
        return self._lent[target]

    def _error(self, record: Tree) -> BaseException:
        _, text, _, *parts = record
        lineage, arguments, fields = map(Decoder(lambda *_: None).value, parts)
        return self._mirrors.error(lineage, text, arguments or (), fields or {})


def _snapshot(container: Any) -> Any:
    if isinstance(container, dict):
        return [*container, *container.values()]
    return container.tobytes() if rare.is_array(container) else list(container)


def _has_changed(container: Any, before: Any) -> bool:
    after = _snapshot(container)
    if isinstance(after, bytes):
        return bool(after != before)
    return len(after) != len(before) or not all(map(operator.is_, after, before))
