"""`--since` on changes that no test can simply fail before: moved code, new modules and refactorings."""

import pytest

import keyvet
from keyvet._project.change.moves import Moves
from keyvet._project.change.old_code import with_old_code
from keyvet._project.change.refactoring import is_only_rearranged
from keyvet._project.discovery.layout import ProjectLayout
from keyvet._project.parsed import ParsedFiles
from tests.project.helpers import INSTALLED, missed
from tests.project.test_changes import FIXED, OLD, SEQ, TESTS, changed, tests_of

MOVED = "pkg/lists.py"
FEE = """
def fee(weight, is_express=False):
    if weight <= 0:
        raise ValueError(weight)
    cost = 5 if weight < 10 else 5 + 2 * (weight - 10)
    if is_express:
        cost *= 3
    return cost


def unit():
    return "kg"
"""
GOOD_FEES = ("fee(1) == fee(9) == 5", "fee(11) == 7", "fee(12, True) == 27", "unit() == 'kg'")


def of_module(name, *checks, imports="last, size"):
    return tests_of(*checks, imports=imports).replace("pkg.seq", f"pkg.{name}")


def reasons(summary):
    return [(each["kind"], each["why"]) for each in summary["findings"]]


@pytest.mark.parametrize(
    "tests",
    [
        of_module("lists", "last([7]) == 7", "size([1]) == 1"),
        "from unittest import mock\n\ndef test_0():\n    with mock.patch('pkg.lists.size'):\n"
        "        from pkg.lists import last\n    assert last([7]) == 7\n",
    ],
    ids=["imported", "patched"],
)
def test_useless_tests_of_a_fix_fail_though_its_module_has_moved(tests, tmp_path):
    project = changed(tmp_path, {}, {MOVED: FIXED, TESTS: tests})
    (tmp_path / SEQ).unlink()
    kind, why = reasons(project.audit_all(since="HEAD"))[0]
    assert kind == "needs_new_interface" and "no test shows the change to last" in why


def test_a_good_test_proves_a_fix_whose_module_has_moved(tmp_path):
    project = changed(tmp_path, {}, {MOVED: FIXED, TESTS: of_module("lists", "last([1, 2, 3]) == 3")})
    (tmp_path / SEQ).unlink()
    summary = project.audit_all(since="HEAD", wrong="HEAD", max_mutants=100, budget=0)
    assert (reasons(summary), summary["change"]["tests"][0]["how"]) == ([], "assertion")
    # `size` has only moved, so it has no mutant to miss.
    assert summary["mutants"]["tried"] and missed(summary) == set()


@pytest.mark.parametrize(("checks", "is_proved"), [(GOOD_FEES, True), (("unit() == 'kg'", "fee(1) > 0"), False)])
def test_the_tests_of_a_new_module_must_catch_enough_of_its_mutants(checks, is_proved, tmp_path):
    after = {"pkg/fees.py": FEE, TESTS: of_module("fees", *checks, imports="fee, unit")}
    found = reasons(changed(tmp_path, {}, after).audit_all(since="HEAD"))
    assert ["and must catch" in why for _, why in found] == ([] if is_proved else [True, True])


def test_an_installed_copy_does_not_stand_in_for_a_package_that_the_old_source_lacks(tmp_path):
    tests = "from fees import unit\n\ndef test_unit():\n    assert unit() == 'kg'\n"
    module = FEE[FEE.index("def unit") :]
    after = {"fees/__init__.py": module, f"{INSTALLED}/fees/__init__.py": module, TESTS: tests}
    summary = changed(tmp_path, {}, after).audit_all(since="HEAD")
    assert (reasons(summary), summary["change"]["tests"][0]["how"]) == ([], "import")


def test_a_proof_that_a_new_module_is_wired_in_does_not_prove_the_module(tmp_path):
    source = "from .fees import fee\n" + OLD.replace("len(xs)", "len(xs) + fee(1)")
    after = {"pkg/fees.py": FEE, SEQ: source, TESTS: tests_of("size([]) > 0")}
    [finding] = changed(tmp_path, {}, after).audit_all(since="HEAD")["findings"]
    assert (finding["file"], finding["kind"]) == ("pkg/fees.py", "unproved")


@pytest.mark.parametrize(("items", "kinds"), [("[1, 2, 7]", []), ("[7]", ["unproved"])])
def test_a_doctest_is_judged_on_the_old_code(items, kinds, tmp_path):
    source = FIXED.replace("last(xs):\n", f'last(xs):\n    """\n    >>> last({items})\n    7\n    """\n')
    summary = changed(tmp_path, {}, {SEQ: source}).audit_all(since="HEAD", pytest_args=["--doctest-modules"])
    assert [kind for kind, _ in reasons(summary)] == kinds


