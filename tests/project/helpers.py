"""Small projects on disk, for the tests of `audit` and `harden` on a project's tests."""

import contextlib
import subprocess
import sys
import venv

import keyvet
from tests.helpers import code

TESTS, MODULE = "tests/test_slug.py", "src/pkg/slug.py"
INSTALLED = f".venv/lib/python3.{sys.version_info.minor}/site-packages"
SLUG = """
import re

from .words import squeeze


def slugify(text, most=None):
    if not isinstance(text, str):
        raise TypeError("text must be a string")
    slug = re.sub(r"[^a-z0-9]+", "-", squeeze(text).lower()).strip("-")
    return slug if most is None else slug[:most].rstrip("-")
"""
OTHER_SLUG = """
def slugify(text, most=None):
    if type(text) is not str:
        raise TypeError("not a string")
    kept = "".join(c if c.isascii() and c.isalnum() else " " for c in text.lower())
    return "-".join(kept.split())[:most].rstrip("-")
"""
CHECK = "\n\ndef test_words():\n    assert slugify('A b') == 'a-b'\n"
SOUND = "from pkg.slug import slugify\n" + CHECK
PACKAGE = {
    "pyproject.toml": "[project]\nname = 'pkg'\nversion = '1'\n",
    "src/pkg/__init__.py": "",
    "src/pkg/words.py": "def squeeze(text):\n    return ' '.join(text.split())\n",
    MODULE: SLUG,
}


class Project:
    """The package above, with `files` added or replaced. Text is dedented, and bytes are written as they are.

    Its environment is empty. It borrows keyvet's pytest, which starts far sooner without plugins.
    """

    def __init__(self, root, files, base=PACKAGE):
        self.root = root
        self.add(base | files)
        venv.create(root / ".venv", symlinks=True)

    def add(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else code(content).encode())

    def read(self, name=TESTS):
        return (self.root / name).read_bytes()

    def audit(self, tests=TESTS, command=keyvet.audit, **given):
        """The summary. There are no mutants unless they are asked for."""
        with contextlib.chdir(self.root):
            return command(tests, **{"references": MODULE, "python": ".venv", "max_mutants": 0} | given).summary

    def audit_all(self, tests=None, **given):
        """The summary for the whole project, or for some paths, with no module named."""
        return self.audit(tests, **{"references": ()} | given)

    def commit(self, files=None):
        self.add({".gitignore": ".venv\n"} | (files or {}))
        for arguments in (["init"], ["add", "-A"], ["commit", "-m", "a step"]):
            self.git(*arguments)

    def harden(self, tests=TESTS, **given):
        return self.audit(tests, keyvet.harden, **{"max_mutants": 1000} | given)

    def git(self, *arguments):
        who = ["-c", "user.name=keyvet", "-c", "user.email=keyvet@example.invalid"]
        subprocess.run(["git", *who, *arguments], cwd=self.root, check=True, capture_output=True, timeout=60)

    def passes_plainly(self, tests=TESTS):
        """Under an ordinary pytest, with no keyvet in it."""
        arguments = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
        environment = {"PYTHONPATH": "src", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(arguments, cwd=self.root, env=environment, timeout=60, check=False).returncode == 0


def kinds(summary):
    return [(finding["line"], finding["kind"]) for finding in summary["findings"]]


def named(rows):
    """The kind of each finding or warning, by the last part of its test's id."""
    return {str(row["test"]).rpartition("::")[2]: row["kind"] for row in rows}


def missed(summary):
    return {(mutant["file"], mutant["line"]) for mutant in summary["mutants"]["missed"]}
