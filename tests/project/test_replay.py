"""The calls that are found by replaying a project's tests, and the cases that are made from them."""

from tests.helpers import code
from tests.project.helpers import MODULE, TESTS, Project

LEDGER = """
    import sqlite3


    class Ledger:
        def __init__(self, connection):
            self._connection = connection
            self.writes = 0

        def add(self, amount, verbose=False):
            self._connection.execute("insert into entries values (?)", [amount])
            self.writes += 1
            if verbose:
                print("added", amount)
            return self


    def connect():
        connection = sqlite3.connect(":memory:")
        connection.execute("create table entries (amount)")
        return connection
    """
LEDGER_TESTS = """
    import pytest

    from pkg.slug import Ledger, connect


    @pytest.fixture
    def connection():
        return connect()


    @pytest.mark.parametrize("amount", [5, 7])
    def test_add(connection, amount):
        ledger = Ledger(connection)
        ledger.add(amount, verbose=True)
        assert connection.execute("select amount from entries").fetchall() == [(amount,)]
    """


def calls_by_change(summary):
    """The call of each survivor, by the last line of its diff."""
    return {row["diff"].splitlines()[-1][1:].strip(): row["call"] for row in summary["mutants"]["missed"]}


def test_audit_shows_unchecked_state_in_the_tests_words_and_varies_a_flag(tmp_path):
    project = Project(tmp_path, {MODULE: LEDGER, TESTS: LEDGER_TESTS})
    summary = project.audit(max_mutants=100, budget=500)
    calls = calls_by_change(summary)
    state = calls["self.writes += 2"]
    assert state["call"].endswith(".writes")
    assert (state["code"], state["mutant"]) == ("gives 1", "gives 2")
    assert state["test"].startswith(f"{TESTS}::test_add[")
    assert "capsys.readouterr().out" in calls["if True:"]["call"]
    assert "verbose=True" not in calls["if True:"]["call"]
    assert not summary["diff"]


def test_harden_adds_the_missing_assertion_to_a_copy_of_the_tests_set_up(tmp_path):
    project = Project(tmp_path, {MODULE: LEDGER, TESTS: LEDGER_TESTS})
    project.harden(write=True, budget=500)
    old, _, added = project.read().decode().partition("# Added by keyvet")
    assert old.strip() == code(LEDGER_TESTS).strip()
    assert all(words in added for words in ("(connection", "ledger = Ledger(connection)", ".writes == 1", "capsys"))
    assert "parametrize" not in added
    assert project.passes_plainly()
    project.add({MODULE: LEDGER.replace("+= 1", "+= 2")})
    assert not project.passes_plainly()


def test_what_differs_from_run_to_run_or_is_private_is_never_shown(tmp_path):
    module = """
        import datetime, os, random, tempfile

        class Ticket:
            def __init__(self, folder):
                self.coin = random.getrandbits(1) + 10
                self.day = datetime.date.today().toordinal() + 10
                self.where = os.path.join(tempfile.mkdtemp(dir=folder), "ticket")
                self.address = id(self) + 10
                self.order = list({"a", "b", "c", "d", "e", "f"})[::-1]
                self._secret = 10
        """
    tests = "from pkg.slug import Ticket\n\ndef test_it(tmp_path):\n    ticket = Ticket(tmp_path)\n    assert ticket\n"
    summary = Project(tmp_path, {MODULE: module, TESTS: tests}).audit(max_mutants=100, budget=2000)
    missed = summary["mutants"]["missed"]
    assert all(row["was_searched"] for row in missed)
    shown = [row["call"]["call"].splitlines()[-1] for row in missed if row["call"]]
    steady = ("len(ticket.order)", "is None", "tmp_path.iterdir()))")
    assert [line for line in shown if not line.endswith(steady)] == []


def test_a_case_that_needs_a_classs_set_up_joins_that_class(tmp_path):
    tests = """
        import unittest

        from pkg.slug import Ledger, connect


        class Ledgers(unittest.TestCase):
            def setUp(self):
                self.ledger = Ledger(connect())

            def test_add(self):
                self.assertTrue(self.ledger.add(5))
        """
    project = Project(tmp_path, {MODULE: LEDGER, TESTS: tests})
    project.harden(write=True, budget=500)
    text = project.read().decode()
    assert "    # Added by keyvet" in text
    assert ".writes, 1)" in text
    assert project.passes_plainly()
