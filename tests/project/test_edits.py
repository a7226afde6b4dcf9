"""What `--write` may and may not do to a developer's tests."""

import ast
import os

import pytest

from keyvet import InputError
from keyvet._project.discovery.files import read_file, write_in_place
from tests.helpers import code
from tests.project.helpers import MODULE, OTHER_SLUG, SLUG, TESTS, Project, kinds

BOTH = [MODULE, "other.py"]
BUGGY = SLUG.replace('.rstrip("-")', "")
CATCHING = """
    from pkg.slug import slugify

    def test_cut():
        assert slugify("ab cd", 3) == "ab"
    """
FAULTY = code("""
    import pytest
    from pkg.slug import slugify

    def test_value():
        assert slugify("C++") == "cpp"  # as the manual has it
        assert slugify("a_b") == "a_b"

    def test_invented():
        with pytest.raises(ValueError):
            slugify("")

    def test_invalid():
        assert slugify(None) == ""

    @pytest.mark.parametrize("text, slug", [("A", "a"), ("B!", "b!"), (3, "3")])
    def test_table(text, slug):
        assert slugify(text) == slug
    """)


def names_in(text):
    return [node.name for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]


def test_one_reference_changes_nothing(tmp_path):
    project = Project(tmp_path, {TESTS: FAULTY, "other.py": "# A copy.\n" + SLUG.replace("slug =", "slug  =")})
    summary = project.audit(references=BOTH, write=True)
    assert kinds(summary) == [(line, "disagreement") for line in (5, 6, 9, 13, 17, 17)]
    assert [(each["expected"], each["got"][0]["did"]) for each in summary["findings"][1:4]] == [
        ("'a_b'", "gives 'a-b'"),
        ("it to raise ValueError", "returned ''"),
        ("''", "raised TypeError: text must be a string"),
    ]
    assert (project.read(), summary["written"], summary["references"]) == (FAULTY.encode(), False, [MODULE])


@pytest.mark.parametrize("given", [{"trust_reference": True}, {"references": BOTH}])
def test_with_trust_values_are_mended_and_the_rest_is_marked(given, tmp_path):
    project = Project(tmp_path, {TESTS: FAULTY, "other.py": OTHER_SLUG})
    remedies = [each["remedy"] for each in project.audit(write=True, **given)["findings"]]
    text = project.read().decode()
    assert remedies == ["rewrite", "rewrite", "mark", "mark", "rewrite", "mark"]
    assert '== "c"  # as the manual has it\n    assert slugify("a_b") == "a-b"\n' in text
    assert """xfail(reason="keyvet: the test expects it to raise ValueError; the code returned ''")\ndef""" in text
    assert '[("A", "a"), ("B!", "b"), pytest.param(3, "3", marks=pytest.mark.xfail(reason=' in text
    assert names_in(text) == names_in(FAULTY)
    assert project.passes_plainly()


@pytest.mark.parametrize(
    ("other", "kind"),
    [
        (OTHER_SLUG, "disputed"),
        (BUGGY.replace("    slug =", "    text = text.strip()\n    slug ="), "disagreement"),
    ],
    ids=["a right one", "an edited copy"],
)
def test_a_test_that_has_caught_a_bug_survives_a_second_reference(other, kind, tmp_path):
    project = Project(tmp_path, {TESTS: CATCHING, MODULE: BUGGY, "other.py": other})
    assert kinds(project.audit(references=BOTH, write=True)) == [(4, kind)]
    assert project.read() == code(CATCHING).encode()


def test_a_test_that_refuses_a_right_program_is_marked_but_not_for_an_old_revision(tmp_path):
    project = Project(tmp_path, {TESTS: CATCHING, MODULE: BUGGY, "other.py": BUGGY})
    project.git("init")
    project.git("add", MODULE)
    project.git("commit", "-m", "a bug")
    project.add({MODULE: SLUG})
    assert not project.audit(references=[MODULE, f"HEAD:{MODULE}"], write=True)["written"]
    assert kinds(project.audit(references=BOTH, write=True)) == [(4, "disputed")]
    assert b"""other.py gives 'ab-'", strict=False)\ndef test_cut""" in project.read()


