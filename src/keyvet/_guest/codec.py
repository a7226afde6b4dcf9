"""Copy values between processes as JSON text. Decoding builds data and calls nothing that the sender chose.

None, booleans, numbers, strings and lists are themselves. Everything else is an object of one tag and its body.
Mutable containers are numbered in the order met, so that one which occurs twice is still one on the other side.
"""

import json
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection
from typing import Any

from keyvet._guest import rare

Tree = Any

# Longer integers travel in hexadecimal, which has no digit limit and converts in linear time.
SMALL_INTEGER = 1 << 256
# More values than this are worth checking all at once.
FEW = 4
LONG_TEXT = 1 << 12
_ESCAPED = b'"\\' + bytes(reversed(range(32)))
_AS_THEY_ARE = frozenset({type(None), bool, float, str})
_NESTED = frozenset({list, dict})
_MUTABLE = (list, dict, set, bytearray, deque)
_MAPPINGS: dict[str, Any] = {"dict": dict, "Counter": Counter, "OrderedDict": OrderedDict}
_BASES: dict[type, Callable[[Any], object]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: lambda value: bytes(memoryview(value)),
    complex: complex.__complex__,
}

_write = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_read = json.JSONDecoder().raw_decode


class TooBig(Exception):
    """The value is over the size limit, or nested too deeply to copy."""


class Undecodable(Exception):
    """The bytes are not a value."""


def dump(tree: Tree) -> bytes:
    if type(tree) is int:
        return b"%d" % tree
    if tree is None or type(tree) is bool:
        return b"null" if tree is None else b"true" if tree else b"false"
    if type(tree) is float and tree - tree == 0:  # finite
        return b"%r" % tree
    if type(tree) is str and len(tree) > LONG_TEXT:  # a search for each byte is quicker than one pass of escaping
        data = tree.encode("utf-8", "surrogatepass")
        if not any(byte in data for byte in _ESCAPED):
            return b"".join((b'"', data, b'"'))
    return _write(tree).encode("utf-8", "surrogatepass")


def load(data: bytes) -> Tree:
    try:
        text = data.decode("utf-8", "surrogatepass")
        tree, end = _read(text)
    except (ValueError, RecursionError) as error:
        raise Undecodable(str(error)) from None
    if end < len(text):
        raise Undecodable("something follows the value")
    return tree


