"""Handles: local objects that stand for objects which stay in the other process.

Each of the other side's classes gets a local mirror class, with the same name and parents, whose special methods send
the operation as a request. A handle is an instance of a mirror class. If the real object is of a subclass of a
built-in type, its handle also holds a copy of the built-in data. At the other end, `operate` does what was asked.

A handle is never compared with a plain value by a request, since that would show the program what the test expects.
The copy is compared if there is one. Otherwise the program gives its object's "equivalents", the plain values that it
equals, such as the dict of a mapping, and the suite compares those. The peer says which other operands may be shown.
"""

import copy
import enum
import operator
import sys
from collections import namedtuple
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from importlib import import_module
from itertools import islice
from numbers import Number
from types import MethodType
from typing import Any, NamedTuple, Protocol

from keyvet._guest.values import library_types
from keyvet._guest.values.shared_objects import blank_instance, builtin_base

# An iterable that does not say how long it is may have no end.
MAX_UNSIZED_ITEMS = 10_000
# How far into an object to look for a part that claims to equal everything.
MAX_CHECKED_PARTS = 100
# An equivalent is compared only with a value of the same family.
_FAMILIES: tuple[Any, ...] = (Number, str, bytes | bytearray, list, tuple, set | frozenset, Mapping)

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_BINARY = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "divmod", "pow", "lshift", "rshift")
ARITHMETIC = tuple(f"{prefix}{name}" for name in (*_BINARY, "and", "or", "xor") for prefix in ("", "r", "i"))
# These show the other side nothing but what the caller passes on purpose.
_FORWARDED = (
    *("call", "iter", "next", "len", "getitem", "setitem", "delitem", "missing", "reversed", "enter", "bool", "hash"),
    *("str", "repr", "format", "neg", "pos", "abs", "invert", "int", "float", "complex", "index", "round", "floor"),
    *("ceil", "trunc", "bytes", "fspath", "array"),
)
SPECIAL_METHODS = tuple(f"__{name}__" for name in (*_FORWARDED, *COMPARISONS, *ARITHMETIC, "contains", "exit"))
# Methods of text, sets and tables by which a test compares a result with what it expects.
_COMPARING_METHODS = frozenset(
    {"startswith", "endswith", "equals", "eq", "isin", "issubset", "issuperset", "isdisjoint", "symmetric_difference"}
)
_TARGET = "_keyvet_target"


class ClassDescription(NamedTuple):
    """What one side says of a class of its own."""

    target: str
    name: str
    # The targets of its parents, other than a library's.
    parents: list[str]
    # The built-in type whose data it holds.
    base: str | None
    # The special methods that it has, and the methods of that built-in type which it overrides.
    overrides: list[str]
    # The names of its fields, if it is a data class or a named tuple.
    fields: list[str]
    # The module and name of the nearest class that the other side may have too.
    ancestor: list[str] | None


