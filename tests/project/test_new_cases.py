"""The cases that `harden` offers for a file of tests in a project."""

import pytest

from keyvet._core.edits import apply, without_overlaps
from keyvet._project.edits.imports import import_edits
from keyvet._project.plan import plan_in_project
from tests.helpers import code
from tests.project.helpers import MODULE, SLUG, TESTS, Project, kinds

WEAK = "from pkg.slug import slugify\n\n\ndef test_words():\n    assert slugify('A b') == 'a-b'\n"


def test_new_cases_reach_an_option_and_a_guard_and_catch_a_wrong_program(tmp_path):
    typed = SLUG.replace("most=None", "most: int | None = None")
    project = Project(tmp_path, {MODULE: typed, TESTS: WEAK, "old.py": typed.replace('.strip("-")', "")})
    summary = project.harden(write=True, wrong="old.py", budget=300)
    text = project.read().decode()
    assert summary["mutants"]["caught_by_new_cases"] > 0
    assert WEAK.partition("\n\n")[2] in text
    assert text.startswith("import pytest\n\nfrom pkg.slug import slugify\n")
    assert "most=" in text
    assert "with pytest.raises(TypeError):" in text
    assert project.passes_plainly()
    project.add({MODULE: project.read("old.py")})
    assert not project.passes_plainly()


def test_an_object_gets_cases_in_the_files_style_and_none_that_touch_the_world(tmp_path):
    module = """
        import os, time

        class Stack:
            def __init__(self):
                self._items = []

            def push(self, item: int):
                self._items.append(item)

            def top(self):
                return self._items[-1] if self._items else 0

        def wipe(name: str):
            return os.remove(name)

        def hour():
            return int(time.time() // 3600)
        """
    tests = code("""
        import unittest
        from pkg import slug

        class Stacks(unittest.TestCase):
            def test_empty(self):
                self.assertEqual(slug.Stack().top(), 0)

        if __name__ == "__main__":
            unittest.main()
        """)
    project = Project(tmp_path, {MODULE: module, TESTS: tests})
    project.harden(write=True, budget=200)
    added, _, rest = project.read().decode().partition("# Added by keyvet")[2].partition("# End of what keyvet added")
    assert all(words in added for words in ("stack = slug.Stack()", "stack.push(", "self.assertEqual(stack.top(), "))
    assert not any(words in added for words in ("wipe", "hour", "pytest"))
    assert rest.endswith("unittest.main()\n")
    assert project.passes_plainly()


def test_no_case_is_offered_while_test_and_code_disagree(tmp_path):
    project = Project(tmp_path, {TESTS: WEAK, MODULE: SLUG.replace(".lower()", "")})
    summary = project.harden(write=True)
    assert (kinds(summary), project.read()) == ([(5, "disagreement")], WEAK.encode())
    assert summary["notes"] == ["no case is offered while test and code disagree, since it could come to expect a bug"]


def test_no_call_is_guessed_for_a_parameter_of_unknown_type_and_the_note_says_why(tmp_path):
    module = "def twice(number):\n    return 2 * number\n\n\ndef describe(thing):\n    return [thing, 1]\n"
    tests = "from pkg.slug import twice\n\n\ndef test_twice():\n    assert twice(7) == 14\n"
    summary = Project(tmp_path, {MODULE: module, TESTS: tests}).harden(budget=200)
    assert not summary["diff"]
    assert "on lines that no test runs" in summary["notes"][0]


def test_one_file_gets_cases_for_two_modules_in_one_block(tmp_path):
    files = {
        MODULE: "def double(n):\n    return 2 * n\n\n\ndef add_one(n: int):\n    return n + 1\n",
        "src/pkg/words.py": "def first(text):\n    return text[0]\n\n\ndef last(text):\n    return text[-1]\n",
        TESTS: """
            from pkg.slug import double
            from pkg.words import first


            def test_both():
                assert (double(4), first("abc")) == (8, "a")
            """,
    }
    project = Project(tmp_path, files)
    project.harden(".", references=(), write=True, budget=200)
    text = project.read().decode()
    assert text.startswith("from pkg.slug import add_one, double\nfrom pkg.words import first, last\n")
    assert text.count("# Added by keyvet") == 1
    assert project.passes_plainly()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import os\n\nfrom pkg.b import f\n", "import os\nimport re\n\nimport pytest\n\n{a}from pkg.b import G, f\n"),
        (
            "import sys\n\nimport yaml\n\nfrom pkg.b import (\n    f,  # why\n)\n",
            "import re\nimport sys\n\nimport pytest\nimport yaml\n\n{a}from pkg.b import (\n    G,\n    f,  # why\n)\n",
        ),
        ('"""Doc."""\n', '"""Doc."""\n\nimport re\n\nimport pytest\n\n{a}from pkg.b import G\n'),
    ],
)
def test_imports_go_where_isort_puts_them(before, after):
    rest = "\n\ndef test_it():\n    assert f()\n"
    edits = import_edits(plan_in_project(before + rest, {"pkg"}), ["pytest", "re"], {"pkg.a": ["h"], "pkg.b": ["G"]})
    assert apply(before + rest, without_overlaps(edits)) == after.format(a="from pkg.a import h\n") + rest


def test_a_result_that_depends_on_earlier_calls_is_no_call(tmp_path):
    module = """
        import itertools

        _numbers = itertools.count()

        def ticket(size: int):
            return next(_numbers) if size >= 0 else 0

        def name():
            return "desk"
        """
    tests = "from pkg.slug import name\n\n\ndef test_name():\n    assert name() == 'desk'\n"
    summary = Project(tmp_path, {MODULE: module, TESTS: tests}).audit(max_mutants=100, budget=100)
    calls = [row["call"] for row in summary["mutants"]["missed"] if row["call"]]
    assert summary["mutants"]["missed"]
    assert [call for call in calls if not call["call"].startswith("ticket(-")] == []
