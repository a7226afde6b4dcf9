"""Record how the tests call the module, as templates of Python from which new cases can be made.

A trace function sees each call of a public function or method. For an object, it also keeps the call that made it and
the calls made on it since, so that a seed can build the object again. Afterwards, calls are guessed for the functions
and options that no test uses, but only with arguments whose type a real call, a default or an annotation shows.

In a template, NAME stands on both sides of a name of the module, HOLE for a value, and THIS for the object.
"""

from __future__ import annotations

import enum
import inspect
import re
import sys
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple

from ..forks import Channel, run_in_fork
from ..job import Job
from ..mutation.swapping import modules_from
from ..tracing import is_outermost
from ..values import literal_of, value_of
from .evaluation import module_of

if TYPE_CHECKING:
    from ..session import PytestSession

NAME, HOLE, THIS = "\0", "\1", "\2"
MAX_SEEDS = 2000
MAX_STEPS = 6
MAX_VALUE_CHARACTERS = 200
MAX_GUESSES = 3
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "and": "&", "or": "|"}
_SPECIAL = {
    # A case will only ask whether these hold.
    **{f"__{name}__": f"bool({THIS} {sign} {{0}})" for name, sign in _COMPARISONS.items()},
    "__contains__": f"bool({{0}} in {THIS})",
    **{f"__{name}__": f"{THIS} {sign} {{0}}" for name, sign in _OPERATORS.items()},
    **{f"__{name}__": f"{name}({THIS})" for name in ("len", "str", "bool", "int", "float", "abs")},
    "__neg__": f"-{THIS}",
    "__iter__": f"list({THIS})",
    "__getitem__": f"{THIS}[{{0}}]",
    "__setitem__": f"{THIS}[{{0}}] = {{1}}",
    "__delitem__": f"del {THIS}[{{0}}]",
}
_TYPICAL: dict[str, list[Any]] = {
    "int": [3, 12],
    "float": [2.5],
    "str": ["Hello World", "a"],
    "bool": [True, False],
    "bytes": [b"ab"],
}
_COLLECTIONS = re.compile(r"(?:list|sequence|iterable|collection)\[(str|int|float)\]")


class RecordedCall(NamedTuple):
    """One call: its template, and the literals that fill its holes."""

    template: str
    values: tuple[str, ...] = ()


class _Callable(NamedTuple):
    """A public function or method. `takes` is "object" or "class" if its first parameter is that."""

    name: str
    function: Any
    takes: str = ""
    is_property: bool = False


def record_calls(job: Job, host: Channel) -> None:
    def work(channel: Channel) -> None:
        from ..session import PytestSession

        PytestSession(job, channel, partial(_record, job, channel)).start()

    run_in_fork(work, host.send)


def _record(job: Job, channel: Channel, session: PytestSession) -> None:
    from ..session import with_next_item

    recorders: dict[str, _CallRecorder] = {}
    modules = {}
    for path in job.details["modules"]:
        with suppress(Exception):
            modules[path] = module_of(job, path)
            recorders[path] = _CallRecorder(modules[path])
    by_code = {code: recorder for recorder in recorders.values() for code in recorder.codes}

    def on_call(frame: FrameType, _event: str, _value: object) -> Any:
        recorder = by_code.get(id(frame.f_code))
        return recorder.on_call(frame) if recorder else None

    # A shared fixture may do a great deal, such as building a database, and tracing would make that far slower.
    tests = {item.nodeid for item in session.items}
    session.on_owner_change = lambda owner: sys.settrace(on_call if owner in tests else None)
    for item, next_item in with_next_item(session.runnable_items()):
        channel.allow(*job.collection_limits)
        session.run(item, next_item)
        sys.settrace(None)
    namespaces = {file: vars(each) for file in session.collected for each in modules_from(file)}
    for path, recorder in recorders.items():
        if not any(part.startswith("_") for part in job.details["modules"][path].split(".")):
            recorder.guess()
        spellings = {file: dict(_spellings(modules[path], names)) for file, names in namespaces.items()}
        channel.send({"event": "calls", "path": path, "seeds": list(recorder.seeds), "spellings": spellings})


