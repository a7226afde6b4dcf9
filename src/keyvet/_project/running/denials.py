"""Find what the sandbox denied a failing test that the test would have had outside.

The guest logs every attempt to use a file, a variable, a program or the network, since code can swallow a refusal. An
attempt counts against a test if it would have worked for the user, and if the test or one of its fixtures made it. An
attempt made during an import counts against the tests that use, through any chain of names, what that statement bound.
"""

import ast
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from keyvet._core.errors import InputError
from keyvet._languages.python.parsing import Definition, first_line
from keyvet._project.discovery.files import read_file
from keyvet._project.discovery.interpreter import Interpreter, installed_file
from keyvet._project.discovery.layout import ProjectLayout
from keyvet._project.guest.job import COLLECTION
from keyvet._project.plan import last_line_of, parse_module
from keyvet._project.running.reports import AccessAttempt, TestRun
from keyvet._sandbox.commands import SHARED_MEMORY

# Every copy of a file sets its times, which matters only to code that looks at them.
_LOOKS_AT_TIMES = re.compile(r"(?<![a-z])(get)?[amu]time")
_WRITES = ("write", "make", "change")


class SandboxDenials:
    """The denials of one run. pytest started in `folder`, and the `texts` stood in for the files at their paths."""

    def __init__(
        self,
        layout: ProjectLayout,
        folder: Path,
        interpreter: Interpreter,
        is_isolated: bool,
        texts: Mapping[Path, str],
        attempts: Sequence[AccessAttempt],
    ) -> None:
        self._layout = layout
        self._interpreter = interpreter
        self._is_isolated = is_isolated
        self._folder = folder
        self._texts = dict(texts)
        self._by_owner: defaultdict[str, list[AccessAttempt]] = defaultdict(list)
        for attempt in attempts:
            self._by_owner[attempt.owner].append(attempt)
        self._at_import = [attempt for attempt in attempts if attempt.file]
        self._written = {os.path.normpath(each.what) for each in attempts if each.kind in _WRITES}
        self._reach: dict[tuple[AccessAttempt, str], set[int]] = {}

    def annotate(self, test: TestRun) -> TestRun:
        """The same run, with its `denial` filled in if it failed."""
        if not test.has_failed:
            return test
        if not self._is_isolated:  # then no refusal was the sandbox's
            failures = [replace(failure, refused=None, printed_refusal=None) for failure in test.failures]
            test = replace(test, failures=failures)
        own = [attempt for owner in (test.id, *test.fixtures) for attempt in self._by_owner[owner]]
        denials = {attempt: self._denied(attempt, test) for attempt in (*own, *self._at_import)}
        felt = [attempt for attempt, denial in denials.items() if denial and self._affects(attempt, test)]
        written = (Path(os.path.normpath(attempt.what)) for attempt in felt if attempt.kind in _WRITES)
        test = replace(test, writes_in_project=any(path.is_relative_to(self._layout.visible) for path in written))
        if not felt:
            return test
        variables = [attempt.what for attempt in felt if attempt.kind.endswith("variable")]
        return replace(test, denial=denials[felt[0]], denied_variables=list(dict.fromkeys(variables)))

    def _affects(self, attempt: AccessAttempt, test: TestRun) -> bool:
        if not attempt.file:
            return True
        # An import that fails has used what it was denied if it fails in the same file.
        if test.id == COLLECTION:
            return any(attempt.file == (failure.importing or failure.file) for failure in test.failures)
        return test.line in self._functions_reached(attempt, test.file)

    def _denied(self, attempt: AccessAttempt, test: TestRun) -> str | None:
        """What the sandbox denied in an attempt, in words. It is None if the attempt would have failed anyway."""
        what = attempt.what
        match attempt.kind:
            case "variable" | "library's variable":
                if what in os.environ and self._is_variable_needed(attempt, test):
                    return f"keyvet does not pass on your variable {what}; give --env {what}"
            case "read at home":
                if os.path.isfile(os.path.expanduser(f"~/{what}")):
                    return f"the tests have a home folder of their own, without your ~/{what}"
            case "read":
                return self._denied_read(Path(os.path.normpath(what)))
            case "run":
                return self._denied_program(what, test)
            case _ if not self._is_isolated:
                return None
            case "network":
                return "the sandbox has no network"
            case "mode":
                return "the sandbox cannot make a file unreadable, or lock a folder"
            case "times":
                if self._is_mentioned(_LOOKS_AT_TIMES, attempt, test):
                    return "the sandbox cannot set a file's times"
            # Where the sandbox has no shared memory of its own, the failure itself shows the refusal.
            case kind if not Path(what).is_relative_to(SHARED_MEMORY) and _user_could(kind, what):
                return f"the sandbox cannot write {os.path.normpath(what)}"
        return None

    def _is_variable_needed(self, attempt: AccessAttempt, test: TestRun) -> bool:
        """Whether a variable matters. One that a library read does only if the test failed on it or it is named."""
        if attempt.kind == "variable" or any(failure.missing_variable == attempt.what for failure in test.failures):
            return True
        return self._is_mentioned(rf"\b{re.escape(attempt.what)}\b", attempt, test)

    def _denied_program(self, program: str, test: TestRun) -> str | None:
        if shutil.which(program) and not shutil.which(program, path=self._interpreter.search_path):
            return f"the tests have a PATH of their own, without your {program}"
        # If the module ran it, the module may have the name wrong, which is a bug.
        is_missing = any(failure.missing_file == program and not failure.through_source for failure in test.failures)
        if is_missing and "/" not in program:
            return f"it runs {program}, which is not installed"
        for failure in test.failures:
            if failure.printed_refusal:
                return f"the sandbox refused it: {failure.printed_refusal}"
        return None

    def _denied_read(self, path: Path) -> str | None:
        layout = self._layout
        if os.access(path, os.R_OK):
            return f"the sandbox cannot see {path}" if self._is_isolated else None
        if self._is_isolated and str(path) in self._written and _user_could("write", str(path)):
            return f"the sandbox cannot write {path}"
        installed = installed_file(path, layout, self._interpreter)
        if installed:
            return f"only the installed copy has {installed}"
        name = os.path.relpath(path, self._folder)
        for folder in (layout.root, Path.cwd()):
            if os.path.exists(folder / name):
                return f"it finds {name} only when pytest starts in {folder}"
        return None

    def _is_mentioned(self, pattern: str | re.Pattern[str], attempt: AccessAttempt, test: TestRun) -> bool:
        """Whether the test's own file, or the project's file that was behind an attempt, has a pattern."""
        return any(re.search(pattern, self._text_of(file)) for file in (test.file, attempt.caller))

    def _functions_reached(self, attempt: AccessAttempt, tests: str) -> set[int]:
        """The first lines of a file's functions that use what the attempt's statement bound, through any names."""
        if (attempt, tests) not in self._reach:
            trees = {Path(file): parse_module(self._text_of(file)) for file in (attempt.file, tests)}
            names = _names_depending_on(attempt, trees)
            functions = (node for node in ast.walk(trees[Path(tests)]) if isinstance(node, Definition))
            self._reach[attempt, tests] = {first_line(each) for each in functions if _names_used(each) & names}
        return self._reach[attempt, tests]

    def _text_of(self, file: str) -> str:
        path = Path(file)
        if path not in self._texts:
            self._texts[path] = ""
            with suppress(InputError):
                if file and path.resolve().is_relative_to(self._layout.visible):
                    self._texts[path] = read_file(file).text
        return self._texts[path]


