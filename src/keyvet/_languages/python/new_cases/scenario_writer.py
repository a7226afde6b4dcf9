"""Write new cases that are several statements each, such as calls on an object or a call on a tree."""

import ast
import re
from dataclasses import dataclass
from typing import Any

from keyvet._core.edits import Edit, apply
from keyvet._core.suite_editing import NewCase
from keyvet._languages.python.new_cases.nodes import NodeClass
from keyvet._languages.python.new_cases.writer import PythonWriter
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import walk

# In the text of a scenario, a line that starts with this holds an expression whose value is to be checked.
CHECKED = "assert "


@dataclass(frozen=True)
class ScenarioWriter(PythonWriter):
    """A case's input is its statements, and its expected value is the list of the values that those check."""

    # What the cases need from the program.
    names: tuple[str, ...] = ()
    node_classes: tuple[NodeClass, ...] = ()

    @property
    def compares_whole_results(self) -> bool:
        return False

    def passes(self, case: NewCase, result: bytes) -> bool:
        expected, values = encoding.decode(case.expected), encoding.decode(result)
        if not (isinstance(expected, list) and isinstance(values, list) and len(expected) == len(values)):
            return False
        return all(map(self._meets, expected, values))

    def _meets(self, expected: Any, value: Any) -> bool:
        if type(expected) is bool and type(value).__module__ == "builtins":
            return bool(value) is expected
        return self.comparison.matches(encoding.encode(expected), encoding.encode(value))

    def _needed_names(self, head: str) -> list[str]:
        classes = [each.name for each in self.node_classes if not re.search(rf"\bclass {each.name}\b", head)]
        return [*self.names, *classes]

    def _helpers(self, bodies: list[str]) -> list[str]:
        return [*super()._helpers(bodies), *(f"{each.helpers}\n\n" for each in self.node_classes)]

    def _case_source(self, case: NewCase, callee: str, is_method: bool) -> str:
        values = iter(self._expected_value(case))
        lines = []
        for line in self._calling(callee, case.input).split("\n"):
            if not line.startswith(CHECKED):
                lines.append(f"{line}\n")
                continue
            value = next(values)
            lines.append(self._assertion(line.removeprefix(CHECKED), value, type(value) is bool, is_method))
        return "".join(lines)

    def _calling(self, callee: str, text: str) -> str:
        """The statements with the entry point under another name, such as `candidate`."""
        if callee == self.function:
            return text
        source = Source(text)
        names = [node for node in walk(ast.parse(text)) if isinstance(node, ast.Name) and node.id == self.function]
        return apply(text, [Edit(start, end, callee, "") for start, end in sorted(map(source.span, names))])