def test_unittest_stays_unittest_and_its_bytes_stay_its_own(tmp_path):
    text = code("""
        # coding: latin-1
        import unittest
        from pkg.slug import slugify

        class Slugs(unittest.TestCase):
        \tdef test_value(self):
        \t\tself.assertEqual(slugify('café'), 'café')

        \tdef test_raises(self):
        \t\tself.assertRaises(ValueError, slugify, 'é')""").replace("\n", "\r\n")
    project = Project(tmp_path, {"real.py": text.encode("latin-1"), "tests/empty": ""})
    (tmp_path / TESTS).symlink_to("../real.py")
    (tmp_path / "real.py").chmod(0o750)
    project.audit(write=True, trust_reference=True)
    mark = "\t@unittest.expectedFailure  # keyvet: the test expects it to raise ValueError; the code returned ''\r\n"
    wanted = text.replace(", 'café')", ", 'caf')").replace("\tdef test_raises", mark + "\tdef test_raises")
    assert project.read("real.py") == wanted.encode("latin-1")
    assert ((tmp_path / TESTS).is_symlink(), (tmp_path / TESTS).stat().st_mode & 0o777) == (True, 0o750)


def test_a_value_that_another_test_needs_is_kept_and_its_user_marked(tmp_path):
    tests = """
        from pkg.slug import slugify

        WANTED = "a-b"

        def test_right():
            assert slugify("A b") == WANTED

        def test_wrong():
            assert slugify("A b c") == WANTED
        """
    project = Project(tmp_path, {TESTS: tests})
    [finding] = project.audit(write=True, trust_reference=True)["findings"]
    assert (finding["remedy"], b'WANTED = "a-b"\n' in project.read(), project.passes_plainly()) == ("mark", True, True)


def test_objects_floats_and_parts_of_a_value_are_rewritten_as_a_person_would(tmp_path):
    module = """
        import enum

        Size = enum.Enum("Size", "S L")

        def size(): return Size.S
        def tax(price): return price * 0.07
        def summary(): return {"count": 2, "names": ["a"]}
        """
    tests = code("""
        import pytest
        from pkg.slug import *

        def test_all():
            assert size() is Size.L
            assert tax(100) == 8
            assert tax(10) == pytest.approx(0.8)
            assert summary() == {
                "count": 1,  # so far
                "names": ["a"],
            }
        """)
    project = Project(tmp_path, {MODULE: module, TESTS: tests})
    project.audit(write=True, trust_reference=True)
    for old, new in ((".L", ".S"), ("tax(100) == 8", "abs(tax(100) - 7.0) <= 1e-08"), ("0.8", "0.7"), (": 1,", ": 2,")):
        tests = tests.replace(old, new)
    assert project.read().decode() == tests


def test_what_cannot_fail_is_reported_and_left_running(tmp_path):
    tests = """
        from unittest import mock
        from pkg.slug import slugify

        def test_true():
            assert slugify("a") or True

        def test_no_assert():
            slugify("a") == "b"

        def test_mock():
            with mock.patch("pkg.slug.squeeze", return_value="") as squeeze:
                slugify("a")
            squeeze.assert_called_once

        def test_is_deterministic():
            assert slugify("a") == slugify("a")
        """
    summary = Project(tmp_path, {TESTS: tests}).audit(trust_reference=True)
    assert (kinds(summary), summary["diff"]) == ([(5, "vacuous"), (8, "vacuous"), (13, "vacuous")], "")


def test_flaky_and_broken_tests_are_named_so(tmp_path):
    tests = """
        from pkg.slug import slugify

        def test_order():
            assert slugify(" ".join({"a", "b"})) == "a-b"

        def test_name():
            assert slugify(string.digits) == "0123456789"
        """
    project = Project(tmp_path, {TESTS: tests})
    assert kinds(project.audit(write=True, trust_reference=True)) == [(4, "flaky"), (7, "broken")]
    assert b"\nimport string\n" in project.read()
    assert project.passes_plainly()


def test_a_write_is_whole_or_none(tmp_path, monkeypatch):
    path = tmp_path / "test_a.py"
    path.write_bytes(b"\xef\xbb\xbfa = 1\n")
    file = read_file(path)
    write_in_place(file, "a = 2\n")
    with pytest.raises(InputError, match="it changed while keyvet ran"):
        write_in_place(file, "a = 3\n")

    def fill_the_disk(_descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        write_in_place(read_file(path), "a = 4\n")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"\xef\xbb\xbfa = 2\n", [path])
