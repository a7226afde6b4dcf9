"""`--wrong` and `--since`: did these tests really prove this change?"""

import pytest

import keyvet
from tests.project.helpers import Project, missed, named

BASE = {"pyproject.toml": "", "pkg/__init__.py": ""}
SEQ, TESTS = "pkg/seq.py", "tests/test_seq.py"
OLD = "def last(xs):\n    return xs[0]\n\n\ndef size(xs):\n    return len(xs)\n"
FIXED = OLD.replace("[0]", "[-1]")
WITH_NAME = "LAST = -1\n\n\n" + OLD.replace("[0]", "[LAST]")
WITH_OPTION = FIXED.replace("last(xs)", "last(xs, default=None)")


def tests_of(*checks, imports="last, size"):
    functions = (f"\n\ndef test_{index}():\n    assert {check}\n" for index, check in enumerate(checks))
    return f"from pkg.seq import {imports}\n" + "".join(functions)


tests_of.__test__ = False


def changed(root, before, after):
    project = Project(root, {SEQ: OLD} | before, BASE)
    project.commit()
    project.add(after)
    return project


@pytest.mark.parametrize(
    ("source", "tests", "hows", "is_caught"),
    [
        (FIXED, tests_of("last([1, 2]) == 2", "last([7]) == 7"), ["assertion"], True),
        (FIXED, tests_of("last([7]) == 7"), [], False),
        (WITH_NAME, tests_of("last([7]) == [7][LAST]", imports="LAST, last"), ["import"], False),
        (WITH_NAME, tests_of("last([1, 2]) == [1, 2][LAST]", imports="LAST, last"), ["assertion"], True),
        (WITH_NAME, tests_of("last([7]) == [7][__import__('pkg').seq.LAST]"), ["import"], False),
        (WITH_NAME, "from pkg import seq\n" + tests_of("hasattr(seq, 'LAST')"), ["import"], False),
        (WITH_OPTION, tests_of("last([7], default=0) == 7"), ["signature"], False),
        (FIXED.replace("xs[-1]", "xs[-1] if xs else None"), tests_of("last([]) is None"), ["error"], True),
    ],
    ids=["good", "useless", "import", "good behind an import", "attribute", "hasattr", "signature", "crash"],
)
def test_only_a_failure_on_what_the_old_code_does_catches_it(source, tests, hows, is_caught, tmp_path):
    summary = changed(tmp_path, {}, {SEQ: source, TESTS: tests}).audit_all(
        TESTS, wrong=["HEAD", f"HEAD:{SEQ}"], check=True
    )
    for row in summary["wrong"]:
        assert ([catch["how"] for catch in row["caught_by"]], row["is_caught"]) == (hows, is_caught)
    assert [each["kind"] for each in summary["findings"]] == ([] if is_caught else ["passes_wrong"] * 2)
    assert bool(summary["failed_checks"]) != is_caught


def test_a_whole_revision_has_its_own_templates_and_modules(tmp_path):
    render = "from pathlib import Path\n\ndef page():\n    return Path(__file__).with_name('page.txt').read_text()\n"
    before = {"pkg/page.txt": b"old", "pkg/gone.py": render, "pkg/view.py": "from .gone import page\n"}
    tests = "from pkg.view import page\n\ndef test_page():\n    assert page() == 'new'\n"
    project = changed(tmp_path, before, {"pkg/page.txt": b"new", "pkg/view.py": render, TESTS: tests})
    (tmp_path / "pkg/gone.py").unlink()
    [row] = project.audit_all(wrong="HEAD")["wrong"]
    assert row["caught_by"] == [
        {"test": f"{TESTS}::test_page", "how": "assertion", "why": "line 4: assert page() == 'new'"}
    ]


def test_a_test_that_fails_in_any_copy_proves_nothing(tmp_path):
    tests = tests_of(f"last([7]) == 7 and __file__.startswith({str(tmp_path)!r})")
    summary = changed(tmp_path, {}, {SEQ: FIXED, TESTS: tests}).audit_all(wrong="HEAD")
    assert (summary["wrong"][0]["is_caught"], len(summary["findings"])) == (False, 1)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"wrong": "HEAD"}, "the same code as the project has now"),
        ({"wrong": "absent"}, "no such revision"),
        ({"since": "--output=x"}, "no such revision"),
        ({"wrong": f"HEAD:{TESTS}"}, "a file of tests"),
    ],
)
def test_a_version_that_could_show_nothing_is_refused(given, words, tmp_path):
    project = changed(tmp_path, {TESTS: tests_of("size([]) == 0")}, {SEQ: f"# A comment.\n{OLD}"})
    with pytest.raises(keyvet.InputError, match=words):
        project.audit_all(**given)


