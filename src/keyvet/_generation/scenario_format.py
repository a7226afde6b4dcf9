"""The format of scenarios, which turns invocations into the statements of a case.

The same statements are run in the search and written in the suite. So what a case checks is decided here, once.
"""

import marshal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from keyvet._generation.dictionary import children
from keyvet._generation.inputs import MARSHAL_VERSION, Input, Origin
from keyvet._generation.invocations import Invocation, Values, is_scenario
from keyvet._generation.trees import Tree
from keyvet._guest.program.coverage_run import KEEP
from keyvet._languages.python.new_cases.nodes import NodeClass
from keyvet._languages.python.new_cases.scenario_writer import CHECKED
from keyvet._languages.python.runner import requests
from keyvet._languages.python.runner.display import shorten
from keyvet._languages.python.values import as_literal

INSTANCE = "instance"


class Checks(NamedTuple):
    """What is checked after one kind of invocation."""

    # The function through which its result is seen, which may be none. It is None if the result is not checked.
    view: str | None = None
    # The positions of the arguments that it changes in place.
    changed: tuple[int, ...] = ()
    # The function through which those are seen, if any.
    changed_view: str = ""


@dataclass(frozen=True, eq=False)
class ScenarioFormat:
    """`checks` are by the path of an invocation, and `nodes` by the path of a value that is made of them."""

    function: str
    checks: Mapping[str, Checks]
    nodes: Mapping[str, NodeClass]
    node_classes: tuple[NodeClass, ...]
    as_json = False
    max_characters = 900

    def from_values(self, values: Values, origin: Origin) -> Input | None:
        """The input of a scenario, or None if a suite could not hold it or it would check nothing."""
        if not is_scenario(values):
            return None
        try:
            lines = [line for each in values for line in self._lines_of(each)]
        except (ValueError, KeyError):  # no suite makes an invocation of that kind
            return None
        while lines and not lines[-1].startswith(CHECKED):
            lines.pop()
        if not lines:
            return None
        run = [f"{KEEP}({line.removeprefix(CHECKED)})" if line.startswith(CHECKED) else line for line in lines]
        marshalled = marshal.dumps([self._helpers, "\n".join(run)], MARSHAL_VERSION)
        return Input("\n".join(lines), values, marshalled, origin)

    def from_request(self, request: bytes, origin: Origin) -> Input | None:
        return None

    def entry_calls(self, given: Input) -> list[Values]:
        """The arguments of each plain call of the entry point, which are what a contract can judge."""
        path = Invocation(f"{self.function}({{}})").path
        if any(each.startswith(path) for each in self.nodes):
            return []
        return [each.arguments for each in given.values or () if each.path == path]

    def plain_call_in(self, given: Input) -> bytes | None:
        """The request for a scenario that is one call of a function, or of a method of `Solution`, on plain values."""
        first, *rest = given.values or ()
        name = first.template.removeprefix("Solution().").removesuffix("({})")
        if rest or not name.isidentifier() or any(path.startswith(first.path) for path in self.nodes):
            return None
        return requests.for_literal_call(name, list(first.arguments), list(first.keywords))

    def checks_only_its_result(self, given: Input) -> bool:
        first, *_ = given.values or ()
        return self.plain_call_in(given) is not None and self.checks[first.path] == Checks(view="")

    def show(self, given: Input) -> str:
        return shorten("; ".join(line.removeprefix(CHECKED) for line in given.text.split("\n")))

    def results_of(self, given: Input, result: Any) -> Iterator[tuple[str, Any]]:
        """Each value that a scenario checks, with the path of the invocation that gave it."""
        paths = []
        for each in given.values or ():
            checks = self.checks[each.path]
            paths += [each.path] * ((checks.view is not None) + len(checks.changed))
        return zip(paths, result if isinstance(result, list) else (), strict=False)

    @cached_property
    def _helpers(self) -> str:
        return "".join(each.stand_in + each.helpers for each in self.node_classes)

    def _lines_of(self, invocation: Invocation) -> Iterator[str]:
        checks = self.checks[invocation.path]
        places = list(children(invocation.path, invocation.arguments))
        arguments = [self._source_of(value, path) for path, value in places]
        after = []
        for position in checks.changed:
            if position >= len(arguments):
                raise ValueError("it lacks the argument")
            variable = f"given_{position + 1}" if len(checks.changed) > 1 else "given"
            yield f"{variable} = {arguments[position]}"
            arguments[position] = variable
            nodes = self.nodes.get(places[position][0])
            view = nodes.reader if nodes else checks.changed_view
            after.append(f"{CHECKED}{view}({variable})" if view else CHECKED + variable)
        names = [""] * (len(arguments) - len(invocation.keywords)) + [f"{name}=" for name in invocation.keywords]
        listed = [name + argument for name, argument in zip(names, arguments, strict=True)]
        # A template with several holes has one for each argument.
        call = invocation.template.format(*(listed if invocation.template.count("{}") > 1 else [", ".join(listed)]))
        if checks.view is None:
            yield call
        else:
            yield f"{CHECKED}{checks.view}({call})" if checks.view else CHECKED + call
        yield from after

    def _source_of(self, value: Any, path: str) -> str:
        nodes = self.nodes.get(path)
        if nodes:
            if not isinstance(value, Tree if nodes.is_tree else list):
                raise ValueError("it is not made of nodes")
            items = value.levels() if isinstance(value, Tree) else value
            return f"{nodes.maker}({self._source_of(items, '?')})"
        if type(value) is list and f"{path}[]" in self.nodes:
            return f"[{', '.join(self._source_of(item, inner) for inner, item in children(path, value))}]"
        literal = as_literal(value)
        if literal is None:
            raise ValueError("it has no literal")
        return literal
