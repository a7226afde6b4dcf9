"""`audit` on a whole project: every test is judged, and each mutant meets all the tests that can see it."""

import json
import os
import random
import subprocess
import sys
from datetime import date

import pytest

import keyvet
from keyvet._core.edits import apply
from keyvet._project.discovery.files import read_file
from keyvet._project.mutation.mutants import mutants_of
from keyvet._project.parsed import ParsedFile
from tests.helpers import cli, code
from tests.project.helpers import INSTALLED, MODULE, SOUND, TESTS, Project, kinds, missed, named

CALC = {
    "pyproject.toml": "",
    "calc/__init__.py": "",
    "calc/sums.py": "def add(a, b):\n    return a + b\n\n\ndef sub(a, b):\n    return a - b\n",
    "tests/test_a.py": "from calc.sums import add, sub\n\ndef test_add():\n    assert add(2, 3) == 5\n    sub(1, 1)\n",
    "tests/test_b.py": "from calc.sums import sub\n\ndef test_sub():\n    assert sub(5, 3) == 2\n",
}
# Each way in which a statement's work can reach a test that does not run it.
STATEFUL = {
    "pyproject.toml": "",
    "shop/__init__.py": "from .prices import RATE\n",
    "shop/prices.py": """
        from __future__ import annotations

        from functools import lru_cache

        RATE = 2
        BASE = 4
        STEPS = {"a": BASE + 1, "b": 9}
        _count = 0


        @lru_cache
        def square(n: Undefined):
            return n * n + 1


        def tick():
            global _count
            _count += 2


        def step(name="a"):
            return STEPS[name]


        def ticks():
            return _count


        def doubled(function):
            factor = 1 + 1

            def wrapper(n):
                return function(n) * factor

            return wrapper


        class Till:
            class Drawer:
                __coins = 5

                def count(self, extra=1):
                    return self.__coins + extra + len(super().__repr__()) * 0

            if RATE:

                @staticmethod
                def table():
                    return {"a": RATE + 3}
        """,
    "shop/lazy.py": "LIMIT = 7\n\n\ndef over(n):\n    return n > LIMIT\n",
    "tests/conftest.py": """
        import time
        import pytest
        from shop.prices import Till

        @pytest.fixture(scope="session")
        def table():
            start = time.process_time()
            while time.process_time() < start + 0.02: pass
            return Till.table()
        """,
    "tests/test_first.py": """
        from shop import prices

        @prices.doubled
        def same(n):
            return n

        def test_fills(table):
            prices.square(3)
            prices.tick()

        def test_ticks():
            assert prices.ticks() == 2

        def test_step():
            assert prices.step() == 5

        def test_doubles():
            assert same(3) == 6
        """,
    "tests/test_second.py": """
        from shop.prices import Till, square

        def test_reads(table):
            assert (square(3), table["a"]) == (10, 5)

        def test_drawer():
            assert Till.Drawer().count() == 6

        def test_imports_late():
            from shop.lazy import over
            assert over(8) and not over(2)
        """,
}


def test_each_mutant_meets_the_tests_of_every_file(tmp_path):
    project = Project(tmp_path, {"calc/unused.py": "def f(n):\n    return -n + 1\n"}, CALC)
    summary = project.audit_all(max_mutants=100)
    assert (summary["files"], summary["tests"]["passed"]) == (["tests/test_a.py", "tests/test_b.py"], 2)
    assert (missed(summary), summary["findings"], summary["file"]) == ({("calc/unused.py", 2)}, [], None)
    assert not any(mutant["is_reached"] for mutant in summary["mutants"]["missed"])
    assert missed(project.audit_all("tests/test_a.py", max_mutants=100)) == set()
    assert missed(project.audit_all("calc/sums.py", max_mutants=100)) == set()


def test_a_source_file_is_not_taken_for_tests_by_the_names_in_it(tmp_path):
    project = Project(tmp_path, {"calc/app.py": "def test_client():\n    return True\n"}, CALC)
    summary = project.audit_all("calc/app.py", max_mutants=100)
    assert (summary["tests"]["passed"], missed(summary)) == (2, {("calc/app.py", 2)})


