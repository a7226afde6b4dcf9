"""Folders that past releases wrote still verify, resume, replay and score. README.md says how they were made."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASES = ["0.1.0", "0.2.0"]

GRADE = ["grade", "tasks.jsonl", "--programs", "programs.jsonl"]
AUDIT = ["audit", "tasks.jsonl", "--programs", "programs.jsonl", "--rollouts", "programs.jsonl"]
HARDEN = ["harden", "sign_task.jsonl", "--budget", "10", "--max-cases", "5", "--seed", "1"]
PROPOSE = ["propose", "sign_task.jsonl", "--samples", "3"]
LOOP = ["loop", "ladder.toml", "--prompt", "prompt.txt", "--accept", "2"]


@pytest.fixture
def old(release):
    """The release's folders as they are kept. No command runs here."""
    return HERE / release


@pytest.fixture
def work(old, tmp_path):
    """A copy of the inputs with the release's folders beside them, as when they were written."""
    shutil.copytree(HERE / "inputs", tmp_path / "work")
    return shutil.copytree(old, tmp_path / "work", dirs_exist_ok=True)


def run(work, *arguments, status=0):
    """Runs keyvet in `work`, and gives the summary that it prints."""
    # The inputs are so small that a second worker costs more than it saves.
    jobs = [] if arguments[0] in ("loop", "study") else ["--jobs", "1"]
    command = [sys.executable, "-m", "keyvet", *arguments, *jobs, "--json"]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def summary_of(folder):
    return json.loads((folder / "summary.json").read_bytes())


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def without_times(value):
    if isinstance(value, dict):
        return {key: without_times(each) for key, each in value.items() if not key.endswith("seconds")}
    return [without_times(each) for each in value] if isinstance(value, list) else value


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def calls(work):
    """What proposer.sh was asked for, in order."""
    log = work / "calls.log"
    return log.read_text().split() if log.exists() else []


def stored(folder, query):
    # Without `immutable`, SQLite would leave its own files beside a kept store.
    with closing(sqlite3.connect((folder / "observations.sqlite").as_uri() + "?immutable=1", uri=True)) as cache:
        return set(cache.execute(query))


def observations(folder):
    return stored(folder, "SELECT * FROM observations")


def assert_nothing_is_lost(before, after):
    """Every observation and recorded reply is still there, and no file has gone."""
    assert observations(before) <= observations(after)
    assert contents(before).keys() <= contents(after).keys()
    for name in ("exchanges.jsonl", "advice.jsonl", "imported.jsonl", "frozen.json"):
        if (before / name).exists():
            assert (after / name).read_bytes().startswith((before / name).read_bytes())


def assert_no_work_is_repeated(before, after):
    """An observation is used again only by the same keyvet, on the same build of Python, in the same isolation."""
    builds = "SELECT python, keyvet FROM conditions"
    is_same_build = stored(before, builds) == stored(after, builds)
    if is_same_build and summary_of(before)["isolation"] == summary_of(after)["isolation"]:
        searches = [summary_of(each).get("certificate", {}).get("search_version", 1) for each in (before, after)]
        if summary_of(after)["command"] == "harden" and searches[0] != searches[1]:  # it tries other inputs
            assert observations(after) >= observations(before)
        else:
            assert observations(after) == observations(before)


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_search_for_standard_input_is_measured_again_and_can_be_replaced(old, work):
    report = run(work, "verify", "hardened_script")
    assert "earlier release's search" in report["notes"][-1] and report["figures"]["false_rejection"]["n"] > 0
    summary = summary_of(work / "hardened_script")
    summary["certificate"]["figures"]["false_rejection"]["k"] += 1
    (work / "hardened_script/summary.json").write_text(json.dumps(summary))
    assert run(work, "verify", "hardened_script", status=1)["drift"][0]["kind"] == "figure"
    shutil.copy(old / "hardened_script/summary.json", work / "hardened_script")
    command = ["harden", "script_task.jsonl", "--programs", "script_programs.jsonl", "--budget", "40"]
    assert run(work, *command, "--out", "hardened_script")["stdin"]["added"] > 0
    assert_nothing_is_lost(old / "hardened_script", work / "hardened_script")