def _user_could(kind: str, path: str) -> bool:
    """Whether the user could have written, made or changed a path outside the sandbox."""
    if os.path.lexists(path):
        return kind != "make" and os.access(path, os.W_OK)
    return kind != "change" and os.access(os.path.dirname(path), os.W_OK)


def _names_depending_on(attempt: AccessAttempt, trees: Mapping[Path, ast.Module]) -> set[str]:
    """The names that the attempt's statement binds, and all the top-level names that are built from them."""
    names: set[str] = set()
    if Path(attempt.file) in trees:
        for statement in trees[Path(attempt.file)].body:
            if first_line(statement) <= attempt.line <= last_line_of(statement):
                names |= _names_bound(statement)
    statements = [(_names_used(each), _names_bound(each)) for tree in trees.values() for each in tree.body]
    while True:
        reached = names.union(*(bound for used, bound in statements if used & names))
        if reached == names:
            return names
        names = reached


def _names_bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, Definition):
        return {statement.name}
    nodes = list(ast.walk(statement))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored | {node.name for node in nodes if isinstance(node, Definition)}


def _names_used(statement: ast.stmt) -> set[str]:
    """Its names and attributes, and its parameters, which may be fixtures."""
    names = (vars(node).get(field) for node in ast.walk(statement) for field in ("id", "attr", "arg"))
    return set(filter(None, names))