def test_no_shortcut_changes_which_mutants_survive(tmp_path):
    project = Project(tmp_path, {}, STATEFUL)
    summary = project.audit_all(max_mutants=1000)
    survivors = {mutant["id"] for mutant in summary["mutants"]["missed"]}
    mutants = [
        each
        for name in ("shop/prices.py", "shop/lazy.py")
        for each in mutants_of(ParsedFile(read_file(tmp_path / name)), name)
    ]
    assert (summary["mutants"]["tried"], summary["mutants"]["undecided"]) == (len(mutants), 0)
    caught = [mutant for mutant in mutants if mutant.id not in survivors]
    assert 2 < len(survivors) < len(caught)
    for mutant in [*(each for each in mutants if each.id in survivors), *random.Random(0).sample(caught, 8)]:
        mutant.file.path.write_text(apply(mutant.file.text, [mutant.shown]))
        command = [sys.executable, "-B", "-m", "pytest", "-xq", "--assert=plain", "-p", "no:cacheprovider"]
        done = subprocess.run(
            command, cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, capture_output=True, timeout=60
        )
        mutant.file.path.write_text(mutant.file.text)
        assert (done.returncode == 0) == (mutant.id in survivors), (mutant.line, mutant.shown.new)


def test_tests_that_depend_on_order_or_on_the_date_are_warned_of(tmp_path):
    module = """
        import datetime, os, time

        SEEN = []

        def register(name):
            SEEN.append(name)
            return len(SEEN)

        def year():
            return datetime.datetime.now().year

        def age(path):
            return time.time() - os.path.getmtime(path)
        """
    tests = f"""
        import datetime
        from pkg.slug import age, register, year

        def test_first():
            assert register("a") == 1

        def test_second():
            assert register("b") == 2

        def test_this_year():
            assert year() == {date.today().year}

        def test_any_year():
            assert year() == datetime.date.today().year

        def test_two_clocks(tmp_path):
            assert abs(age(tmp_path)) < 600
        """
    summary = Project(tmp_path, {MODULE: module, TESTS: tests}).audit_all(check=True)
    assert named(summary["warnings"]) == {"test_second": "order_dependent", "test_this_year": "date_dependent"}
    assert (summary["findings"], summary["failed_checks"]) == ([], [])


def test_one_broken_file_or_missing_library_does_not_hide_the_others_and_fails_the_check(tmp_path):
    files = {
        "tests/test_c.py": "import absent\n",
        "tests/test_d.py": "def test_d(:\n",
        "tests/test_e.py": "from calc.sums import add\n\ndef test_e():\n    assert add(1, 1) == 3\n",
        "tests/test_f.py": "from calc import sums\nsums.add = None\n\ndef test_f():\n    assert sums.sub(1, 1) == 0\n",
        "tests/test_g.py": "import calc.sums\n\ndef test_g():\n    assert calc.sums.add(1, 1) == 2\n",
    }
    summary = Project(tmp_path, files, CALC).audit_all(check=True)
    found = [(each["file"], each["kind"]) for each in summary["findings"]]
    assert found == [
        ("tests/test_d.py", "broken"),
        ("tests/test_e.py", "disagreement"),
        ("tests/test_g.py", "order_dependent"),
    ]
    [unjudged] = summary["unjudged"]
    assert (unjudged["file"], "no module 'absent'" in unjudged["why"]) == ("tests/test_c.py", True)
    assert summary["failed_checks"] == ["3 findings", "1 failing test that could not be judged"]


def test_a_test_that_passes_under_plain_pytest_is_no_disagreement(tmp_path):
    tests = """
        import pytest
        from pkg.slug import slugify

        def test_needs_rewriting():
            with pytest.raises(AssertionError, match="assert 'a' == 'b'"):
                assert slugify("A") == "b"
        """
    summary = Project(tmp_path, {TESTS: tests}).audit_all(check=True)
    assert (summary["findings"], summary["failed_checks"], summary["tests"]["passed"]) == ([], [], 1)


def test_tests_that_write_in_the_project_get_a_copy_that_no_mutant_spoils(tmp_path):
    module = "def note(path, n):\n    with open(path, 'a') as file:\n        file.write(str(n + 1))\n    return n > 0\n"
    tests = """
        from pathlib import Path
        from pkg.slug import note

        def test_note():
            assert not Path("new.txt").exists()
            Path("new.txt").touch()
            note("log.txt", 1)
            assert Path("log.txt").read_text() == "02"
        """
    project = Project(tmp_path, {MODULE: module, TESTS: tests, "log.txt": b"0"})
    summary = project.audit_all(MODULE, max_mutants=100)
    assert (summary["tests"]["passed"], summary["unjudged"], summary["mutants"]["undecided"]) == (1, [], 0)
    assert missed(summary) == {(MODULE, 4)}
    assert (project.read("log.txt"), (tmp_path / "new.txt").exists()) == (b"0", False)


