"""Find the tests that never run, because a later function or class of the same name replaces them."""

import ast
from collections.abc import Iterator

from keyvet._languages.python.parsing import Definition, Function, first_line
from keyvet._languages.python.syntax import dotted_name, names_in
from keyvet._project.checks import decorator_name
from keyvet._project.findings import FindingKind, ProjectFinding

# Any other decorator may keep the function somewhere, or make something else of it.
_PLAIN_DECORATORS = ("mark.", "patch", "skip", "expectedFailure", "override_settings", "given", "freeze_time")


def shadowed_tests(scope: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[ProjectFinding]:
    """The hidden tests of a module or a class. Definitions under an `if` or a `try` are alternatives, and left out."""
    places: dict[str, int] = {}
    for at, later in enumerate(scope.body):
        if not isinstance(later, Definition):
            continue
        if later.name in places:
            earlier, *between = scope.body[places[later.name] : at + 1]
            if later.name not in names_in(*between):
                yield from _hidden_in(earlier, later, prefix)
        places[later.name] = at
    for at in places.values():
        definition = scope.body[at]
        if isinstance(definition, ast.ClassDef) and _may_be_collected(definition):
            yield from shadowed_tests(definition, f"{prefix}{definition.name}::")


def _hidden_in(earlier: ast.stmt, later: Definition, prefix: str) -> Iterator[ProjectFinding]:
    tests: list[tuple[str, ast.stmt]] = [(prefix, earlier)]
    kept: list[ast.stmt] = [later]
    if isinstance(earlier, ast.ClassDef):
        if not (_may_be_collected(earlier) and _is_plain(earlier)):
            return
        tests = [(f"{prefix}{earlier.name}::", member) for member in earlier.body]
        kept = later.body
    for start, test in tests:
        if isinstance(test, Function) and test.name.startswith("test") and _is_plain(test):
            why = f"{later.name} is defined again on line {later.lineno}, so this test never runs"
            # Nothing is lost if the later test is the same.
            is_repeat = ast.dump(test) in map(ast.dump, kept)
            yield ProjectFinding(
                FindingKind.SHADOWED,
                test.lineno,
                start + test.name,
                why,
                function=first_line(test),
                is_warning=is_repeat,
            )


def _may_be_collected(definition: ast.ClassDef) -> bool:
    return any("Test" in name for name in (definition.name, *map(dotted_name, definition.bases)))


def _is_plain(definition: Definition) -> bool:
    names = map(decorator_name, definition.decorator_list)
    return all(any(word in name for word in _PLAIN_DECORATORS) for name in names)
