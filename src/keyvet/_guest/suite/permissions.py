"""The rules that keep the expected values from a program in another process.

The program gets copies of what the suite hands it. It may also call the suite's functions, step its iterators, use
its open files and mocks, and call the methods of its objects. It can reach nothing else, and so no expected value.

The suite could also give a value away without meaning to, by comparing it with one of the program's objects, or by
subtracting it from one. `may_show` and `disguise` prevent that.
"""

import sys
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

from keyvet._guest.values import handles, library_types, suite_classes
from keyvet._guest.values.handles import ClassDescription
from keyvet._guest.values.shared_objects import builtin_base
from keyvet._guest.values.suite_classes import PROMPT_MODULE, SUITE_MODULE, is_suite_class

_FILE_MODULES = ("_io", "io", "tempfile", "gzip", "codecs")
_FILE_MEMBERS = frozenset(
    {"read", "readline", "readlines", "write", "writelines", "seek", "tell", "truncate", "flush", "getvalue"}
    | {"close", "closed", "name", "mode", "encoding", "readable", "writable", "seekable", "isatty"}
    | {"read1", "readinto", "peek", "buffer", "newlines", "errors"}
)
_FUNCTION_MEMBERS = frozenset({"__name__", "__qualname__", "__doc__"})
_ALWAYS_ALLOWED = ("iter", "next", "hash", "bool", "enter", "exit")
# What `inspect.signature` reads. A default may be an expected value, so the program sees only that there is one.
_SIGNATURE: dict[str, Callable[[Any], object]] = {
    "__code__": lambda function: function.__code__,
    "__defaults__": lambda function: function.__defaults__ and (...,) * len(function.__defaults__),
    "__kwdefaults__": lambda function: function.__kwdefaults__ and dict.fromkeys(function.__kwdefaults__, ...),
    "__annotations__": lambda function: {
        name: hint for name, hint in function.__annotations__.items() if isinstance(hint, str | type)
    },
}
# The operators that seldom serve to compare a result with their operand.
_BUILDING_OPERATORS = frozenset({"add", "radd", "iadd", "mul", "rmul", "imul", "matmul", "rmatmul", "imatmul"})
# Code from these would take a handle for the real thing, and compare it with the expected value in its own way.
_NO_DISGUISE = frozenset(
    {"_pytest", "datetime", "decimal", "fractions", "numbers", "numpy", "pathlib", "pytest", "unittest", "uuid"}
)
_BUILTIN_DISGUISES = {
    kind.__name__: kind for kind in (types.GeneratorType, map, filter, zip, enumerate, reversed, property)
}


def may_lend(value: object) -> bool:
    """Whether the program may have a handle to this object of the suite's."""
    is_function = callable(value) and not isinstance(value, type)
    return is_function or type(value) is object or isinstance(value, Iterator) or _is_file(value) or _is_mock(value)


def use_object(lent: Any, operation: str, arguments: list[Any], keywords: dict[str, Any]) -> object:
    """Do an operation other than a call to an object that the suite has lent, or raise if it is not allowed."""
    if operation == "getattr" and type(lent) is types.FunctionType and arguments[0] in _SIGNATURE:
        return _SIGNATURE[arguments[0]](lent)
    if operation in ("eq", "ne") and isinstance(lent, types.MethodType | types.BuiltinMethodType):
        return handles.operate(operation, lent, arguments, {})  # each mention of a method makes a new object
    if operation in ("getattr", "setattr"):
        if not _may_use_attribute(lent, str.__str__(arguments[0])):
            raise AttributeError(f"{type(lent).__name__!r} object has no attribute {arguments[0]!r}")
        return handles.operate(operation, lent, arguments, {})
    if operation in ("str", "repr", "format"):
        return f"<{type(lent).__name__}>"
    is_open = _is_file(lent) or _is_mock(lent) or is_suite_class(type(lent))
    if operation in _ALWAYS_ALLOWED or (is_open and f"__{operation}__" in handles.SPECIAL_METHODS):
        return handles.operate(operation, lent, arguments, keywords)
    raise TypeError("a function from the test can only be called")


