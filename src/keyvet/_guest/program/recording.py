"""A record of what a suite does to a trusted program, in plain values, from which hardening makes new scenarios.

The host sees every request, but not the objects in it. Here those are real, so a linked list or a binary tree can be
recorded by its values. Any other object is recorded only by a number.
"""

from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from keyvet._guest.values import codec

# The keys of the dictionaries that stand for a structure of nodes, and for any other object.
NODES, OBJECT = "<nodes>", "<object>"
MAX_EVENTS = 2000
MAX_EVENT_BYTES = 8000
MAX_NODES = 100
_LINKS = (("left", "right"), ("next",), ("next_node",), ("nxt",))


class Recording:
    """`events` are JSON texts. Each has an operation, its subject, its result, and its arguments before and after."""

    def __init__(self) -> None:
        self.events: list[str] = []
        # They are kept alive, so that no two get one id.
        self._objects: dict[int, tuple[int, object]] = {}

    def record(
        self, operation: str, found: Any, arguments: list[Any], keywords: dict[str, Any], perform: Callable[[], object]
    ) -> object:
        """Perform an operation on `found`, and note it unless it raises."""
        given = [*arguments, *keywords.values()]
        before = self._encoded(given)
        result = perform()
        subject, name = found, ""
        if operation == "call" and isinstance(found, MethodType) and not isinstance(found.__self__, type):
            subject, name = found.__self__, found.__name__
        elif operation == "call" and isinstance(found, FunctionType | MethodType | type):
            subject, name = None, found.__qualname__
        is_method = operation == "getattr" and callable(result)
        if len(self.events) < MAX_EVENTS and not is_method:
            head = self._encoded([operation, subject, type(subject).__name__, name, list(keywords), result])
            self.events.append(f"[{head},{before},{self._encoded(given)}]")
        return result

    def _encoded(self, values: list[Any]) -> str:
        try:
            text = codec.dump(codec.Encoder(self._tree_of, MAX_EVENT_BYTES, share=False).tree(values))
        except (codec.TooBig, RecursionError):
            return "null"
        return text.decode(errors="replace") if len(text) <= MAX_EVENT_BYTES else "null"

    def _tree_of(self, value: object) -> codec.Tree:
        nodes = _nodes_from(value)
        if nodes:
            return codec.describe([{NODES: nodes}], MAX_EVENT_BYTES)[0]
        number, _ = self._objects.setdefault(id(value), (len(self._objects), value))
        return {"dict": [OBJECT, number]}


def _nodes_from(first: Any) -> list[Any] | None:
    """The class, the field of the value, the links, and the values level by level, of a plain list or tree of nodes."""
    fields = set(getattr(first, "__dict__", ()))
    links = next((each for each in _LINKS if fields.issuperset(each)), ())
    if isinstance(first, type) or not links or len(fields) != len(links) + 1:
        return None
    [field] = fields.difference(links)
    nodes = [first]
    seen: set[int] = set()
    for node in nodes:
        if node is None:
            continue
        if type(node) is not type(first) or id(node) in seen or len(seen) == MAX_NODES or set(vars(node)) != fields:
            return None
        seen.add(id(node))
        nodes += [getattr(node, link) for link in links]
    while nodes[-1] is None:
        nodes.pop()
    return [
        type(first).__name__,
        field,
        list(links),
        [None if node is None else getattr(node, field) for node in nodes],
    ]
