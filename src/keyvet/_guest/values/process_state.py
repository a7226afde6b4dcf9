"""The state of a process that a suite may set for the program: variables, the folder, and the seeds of random numbers.

The suite's side notes what has changed since its last message, and the program's side applies it. Only changes to
environment variables go the other way.
"""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from importlib import import_module
from typing import Any

StateChanges = dict[str, Any]

# The modules with a global generator, and how each gets and sets its state.
_GENERATORS = {"random": ("getstate", "setstate"), "numpy.random": ("get_state", "set_state")}
# pytest writes a test's parameters, and so its expected values, into a variable of this kind.
_WITHHELD = "PYTEST_"
_UNSET = object()


class EnvironmentTracker:
    """Notes the changes to this process's environment variables."""

    def __init__(self, known: Mapping[str, str] = os.environ) -> None:
        self._known = dict(known)

    def changes(self) -> dict[str, str | None]:
        """The variables that have changed since the last call. One that was removed is None."""
        before = self._known
        self._known = dict(os.environ)
        names = sorted(name for name, _ in before.items() ^ self._known.items() if not name.startswith(_WITHHELD))
        return {name: self._known.get(name) for name in names}

    def apply(self, changes: dict[str, str | None]) -> None:
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self._known = dict(os.environ)


class SuiteState:
    """Notes the changes that a suite makes to its process.

    `sharing` says what the suite's text may change, and only that is watched. `find_global` gives what the suite has
    under a global name.
    """

    def __init__(self, sharing: dict[str, Any], find_global: Callable[[str, object], object]) -> None:
        self._find_global = find_global
        self._minds_identity = sharing["minds_identity"]
        self._named_in_suite = frozenset(sharing["environment_names"] or ())
        self._environment = None if sharing["environment_names"] is None else EnvironmentTracker()
        self._folder = os.getcwd() if sharing["uses_files"] else None
        self._variables: dict[str, object] = dict.fromkeys(sharing["variables"], _UNSET)
        self._first_environment = dict(os.environ) if self._environment else {}
        self._recursion_limit = self._first_recursion_limit = sys.getrecursionlimit()
        self._seeded: set[str] = set()
        self._has_begun = False
        for name in sharing["seeded_modules"]:
            self._watch_seed(name)

    def changes(self) -> StateChanges:
        """What has changed since the last call."""
        changes: StateChanges = {}
        limit = sys.getrecursionlimit()
        if limit != self._recursion_limit:
            changes["recursion_limit"] = self._recursion_limit = limit
        if self._environment:
            environment = self._environment.changes()
            if environment or not self._has_begun:  # the first, even if empty, has the program watch its own
                changes["environment"] = environment
        with suppress(OSError):  # a test may remove the folder that it is in
            if self._folder and os.getcwd() != self._folder:
                changes["folder"] = self._folder = os.getcwd()
        if self._seeded:
            changes["generators"] = {name: getattr(sys.modules[name], _GENERATORS[name][0])() for name in self._seeded}
            self._seeded.clear()
        if self._variables:
            variables = self.new_variables()
            if variables:
                changes["variables"] = variables
        if self._minds_identity and not self._has_begun:
            changes["minds_identity"] = True
        self._has_begun = True
        return changes

    def start_again(self) -> None:
        """Count every change as new again, because the program has a new process that knows none of them."""
        if self._environment:
            self._environment = EnvironmentTracker(self._first_environment)
        if self._folder:
            self._folder = "."  # which differs from any absolute path
        self._variables = dict.fromkeys(self._variables, _UNSET)
        self._recursion_limit = self._first_recursion_limit
        self._has_begun = False

    def new_variables(self) -> dict[str, object]:
        """The global variables for the program that the suite has bound anew since the last call."""
        now = {name: self._find_global(name, _UNSET) for name in self._variables}
        before = self._variables
        self._variables = now
        return {name: value for name, value in now.items() if value is not before[name] and value is not _UNSET}

    def apply(self, changes: StateChanges) -> None:
        """Apply the program's changes, but only to variables that the suite names: others steer Python and pytest."""
        if self._environment:
            environment = changes.get("environment", {})
            allowed = self._named_in_suite.intersection(environment)
            self._environment.apply({name: environment[name] for name in allowed})

    def _watch_seed(self, name: str) -> None:
        module: Any = import_module(name)
        seed = module.seed

        @wraps(seed)
        def watched_seed(*arguments: object, **keywords: object) -> None:
            seed(*arguments, **keywords)
            self._seeded.add(name)

        module.seed = watched_seed


class ProgramState:
    """Applies the suite's changes in the program's process. `own_frames` counts keyvet's frames under a call."""

    def __init__(self, own_frames: int) -> None:
        self._own_frames = own_frames
        self._environment: EnvironmentTracker | None = None

    def changes(self) -> StateChanges:
        if self._environment:
            environment = self._environment.changes()
            if environment:
                return {"environment": environment}
        return {}

    def apply(self, changes: StateChanges, names: dict[str, Any]) -> None:
        """Apply the suite's changes to this process, and to `names`, the program's globals."""
        if "recursion_limit" in changes:
            sys.setrecursionlimit(changes["recursion_limit"] + self._own_frames)
        if "environment" in changes:
            self._environment = self._environment or EnvironmentTracker()
            self._environment.apply(changes["environment"])
        if "folder" in changes:
            with suppress(OSError):
                os.chdir(changes["folder"])
        for name, state in changes.get("generators", {}).items():
            if name == "random" or "numpy" in sys.modules:
                getattr(import_module(name), _GENERATORS[name][1])(state)
        names.update(changes.get("variables", {}))
