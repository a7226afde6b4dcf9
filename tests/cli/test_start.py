"""What a command imports before it starts to work, which is most of the time of a small run."""

import subprocess
import sys

import pytest

from tests.helpers import code, write_rows
from tests.project.helpers import SOUND, TESTS, Project

# Prints the modules that are loaded when the program first starts a process whose command has a text, or else ends.
WATCHER = """
    import atexit, sys
    text = sys.argv.pop(1)
    loaded = []

    def watch(event, arguments):
        if event == "subprocess.Popen" and text in str(arguments[1]) and not loaded:
            loaded.extend(sys.modules)

    sys.addaudithook(watch)
    atexit.register(lambda: print("\\n", *(loaded or sys.modules)))
    from keyvet._cli.app import main
    main()
    """
NEVER = "no command has this text"
HOOK = ["audit", "--check", "--max-mutants", "0", TESTS, "--python", ".venv"]


def loaded_before(text, arguments, folder):
    """The modules that a run of keyvet has loaded, as `WATCHER` gives them."""
    command = [sys.executable, "-c", code(WATCHER), text, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_the_help_imports_no_command(tmp_path):
    loaded = loaded_before(NEVER, ["--help"], tmp_path)
    assert "keyvet._cli.app" in loaded
    assert not loaded & {"keyvet._cli.flags", "keyvet._sandbox", "numpy", "pydantic"}


def test_a_hook_starts_its_tests_before_it_imports_what_judges_them(tmp_path):
    Project(tmp_path, {TESTS: SOUND})
    loaded = loaded_before("command_server", HOOK, tmp_path)
    assert not loaded & {"keyvet._languages.python", "keyvet._project.review", "numpy", "rich"}


def test_a_hook_imports_nothing_that_only_data_sets_or_mutants_need(tmp_path):
    Project(tmp_path, {TESTS: SOUND})
    loaded = loaded_before(NEVER, HOOK, tmp_path)
    assert "keyvet._project.review" in loaded
    assert not loaded & {"keyvet._execution", "keyvet._project.new_cases.hardening", "jinja2", "rich.progress", "scipy"}


def test_grade_imports_nothing_that_only_an_audit_needs(tmp_path):
    write_rows(tmp_path / "t.jsonl", [{"task_id": 1, "entry_point": "f"}])
    write_rows(tmp_path / "s.jsonl", [{"task_id": 1, "test": "assert f()"}])
    write_rows(tmp_path / "p.jsonl", [{"task_id": 1, "solution": "def f(): return 1"}])
    arguments = ["grade", "t.jsonl", "--suites", "s.jsonl", "--programs", "p.jsonl", "--out", "out"]
    loaded = loaded_before(NEVER, arguments, tmp_path)
    assert "keyvet._grading.command" in loaded
    assert not loaded & {"keyvet._audit", "keyvet._generation", "keyvet._project", "jinja2", "numpy"}


@pytest.mark.parametrize("module", ["_grading.batch", "_audit.batch", "_hardening.batch"])
def test_a_worker_imports_nothing_that_only_shows_results(module):
    script = f"import sys, keyvet._execution.workers.worker, keyvet.{module}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).split())
    assert not loaded & {"jinja2", "numpy", "rich", "typer"}


@pytest.mark.parametrize(
    "tests",
    [
        "import sys\ndef test_it(): assert 'hypothesis' not in sys.modules",
        "from hypothesis import core\ndef test_it(): assert core.global_force_seed is not None",
    ],
)
def test_hypothesis_is_seeded_in_every_run_but_imported_only_by_the_tests(tests, tmp_path):
    summary = Project(tmp_path, {TESTS: f"{SOUND}\n{tests}\n"}).audit(python=sys.executable)
    assert (summary["tests"]["passed"], summary["findings"]) == (2, [])
