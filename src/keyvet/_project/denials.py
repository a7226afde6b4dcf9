"""Of all that a failing test attempted, find what it would have had outside the sandbox."""

import ast
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from keyvet._core.errors import InputError
from keyvet._languages.python.parsing import Definition, parse
from keyvet._project.files import read_file
from keyvet._project.guest.running import COLLECTION
from keyvet._project.installed import installed_file
from keyvet._project.interpreter import Interpreter
from keyvet._project.layout import Layout
from keyvet._project.reports import Attempt, TestRun

# Every copy of a file sets its times, which matters only to code that looks at them.
_LOOKS_AT_TIMES = re.compile(r"(?<![a-z])(get)?[amu]time")
_WRITES = ("write", "make", "change")
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


class SandboxDenials:
    """`texts` are those that stood in for the tests and the module. With no isolation, nothing `is_locked`."""

    def __init__(
        self,
        layout: Layout,
        interpreter: Interpreter,
        is_locked: bool,
        texts: Mapping[Path, str],
        attempts: Sequence[Attempt],
    ) -> None:
        self._layout = layout
        self._interpreter = interpreter
        self._is_locked = is_locked
        self._texts = texts
        self._by_owner: defaultdict[str, list[Attempt]] = defaultdict(list)
        for attempt in attempts:
            self._by_owner[attempt.owner].append(attempt)
        self._at_import = [attempt for attempt in attempts if attempt.file]
        self._written = {os.path.normpath(each.what) for each in attempts if each.kind in _WRITES}
        self._reach: dict[Attempt, set[int]] = {}

    def added_to(self, test: TestRun) -> TestRun:
        if not test.has_failed:
            return test
        if not self._is_locked:
            test = replace(test, failures=[replace(each, refused=None, told_of=None) for each in test.failures])
        return replace(test, want=next(self._of(test), None))

    def _of(self, test: TestRun) -> Iterator[str]:
        own = [attempt for owner in (test.id, *test.fixtures) for attempt in self._by_owner[owner]]
        for attempt in (*own, *self._at_import):
            if not (want := self._denied(attempt, test)):
                continue
            # An import that stops has used what it was denied if it stops in that file.
            places = {each.importing or str(self._layout.tests) for each in test.failures if test.id == COLLECTION}
            if not attempt.file or attempt.file in places or test.line in self._functions_reached(attempt):
                yield want

    def _denied(self, attempt: Attempt, test: TestRun) -> str | None:
        kind, what = attempt.kind, attempt.what
        if kind.endswith("variable"):
            is_wanted = kind == "variable" or any(each.missing_variable == what for each in test.failures)
            is_wanted = is_wanted or self._is_mentioned(rf"\b{re.escape(what)}\b")
            return f"the sandbox has no variable {what}" if is_wanted and what in os.environ else None
        if kind == "read at home":
            return f"the sandbox cannot see ~/{what}" if os.path.isfile(os.path.expanduser(f"~/{what}")) else None
        if kind == "read":
            return self._unread(Path(os.path.normpath(what)))
        if kind == "run":
            path = os.pathsep.join((os.path.dirname(self._interpreter.executable), *SYSTEM_PATH))
            if shutil.which(what) and not shutil.which(what, path=path):
                return f"the sandbox cannot run {what}"
            # The module may have the name wrong, which is a bug.
            if "/" not in what and any(each.missing_file == what and not each.through_module for each in test.failures):
                return f"it runs {what}, which is not installed"
            return next((f"the sandbox refused it: {each.told_of}" for each in test.failures if each.told_of), None)
        if not self._is_locked:
            return None
        if kind == "network":
            return "the sandbox has no network"
        if kind == "mode":
            return "the sandbox cannot make a file unreadable, or lock a folder"
        if kind == "times":
            return "the sandbox cannot set a file's times" if self._is_mentioned(_LOOKS_AT_TIMES) else None
        return f"the sandbox cannot write {os.path.normpath(what)}" if _could(kind, what) else None

    def _unread(self, path: Path) -> str | None:
        layout = self._layout
        if os.access(path, os.R_OK):
            return f"the sandbox cannot see {path}" if self._is_locked else None
        if self._is_locked and str(path) in self._written and _could("write", str(path)):
            return f"the sandbox cannot write {path}"
        if file := installed_file(path, layout, self._interpreter):
            return f"only the installed copy has {file}"
        name = os.path.relpath(path, layout.folder)
        other = next((folder for folder in (layout.root, Path.cwd()) if os.path.exists(folder / name)), None)
        return f"it finds {name} only when pytest starts in {other}" if other else None

    def _is_mentioned(self, pattern: str | re.Pattern[str]) -> bool:
        return any(re.search(pattern, text) for text in self._texts.values())

    def _functions_reached(self, attempt: Attempt) -> set[int]:
        """The first lines of the tests' functions that use what a statement bound at import, through any names."""
        if attempt not in self._reach:
            trees = {path: parse(text) or ast.Module([], []) for path, text in self._texts_with(attempt.file).items()}
            body = trees[Path(attempt.file)].body if Path(attempt.file) in trees else []
            names = {name for each in body if attempt.line in _lines(each) for name in _bound(each)}
            statements = [(_used(each), _bound(each)) for tree in trees.values() for each in tree.body]
            while more := {name for used, bound in statements if used & names for name in bound} - names:
                names |= more
            functions = (node for node in ast.walk(trees[self._layout.tests]) if isinstance(node, Definition))
            self._reach[attempt] = {_lines(each).start for each in functions if _used(each) & names}
        return self._reach[attempt]

    def _texts_with(self, file: str) -> Mapping[Path, str]:
        with suppress(InputError):
            if Path(file).resolve().is_relative_to(self._layout.visible):
                return {Path(file): read_file(file).text, **self._texts}
        return self._texts


def _could(kind: str, path: str) -> bool:
    """Whether the user could have done so."""
    if os.path.lexists(path):
        return kind != "make" and os.access(path, os.W_OK)
    return kind != "change" and os.access(os.path.dirname(path), os.W_OK)


def _lines(node: ast.stmt) -> range:
    decorators = node.decorator_list if isinstance(node, Definition) else []
    return range(decorators[0].lineno if decorators else node.lineno, (node.end_lineno or node.lineno) + 1)


def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, Definition):
        return {statement.name}
    nodes = list(ast.walk(statement))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored | {node.name for node in nodes if isinstance(node, Definition)}


def _used(statement: ast.stmt) -> set[str]:
    return {name for node in ast.walk(statement) for field in ("id", "attr", "arg") if (name := vars(node).get(field))}
