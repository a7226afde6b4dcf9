"""The command line, for a file of tests in a project."""

import json
import re
import shlex

import pytest

import keyvet
from tests.helpers import ROOT, cli
from tests.project.helpers import MODULE, SLUG, SOUND, TESTS, Project

UNSOUND = SOUND + "\n\ndef test_symbols():\n    assert slugify('C++ [red]\\x1b') == 'cpp'\n"


def run(project, *arguments):
    return cli(*arguments, "--python", ".venv", cwd=project.root)


def test_the_screen_gives_places_values_a_diff_and_missed_mutants(tmp_path):
    project = Project(tmp_path, {TESTS: UNSOUND})
    done = run(project, "audit", TESTS, "--reference", MODULE, "--write", "--max-mutants", "9")
    assert done.returncode == 0
    assert done.stdout.splitlines()[:7] == [
        "tests/test_slug.py:9: test and code disagree  [test_symbols]",
        "    on slugify('C++ [red]\\x1b')",
        "    the test expects 'cpp'",
        "    the code gives 'c-red'",
        "    With --trust-reference, which takes the code to be right:",
        "    -    assert slugify('C++ [red]\\x1b') == 'cpp'",
        "    +    assert slugify('C++ [red]\\x1b') == 'c-red'",
    ]
    assert re.search(r"^src/pkg/slug.py:\d+: the tests miss \d+ mutants?\n    -.*\n    \+", done.stdout, re.MULTILINE)
    assert done.stdout.splitlines()[-1].startswith("Next: mend the test or the code where they disagree.")
    assert project.read() == UNSOUND.encode()


def test_the_screen_says_each_caution_once_and_ends_with_one_next_step(tmp_path):
    tests = """
        import socket

        import pytest
        from pkg.slug import slugify

        @pytest.mark.parametrize(("text", "slug"), [("A", "b"), ("C", "d")])
        def test_letters(text, slug):
            assert slugify(text) == slug

        @pytest.mark.parametrize("text", ["a", "b"])
        def test_with_a_socket(text):
            socket.socket().close()
            assert not slugify(text)
        """
    screen = run(Project(tmp_path, {TESTS: tests}), "audit", TESTS, "--max-mutants", "0").stdout
    assert screen.count("With --trust-reference") == screen.count("[test_with_a_socket[") == 2
    for words in ("takes the code to be right", "Not judged:", "either may be wrong", "Next:"):
        assert screen.count(words) == 1


def test_the_hook_checks_each_file_and_fails_on_a_finding(tmp_path):
    entry = re.search(r"entry: keyvet (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text())[1]
    project = Project(tmp_path, {TESTS: SOUND, "tests/test_more.py": UNSOUND})
    done = run(project, *shlex.split(entry), "tests/test_more.py", TESTS)
    assert done.returncode == 1
    assert "tests/test_more.py:9: test and code disagree" in done.stdout
    assert "1 finding in 2 files of tests" in done.stdout


def test_the_summary_is_printed_and_stored_and_documented(tmp_path):
    project = Project(tmp_path / "project", {TESTS: SOUND, "old.py": SLUG.replace(".lower()", "")})
    flags = ["--wrong", "old.py", "--max-mutants", "3", "--check", "--json", "--out", tmp_path / "out"]
    done = run(project, "audit", TESTS, *flags)
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["findings"], summary["format_version"]) == (0, [], 1)
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    page = (ROOT / "docs/reference/outputs.md").read_text()
    assert [name for name in (*summary, *summary["mutants"], *summary["tests"]) if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("tasks", "given", "words"),
    [
        ("tasks.jsonl", {}, "a data set needs --out"),
        ("tasks.jsonl", {"out": "out", "write": True}, "go with a project's .py files or folders"),
        ("test_a.py", {"references": "a.py", "consensus": True}, "--consensus goes with a data set"),
        (None, {"max_mutants": -1}, "max_mutants must be a whole number"),
        (None, {"fail_under": 0.8}, "a percentage from 1 to 100"),
        (None, {"min_catch": 0.8}, "a project has --fail-under"),
        ("test_a.py", {}, "test_a.py: cannot be read"),
    ],
)
def test_arguments_of_the_other_kind_are_refused(tasks, given, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(keyvet.InputError, match=words):
        keyvet.audit(tasks, **given)
    assert not list(tmp_path.iterdir())