def test_a_change_to_the_source_alone_answers_for_a_doctest_and_a_new_row_that_fail(tmp_path):
    source = "ROWS = [0]\n" + OLD.replace("last(xs):\n", 'last(xs):\n    """\n    >>> last([1, 2])\n    1\n    """\n')
    tests = """
        import pytest
        from pkg.seq import ROWS, size

        @pytest.mark.parametrize("n", ROWS)
        def test_size(n):
            assert size([]) == n
        """
    after = {SEQ: source.replace("xs[0]", "xs[1]").replace("= [0]", "= [0, 1]")}
    project = changed(tmp_path, {SEQ: source, TESTS: tests}, after)
    summary = project.audit_all(since="HEAD", pytest_args=["--doctest-modules"])
    assert [(each["file"], each["kind"]) for each in summary["findings"]] == [
        (SEQ, "disagreement"),
        (TESTS, "disagreement"),
    ]


def test_a_refactoring_fails_the_check_until_it_is_given_as_one(tmp_path):
    project = changed(tmp_path, {}, {SEQ: OLD.replace("xs[0]", "next(iter(xs))"), TESTS: tests_of("last([1, 2]) == 1")})
    [(_, why)] = reasons(project.audit_all(since="HEAD"))
    assert "if it is a fix, add a test" in why and "give --refactoring" in why
    assert project.audit_all(since="HEAD", refactoring=True, strict=True)["failed_checks"] == []
    with pytest.raises(keyvet.InputError, match="goes with --since"):
        project.audit_all(refactoring=True)


def test_a_change_that_only_moves_code_needs_no_proof(tmp_path):
    after = {SEQ: "from .lists import last, size\n", MOVED: OLD, TESTS: tests_of("last([1, 2]) == 1")}
    summary = changed(tmp_path, {}, after).audit_all(since="HEAD", strict=True)
    assert (summary["failed_checks"], summary["notes"]) == (
        [],
        ["the change only moves or renames code, so it needs no proof"],
    )


def moves_between(root, old, new):
    """The moves from some modules of a package to others, each given as its text by its name."""
    (root / "pkg").mkdir()
    for name, text in new.items():
        (root / f"pkg/{name}.py").write_text(text)
    replacements = {root / f"pkg/{name}.py": old[name].encode() if name in old else None for name in old | new}
    layout = ProjectLayout(root, root, [root], frozenset({"pkg"}), None)
    return Moves(replacements, ParsedFiles({}, layout.packages), layout), list(replacements)


USER = "def f(x):\n    y = g(x)\n    return y\n"
HELPER = "def g(x):\n    return floor(x)\n"
FLOOR = "from math import floor\n"


@pytest.mark.parametrize(
    ("new", "is_same"),
    [
        ({"a": f"from .b import g\n{USER}", "b": FLOOR + HELPER}, True),
        ({"b": FLOOR + HELPER + USER}, True),
        ({"a": (FLOOR + USER + HELPER).replace("g(", "whole(").replace("y", "result")}, True),
        ({"a": f"from .b import g\n{USER}", "b": f"from math import ceil as floor\n{HELPER}"}, False),
        ({"a": f"from .other import g\n{USER}", "b": FLOOR + HELPER}, False),
        ({"a": FLOOR + USER.replace("return y", "return x") + HELPER}, False),
        ({"a": FLOOR + USER.replace("x", "value") + HELPER}, False),
        ({"a": FLOOR + USER.replace("def f", "def on_start") + HELPER}, False),
        ({"a": f"from . import signals\n{FLOOR}{USER}{HELPER}"}, False),
    ],
)
def test_only_moves_and_new_names_are_seen_to_change_nothing(new, is_same, tmp_path):
    assert is_only_rearranged(*moves_between(tmp_path, {"a": FLOOR + USER + HELPER}, new)) == is_same


def test_statements_in_another_order_are_no_mere_move(tmp_path):
    assert not is_only_rearranged(
        *moves_between(tmp_path, {"a": "print(1)\nprint(2)\n"}, {"b": "print(2)\nprint(1)\n"})
    )


@pytest.mark.parametrize(
    ("old", "new", "call"),
    [
        ("N = 1\ndef f():\n    return N\n", "N = 2\ndef f():\n    return N\n", "f()"),
        ("def f():\n    return len('pkg.a') - 4\n", "def f():\n    return len('pkg.lists')\n", "f() - 4"),
        ("def f(x=1):\n    return x\n", "def f(x=2, y=0):\n    return x + y\n", "f(y=5)"),
        (f"{FLOOR}def f(x):\n    return floor(x)\n", "def f(x):\n    return round(x)\n", "f(1.9)"),
        ("def f(xs):\n    return sorted(xs)[0]\n", "def most(xs):\n    return sorted(xs)[-1]\n", "most([1, 2])"),
        ("_T = {}\ndef f():\n    return _T.get(0)\n", "T = {}\nT[0] = 1\ndef f():\n    return T[0] + 1\n", "f()"),
        (
            "class A:\n    def f(self):\n        return self._g()\n    def _g(self):\n        return 1\n",
            "class A:\n    def f(self):\n        return 2\n",
            "A().f()",
        ),
    ],
    ids=["a constant", "its own name", "a default", "an import", "a new name", "a renamed table", "a lost method"],
)
def test_the_old_code_runs_under_todays_names(old, new, call, tmp_path):
    moves, _ = moves_between(tmp_path, {"a": old}, {"lists": new})
    names = {}
    exec(with_old_code(moves)[tmp_path / MOVED], names)
    assert eval(call, names) == 1