class Encoder:
    """Turns values into trees. `export` gives the tree for an object that cannot be copied."""

    def __init__(
        self, export: Callable[[Any], Tree], most_items: int, known: Collection[object] = (), share: bool = True
    ) -> None:
        self.containers = list(known)
        self.repeats = False
        self._numbers = {id(container): number for number, container in enumerate(known)}
        self._export = export
        self._items_left = most_items
        self._share = share

    def tree(self, value: Any) -> Tree:
        kind = type(value)
        if kind in _AS_THEY_ARE:
            if kind is str:
                self._spend(len(value))
            return value
        if kind is int:
            if -SMALL_INTEGER < value < SMALL_INTEGER:
                return value
            self._spend(value.bit_length() // 4)
            return {"int": hex(value)}
        if kind is tuple:
            return {"tuple": self.trees(value)}
        if issubclass(kind, _MUTABLE) or rare.is_array(value):
            return self._once(value)
        if issubclass(kind, frozenset):
            return {"frozenset": self._members(value)}
        if kind is bytes:
            self._spend(len(value))
            return {"bytes": value.hex()}
        if (found := rare.flatten(value)) is not None:
            return {found[0]: self.trees(found[1])}
        if issubclass(kind, tuple):
            return {"tuple": self.trees(value)}
        for base, strip in _BASES.items():
            if issubclass(kind, base):
                return self.tree(strip(value))
        return self._export(value)

    def trees(self, values: Collection[Any]) -> list[Tree]:
        self._spend(len(values))
        if len(values) > FEW:
            kinds = set(map(type, values))
            if kinds == {str}:
                self._spend(sum(map(len, values)))
                return list(values)
            if kinds <= {float, bool} or (kinds <= {int, float, bool} and max(map(abs, values)) < SMALL_INTEGER):
                return list(values)
        return [self.tree(value) for value in values]

    def contents(self, value: Any) -> Tree:
        """A mutable container's tree, whether or not it was met before."""
        if isinstance(value, list):
            return self.trees(value)
        if isinstance(value, set):
            return {"set": self._members(value)}
        if isinstance(value, bytearray):
            self._spend(len(value))
            return {"bytearray": value.hex()}
        if isinstance(value, deque):
            return {"deque": [value.maxlen, *self.trees(value)]}
        if not isinstance(value, dict):
            return {"array": self.trees(rare.flatten_array(value))}
        pairs = self.trees([part for pair in value.items() for part in pair])
        if type(value) is defaultdict and value.default_factory in rare.TYPES.values():
            return {"defaultdict": [getattr(value.default_factory, "__name__", None), *pairs]}
        return {type(value).__name__ if type(value) in (Counter, OrderedDict) else "dict": pairs}

    def _members(self, members: Collection[object]) -> list[Tree]:
        """In their own order, which a copy then keeps; but sorted for the record, which must not vary."""
        return self.trees(members) if self._share else sorted(self.trees(members), key=dump)

    def _once(self, container: object) -> Tree:
        if self._share:
            if id(container) in self._numbers:
                self.repeats = True
                return {"same": self._numbers[id(container)]}
            self._numbers[id(container)] = len(self.containers)
            self.containers.append(container)
        return self.contents(container)

    def _spend(self, items: int) -> None:
        self._items_left -= items
        if self._items_left < 0:
            raise TooBig


class Decoder:
    """Turns trees into values. `resolve` gives the object for a tag that stands for no copy."""

    def __init__(
        self, resolve: Callable[[str, Any], object], known: Collection[object] = (), share: bool = True
    ) -> None:
        self.containers: list[Any] = list(known)
        self._resolve = resolve
        self._share = share

    def value(self, tree: Tree) -> Any:
        try:
            return self._value(tree)
        except Undecodable:
            raise
        except Exception as error:  # whatever a constructor makes of a forged body
            raise Undecodable(f"{type(error).__name__}: {error}") from None

    def refill(self, number: int, tree: Tree) -> None:
        """Give a known container the contents that the other side left in its copy."""
        try:
            container = self.containers[number]
            if rare.is_array(container):
                container[...] = rare.build_array(*self._values(tree["array"]))
            else:
                container.clear()
                self._fill(container, tree if type(tree) is list else next(iter(tree.values())))
        except Exception as error:
            raise Undecodable(f"{type(error).__name__}: {error}") from None

    def _value(self, tree: Tree) -> Any:
        if type(tree) is list:
            return self._container([], tree)
        if type(tree) is not dict:
            return tree
        [(tag, body)] = tree.items()
        match tag:
            case "tuple":
                return tuple(self._values(body))
            case "dict" | "Counter" | "OrderedDict":
                return self._container(_MAPPINGS[tag](), body)
            case "defaultdict":
                return self._container(defaultdict(rare.TYPES[body[0]]), body)
            case "set":
                return self._container(set(), body)
            case "deque":
                return self._container(deque(maxlen=body[0]), body)
            case "bytearray":
                return self._container(bytearray(), body)
            case "frozenset":
                return frozenset(self._values(body))
            case "int":
                return int(body, 16)
            case "bytes":
                return bytes.fromhex(body)
            case "same" if self._share:
                return self.containers[body]
            case "array":
                number = len(self.containers)
                self.containers.append(None)
                self.containers[number] = rare.build_array(*self._values(body))
                return self.containers[number]
        return rare.BUILDERS[tag](*self._values(body)) if tag in rare.BUILDERS else self._resolve(tag, body)

    def _values(self, trees: list[Tree]) -> list[Any]:
        if type(trees) is not list:
            raise Undecodable("a list was expected")
        return trees if _NESTED.isdisjoint(map(type, trees)) else [self._value(tree) for tree in trees]

    def _container(self, container: Any, body: Tree) -> Any:
        self.containers.append(container)
        self._fill(container, body)
        return container

    def _fill(self, container: Any, body: Tree) -> None:
        if isinstance(container, list):
            container.extend(self._values(body))
        elif isinstance(container, dict):
            parts = self._values(body[len(body) % 2 :])  # a defaultdict's factory comes before the pairs
            for key, value in zip(parts[::2], parts[1::2], strict=True):
                container[key] = value
        elif isinstance(container, set):
            container.update(self._values(body))
        elif isinstance(container, deque):
            container.extend(self._values(body[1:]))
        else:
            container.extend(bytes.fromhex(body))


def opaque(value: object) -> Tree:
    """Stands for an object that is only described, never used."""
    return {"opaque": type(value).__name__}


def dump_plain(value: object, most_bytes: int) -> bytes | None:
    """None unless the value can all be copied, holds no container twice and is within the limit. May raise TooBig."""
    if type(value) in _AS_THEY_ARE or (type(value) is int and -SMALL_INTEGER < value < SMALL_INTEGER):
        is_short = type(value) is not str or len(value) <= most_bytes
        return data if is_short and len(data := dump(value)) <= most_bytes else None
    objects: list[object] = []
    encoder = Encoder(objects.append, most_bytes)
    data = dump(encoder.tree(value))
    return None if objects or encoder.repeats or len(data) > most_bytes else data


def describe(values: Collection[object], most_bytes: int) -> list[Tree]:
    """Trees that stand alone, for the record: nothing is shared, and what cannot be copied is opaque."""
    trees = []
    for value in values:
        try:
            trees.append(Encoder(opaque, most_bytes, share=False).tree(value))
        except (TooBig, RecursionError):
            trees.append(opaque(value))
    return trees
