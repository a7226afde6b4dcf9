"""Find the function that `module:function` names, and say what it takes."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

Reward = Callable[..., object]


def load(name: str) -> Reward:
    where, _, attributes = name.rpartition(":")
    sys.path.insert(0, str(Path.cwd()))
    found: object = _from_file(Path(where).resolve()) if where.endswith(".py") else import_module(where)
    found = functools.reduce(getattr, attributes.split("."), found)
    if not callable(found):
        raise TypeError(f"{attributes} is a {type(found).__name__}, not a function")
    return found


def outline(function: Reward) -> dict[str, Any]:
    """The fields of a `Signature`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # as for some compiled functions
        parameters = [inspect.Parameter("columns", inspect.Parameter.VAR_KEYWORD)]
    bound = function.keywords if isinstance(function, functools.partial) else {}
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    named = [each for each in named if each.name not in bound]
    return {
        "names": [each.name for each in named],
        "required": [each.name for each in named if each.default is each.empty],
        "settings": [each.name for each in named if each.default is not each.empty and _is_setting(each.default)],
        "positional": [each.name for each in named if each.kind is each.POSITIONAL_ONLY],
        "takes_any": any(each.kind is each.VAR_KEYWORD for each in parameters),
        "words": list(dict.fromkeys(_words(_code(function)))),
    }


def _is_setting(default: object) -> bool:
    return isinstance(default, int | float) or (isinstance(default, str) and bool(default))


def _from_file(path: Path) -> ModuleType:
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    sys.path.insert(0, str(root))
    if root != path.parent and path.exists():  # its relative imports need its package
        return import_module(".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"))
    spec = spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)  # process pools find functions by their module's name
    spec.loader.exec_module(module)
    return module


def _code(function: Reward) -> object:
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def _words(constant: object) -> Iterator[str]:
    """The strings in a function's code that could be names of columns."""
    if isinstance(constant, str) and constant.isidentifier():
        yield constant
    elif isinstance(constant, CodeType | tuple):
        for each in constant.co_consts if isinstance(constant, CodeType) else constant:
            yield from _words(each)