def _spellings(module: ModuleType, names: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The ways in which the tests can already write each of the module's names. A later way is a better one."""
    public = {name: value for name, value in vars(module).items() if not name.startswith("_") and callable(value)}
    for alias, holder in names.items():
        if isinstance(holder, ModuleType):
            if module.__name__.startswith(f"{holder.__name__}."):
                yield from ((name, f"{alias}{module.__name__[len(holder.__name__) :]}.{name}") for name in public)
            yield from ((name, f"{alias}.{name}") for name in public if vars(holder).get(name) is public[name])
    yield from ((name, alias) for name in public for alias in names if names[alias] is public[name])


class _CallRecorder:
    """Collects seeds.

    A seed is an empty string and one call of a function, or a class's name and some calls, the first of which makes the
    object that the others use.
    """

    def __init__(self, module: ModuleType) -> None:
        self.seeds: dict[tuple[str, tuple[RecordedCall, ...]], None] = {}
        self._module = module
        public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
        classes = [(name, value) for name, value in public.items() if type in type(value).__mro__]
        classes.sort(key=lambda pair: pair[0] == pair[1].__name__)  # an alias gives way to the class's own name
        self._classes = {value: name for name, value in classes if self._is_own(value)}
        self._members = {kind: list(_members_of(kind)) for kind in self._classes}
        functions = [
            _Callable(name, inspect.unwrap(value)) for name, value in public.items() if self._is_routine(value)
        ]
        self._functions = [each for each in functions if inspect.isfunction(each.function)]
        every = (*self._functions, *(each for members in self._members.values() for each in members))
        self.codes = {id(each.function.__code__): each for each in every}
        self._histories: dict[int, tuple[object, tuple[RecordedCall, ...]]] = {}
        self._given: dict[_Callable, dict[str, Any]] = {}
        self._by_parameter: dict[str, dict[str, Any]] = {}

    def on_call(self, frame: FrameType) -> Any:
        """Note a call of one of the `codes`, and give its trace function."""
        called = self.codes[id(frame.f_code)]
        if len(self.seeds) >= MAX_SEEDS or (called.takes and not is_outermost(frame)):
            return None
        with suppress(KeyError, IndexError, ValueError):  # an argument cannot be written, or is gone from a generator
            return self._note(called, frame)
        return None

    def guess(self) -> None:
        """Add seeds for what no test calls, for the options that no test gives, and for objects' public attributes."""
        for function in self._functions:
            for call in self._guesses(function, f"{NAME}{function.name}{NAME}"):
                self.seeds["", (call,)] = None
        for kind, name in self._classes.items():
            self._guess_members(kind, name)
        for instance, steps in self._histories.values():
            if type(instance) not in self._classes:
                continue
            for attribute in getattr(instance, "__dict__", ()):
                if not attribute.startswith("_") and attribute.isidentifier():
                    self.seeds[self._classes[type(instance)], (*steps, RecordedCall(f"{THIS}.{attribute}"))] = None

    def _guess_members(self, kind: type, name: str) -> None:
        constructors = [steps[0] for owner, steps in self.seeds if owner == name]
        for member in sorted(self._members[kind], key=lambda member: member.name != "__init__"):
            if member.name == "__init__" or member.takes != "object":
                calls = list(self._guesses(member, _class_callee(name, member)))
                if member.name == "__init__":
                    constructors += calls
                self.seeds.update({(name, (call,)): None for call in calls})
                continue
            constructor = constructors[0] if constructors else RecordedCall(f"{NAME}{name}{NAME}()")
            calls = list(self._guesses(member, ""))
            if _takes_own_class(member, name):
                template = _SPECIAL.get(member.name, f"{THIS}.{member.name}({{0}})")
                calls.insert(0, RecordedCall(template.format(constructor.template), constructor.values))
            self.seeds.update({(name, (constructor, call)): None for call in calls})

    def _is_own(self, value: object) -> bool:
        return getattr(value, "__module__", None) == self._module.__name__

    def _is_routine(self, value: object) -> bool:
        return callable(value) and type not in type(value).__mro__ and self._is_own(value)

    def _note(self, called: _Callable, frame: FrameType) -> Any:
        """Add the seed for a call, and give a trace function that notes the object that the call makes, if any."""
        given = {name: frame.f_locals[name] for name in inspect.signature(called.function).parameters}
        first = given.pop(next(iter(given))) if called.takes else None
        texts = {name: literal_of(value, exact=True) for name, value in given.items()}
        copies = {name: value_of(text) for name, text in texts.items() if text and len(text) <= MAX_VALUE_CHARACTERS}
        for name in (name for name, value in copies.items() if value is not None):
            self._by_parameter.setdefault(name, {}).setdefault(repr(copies[name]), copies[name])
        owner, steps = self._steps(called, first, given)
        self.seeds[owner, steps] = None
        self._given.setdefault(called, copies)
        if called.takes == "object":
            self._histories[id(first)] = first, (steps[0], *steps[1:][-MAX_STEPS:])

        def on_return(_frame: FrameType, event: str, value: object) -> Any:
            if event == "return" and len(steps) == 1 and type(value) in self._classes:
                self._histories.setdefault(id(value), (value, steps))
            return on_return

        frame.f_trace_lines = False
        return on_return

    def _steps(self, called: _Callable, first: Any, given: dict[str, Any]) -> tuple[str, tuple[RecordedCall, ...]]:
        """The seed for a call: its class, and the calls that lead up to it and include it."""
        if called in self._functions:
            return "", (self._call(called, f"{NAME}{called.name}{NAME}", given),)
        kind = type(first) if called.takes == "object" else first
        owner = self._classes[kind or next(kind for kind, members in self._members.items() if called in members)]
        if called.name == "__init__" or called.takes != "object":
            return owner, (self._call(called, _class_callee(owner, called), given),)
        return owner, (*self._histories[id(first)][1], self._call(called, "", given))

    def _call(self, called: _Callable, callee: str, given: dict[str, Any], forced: str = "") -> RecordedCall:
        """The template of a call, which is on the object if there is no `callee`.

        An argument at its default is left out, unless it is the one that is `forced`.
        """
        parts: list[RecordedCall] = []
        by_name = False
        for parameter in _parameters_of(called):
            name = parameter.name
            is_optional = parameter.default is not parameter.empty
            if parameter.kind is parameter.VAR_POSITIONAL:
                parts += map(self._argument, given.get(name, ()))
            elif parameter.kind is parameter.VAR_KEYWORD:
                options = given.get(name, {})
                parts += (self._argument(value, f"{key}=") for key, value in options.items() if key.isidentifier())
            elif not is_optional or name == forced or given.get(name, parameter.default) is not parameter.default:
                by_name |= is_optional and parameter.kind is not parameter.POSITIONAL_ONLY
                prefix = f"{name}=" if by_name or parameter.kind is parameter.KEYWORD_ONLY else ""
                parts.append(self._argument(given[name], prefix))
        templates = [part.template for part in parts]
        values = tuple(value for part in parts for value in part.values)
        template = callee or f"{THIS}.{called.name}"
        if not callee and called.name in _SPECIAL:
            template = _SPECIAL[called.name].format(*templates)
        elif not called.is_property:
            template += f"({', '.join(templates)})"
        if template.count(HOLE) != len(values):
            raise IndexError("it takes an argument that an operator or a property cannot be given")
        return RecordedCall(template, values)

    def _argument(self, value: Any, prefix: str = "") -> RecordedCall:
        """The template of one argument. It raises KeyError if the value has no literal and no recorded origin."""
        text = literal_of(value, exact=True)
        if text and len(text) <= MAX_VALUE_CHARACTERS:
            return RecordedCall(prefix + HOLE, (text,))
        if isinstance(value, enum.Enum) and type(value) in self._classes and str(value.name).isidentifier():
            return RecordedCall(f"{prefix}{NAME}{self._classes[type(value)]}{NAME}.{value.name}")
        made = self._histories[id(value)][1][0]
        return RecordedCall(prefix + made.template, made.values)

    def _guesses(self, called: _Callable, callee: str) -> Iterator[RecordedCall]:
        """Calls with guessed values: with only the required arguments, and then with each option in turn."""
        parameters = _parameters_of(called)
        named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        choices = {name: self._choices(parameter) for name, parameter in named.items()}
        seen = self._given.get(called, {})
        needed = [name for name, parameter in named.items() if parameter.default is parameter.empty]
        if not all(name in seen or choices[name] for name in needed):
            return
        guesses = 1 if called in self._given else MAX_GUESSES
        for guess in range(guesses):
            given = {name: seen[name] if name in seen else choices[name][guess % len(choices[name])] for name in needed}
            with suppress(KeyError, IndexError):
                yield self._call(called, callee, given)
                for name in (name for name in named if name not in needed):
                    yield from (self._call(called, callee, {**given, name: value}, name) for value in choices[name])

    def _choices(self, parameter: inspect.Parameter) -> list[Any]:
        """Values to try for a parameter: those that tests give to its name, its default, or else ones of its type."""
        known = list(self._by_parameter.get(parameter.name, {}).values())[:MAX_GUESSES]
        if parameter.default is not None and literal_of(parameter.default, exact=True):
            known.append(parameter.default)
        typical = [] if parameter.annotation is parameter.empty else typical_values(parameter.annotation)
        # A text that the tests give elsewhere is likelier to be of the right form.
        if typical and type(typical[0]) is str:
            texts = (value for each in self._by_parameter.values() for value in each.values() if type(value) is str)
            typical = [*islice(filter(None, texts), 1), *typical]
        return known or typical


def _parameters_of(called: _Callable) -> list[inspect.Parameter]:
    """Its parameters, without `self` or `cls`."""
    parameters = list(inspect.signature(called.function).parameters.values())
    return parameters[1:] if called.takes else parameters


def typical_values(annotation: object) -> list[Any]:
    """Values of the types that an annotation, or its text, names."""
    text = annotation.__name__ if type(annotation) is type else str(annotation)
    text = re.sub(r"\b(typing|collections\.abc|t)\.|\s", "", text).lower()
    union = re.fullmatch(r"(?:optional|union)\[(.*)\]", text)
    members = union[1] if union else text
    values: list[Any] = []
    # Only the members of a union count, and not a type inside one of them, as in `Callable[[str], int]`.
    for member in re.findall(r"[\w.]+(?:\[[^][]*\]|\[.*\])?", members):
        collection = _COLLECTIONS.fullmatch(member)
        if collection:
            values.append(["b", "a", "c"] if collection[1] == "str" else [3, 1, 2])
        values += _TYPICAL.get(member, ())
    return values


def _members_of(kind: type) -> Iterator[_Callable]:
    """The public methods and properties of a class, and the special methods that have a template."""
    members = {name: value for base in reversed(kind.__mro__) for name, value in vars(base).items()}
    for name, member in members.items():
        if name.startswith("_") and name != "__init__" and name not in _SPECIAL:
            continue
        takes = "object"
        if isinstance(member, classmethod):
            takes = "class"
        elif isinstance(member, staticmethod):
            takes = ""
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if callable(function):
            function = inspect.unwrap(function)
        if inspect.isfunction(function):
            yield _Callable(name, function, takes, isinstance(member, property))


def _takes_own_class(member: _Callable, owner: str) -> bool:
    """Whether a method's one argument may be another object of its class."""
    parameters = list(inspect.signature(member.function).parameters.values())[1:]
    is_operator = member.name[2:-2] in (*_COMPARISONS, *_OPERATORS)
    return len(parameters) == 1 and (is_operator or bool(re.match(rf"other\b|.*\b{owner}\b", str(parameters[0]))))


def _class_callee(owner: str, member: _Callable) -> str:
    """The template of a constructor, a class method or a static method."""
    if member.name == "__init__":
        return f"{NAME}{owner}{NAME}"
    return f"{NAME}{owner}{NAME}.{member.name}"