def test_a_variable_is_no_excuse_and_only_a_switch_is_ever_tried_unasked(tmp_path, monkeypatch):
    module = """
        import os

        def mode(name):
            return os.environ.get(name, "unset")

        def buggy():
            return mode("DEBUG") and 3
        """
    tests = """
        from pkg.slug import buggy, mode

        def test_bug():
            assert buggy() == 4

        def test_switch():
            assert mode("DEBUG") == "1"

        def test_secret():
            assert mode("TOKEN") == "what the user has"
        """
    monkeypatch.setenv("DEBUG", "1")
    monkeypatch.setenv("TOKEN", "hunter2")
    project = Project(tmp_path, {MODULE: module, TESTS: tests})
    summary = project.audit_all(check=True)
    assert (kinds(summary), len(summary["failed_checks"])) == ([(4, "disagreement")], 2)
    assert [each["why"].rpartition("; ")[2] for each in summary["unjudged"]] == ["give --env DEBUG", "give --env TOKEN"]
    assert "hunter2" not in json.dumps(summary)
    shown = json.dumps(project.audit_all(env=["TOKEN"]))
    assert ("hunter2" in shown, "gives '$TOKEN'" in shown) == (False, True)
    project.add(
        {"pyproject.toml": "[tool.keyvet]\nenv = {TOKEN = 'what the user has'}\npytest-args = '-k \"not bug\"'\n"}
    )
    summary = project.audit_all(check=True, env=["DEBUG"])
    assert (summary["tests"]["passed"], summary["failed_checks"]) == (2, [])


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("fail-under = 'high'", "fail-under"),
        ("max_mutant = 3", "its keys are env, "),
        ("env = ['A B=1']", "is no name"),
    ],
)
def test_a_bad_setting_is_named(table, words, tmp_path):
    with pytest.raises(keyvet.InputError, match=words):
        Project(tmp_path, {"pyproject.toml": f"[tool.keyvet]\n{table}\n", TESTS: SOUND}).audit_all()


def test_a_second_run_redoes_only_what_changed(tmp_path, monkeypatch):
    project = Project(tmp_path, {"tests/test_b.py": CALC["tests/test_b.py"].replace("== 2", "!= 99")}, CALC)
    monkeypatch.chdir(tmp_path)
    first, second = (keyvet.audit(python=".venv") for _ in range(2))
    assert (missed(first.summary), first.summary, second.processes) == ({("calc/sums.py", 6)}, second.summary, 0)
    script = "import keyvet; print(keyvet.audit(python='.venv').processes)"
    for seed in "12":
        assert (
            subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}) == b"0\n"
        )
    project.add({"README.md": "Words."})
    assert keyvet.audit(python=".venv").processes == 2 < first.processes
    project.add({"tests/test_b.py": CALC["tests/test_b.py"]})
    assert missed(keyvet.audit(python=".venv").summary) == set()
    project.add({"tests/test_a.py": CALC["tests/test_a.py"].replace("add(2, 3) == 5", "add(2, 0) == 2")})
    assert missed(keyvet.audit(python=".venv").summary) == {("calc/sums.py", 2)}
    assert keyvet.audit(python=".venv", cache=False).processes > 2


def test_a_stored_run_is_dropped_when_an_installed_module_changes(tmp_path):
    project = Project(tmp_path, {TESTS: "import rate\n" + SOUND + "    assert rate.RATE == 1\n"})
    for rate in (1, 2):
        project.add({f"{INSTALLED}/rate.py": f"RATE = {rate}"})
        assert project.audit()["tests"]["failed"] == rate - 1


def test_a_stored_catch_is_dropped_when_what_its_test_takes_from_another_file_changes(tmp_path):
    rows = "ROWS = [(5, 3, 2)]\n\ndef test_rows():\n    assert ROWS\n"
    tests = """
        from calc.sums import sub
        from test_rows import ROWS

        def test_sub():
            assert sub(*ROWS[0][:2]) == ROWS[0][2]
        """
    project = Project(tmp_path, {"tests/test_rows.py": rows, "tests/test_b.py": tests}, CALC)
    assert missed(project.audit_all(max_mutants=100)) == set()
    project.add({"tests/test_rows.py": rows.replace("5, 3, 2", "2, 0, 2")})
    assert missed(project.audit_all(max_mutants=100)) == {("calc/sums.py", 6)}


