"""The mutants of a project's module: every shortcut must give the result that a fresh Python gives."""

import subprocess
import sys
from pathlib import Path

import pytest

from keyvet._core.edits import apply
from keyvet._languages.python.suites.source import Source
from keyvet._project.discovery.files import decode_file
from keyvet._project.mutation import mutants
from keyvet._project.mutation.rebinding import RebindingFinder
from keyvet._project.parsed import ParsedFile
from keyvet._project.summary import changed_lines
from tests.helpers import code
from tests.project.helpers import Project

SHOP = code("""
    RATE = 2
    LIMIT = 9
    TABLE = [n * RATE for n in range(3)]
    _seen = {}


    def price(count, extra=1, *, off=0):
        return min(count + extra - off, LIMIT)


    def square(n):
        if n not in _seen:
            _seen[n] = n * n
        return _seen[n]


    def countdown(n):
        while n:
            n -= 1
        return "done"


    def unused(n):
        return n > 4
""")
SHOP_TESTS = code("""
    import shop


    def test_price():
        assert shop.price(3) == 4


    def test_fills_the_cache():
        shop.square(3)


    def test_reads_the_cache():
        assert shop.square(3) == 9


    def test_table():
        assert shop.TABLE[1] == 2


    def test_countdown():
        assert shop.countdown(2) == "done"
""")
FRESH = """
import signal, sys, types
signal.setitimer(signal.ITIMER_PROF, 0.2)
exec(sys.argv[1], vars(sys.modules.setdefault("shop", types.ModuleType("shop"))))
exec(sys.argv[2], names := {})
[test() for name, test in names.items() if name.startswith("test_")]
"""


def mutants_of(text):
    return mutants.mutants_of(ParsedFile(decode_file("a.py", Path("a.py"), text.encode())), "a.py")


def mutants_in(root, module, tests):
    project = Project(root, {"shop.py": module, "test_shop.py": tests, "pytest.ini": ""}, base={})
    return project.audit("test_shop.py", references="shop.py", max_mutants=1000)["mutants"]


def passes_afresh(module):
    command = [sys.executable, "-I", "-S", "-c", FRESH, module, SHOP_TESTS]
    return subprocess.run(command, capture_output=True, timeout=30, check=False).returncode == 0


def test_the_missed_mutants_are_those_that_pass_in_a_fresh_python(tmp_path):
    found, source, mutants = mutants_in(tmp_path, SHOP, SHOP_TESTS), Source(SHOP), mutants_of(SHOP)
    passing = [each for each in mutants if passes_afresh(apply(SHOP, [each.edit]))]
    assert [each["diff"] for each in found["missed"]] == ["".join(changed_lines(source, m.shown)) for m in passing]
    assert (found["caught"]["k"], found["undecided"]) == (len(mutants) - len(passing), 0)
    assert 10 < len(passing) < len(mutants) - 10
    assert {each["line"] for each in found["missed"] if not each["is_reached"]} == {24}


def test_a_mutant_reaches_a_process_that_a_test_starts(tmp_path):
    tests = """
        import subprocess, sys

        def test_in_a_child():
            assert subprocess.check_output([sys.executable, "-c", "import shop; print(shop.twice(3))"]) == b"6\\n"
    """
    found = mutants_in(tmp_path, "def twice(n):\n    return n + n\n", tests)
    assert (found["missed"], found["undecided"]) == ([], 0)
    assert found["caught"]["k"] >= 2


def test_a_test_that_fails_anyway_or_needs_another_catches_nothing(tmp_path):
    tests = """
        from shop import is_big

        order = []

        def test_first():
            order.append(1)

        def test_second():
            is_big(9)
            assert order

        def test_wrong():
            assert is_big(9) == "no"
    """
    found = mutants_in(tmp_path, "def is_big(n):\n    return n > 4\n", tests)
    assert found["caught"]["k"] == 0 < len(found["missed"])


@pytest.mark.parametrize(
    ("module", "is_rebound"),
    [
        ("A = 5\ndef f():\n    return A", True),
        ("import re\nA = re.compile('a+')\ndef f():\n    return A", True),
        ("class C:\n    def f(self, a=5): ...", True),
        ("A = 5\nA = A", False),
        ("A = 5\nB = [A]\ndef f():\n    return A", False),
        ("A = 5\ndef f():\n    return globals()['A']", False),
        ("def g(): ...\nA = g(5)", False),
        ("@wrap\ndef f(a=5): ...", False),
        ("def f(a=5): ...\nf = wrap(f)", False),
    ],
)
def test_only_a_value_that_nothing_has_copied_is_changed_in_place(module, is_rebound):
    changed = [mutant for mutant in mutants_of(module) if mutant.edit.reason != "result"]
    assert {RebindingFinder(each.file).for_edit(each.edit) is not None for each in changed} == {is_rebound}


@pytest.mark.parametrize(
    "body",
    [
        "return n + 1  # pragma: no mutate",
        "return max(  # pragma: no mutate\n        n, 1)",
        "if n > 1:  # pragma: no cover, no mutate block\n        n -= 1",
        "# pragma: no mutate start\n    n += 1\n    n *= 2\n    # pragma: no mutate end",
        "if sys.version_info >= (3, 12):\n        pass",
        "if n:\n        logger.debug('took %d', n + 1)",
        "parser = Option(help='How many', encoding='utf-8')",
        "raise NotImplementedError",
    ],
)
def test_what_is_exempt_or_noise_has_no_mutant_and_the_rest_still_has(body):
    mutants = mutants_of(f"@app.route('/a', strict=True)\ndef f(n):\n    {body}\n\n\nLIMIT = 3\n")
    assert [mutant.shown.new for mutant in mutants] == ["2", "4"]


def test_a_table_or_a_word_gets_few_mutants():
    words = [f"WORD{number}" for number in range(100)]
    assert len(mutants_of(f"KEYWORDS = {words}\nKIND = 'DEFAULT'\n")) == 11


def test_a_branch_that_the_import_skips_is_unreached(tmp_path):
    module = "numpy = None\nif numpy:\n    SIZE = 8\nelse:\n    SIZE = 4\n"
    found = mutants_in(tmp_path, module, "import shop\n\ndef test_size():\n    assert shop.SIZE > 0\n")
    assert {each["line"]: each["is_reached"] for each in found["missed"]} == {2: True, 3: False, 5: True}


def test_a_mutant_keeps_its_id_when_its_statement_moves():
    function = "def f(n):\n    return n + n + n\n"
    before, after = ({each.id for each in mutants_of(text)} for text in (function, f"A = 1\n\n\n{function}"))
    assert len(before) == len(mutants_of(function)) > 2
    assert before < after


def test_what_only_describes_or_logs_has_no_mutant():
    module = """
        __all__ = ["a", "b"]
        Kind = Literal["a", "b"]
        def f():
            logger.info("took %d", 5)
        if __name__ == "__main__":
            f(1 + 2)
    """
    assert mutants_of(code(module)) == []
