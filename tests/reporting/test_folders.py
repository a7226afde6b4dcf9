"""A command uses an output folder only if all that is in it is its own, so nothing of the user's is lost."""

import itertools
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import keyvet
from keyvet import InputError
from tests.helpers import DOUBLE, cli, code, write_rows
from tests.ladders.test_loop import Scripted, ladder
from tests.studies.helpers import STUDY

TASK = {
    "task_id": 1,
    "prompt": "def f(x):\n    'Twice.'\n",
    "canonical_solution": DOUBLE[0],
    "test": "assert f(1) == 2",
}
PROGRAMS = [{"task_id": 1, "solution": DOUBLE[1]}]
QUICK = keyvet.Options(jobs=1, isolation="landlock")
MANIFEST = ".keyvet.json"


def audit(out, tasks=(TASK,), **more):
    return keyvet.audit(tasks, out=out, options=QUICK, **more)


def grade(out, options=QUICK):
    return keyvet.grade([TASK], programs=PROGRAMS, out=out, options=options)


def loop(out, prompt="A number."):
    return keyvet.loop(ladder(), proposer=Scripted("12"), prompt=prompt, out=out, isolation="landlock")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(run, out, message):
    before = contents(out)
    with pytest.raises(InputError, match=f"{message}.*choose another --out"):
        run(out)
    assert contents(out) == before


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    given = tmp_path_factory.mktemp("given")
    (given / "prompt.txt").write_text("Test sign.")
    (given / "sign.py").write_text("def sign(x): return (x > 0) - (x < 0)")
    (given / "study.toml").write_text(code(STUDY))
    (given / "test_sign.py").write_text("from sign import sign\ndef test_it(): assert sign(2) == 1\n")
    project = {"references": given / "sign.py", "max_mutants": 0}
    return {
        "grade": grade,
        "audit": audit,
        "harden": lambda out: keyvet.harden([TASK], out=out, budget=5, options=QUICK),
        "demo": lambda out: keyvet.demo(out=out, options=QUICK),
        "score": lambda out: keyvet.score(ladder(), attempts=[{"solution": "12"}], out=out, isolation="landlock"),
        "propose": lambda out: keyvet.propose([TASK], proposer=Scripted("f(3)"), out=out, options=QUICK),
        "loop": loop,
        "study": lambda out: keyvet.study("freeze", given / "study.toml", out=out, isolation="landlock"),
        "audit tests": lambda out: audit(out, given / "test_sign.py", **project),
    }


@pytest.fixture(scope="module")
def written(commands, tmp_path_factory):
    """A folder of each command's."""
    top = tmp_path_factory.mktemp("written")
    for name, run in commands.items():
        run(top / name)
    return top


@pytest.fixture
def copy_of(written, fresh):
    def copy(command, has_manifest=True):
        out = shutil.copytree(written / command, fresh())
        if not has_manifest:
            (out / MANIFEST).unlink()
        return out

    return copy


@pytest.mark.parametrize("name", ["suites.jsonl", "summary.json", "notes/a.txt"])
def test_every_command_refuses_a_users_file(commands, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"command": "audit"}')
    for run in commands.values():
        assert_refused(run, tmp_path, f"it holds {Path(name).parts[0]}, which .* did not write")


@pytest.mark.parametrize("has_manifest", [True, False])
def test_every_command_refuses_anothers_results(commands, copy_of, has_manifest):
    for (first, _), (second, run) in itertools.pairwise([*commands.items(), ("grade", grade)]):
        assert_refused(run, copy_of(first, has_manifest), f"of '{first}', not of '{second}'")
    for first in ("harden", "demo", "audit tests"):
        assert_refused(audit, copy_of(first, has_manifest), f"the results of '{first}'")


def test_every_command_resumes_a_folder_that_has_no_manifest(commands, copy_of):
    for name, run in commands.items():
        run(out := copy_of(name, has_manifest=False))
        assert (out / MANIFEST).exists()


def test_the_command_line_says_how_to_go_on(tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [TASK])
    done = cli("audit", tasks, "--out", ".", cwd=tmp_path)
    assert (done.returncode, os.listdir(tmp_path)) == (2, ["tasks.jsonl"])
    assert done.stderr == (
        "keyvet: .: it holds tasks.jsonl, which 'audit' did not write; "
        "choose another --out, which may be a new or empty folder, or move it out of this one\n"
    )


