"""Inputs that are more than one call of the entry point.

Such an input is a *scenario*: a tuple of invocations. It is either one call of some function, or the making of an
object and then calls on that. Any other input is just the tuple of the entry point's arguments.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

Values = tuple[Any, ...]
_ARGUMENTS = "@"


@dataclass(frozen=True)
class Invocation:
    """One thing that a suite does to a program. The last of its arguments are named by `keywords`.

    `template` is its source, with `{}` for the arguments, as in `lcm({})`, `instance.add({})` or `len(instance)`.
    """

    template: str
    arguments: Values = ()
    keywords: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        """The place of its arguments. All invocations of one kind share it, wherever they stand in a scenario."""
        return f"{self.template}{','.join(self.keywords)}{_ARGUMENTS}"

    def with_arguments(self, arguments: Values) -> "Invocation":
        return replace(self, arguments=arguments)


def is_scenario(values: Any) -> bool:
    return type(values) is tuple and bool(values) and type(values[0]) is Invocation


def holds_arguments(path: str) -> bool:
    """Whether the value at a place is the tuple of a call's arguments."""
    return not path or path.endswith(_ARGUMENTS)


def over_arguments(values: Values, versions_of: Callable[[Values, str], Iterable[Values]]) -> Iterator[Values]:
    """Versions of an input, from a function that gives versions of one call's arguments, which are at some path."""
    if not is_scenario(values):
        yield from versions_of(values, "")
        return
    for at, each in enumerate(values):
        for arguments in versions_of(each.arguments, each.path) if each.arguments else ():
            yield (*values[:at], each.with_arguments(arguments), *values[at + 1 :])
