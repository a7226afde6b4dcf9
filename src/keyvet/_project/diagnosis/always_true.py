"""Find the assertions of something that is true whatever the project does: a method, a coroutine or a generator."""

import ast
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.syntax import (
    bound_by,
    called_name,
    dotted_name,
    has_return_value,
    is_literal,
    last_part,
    walk,
)
from keyvet._project.checks import condition_of, decorator_name, is_deferred, is_generator, parameters_of
from keyvet._project.diagnosis.outline import TestOutline
from keyvet._project.diagnosis.patches import full_name
from keyvet._project.discovery.layout import top_package
from keyvet._project.findings import FindingKind, ProjectFinding

# The name says that the method's being there is what is tested.
_EXISTENCE_TEST_NAME = re.compile(
    r"exist|attr|interface|expose|defined|has_.*method|_api|import|implement", re.IGNORECASE
)
_PLAIN_DECORATORS = ("staticmethod", "classmethod", "dataclass", "abstractmethod", "final", "override")


class SourceOutline:
    """The functions and classes that the project's source defines."""

    def __init__(self, trees: Iterable[ast.Module]) -> None:
        self._trees = list(trees)
        self._top: defaultdict[str, list[Definition]] = defaultdict(list)
        self._methods: defaultdict[str, dict[Function, ast.ClassDef]] = defaultdict(dict)
        for definition in (each for tree in self._trees for each in tree.body if isinstance(each, Definition)):
            self._top[definition.name].append(definition)
            if isinstance(definition, ast.ClassDef):
                for method in (each for each in definition.body if isinstance(each, Function)):
                    self._methods[method.name][method] = definition
        self.public_names = {name for name in self._top if not name.startswith("_")}

    @cached_property
    def _assigned(self) -> set[str]:
        """The variables and attributes that are given a value, which may take the place of a function."""
        names: set[str] = set()
        for node in (node for tree in self._trees for node in walk(tree)):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                names.add(node.attr)
            elif isinstance(node, ast.alias) and node.asname:
                names.add(node.asname)
            elif isinstance(node, ast.Module | ast.ClassDef):
                statements = (each for each in node.body if not isinstance(each, Definition | ast.ImportFrom))
                names.update(name for each in statements for inner in walk(each) for name in bound_by(inner))
        return names

    def function(self, name: str) -> Function | None:
        """The only top-level function of a name, if nothing may have made something else of it."""
        match self._top.get(name):
            case [ast.FunctionDef() | ast.AsyncFunctionDef() as only] if _is_plain(only):
                return None if name in self._assigned else only
        return None

    def methods(self, name: str) -> dict[Function, ast.ClassDef]:
        """The methods of a name with their classes, or none if the name is also that of a property or a field."""
        found = self._methods.get(name, {})
        return found if found and all(map(_is_plain, found)) and name not in self._assigned else {}

    def method_of(self, class_name: str, name: str) -> Function | None:
        """The method that a class defines, or inherits from its first base."""
        seen = set()
        while class_name not in seen:
            seen.add(class_name)
            match self._top.get(class_name):
                case [ast.ClassDef(keywords=[]) as only] if _is_plain(only):
                    for method, owner in self.methods(name).items():
                        if owner is only:
                            return method
                    class_name = last_part(dotted_name(only.bases[0])) if only.bases else ""
        return None


def always_true_checks(test: TestOutline, source: SourceOutline, started: Container[str]) -> Iterator[ProjectFinding]:
    """The findings about a test that `started` the source's coroutines and generators of some names."""
    for check in test.checks:
        subject = _subject_of(condition_of(check))
        if isinstance(subject, ast.Name) and len(test.values.get(subject.id, ())) == 1:
            assignments = (each for each in test.statements if isinstance(each, ast.Assign))
            values = (each.value for each in assignments if dotted_name(each.targets[0]) == subject.id)
            subject = next(values, None)
        callee = subject.func if isinstance(subject, ast.Call) else subject
        function, is_certain = _resolve(callee, test, source)
        if callee is None or function is None:
            continue
        name = ast.unparse(callee)
        if isinstance(subject, ast.Call):
            # If it did start, something may have been put round it that runs it.
            if not is_deferred(function) or function.name in started:
                continue
            why = f"{name} gives a generator, which is true even if it is empty"
            if isinstance(function, ast.AsyncFunctionDef) and not is_generator(function):
                why = f"{name} is never awaited, and a coroutine is always true"
            # Beside other checks, one of the object itself may be only a first step.
            is_certain = is_certain and (len(test.checks) == 1 or condition_of(check) is subject)
        elif function in source.methods(function.name) and not _EXISTENCE_TEST_NAME.search(test.node.name):
            why = f"{name} is never called, and a method is always true"
            is_question = has_return_value(function) and len(parameters_of(function)) <= len(function.args.defaults)
            is_certain = is_certain and is_question and top_package(name) not in test.imports
        else:
            continue
        yield ProjectFinding(FindingKind.VACUOUS, check.lineno, why=why, is_warning=not is_certain)


def _subject_of(condition: ast.expr | None) -> ast.expr | None:
    """What a condition is about, if any object at all would satisfy it."""
    match condition:
        case ast.Compare(subject, [ast.NotEq() | ast.IsNot()], [other]) if is_literal(other):
            # That a method is not None says in so many words that it exists.
            is_existence = isinstance(subject, ast.Attribute) and ast.unparse(other) == "None"
            return None if is_existence else subject
    return condition


def _resolve(node: ast.expr | None, test: TestOutline, source: SourceOutline) -> tuple[Function | None, bool]:
    """The project's function that an expression names, and whether that is certain."""
    if not isinstance(node, ast.Name | ast.Attribute):
        return None, False
    name = dotted_name(node)
    if _is_imported(name, test):
        holder, _, last = full_name(name, test.imports).rpartition(".")
        found = source.method_of(last_part(holder), last) or source.function(last)
        return (None if found and test.may_replace(last) else found), True
    if not isinstance(node, ast.Attribute) or not source.methods(node.attr) or test.may_replace(node.attr):
        return None, False
    receiver = dotted_name(node.value)
    maker = called_name(test.origin_of(receiver) if receiver else node.value)
    if _is_imported(maker, test):
        method = source.method_of(last_part(full_name(maker, test.imports)), node.attr)
        if method:
            return method, True
    elif receiver not in test.parameters or receiver in test.parametrized:
        return None, False
    # A fixture or a factory most likely gives an object of the only class that has such a method.
    first, *others = source.methods(node.attr)
    return (None if others else first), False


def _is_imported(name: str, test: TestOutline) -> bool:
    root = top_package(name)
    return bool(name) and test.is_of_project(root) and root not in test.values and root not in test.parameters


def _is_plain(definition: Definition) -> bool:
    return all(last_part(decorator_name(mark)) in _PLAIN_DECORATORS for mark in definition.decorator_list)