def use_class(
    kind: type, operation: str, arguments: list[Any], keywords: dict[str, Any], handed_over: Collection[type]
) -> object:
    """Use a member of one of the suite's classes for its stand-in, or raise if that is not allowed.

    `handed_over` are the classes of which the suite has itself given the program something.
    """
    holder, name, *rest = arguments
    described = suite_classes.describe(kind, "", [])
    if type(holder) is kind or holder is kind:
        if operation == "method" and name in (*described.description.overrides, "__init__"):
            return getattr(kind, name)(holder, *rest, **keywords)
        if operation == "member" and name in described.members and kind in handed_over:
            return getattr(holder, name)
        if operation == "set_member" and name in described.properties and holder is not kind:
            return handles.operate("setattr", holder, [name, *rest], {})
    raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")


def may_show(operation: str, operand: object, is_named: bool, measuring_operators: Collection[str]) -> bool:
    """Whether an operator on one of the program's objects may send the program its other operand.

    `is_named` says that the suite names the object's class. With `measuring_operators`, the suite's own text may find
    how far a result is from the expected number. A library's test of closeness, such as `assertAlmostEqual`, may do
    so with any operator.
    """
    if operation not in handles.ARITHMETIC:
        return operation == "contains" and is_named
    user_of_operator = sys._getframe(3)  # beyond `SuitePeer.may_show` and the handle's own method
    is_by_library = user_of_operator.f_globals.get("__name__") not in (SUITE_MODULE, PROMPT_MODULE)
    is_measuring = hasattr(operand, "__float__") and (is_by_library or operation in measuring_operators)
    if operation in _BUILDING_OPERATORS:
        return is_named or not is_measuring
    return is_named and not is_measuring


def disguise(
    description: ClassDescription, words: Collection[str], find_global: Callable[[str, object], object]
) -> type | None:
    """The class that handles to one of the program's classes may claim to be of. `words` are the suite's names."""
    module, name = description.ancestor or ("", "")
    if module == "builtins":
        if name == "function" and "FunctionType" in words:
            return types.FunctionType
        return _BUILTIN_DISGUISES.get(name)
    if module == PROMPT_MODULE:
        defined = find_global(name, None)
        if isinstance(defined, type) and is_suite_class(defined):
            return defined
        return None
    if module.partition(".")[0] in _NO_DISGUISE or module == SUITE_MODULE:
        return None
    found = handles.loaded_class(module, name)
    if found is None or _is_pandas_value_class(found):
        return None
    base = builtin_base(found)
    if base is not None and base.__name__ != description.base:  # the handle does not hold that data
        return None
    return found


def _may_use_attribute(lent: object, name: str) -> bool:
    """Whether the program may read or set this attribute. Others could lead to the suite's own variables."""
    if name in _FUNCTION_MEMBERS:
        return True
    if name.startswith("_"):
        return False
    if _is_mock(lent):
        return not hasattr(type(lent), name)  # `configure_mock` follows any chain of attributes
    if isinstance(lent, types.FunctionType) or is_suite_class(type(lent)):
        return True
    if isinstance(lent, types.GeneratorType):
        return name in ("send", "throw", "close")
    return _is_file(lent) and name in _FILE_MEMBERS


def _is_file(value: object) -> bool:
    return type(value).__module__ in _FILE_MODULES and hasattr(value, "read")


def _is_mock(value: object) -> bool:
    return library_types.is_instance(value, "unittest.mock", "NonCallableMock")


def _is_pandas_value_class(kind: type) -> bool:
    pandas: Any = sys.modules.get("pandas")
    if not pandas:
        return False
    return issubclass(kind, (pandas.DataFrame, pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray))
