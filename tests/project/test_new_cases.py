"""The cases that `harden` offers for a file of tests in a project."""

from tests.helpers import code
from tests.project.helpers import MODULE, SLUG, TESTS, Project, kinds

WEAK = "from pkg.slug import slugify\n\n\ndef test_words():\n    assert slugify('A b') == 'a-b'\n"


def test_new_cases_reach_an_option_and_a_guard_and_catch_a_wrong_program(tmp_path):
    project = Project(tmp_path, {TESTS: WEAK, "old.py": SLUG.replace('.strip("-")', "")})
    summary = project.harden(write=True, wrong="old.py", budget=300)
    text = project.read().decode()
    assert summary["mutants"]["caught_by_new_cases"] > 0
    assert WEAK.partition("\n\n")[2] in text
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

            def push(self, item):
                self._items.append(item)

            def top(self):
                return self._items[-1] if self._items else 0

        def wipe(name):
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