def test_a_result_that_was_edited_is_kept(commands, copy_of):
    edited = {"audit": "questions.txt", "grade": "summary.json", "demo": "inputs/tasks.jsonl"}
    for command, name in (edited | {"loop": "accepted/0001/n.txt", "propose": "suites.jsonl"}).items():
        with ((out := copy_of(command)) / name).open("a") as file:
            file.write("\n")
        assert_refused(commands[command], out, f"{name}: it was changed after keyvet wrote it")


def test_without_a_manifest_an_edit_is_still_not_lost(copy_of):
    (certified := copy_of("audit", has_manifest=False) / "suites.jsonl").write_text("mine")
    assert_refused(audit, certified.parent, "suites.jsonl: it was changed")
    ((out := copy_of("grade", has_manifest=False)) / "verdicts.jsonl").write_text("mine")
    for _ in range(2):
        grade(out)
        assert contents(out / "replaced") == {"verdicts.jsonl": b"mine"}


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("name", ["data.csv", "groups.jsonl", "sample.csv"])
def test_a_file_that_was_put_among_the_results_is_kept(copy_of, name, has_manifest):
    ((out := copy_of("audit", has_manifest)) / name).write_text("mine")
    assert_refused(audit, out, f"it holds {name}, which 'audit' did not write")


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    mine = tmp_path / "verdicts.jsonl"
    with pytest.raises(InputError, match=r"it holds verdicts\.jsonl"):
        grade(tmp_path, keyvet.Options(jobs=1, isolation="landlock", progress=lambda *_: mine.write_text("mine")))
    assert mine.read_text() == "mine"
    mine.unlink()
    assert grade(tmp_path).processes == 0


def test_results_of_other_options_are_removed_unless_they_are_read(tmp_path):
    out, table = tmp_path / "out", tmp_path / "tasks.csv"
    table.write_text(f"task_id,test,code\n1,assert f(1) == 2,{DOUBLE[0]}\n")
    audit(out, rollouts=PROGRAMS)
    audit(out, table)
    assert {"data.csv", "data.jsonl", "groups.jsonl"} & set(os.listdir(out)) == {"data.csv"}
    audit(out, out / "data.csv", suites=[TASK])
    assert {"data.csv", "data.jsonl"} <= set(os.listdir(out))


@pytest.mark.parametrize(("has_manifest", "steps"), [(True, 5), (False, 9)])
def test_a_run_that_is_stopped_between_any_two_files_resumes(copy_of, monkeypatch, has_manifest, steps):
    class Stopped(BaseException):
        pass

    def replace(path, target):
        if next(calls) == last:
            raise Stopped
        os.replace(path, target)

    other = [{"task_id": 1, "solution": "def f(x): return 0"}]
    for last in range(steps):  # noqa: B007
        out, calls = copy_of("grade", has_manifest), itertools.count()
        with monkeypatch.context() as patched, pytest.raises(Stopped):
            patched.setattr(Path, "replace", replace)
            keyvet.grade([TASK], programs=other, out=out, options=QUICK)
        assert grade(out).summary["verdicts"]["pass"] == 1


def test_links_are_never_written_through(tmp_path, copy_of):
    (mine := tmp_path / "mine").write_text("mine")
    for name in ("verdicts.jsonl", "observations.sqlite", ".0.partial"):
        (link := copy_of("grade") / name).unlink(missing_ok=True)
        link.symlink_to(mine)
        assert_refused(grade, link.parent, f"it holds {name}")
    (tmp_path / "link").symlink_to(copy_of("grade"))
    assert grade(tmp_path / "link").processes == 0


def test_a_users_database_is_not_taken_for_the_store(tmp_path):
    with closing(sqlite3.connect(tmp_path / "observations.sqlite")) as database:
        database.execute("CREATE TABLE birds (name)")
    assert_refused(grade, tmp_path, "it holds observations.sqlite")


def test_what_tools_leave_and_a_later_runs_folder_do_not_count(copy_of):
    out = copy_of("audit")
    for path in out.glob("[!.]*"):  # as `rm out/*` does
        path.unlink()
    for name in (".DS_Store", "._summary.json", ".gitkeep", "Thumbs.db"):
        (out / name).write_text("mine")
    grade(out)
    shutil.copytree(copy_of("score"), out / "scored")
    assert (grade(out).processes, (out / ".gitkeep").read_text()) == (0, "mine")


def test_a_loop_moves_its_earlier_run_and_goes_on(copy_of):
    out = copy_of("loop")
    assert [loop(out, "Another.").summary["run"] for _ in range(2)] == [2, 2]
    assert (out / "earlier/1/accepted/0001/n.txt").exists()