def test_a_change_gets_a_table_and_mutants_of_its_own_lines(tmp_path):
    before = tests_of("size([]) >= 0", "last([3]) == 3")
    source = FIXED.replace("return len(xs)", "if xs is None:\n        return 0\n    return len(xs)")
    after = tests_of("size([]) >= 0", "last([3]) == 3", "last([1, 2]) == 2", "size([5]) == 1")
    project = changed(tmp_path, {TESTS: before}, {})
    project.git("branch", "base")
    project.commit({SEQ: source})
    project.add({TESTS: after})
    summary = project.audit_all(since="base", max_mutants=100, check=True, budget=0)
    rows = [(row["test"][-1], row["state"], row["before"], row["after"]) for row in summary["change"]["tests"]]
    assert rows == [("2", "new", "failed", "passed"), ("3", "new", "passed", "passed")]
    assert (summary["FAIL_TO_PASS"], len(summary["PASS_TO_PASS"])) == ([f"{TESTS}::test_2"], 3)
    assert (named(summary["warnings"]), summary["failed_checks"]) == ({"test_3": "passes_before"}, [])
    assert missed(summary) == {(SEQ, 6), (SEQ, 7)}
    [hunk] = [mutant["diff"] for mutant in summary["mutants"]["missed"] if mutant["change"] == "hunk"]
    assert hunk == "-    if xs is None:\n-        return 0\n"


@pytest.mark.parametrize(
    ("source", "tests", "findings", "warnings"),
    [
        (FIXED, tests_of("last([7]) == 7"), ["passes_before"], []),
        (WITH_NAME, tests_of("last([7]) == [7][LAST]", imports="LAST, last"), ["needs_new_interface"], []),
        (f"{OLD}\n\ndef two():\n    return 2\n", tests_of("two() == 2", imports="two"), [], ["needs_new_interface"]),
        (f"{OLD}\n\ndef two():\n    return 2\n", tests_of("callable(two)", imports="two"), ["needs_new_interface"], []),
        (f"__version__ = '2'\n{OLD}", tests_of("last([7]) == 7"), [], []),
        (OLD.replace("xs):", "xs: list) -> int:  # typed"), tests_of("last([7]) == 7"), [], []),
    ],
    ids=[
        "a useless test of a fix",
        "the same behind an import",
        "a new feature",
        "one never run",
        "a release",
        "only tests",
    ],
)
def test_a_change_fails_the_check_only_if_nothing_proves_it(source, tests, findings, warnings, tmp_path):
    summary = changed(tmp_path, {}, {SEQ: source, TESTS: tests}).audit_all(since="HEAD")
    assert [list(named(summary[rows]).values()) for rows in ("findings", "warnings")] == [findings, warnings]


def test_a_change_answers_for_the_tests_that_it_breaks_or_weakens_and_for_no_others(tmp_path):
    before = tests_of("last([1, 2]) == 1", "size([]) == 9", "size([1, 2]) == 2", "size('abc') + size('') == 3")
    after = tests_of("last([1, 2]) == 1", "size([]) == 9", "size([1, 2]) >= 1")
    summary = changed(tmp_path, {TESTS: before}, {SEQ: FIXED, TESTS: after}).audit_all(since="HEAD")
    assert named(summary["findings"]) == {"test_0": "disagreement", "test_2": "passes_before"}
    assert named(summary["warnings"]) == {"test_2": "loosened", "test_3": "deleted"}
    assert "test_1 did not pass here before the change either" in summary["notes"][0]


@pytest.mark.parametrize(
    "after",
    [
        {"tests/conftest.py": "import pytest\n\n@pytest.fixture(autouse=True)\ndef broken():\n    raise OSError\n"},
        {"tests/sizes.txt": "1 3"},
    ],
    ids=["a fixture", "data"],
)
def test_a_change_that_breaks_a_test_from_the_side_of_the_tests_fails_the_check(after, tmp_path):
    tests = """
        import pathlib, pytest
        from pkg.seq import size

        @pytest.mark.parametrize("n", pathlib.Path("tests/sizes.txt").read_text().split())
        def test_size(n):
            assert size([0]) == int(n)
        """
    summary = changed(tmp_path, {TESTS: tests, "tests/sizes.txt": "1"}, after).audit_all(since="HEAD", check=True)
    assert (summary["failed_checks"], summary["notes"]) == (["1 finding"], [])


def test_a_test_that_is_skipped_or_left_out_proves_nothing(tmp_path):
    skipped = "import pytest\n" + tests_of("last([1, 2]) == 2").replace("def test_0", "@pytest.mark.skip\ndef test_new")
    after = {SEQ: FIXED, "tests/test_new.py": skipped, "tests/conftest.py": "collect_ignore = ['test_seq.py']\n"}
    summary = changed(tmp_path, {TESTS: tests_of("last([1, 2]) == 1")}, after).audit_all(since="HEAD")
    assert (named(summary["findings"]), named(summary["warnings"])) == ({"test_new": "skipped"}, {"test_0": "skipped"})


def test_a_shipped_module_that_is_named_like_a_test_is_source(tmp_path):
    tests = "from pkg.test.client import last\n\ndef test_last():\n    assert last([1, 2]) == 2\n"
    before = {"pkg/test/__init__.py": "", "pkg/test/client.py": OLD}
    summary = changed(tmp_path, before, {"pkg/test/client.py": FIXED, TESTS: tests}).audit_all(since="HEAD")
    assert (summary["FAIL_TO_PASS"], summary["change"]["sources"]) == ([f"{TESTS}::test_last"], ["pkg/test/client.py"])
