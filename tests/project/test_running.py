"""Projects load as they do under pytest, and a fault of the set-up or of the sandbox is no finding."""

import os
import sys

import pytest

import keyvet
from tests.project.helpers import INSTALLED, MODULE, SLUG, SOUND, TESTS, Project, kinds

STALE = {f"{INSTALLED}/pkg/__init__.py": "", f"{INSTALLED}/pkg/slug.py": "def slugify(text):\n    return 'stale'\n"}


def test_configuration_fixtures_mocks_and_objects_work_with_the_projects_plugins(tmp_path):
    settings = """
        [pytest]
        addopts = -n 2 -x --strict-markers --junitxml=report.xml
        python_functions = check_* test_*
        markers = slow
        """
    conftest = "import pytest\n\n@pytest.fixture\ndef title():\n    return 'A b'\n"
    module = SLUG + "\n\nclass Slug(str):\n    def __eq__(self, other):\n        return self.lower() == other.lower()\n"
    tests = """
        from unittest import mock
        import pytest
        from pkg.slug import Slug, slugify

        def test_wrong_object():
            assert Slug("a") == Slug("b")

        @pytest.mark.slow
        def check_fixture(title, tmp_path):
            (tmp_path / slugify(title)).touch()
            assert (tmp_path / "a-b").exists()

        def test_mock():
            with mock.patch("pkg.slug.squeeze", return_value="x y") as squeeze:
                assert Slug(slugify("a")) == Slug("X-Y")
            squeeze.assert_called_once_with("a")
        """
    project = Project(tmp_path, {"pytest.ini": settings, "conftest.py": conftest, MODULE: module, TESTS: tests})
    before = set(tmp_path.rglob("*"))
    summary = project.audit(python=sys.executable)
    assert (summary["tests"]["passed"], kinds(summary)) == (2, [(6, "disagreement")])
    assert set(tmp_path.rglob("*")) == before


def test_an_installed_copy_lends_only_what_a_build_makes(tmp_path):
    tests = """
        import subprocess, sys
        from pkg.slug import slugify

        def test_here():
            assert slugify("A b") == "a-b"

        def test_in_another_python():
            script = "from pkg.slug import slugify; print(slugify('A b'))"
            assert subprocess.check_output([sys.executable, "-c", script], env={}) == b"a-b\\n"
        """
    built = {f"{INSTALLED}/pkg/_version.py": "NUMBER = 1", "src/pkg/__init__.py": "from ._version import NUMBER"}
    summary = Project(tmp_path, {TESTS: tests, f"{INSTALLED}/early.pth": "import pkg.slug"} | STALE | built).audit()
    assert (summary["tests"]["passed"], kinds(summary)) == (2, [])
    assert summary["notes"][0].startswith("the project has no pkg._version, so it came from")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            STALE | {"conftest.py": f"import sys\nsys.path.insert(0, {INSTALLED!r})"},
            "site-packages/pkg/slug.py in place",
        ),
        ({MODULE: "import absent\n" + SLUG}, "there is no module 'absent' in .* for src/pkg/slug.py:1"),
        ({MODULE: SLUG.replace("    slug =", "    import absent\n    slug =")}, "there is no module 'absent'"),
        ({MODULE: SLUG.replace(".words", ".wrods")}, "no module 'pkg.wrods' .*; mend the import"),
        ({"conftest.py": "import absent"}, "there is no module 'absent'"),
        ({TESTS: SOUND.replace("words()", "words(mocker)")}, "no plugin or conftest.py gives the fixture 'mocker'"),
        ({"pytest.ini": "[pytest]\naddopts = --absent"}, "(?s)pytest cannot start.*--absent"),
        ({TESTS: "from pkg.words import squeeze\ndef test_a():\n    assert squeeze('a')"}, "never import"),
        ({TESTS: "import pkg.slug"}, "finds no test to run"),
        ({MODULE: "def slugify(:"}, "src/pkg/slug.py:1: it does not parse"),
    ],
)
def test_a_fault_of_the_set_up_is_an_error(files, words, tmp_path):
    project = Project(tmp_path, {TESTS: SOUND} | files)
    before = project.read()
    with pytest.raises(keyvet.InputError, match=words):
        project.audit(write=True, trust_reference=True)
    assert project.read() == before


