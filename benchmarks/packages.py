"""Audit real packages' own tests: as they are, and with bugs planted. This downloads the packages."""

import argparse
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from keyvet._core.edits import apply
from keyvet._project.discovery.files import read_file
from keyvet._project.mutation.mutants import mutants_of
from keyvet._project.parsed import ParsedFile
from keyvet._project.summary import changed_lines

TOOLS = ("pytest", "pytest-cov", "pytest-benchmark", "freezegun", "text-unidecode")
PLAIN_SECONDS = 15


class Package(NamedTuple):
    """`module` is the one nearest to 200 lines that has tests of its own."""

    name: str
    version: str
    module: str
    tests: str


PACKAGES = (
    Package("cachetools", "8.0.5", "src/cachetools/_decorator.py", "tests/test_cached.py"),
    Package("humanize", "4.17.0", "src/humanize/i18n.py", "tests/test_i18n.py"),
    Package("inflection", "0.6.1", "inflection/__init__.py", "test_inflection.py"),
    Package("python_slugify", "9.2.1", "slugify/_legacy.py", "tests/test_legacy.py"),
    Package("semver", "3.2.2", "src/semver/cli.py", "tests/test_pysemver-cli.py"),
)


class Distributions:
    """The source distributions, and an environment in which they are installed: a copy that must not be tested."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.python = str(folder / "venv/bin/python")
        if not (folder / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
            pip = [self.python, "-m", "pip", "--quiet"]
            for package in PACKAGES:
                wanted = ["--no-binary", package.name, f"{package.name}=={package.version}"]
                subprocess.run([*pip, "download", "--no-deps", "--dest", folder, *wanted], check=True)
            subprocess.run([*pip, "install", *TOOLS, *folder.glob("*.tar.gz")], check=True)
            (folder / "ready").touch()

    @contextmanager
    def copy_of(self, package: Package) -> Iterator[Path]:
        name = f"{package.name}-{package.version}"
        with tempfile.TemporaryDirectory() as scratch, tarfile.open(self._folder / f"{name}.tar.gz") as archive:
            archive.extractall(scratch, filter="data")
            yield Path(scratch, name)

    def audit(self, root: Path, tests: str, *flags: str) -> dict[str, Any]:
        command = [
            sys.executable,
            "-m",
            "keyvet",
            "audit",
            tests,
            "--python",
            self.python,
            "--json",
            "--no-cache",
            *flags,
        ]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
        return {"error": done.stderr.strip()} if done.returncode else json.loads(done.stdout)

    def failing(self, root: Path, *tests: str) -> set[str] | None:
        """The test functions that fail under an ordinary pytest, or None if the file does not load or end."""
        command = [self.python, "-B", "-m", "pytest", "-rfE", "--tb=no", "--color=no", "--no-cov", *tests]
        environment = os.environ | {"PYTHONPATH": str(root / "src"), "COLUMNS": "500"}
        with suppress(subprocess.TimeoutExpired):
            done = subprocess.run(
                command, cwd=root, env=environment, capture_output=True, text=True, timeout=PLAIN_SECONDS, check=False
            )
            if done.returncode in (0, 1):
                return set(re.findall(r"^(?:\w*FAILED|ERROR).*? \S+?\.py::([\w:.]+)", done.stdout, re.MULTILINE))
        return None


def own_tests(installed: Distributions, package: Package, _: int) -> None:
    """The whole suite, with --write."""
    with installed.copy_of(package) as root:
        before = _bytes_in(root)
        summary = installed.audit(root, ".", "--write", "--max-mutants", "0")
        if "error" in summary:
            print(f"{package.name}: {summary['error']}")
            return
        for each in (*summary["findings"], *summary["warnings"], *summary["unjudged"]):
            print(f"  {each['file']}:{each['line']}: {each.get('kind', 'not judged')}: {each['why']}")
        counts = {name: len(summary[name]) for name in ("files", "findings", "warnings", "unjudged")}
        print(f"{package.name}: {summary['tests']}, {counts}; every byte is as it was: {_bytes_in(root) == before}")


def planted_bugs(installed: Distributions, package: Package, count: int) -> None:
    """Mutants are written into the module. An ordinary pytest says which tests catch each, and keyvet must agree."""
    counts: Counter[str] = Counter()
    with installed.copy_of(package) as root:
        module, tests, named = root / package.module, root / package.tests, ("--reference", package.module)
        failing_anyway = installed.failing(root)
        text, written = module.read_text(encoding="utf-8"), tests.read_bytes()
        missed = {(m["line"], m["diff"]) for m in installed.audit(root, package.tests, *named)["mutants"]["missed"]}
        file = ParsedFile(read_file(module))
        mutants, source = mutants_of(file, package.module), file.source
        for mutant in {at * count // len(mutants): each for at, each in enumerate(mutants)}.values():
            module.write_text(apply(text, [mutant.edit]), encoding="utf-8")
            line, diff = source.line_of(mutant.shown.start), "".join(changed_lines(source, mutant.shown))
            failing = installed.failing(root, package.tests)
            is_missed = installed.failing(root) == failing_anyway
            checks = {"mutants": True, "fates agree": is_missed == ((line, diff) in missed)}
            if failing:
                summary = installed.audit(root, package.tests, *named, "--write", "--max-mutants", "0")
                disagreeing = (each["test"] for each in summary.get("findings", ()) if each["kind"] == "disagreement")
                reported = {test.partition("::")[2].partition("[")[0] for test in disagreeing}
                checks |= {"bugs": True, "reported": reported == failing, "kept": tests.read_bytes() == written}
            counts.update(name for name, holds in checks.items() if holds)
            if faults := [name for name, holds in checks.items() if not holds]:
                print(f"  line {line}: not {', '.join(faults)}; pytest fails {failing}\n{diff}", end="")
    print(f"{package.name}: {dict(counts)}")


def _bytes_in(root: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in root.rglob("*") if file.is_file()}


PARTS = {"own": own_tests, "planted": planted_bugs}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the downloads and their environment are kept")
    parser.add_argument("--only", choices=PARTS, action="append", help="by default, all the parts")
    parser.add_argument("--package", choices=[each.name for each in PACKAGES], action="append")
    parser.add_argument("--bugs", type=int, default=30, help="how many mutants to plant in each module")
    given = parser.parse_args(argv)
    installed = Distributions(given.folder.resolve())
    for name in given.only or PARTS:
        print(f"== {name}", flush=True)
        for package in PACKAGES:
            if package.name in (given.package or [package.name]):
                PARTS[name](installed, package, given.bugs)


if __name__ == "__main__":
    main()