@pytest.mark.parametrize(
    "edit",
    [
        ("raise ValueError", "return 2"),
        ("class Refusal(Base):\n    pass", "class Refusal(Base):\n    def give(self):\n        return 2"),
    ],
)
def test_a_stored_catch_is_dropped_when_code_that_only_the_mutant_leads_to_changes(edit, tmp_path):
    module = code("""
        class Base:
            def give(self):
                return _fail()

        class Refusal(Base):
            pass

        def _fail():
            raise ValueError

        def _refuse():
            return Refusal().give()

        def sub(a, b):
            return a - b if b >= 0 else _refuse()
        """)
    project = Project(tmp_path, {"calc/sums.py": module, "tests/test_a.py": ""}, CALC)
    project.audit_all(max_mutants=100)
    project.add({"calc/sums.py": module.replace(*edit)})
    assert project.audit_all(max_mutants=100)["mutants"] == project.audit_all(max_mutants=100, cache=False)["mutants"]


def test_a_stored_catch_is_dropped_when_what_its_test_reads_without_running_it_changes(tmp_path):
    """Each function is caught through a value of its own, which is edited in a run of its own."""
    edits = {
        "tests/data/sample.py": ("{}", "int((HERE / 'data/sample.py').read_text())"),
        "tests/pages/page.md": ("{}", "int(next((HERE / 'pages').iterdir()).read_text())"),
        "calc/form.py": ("TEXT = '''a{}b'''", "form.TEXT.count('\\n') - 1"),
        "calc/hook.py": ("def hook(a={}): pass", "signature(hook.hook).parameters['a'].default"),
        "tests/test_a.py": ("import os\nos.environ['N'] = '{}'\ndef test_a(): assert os.sep", "int(os.getenv('N'))"),
    }

    def files_with(number):
        lines = "\n" * (number + 1)
        return {name: text.format(lines if "TEXT" in text else number) for name, (text, _) in edits.items()}

    tests = "import os, pathlib\nfrom inspect import signature\nfrom calc import form, hook, sums\n"
    tests += "HERE = pathlib.Path(__file__).parent\n"
    module = ""
    for at, (_, value) in enumerate(edits.values()):
        tests += f"def test_{at}(): assert sums.sub{at}(5, {value}) <= 5\n"
        module += f"def sub{at}(a, b):\n    return a - b\n"
    project = Project(tmp_path, {**files_with(3), "calc/sums.py": module, "tests/test_b.py": tests}, CALC)
    wanted = missed(project.audit_all(max_mutants=100, references=["calc/sums.py"]))
    for at, (name, text) in enumerate(files_with(0).items()):
        project.add({name: text})
        wanted.add(("calc/sums.py", 2 * at + 2))
        assert missed(project.audit_all(max_mutants=100, references=["calc/sums.py"])) == wanted, name


def test_a_library_that_is_edited_in_place_is_run_again(tmp_path):
    files = {
        f"{INSTALLED}/lib/__init__.py": "TWO = 2\n",
        f"{INSTALLED}/lib-1.dist-info/RECORD": "lib/__init__.py,,\n",
        "tests/test_b.py": "import lib\n" + CALC["tests/test_b.py"].replace("== 2", "== lib.TWO"),
    }
    project = Project(tmp_path, files, CALC)
    assert project.audit_all()["findings"] == []
    project.add({f"{INSTALLED}/lib/__init__.py": "TWO = 3\n"})
    assert named(project.audit_all()["findings"]) == {"test_sub": "disagreement"}


def test_a_mutant_meets_the_tests_that_read_what_it_leaves_behind(tmp_path):
    module = """
        OPEN = []

        class Account:
            total = 0

            def pay(self):
                self.total = 5

        def visit():
            OPEN.append(True)  # pragma: no mutate
            OPEN.pop()
        """
    tests = """
        import pytest
        from pkg import slug

        @pytest.fixture(scope="module")
        def account():
            return slug.Account()

        def test_pays(account):
            account.pay()

        def test_has_paid(account):
            assert account.total == 5

        def test_visits():
            slug.visit()

        def test_nothing_is_left_open():
            assert slug.OPEN == []
        """
    summary = Project(tmp_path, {MODULE: module, TESTS: tests}).audit_all(MODULE, max_mutants=100)
    assert missed(summary) == {(MODULE, 4)}


