"""The methods and attributes that a suite expects of the program's modules, and of objects of its classes."""

import ast
import re
from functools import cached_property

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.syntax import called, class_attributes, dotted, last_part, walk

# What a test can ask of a plain value, and so may not be the program's to define.
_PLAIN_MEMBERS = frozenset(name for kind in (str, list, dict, set, int, float, Exception) for name in dir(kind))


class Objects:
    def __init__(self, statements: list[ast.stmt], binding: Binding, program_names: set[str]) -> None:
        self._statements = statements
        self._program_names = program_names
        self._entry_point = binding.entry_point
        self._modules = binding.module_aliases

    def is_member(self, node: ast.AST | None) -> bool:
        if not isinstance(node, ast.Attribute):
            return False
        if dotted(node.value) in self._modules or node.attr == self._entry_point:
            return not node.attr.startswith("__")
        return node.attr not in _PLAIN_MEMBERS and self._is_object(node.value, frozenset())

    def _is_object(self, node: ast.AST | None, seen: frozenset[str]) -> bool:
        if maker := called(node):
            return maker.partition(".")[0] in self._program_names and last_part(maker)[0].isupper()
        name = dotted(node)
        return name not in seen and any(self._is_object(value, seen | {name}) for value in self._held.get(name, ()))

    @cached_property
    def _held(self) -> dict[str, list[ast.expr | None]]:
        """What each variable, attribute and fixture is given."""
        attributes = class_attributes(self._statements).items()
        held: dict[str, list[ast.expr | None]] = {f"self.{name}": [value] for name, value in attributes}
        for statement in self._statements:
            if isinstance(statement, ast.Assign) and (name := dotted(statement.targets[0])):
                held.setdefault(re.sub(r"^cls\.", "self.", name), []).append(statement.value)
            elif isinstance(statement, Function) and statement.decorator_list:
                given = [node.value for node in walk(statement) if isinstance(node, ast.Return | ast.Yield)]
                held.setdefault(statement.name, []).extend(given)
        return held
