"""The calls that are found by replaying a project's tests, and the cases that are made from them."""

import pytest

from keyvet._project.new_cases.names import names_of_replay, outcome_of
from keyvet._project.new_cases.replay import shares_of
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
        import datetime, os, random, tempfile, uuid

        class Ticket:
            def __init__(self, folder):
                self.coin = random.getrandbits(1) + 10
                self.side = uuid.uuid4().int % 2 + 10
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


SHOP = """
    import warnings


    def export(rows, path, header=False, limit: int | None = None):
        if header:
            if limit is not None:
                rows = rows[:limit]
        with open(path, "w") as file:
            file.write(",".join(rows))


    def record(connection, name):
        connection.execute("insert into sales values (?)", [name])


    def notify(mailer, name):
        mailer.send(name, urgent=True)


    def parse(text, is_old=False):
        if is_old:
            warnings.warn("it is deprecated")
            text = text.lower()
        if text == "bad":
            raise ValueError("a bad text")
        return len(text)
    """
SHOP_TESTS = """
    import sqlite3
    from unittest.mock import Mock

    import pytest

    from pkg.slug import export, notify, parse, record


    def test_export(tmp_path):
        path = str(tmp_path / "out.csv")
        export(["a", "b", "c", "d"], path, header=True)


    def test_record():
        connection = sqlite3.connect(":memory:")
        connection.execute("create table sales (name)")
        for name in ["tea", "jam"]:
            record(connection, name)
        connection.close()


    def test_notify():
        mailer = Mock()
        if mailer:
            notify(mailer, "ann")


    def test_parse():
        assert parse("new") == 3
        pytest.raises(ValueError, parse, "bad")
    """


def test_calls_show_files_tables_mocks_and_warnings_and_add_options(tmp_path):
    summary = Project(tmp_path, {MODULE: SHOP, TESTS: SHOP_TESTS}).audit(max_mutants=100, budget=1000)
    shown = {
        " ".join(row["diff"].split()): " | ".join(row["call"][key] for key in ("call", "code", "mutant"))
        for row in summary["mutants"]["missed"]
        if row["call"]
    }

    def call_for(old, new):
        return next(call for diff, call in shown.items() if old in diff and diff.endswith(new))

    assert "select * from sales').fetchall() | gives [('tea',)] | gives []" in call_for("insert into", "pass")
    assert "call_args.kwargs | gives {'urgent': True} | gives {'urgent': False}" in call_for("send", "urgent=False)")
    assert "recwarn] | gives [] | gives ['it is deprecated']" in call_for("if is_old", "if True:")
    assert all(words in call_for("rows[:limit]", "pass") for words in ("limit=3", "gives 'a,b,c' | gives 'a,b,c,d'"))


def test_a_rounds_time_goes_first_to_the_searches_that_have_had_the_least():
    assert shares_of(9, [(0, 1), (0, 2)]) == [4, 5]
    assert shares_of(4, [(5, 2), (0, 2), (1, 2)]) == [0, 2, 2]
    assert shares_of(1, [(0, 3), (0, 2)]) == [0, 2]


@pytest.mark.parametrize(
    ("expression", "value", "is_fragment", "name"),
    [
        ("ledger.writes", 1, False, "test_add_with_verbose_writes_is_1"),
        ("capsys.readouterr().out", "The sum is added\n", False, "test_add_with_verbose_prints_sum_added"),
        ("capsys.readouterr().out", "", False, "test_add_with_verbose_prints_nothing"),
        ("result is ledger", True, False, "test_add_with_verbose_returns_itself"),
        ("ledger.page", "<b>Total due</b>", True, "test_add_with_verbose_page_has_total_due"),
    ],
)
def test_a_case_is_named_after_what_it_calls_and_checks(expression, value, is_fragment, name):
    outcome = outcome_of(expression, value, is_fragment)
    assert next(names_of_replay("test_books", "add", "with verbose", outcome, [])) == name