def test_a_test_that_the_sandbox_hinders_is_not_judged_even_if_the_code_hides_why(tmp_path, monkeypatch):
    module = """
        import os, socket

        def save(path):
            try:
                with open(path, "w"):
                    return True
            except OSError:
                return False

        def has_sockets():
            try:
                return not socket.socket().close()
            except OSError:
                return False

        def token(name):
            return os.getenv(name, "none")  # and gmtime is not a file's time
        """
    tests = """
        from pkg.slug import has_sockets, save, token

        def test_save():
            assert save("../saved.txt")

        def test_sockets():
            assert has_sockets()

        def test_set():
            assert token("SLUG_TOKEN") == "secret"

        def test_set_nowhere():
            assert token("SLUG_ABSENT") == "secret"

        def test_locked_folder(tmp_path):
            tmp_path.chmod(0o500)
            assert not save(tmp_path / "a")

        def test_locale():
            __import__("locale").setlocale(0, "xx_XX.absent")

        def test_copy(tmp_path):
            __import__("shutil").copy2(__file__, tmp_path)
            assert token("SLUG_ABSENT") == "secret"

        def test_program():
            __import__("subprocess").run(["absent-program"])

        def test_name():
            from pkg.slug import absent

        def test_link(tmp_path):
            (tmp_path / "a").hardlink_to(__file__)

        def test_locked_file(tmp_path):
            (tmp_path / "a").touch(0o400)
            (tmp_path / "a").write_text(token("SLUG_ABSENT"))
        """
    monkeypatch.setenv("SLUG_TOKEN", "secret")
    root = tmp_path / "our-packages"  # which are not installed ones
    summary = Project(root, {MODULE: module, TESTS: tests}).audit(trust_reference=True)
    reasons = [each["why"] for each in summary["unjudged"]]
    if is_root := os.geteuid() == 0:  # who could have written the locked file
        assert reasons.pop().startswith("the sandbox refused it: [Errno 13]")
    assert reasons.pop().startswith("the sandbox refused it")
    assert reasons == [
        f"the sandbox cannot write {tmp_path}/saved.txt",
        "the sandbox has no network",
        "keyvet does not pass on your variable SLUG_TOKEN; give --env SLUG_TOKEN",
        "the sandbox cannot make a file unreadable, or lock a folder",
        "it sets a locale that is not installed",
        "it runs absent-program, which is not installed",
    ]
    assert [line for line, _ in kinds(summary)] == [13, 24, 30, *([] if is_root else [37])]
    assert kinds(summary)[0] == (13, "wrong_value")
    assert not (tmp_path / "saved.txt").exists()


def test_a_pool_of_processes_works_and_its_failures_are_judged(tmp_path):
    tests = """
        import multiprocessing
        from pkg.slug import slugify

        def test_pool():
            with multiprocessing.get_context("fork").Pool(2) as pool:
                assert pool.map(slugify, ["A b", "C"]) == ["a-b", "c"]

        def test_shared_value():
            assert slugify("A") == multiprocessing.Value("u", "b").value
        """
    summary = Project(tmp_path, {TESTS: tests}).audit()
    if summary["isolation"] == "landlock":  # which cannot give a /dev/shm of its own
        assert (len(summary["unjudged"]), kinds(summary)) == (2, [])
    else:
        assert (summary["tests"]["passed"], summary["unjudged"], kinds(summary)) == (1, [], [(9, "disagreement")])


def test_a_test_that_hangs_or_ends_the_process_stops_no_other(tmp_path):
    tests = """
        import os
        from pkg.slug import slugify

        def test_exit():
            os._exit(0)

        def test_loop():
            while slugify("a"): pass

        def test_only_just_in_time():
            while os.environ["PYTHONHASHSEED"] != "0": pass
            assert slugify("A") == "a"
        """
    project = Project(tmp_path, {TESTS: tests})
    summary = project.audit(options=keyvet.Options(limits=keyvet.Limits(cpu_seconds=0.05)), trust_reference=True)
    assert [each["got"][0]["did"] for each in summary["findings"]] == ["ended the process"]
    assert (summary["tests"]["passed"], summary["diff"]) == (1, "")
    assert [each["why"] for each in summary["unjudged"]] == [
        "it ran out of time, so it is slow or never ends; --cpu-seconds raises its limit",
        "it passed on one run, and ran out of time on another",
    ]