class HandlePeer(Protocol):
    """What a handle needs of its end of the conversation."""

    # Names that start with an underscore, and yet are passed on.
    private_names: Collection[str]

    def ask(self, operation: str, target: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Have the other side do an operation to one of its objects, and give the result."""

    def is_named(self, class_name: str) -> bool:
        """Whether this side's code names the class, and so means to use the methods and operators that it defines."""

    def may_show(self, operation: str, operand: object, is_named: bool) -> bool:
        """Whether an operator on a handle may pass on a value of this side's."""

    def disguise(self, description: ClassDescription) -> type | None:
        """The class that a handle claims as its `__class__`, so that `isinstance` tells the truth."""

    def refuse_subclass(self, class_name: str) -> None:
        """Stop an attempt to subclass a mirror class. It does not return."""


def describe_class(kind: type, target: str, parents: list[str], ancestor: list[str] | None) -> ClassDescription:
    base = builtin_base(kind)
    inherited = base or object
    own_names: set[str] = set()
    for each in kind.__mro__:
        if each not in inherited.__mro__:
            own_names.update(vars(each))
    public_methods = [name for name in dir(inherited) if not name.startswith("_")]
    fields = getattr(kind, "_fields" if base is tuple else "__dataclass_fields__", ())
    return ClassDescription(
        target=target,
        name=kind.__name__,
        parents=parents,
        base=base.__name__ if base else None,
        overrides=[name for name in (*SPECIAL_METHODS, *public_methods) if name in own_names],
        fields=[name for name in fields if isinstance(name, str)],
        ancestor=ancestor,
    )


def field_bases(description: ClassDescription) -> tuple[list[type], dict[str, object]]:
    """The bases and members that give a class the described built-in data and fields."""
    if description.base == "tuple" and description.fields:
        make: Any = namedtuple  # it accepts only identifiers
        return [make(description.name, description.fields, rename=True)], {}
    members: dict[str, object] = {}
    if description.fields:
        model = import_module("dataclasses").make_dataclass("Model", description.fields, init=False, repr=False)
        members = {name: vars(model)[name] for name in ("__dataclass_fields__", "__dataclass_params__")}
        members["__match_args__"] = tuple(description.fields)
    if description.base:
        return [library_types.TYPES[description.base]], members
    return [], members


def target_of(value: Any) -> str:
    """The target of a handle or a mirror class: the name by which the other side knows the real object."""
    if isinstance(value, Mirror):
        return str(vars(value)[_TARGET])
    return str(object.__getattribute__(value, _TARGET))


def is_handle(value: object) -> bool:
    return issubclass(type(value), Handle | Mirror)


def make_handle(kind: type, target: str, core: object) -> Any:
    handle = blank_instance(kind, core)
    set_target(handle, target)
    return handle


def set_target(handle: object, target: str) -> None:
    object.__setattr__(handle, _TARGET, target)


def is_subclass(kind: Any, parents: Any) -> bool:
    """As `issubclass`, but a mirror class also has the library's parents of the class that it stands for."""
    if issubclass(kind, parents):
        return True
    if not isinstance(kind, Mirror):
        return False
    disguise = vars(kind)["_keyvet_disguise"]
    return disguise is not None and issubclass(disguise, parents)


def loaded_class(module: str, qualified_name: str) -> type | None:
    """Find a class in a module that is loaded. Nothing is imported, and no module's `__getattr__` is run."""
    found: object = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found if isinstance(found, type) else None


# The side that has the handle.


def _peer_of(value: Any) -> HandlePeer:
    mirror = value if isinstance(value, Mirror) else type(value)
    peer: HandlePeer = vars(mirror)["_keyvet_link"]
    return peer


def _ask(value: Any, operation: str, *arguments: object, **keywords: object) -> Any:
    return _peer_of(value).ask(operation, target_of(value), arguments, keywords)


def _is_named(handle: object) -> bool:
    return any(_peer_of(handle).is_named(kind.__name__) for kind in type(handle).__mro__ if isinstance(kind, Mirror))


def _forward(operation: str) -> Callable[..., Any]:
    """A method that sends an operation, with all its arguments, to the other side."""

    def method(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        return _peer_of(self).ask(operation, target_of(self), arguments, keywords)

    return method


def _get_attribute(self: Any, name: str) -> Any:
    is_hidden = name.startswith("_") and name not in _peer_of(self).private_names
    if is_hidden or name in SPECIAL_METHODS or (name in _COMPARING_METHODS and not _may_compare(self)):
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
    return _ask(self, "getattr", name)


def _may_compare(value: object) -> bool:
    return isinstance(value, Mirror) or _is_named(value)


def _forward_attribute(name: str) -> property:
    return property(lambda self: _ask(self, "getattr", name))


class Handle:
    """The base of every mirror class."""

    __getattr__ = _get_attribute
    __setattr__ = _forward("setattr")
    __delattr__ = _forward("delattr")
    __dir__ = _forward("dir")
    __copy__ = _forward("copy")

    def __deepcopy__(self, _memo: object) -> Any:
        return _ask(self, "deepcopy")

    def __instancecheck__(self, instance: object) -> bool:
        return is_handle(instance) and _ask(self, "instancecheck", instance) is True


class Mirror(type):
    """The type of mirror classes. Calling one makes an object on the other side."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any], **_: object) -> "Mirror":
        if _TARGET not in members:
            parent = next(base for base in bases if isinstance(base, Mirror))
            _peer_of(parent).refuse_subclass(parent.__name__)
        return super().__new__(cls, name, bases, members)

    __call__ = _forward("call")
    __getattr__ = _get_attribute
    __setattr__ = _forward("setattr")
    __getitem__ = _forward("getitem")
    __doc__ = _forward_attribute("__doc__")
    __dir__ = _forward("dir")

    def __instancecheck__(cls, instance: object) -> bool:
        if type.__subclasscheck__(cls, type(instance)):
            return True
        return is_handle(instance) and _ask(cls, "instancecheck", instance) is True


class EnumMirror(Mirror):
    """The type of the mirror classes of enumerations, which can be looped over."""

    __iter__ = _forward("iter")
    __len__ = _forward("len")
    __reversed__ = _forward("reversed")


def mirror_class(peer: HandlePeer, description: ClassDescription, parents: list[type]) -> type:
    """Make the local class that stands for one of the other side's. `parents` are the mirrors of its parents."""
    bases, members = field_bases(description)
    data_base = bases[0] if bases else object
    members |= {_TARGET: description.target, "_keyvet_link": peer, "__module__": "solution"}
    members |= {name: _mirror_member(name, data_base) for name in description.overrides}
    members |= {name: _forward_attribute(name) for name in ("__dict__", "__doc__")}
    if "__hash__" not in members and bases:
        members["__hash__"] = data_base.__hash__
    if description.ancestor == ["builtins", "function"]:  # a decorator's result may become a method
        members["__get__"] = _bind_as_method
    disguise = members["_keyvet_disguise"] = peer.disguise(description)
    members["_keyvet_ancestor"] = description.ancestor
    if disguise and "__dataclass_fields__" not in members:  # `dataclasses.replace` calls it
        members["__class__"] = property(lambda _: disguise)
    metaclass = Mirror
    if any(isinstance(parent, EnumMirror) for parent in parents) or (disguise and issubclass(disguise, enum.Enum)):
        metaclass = EnumMirror
    try:
        return metaclass(description.name, (*parents, Handle, *bases), members)
    except TypeError:  # without the library's classes between them, the parents have no order
        return metaclass(description.name, (Handle, *bases), members)


def _bind_as_method(function: Any, instance: object, _owner: type | None = None) -> object:
    if instance is None:
        return function
    return MethodType(function, instance)


def _mirror_member(name: str, base: type) -> object:
    """What a mirror class has for a method that the real class defines. `base` is its built-in type."""
    operation = name.strip("_")
    if name == "__exit__":
        return _forward_exit
    if name == "__hash__" and base is not object:
        return base.__hash__  # to go with `==`, which is the copy's
    if name not in SPECIAL_METHODS:
        return _forward_override(name, base)
    if operation in (*COMPARISONS, *ARITHMETIC, "contains"):
        return _forward_operator(operation, getattr(base, name, None))
    return _forward(operation)


def _forward_override(name: str, base: type) -> property:
    """A method of a built-in type that the real class overrides."""

    def get(self: object) -> Any:
        if name in _COMPARING_METHODS and not _is_named(self):
            return getattr(base, name).__get__(self)
        return _ask(self, "getattr", name)

    return property(get)


def _forward_operator(operation: str, of_base: Callable[..., object] | None) -> Callable[..., Any]:
    """An operator, which is sent only if its operand may be shown. `of_base` is the built-in type's own."""

    def method(self: Any, other: object, *more: object) -> Any:
        is_own = is_handle(other) and operation != "contains"
        if is_own or _peer_of(self).may_show(operation, other, _is_named(self)):
            return _ask(self, operation, other, *more)
        if operation in COMPARISONS and builtin_base(type(self)) is None:
            return _compare(self, operation, other)
        if of_base:
            return of_base(self, other, *more)
        if operation == "contains":
            return other in iter(self)
        return NotImplemented

    return method


def _compare(handle: object, operation: str, other: object) -> Any:
    """Compare a handle with a value of this side's, without showing that value to the other side."""
    if operation in ("eq", "ne") and _compares_by_repr(other, vars(type(handle))["_keyvet_ancestor"]):
        is_equal = repr(handle) == repr(other)
        return is_equal if operation == "eq" else not is_equal
    family = next((family for family in _FAMILIES if isinstance(other, family)), None)
    if family is None:
        return NotImplemented
    # Only the first equivalent of the right family counts, so the program gets one guess.
    for plain in _ask(handle, "equivalents"):
        if issubclass(type(plain), family) and type(plain) in library_types.TYPES.values():
            return getattr(operator, operation)(plain, other)
    return NotImplemented


def _compares_by_repr(value: object, ancestor: list[str] | None) -> bool:
    """Whether a value is of the named class of the standard library, such as an address, and `repr` spells it out."""
    kind = type(value)
    is_standard = kind.__module__ != "builtins" and kind.__module__.partition(".")[0] in sys.stdlib_module_names
    is_value = is_standard and kind.__eq__ is not object.__eq__
    return is_value and ancestor == [kind.__module__, kind.__qualname__] and "..." not in repr(value)


def _forward_exit(self: object, _kind: object, error: BaseException | None, _traceback: object) -> bool:
    # A failed assertion is neither shown to the program nor the program's to swallow.
    if isinstance(error, Exception) and not isinstance(error, AssertionError):
        return _ask(self, "exit", error) is True
    _ask(self, "exit", None)
    return False


# The side that has the real object.


def operate(operation: str, value: Any, arguments: list[Any], keywords: dict[str, Any]) -> object:
    """Do to a real object what was done to its handle."""
    if operation == "call":
        return value(*arguments, **keywords)
    if operation in _OPERATIONS:
        return _OPERATIONS[operation](value, *arguments)
    return getattr(type(value), f"__{operation}__")(value, *arguments, **keywords)


def _equivalents_of(value: Any) -> list[object]:
    """The plain values that an object equals. One that claims to equal everything has none."""
    if _equals_anything(value):
        return []
    conversions: list[Callable[[Any], object]] = [int, float, complex, str]
    with suppress(TypeError):  # a wrapper often equals what it holds
        fields = tuple(vars(value).values())
        conversions += [lambda _: fields[0], lambda _: fields]
    with suppress(Exception):
        if iter(value) is not value:  # an iterator would be used up
            items = list(value if hasattr(value, "__len__") else islice(value, MAX_UNSIZED_ITEMS))
            conversions += [lambda _: items, lambda _: tuple(items), lambda _: set(items), lambda _: bytes(items), dict]
    equivalents = []
    for convert in conversions:
        with suppress(Exception):
            plain = convert(value)
            if (value == plain) is True:
                equivalents.append(plain)
    return equivalents


def _own_equality(value: Any, other: object) -> object:
    """Compare two of this side's objects. If either holds a claim to equal everything, only identity counts."""
    parts: list[Any] = [value, other]
    for part in islice(parts, MAX_CHECKED_PARTS):
        if _equals_anything(part):
            return value is other
        with suppress(TypeError):
            inner = part if type(part) in (list, tuple) else vars(part).values()
            parts += islice(inner, MAX_CHECKED_PARTS)
    kind: Any = type(value)
    return kind.__eq__(value, other)


def _equals_anything(value: object) -> bool:
    with suppress(Exception):
        return (value == object()) is True
    return False


# The operations that are not simply the special method of that name.
_OPERATIONS: dict[str, Callable[..., object]] = {
    **{each.__name__: each for each in (getattr, setattr, delattr, dir, iter, next, len, reversed, hash, bool)},
    **{each.__name__: each for each in (operator.getitem, copy.copy, copy.deepcopy)},
    "eq": _own_equality,
    "equivalents": _equivalents_of,
    "instancecheck": lambda kind, instance: isinstance(instance, kind),
    "exit": lambda manager, error: bool(manager.__exit__(error and type(error), error, None)),
    "await": lambda coroutine: import_module("asyncio").run(coroutine),
}