def test_mutants_that_need_the_whole_suite_get_only_a_share_of_the_run(tmp_path):
    files = {
        "calc/sums.py": CALC["calc/sums.py"] + "\n\nclass Form:\n    fields = dict(a=1, b=2, c=3)\n",
        "tests/test_c.py": "import pytest\n\n@pytest.mark.parametrize('n', range(80))\ndef test_n(n):\n    pass\n",
    }
    project = Project(tmp_path, files, CALC)
    whole = project.audit_all(max_mutants=1000)
    assert (whole["mutants"]["tried"], whole["notes"]) == (whole["mutants"]["possible"], [])
    part = project.audit_all(max_mutants=20)
    assert len(part["mutants"]["missed"]) == 2 < len(whole["mutants"]["missed"])
    assert part["mutants"]["caught"]["k"] == whole["mutants"]["caught"]["k"]
    assert "runs at import went untried" in part["notes"][0]


def test_a_test_that_is_slow_only_when_it_runs_first_does_not_catch_a_mutant_by_that(tmp_path):
    """Alone, it takes 0.2 s of its 0.25 s with no mutant, and 0.3 s with one."""
    tests = """
        import time
        from functools import cache
        from calc.sums import add

        def spin(seconds):
            end = time.process_time() + seconds
            while time.process_time() < end: pass

        load = cache(lambda: spin(0.2))

        def test_first():
            load()

        def test_add():
            load()
            spin(0.1 * (add(2, 3) != 5))
        """
    project = Project(tmp_path, {"tests/test_a.py": tests}, CALC)
    assert ("calc/sums.py", 2) in missed(project.audit_all(max_mutants=100))


def test_a_mutant_of_a_function_needs_no_second_import(tmp_path):
    """The module fails its second import in any one sandbox, so a mutant that needed one would be undecided."""
    mark = "os.path.join(sys.modules['_keyvet_.job'].WORK, __name__)"
    guard = f"import os, sys\nopen({mark}, 'x').close()  # pragma: no mutate\n"
    body = "class Sums(int):\n    def sub(self, b):\n        return super().real - b\n\n\n"
    body += "def sub(a, b):\n    return Sums(a).sub(b)\n"
    project = Project(tmp_path, {"calc/sums.py": guard + body, "tests/test_a.py": ""}, CALC)
    mutants = project.audit_all(max_mutants=100)["mutants"]
    assert (mutants["caught"]["k"], mutants["undecided"]) == (3, 0)


def test_a_threshold_fails_until_the_baseline_accepts_the_survivors(tmp_path):
    project = Project(tmp_path, {"tests/test_b.py": "", "tests/data.json": "[]"}, CALC)
    flags = ["audit", "tests", "--python", ".venv", "--fail-under", "90"]
    summary_file = tmp_path.parent / f"{tmp_path.name}.md"
    done = cli(
        *flags, "--github", "--out", "out", cwd=tmp_path, env=os.environ | {"GITHUB_STEP_SUMMARY": str(summary_file)}
    )
    assert (done.returncode, "which is under 90%" in done.stdout) == (1, True)
    assert "::warning file=calc/sums.py,line=6," in done.stdout
    assert summary_file.read_text().strip() == project.read("out/summary.md").decode().strip()
    assert "calc/sums.py" in json.loads(project.read("out/mutation-report.json"))["files"]
    assert cli(*flags, "--update-baseline", cwd=tmp_path).returncode == 0

    baseline = json.loads(project.read("keyvet-baseline.json"))
    baseline["accepted"][0]["why"] = "nobody minds"
    project.add(
        {"keyvet-baseline.json": json.dumps(baseline), "calc/sums.py": f"import os\n\n\n{CALC['calc/sums.py']}"}
    )
    summary = project.audit_all(max_mutants=100, update_baseline=True)
    assert (summary["mutants"]["accepted"], missed(summary)) == (2, set())
    assert json.loads(project.read("keyvet-baseline.json")) == baseline
    project.add({"tests/test_b.py": CALC["tests/test_b.py"]})
    project.audit_all(max_mutants=100, update_baseline=True)
    assert json.loads(project.read("keyvet-baseline.json")) == {"format_version": 1, "accepted": []}


@pytest.mark.parametrize(
    ("text", "words"), [("<<<<<<<", "not a baseline"), ('{"format_version": 2, "accepted": []}', "newer")]
)
def test_a_baseline_that_cannot_be_read_is_refused_and_kept(text, words, tmp_path):
    project = Project(tmp_path, {"keyvet-baseline.json": text.encode()}, CALC)
    with pytest.raises(keyvet.InputError, match=words):
        project.audit_all(max_mutants=100, update_baseline=True)
    assert project.read("keyvet-baseline.json") == text.encode()