@pytest.mark.parametrize("name", ["audited", "hardened", "hardened_script"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_certified_folder_verifies(old, work, name):
    report = run(work, "verify", name)
    assert report["drift"] == []
    assert report["review_depth"] == summary_of(old / name)["certificate"]["review_depth"]
    assert contents(work / name) == contents(old / name)


@pytest.mark.parametrize("name", ["audited_table", "hardened_table"])
@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_folder_that_counted_each_table_as_one_case_verifies(old, work, name):
    assert sum(summary_of(old / name)["diagnoses"].values()) == 2
    assert run(work, "verify", name)["drift"] == []


@pytest.mark.parametrize("release", ["0.1.0"])
def test_an_edited_count_of_tables_is_still_drift(work):
    summary = summary_of(work / "audited_table")
    summary["diagnoses"]["sound"] += 1
    summary["actions"]["dropped"] -= 1
    (work / "audited_table/summary.json").write_text(json.dumps(summary))
    drift = run(work, "verify", "audited_table", status=1)["drift"]
    assert [each["name"] for each in drift] == ["diagnoses.sound", "actions.dropped"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_grade_folder_resumes(old, work):
    run(work, *GRADE, "--out", "graded")
    assert rows(work / "graded/verdicts.jsonl") == rows(old / "graded/verdicts.jsonl")
    assert_nothing_is_lost(old / "graded", work / "graded")
    assert_no_work_is_repeated(old / "graded", work / "graded")


@pytest.mark.parametrize(("name", "command"), [("audited", AUDIT), ("hardened", HARDEN)], ids=["audit", "harden"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_certified_folder_resumes(release, old, work, name, command):
    # 0.1.0 always trusted the reference, and had no flag for it.
    trust = ["--trust-reference"] if release == "0.1.0" else []
    summary = run(work, *command, *trust, "--out", name)
    # The certificate lists each task's split, and each suite's status and digest.
    assert summary["certificate"]["tasks"] == summary_of(old / name)["certificate"]["tasks"]
    assert_nothing_is_lost(old / name, work / name)
    assert_no_work_is_repeated(old / name, work / name)


@pytest.mark.parametrize("release", RELEASES)
def test_a_grade_folder_scores(old, work):
    run(work, "score", "graded", "--out", "scored_cases")
    # Only 0.1.0 keeps this folder. Its run resumes there, and the others start afresh.
    assert rows(work / "scored_cases/scores.jsonl") == rows(HERE / "0.1.0/scored_cases/scores.jsonl")
    assert contents(work / "graded") == contents(old / "graded")


@pytest.mark.parametrize("release", RELEASES)
def test_the_scores_of_a_ladder_resume(old, work):
    before, after = old / "scored_rungs", work / "scored_rungs"
    summary = run(work, "score", "ladder.toml", "--attempts", "attempts.jsonl", "--out", "scored_rungs")
    assert summary["ladder"] == summary_of(before)["ladder"]
    assert without_times(rows(after / "scores.jsonl")) == without_times(rows(before / "scores.jsonl"))
    assert_nothing_is_lost(before, after)
    assert_no_work_is_repeated(before, after)


@pytest.mark.parametrize("release", RELEASES)
def test_a_propose_folder_resumes_and_asks_only_for_what_it_lacks(old, work):
    summary = run(work, *PROPOSE, "--command", "sh proposer.sh inputs", "--out", "proposed")
    assert calls(work) == ["inputs"]
    assert summary["outcomes"]["usable"] == 3
    assert rows(work / "proposed/suites.jsonl")[:2] == rows(old / "proposed/suites.jsonl")
    assert_nothing_is_lost(old / "proposed", work / "proposed")


@pytest.mark.parametrize("release", RELEASES)
def test_a_propose_folder_replays(old, work):
    run(work, *PROPOSE, "--replay", "proposed", "--out", "replayed")
    assert calls(work) == []
    assert (work / "replayed/suites.jsonl").read_bytes() == (old / "proposed/suites.jsonl").read_bytes()


@pytest.mark.parametrize("release", RELEASES)
def test_a_loop_folder_resumes_and_asks_only_for_what_it_lacks(old, work):
    before, after = old / "looped", work / "looped"
    proposers = ["--command", "sh proposer.sh program", "--adviser-command", "sh proposer.sh advice"]
    summary = run(work, *LOOP, *proposers, "--out", "looped")
    assert calls(work) == ["program", "advice"]
    assert (summary["run"], summary["changed"]) == (1, {"ladder": False, "prompt": False, "model": False})
    assert [each["attempt"] for each in summary["accepted"]] == [3, 4]
    assert without_times(rows(after / "attempts.jsonl")[:3]) == without_times(rows(before / "attempts.jsonl"))
    assert contents(before / "accepted").items() <= contents(after / "accepted").items()
    assert_nothing_is_lost(before, after)


@pytest.mark.parametrize("release", RELEASES)
def test_a_loop_folder_replays(old, work):
    run(work, *LOOP, "--replay", "looped", "--adviser-replay", "looped", "--out", "replayed")
    assert calls(work) == []
    assert without_times(rows(work / "replayed/attempts.jsonl")) == without_times(rows(old / "looped/attempts.jsonl"))


@pytest.mark.parametrize(
    ("release", "name", "action"),
    [
        *((release, "authoring", "report") for release in RELEASES),
        ("0.1.0", "feedback", "run"),
        ("0.1.0", "sets", "run"),
    ],
)
def test_a_study_gives_the_same_report_from_its_kept_replies(old, work, name, action):
    summary = run(work, "study", action, f"{name}.toml", "--out", name)
    assert calls(work) == []
    assert summary["complete"]
    assert summary["study"] == summary_of(old / name)["study"]
    assert (work / name / "report.txt").read_bytes() == (old / name / "report.txt").read_bytes()
    assert_nothing_is_lost(old / name, work / name)
