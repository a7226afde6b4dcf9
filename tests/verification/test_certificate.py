"""The certificate, and `keyvet verify`."""

import hashlib
import json
import shutil

import pytest

import keyvet
from keyvet._core.rates import MutantRates, SuiteRates, within_suite
from keyvet._hardening.results import assess_hardened
from keyvet._reporting.assessment import review_depth
from tests.helpers import cli, read_rows, write_rows

TASKS = [{"task_id": "double", "entry_point": "f", "canonical_solution": "def f(x): return 2 * x"}]
SUITES = [
    {"task_id": "double", "suite_id": "asserts", "author": "a", "test": "assert f(1) == 2\nassert f(4) == 9"},
    {
        "task_id": "double",
        "suite_id": "pairs",
        "input_output": {"fn_name": "f", "inputs": [[1], [3]], "outputs": [2, 6]},
    },
    {"task_id": "double", "suite_id": "empty", "test": "assert True"},
]


def program(body, label, **more):
    return {"task_id": "double", "solution": f"def f(x): return {body}", "label": label, **more}


PROGRAMS = [
    *(program(f"2 * x + {n} - {n}", "correct") for n in range(50)),
    *(program(f"2 * x + {n + 1}", "wrong") for n in range(50)),
]
AUDIT = ["audit", "data/tasks.jsonl", "--suites", "data/suites.jsonl", "--programs", "data/programs.jsonl"]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    root = tmp_path_factory.mktemp("audited")
    (root / "data").mkdir()
    for kind, rows in {"tasks": TASKS, "suites": SUITES, "programs": PROGRAMS}.items():
        write_rows(root / f"data/{kind}.jsonl", rows)
    done = cli(*AUDIT, "--out", "results", "--cpu-seconds", 2, "--min-catch", 0.5, cwd=root)
    assert "Review depth LIGHT: accepts at least" in done.stdout
    return root


@pytest.fixture
def checkout(audited, tmp_path):
    """The inputs and the results, somewhere other than where they were made."""
    return shutil.copytree(audited, tmp_path / "checkout")


def verify(folder, *flags, **settings):
    done = cli("verify", folder, "--json", *flags, **settings)
    return done.returncode, json.loads(done.stdout)


def named(report):
    return {(each["kind"], each["name"]) for each in report["drift"]}


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def edit_summary(folder, change):
    change(summary := summary_in(folder))
    (folder / "summary.json").write_text(json.dumps(summary))


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("accept", "catch", "depth"),
    [
        (0.8, 0.8, "LIGHT"),
        (0.799, 1, "STANDARD"),
        (1, 0.4, "STANDARD"),
        (1, 0.399, "FULL"),
        (None, 1, "FULL"),
        (1, None, "FULL"),
    ],
)
def test_the_worse_bound_sets_the_depth(accept, catch, depth):
    assert review_depth(accept, catch) == depth


def test_what_a_certificate_holds(audited):
    def digest(path):
        return hashlib.sha256((audited / path).read_bytes()).hexdigest()

    summary = summary_in(audited / "results")
    certificate, rates = summary["certificate"], summary["measured"]["overall"]["panel"]
    assert {kind: each["sha256"] for kind, each in certificate["inputs"].items()} == {
        kind: digest(f"data/{kind}.jsonl") for kind in ("tasks", "suites", "programs")
    }
    undigested = {".keyvet.json", "summary.json", "report.html", "observations.sqlite"}
    written = {path.name for path in (audited / "results").iterdir()} - undigested
    assert certificate["files"] == {name: digest(f"results/{name}") for name in written}
    [task], [split] = certificate["tasks"], read_rows(audited / "results/panels.jsonl")
    assert (task["panel"], task["held_out"]) == (split["panel"], split["held_out"])
    assert task["suites"][0]["sha256"] == hashlib.sha256(b"assert f(1) == 2\nassert f(4) == 8").hexdigest()
    accept, catch = 1 - rates["false_rejection"]["high"], rates["catch"]["low"]
    assert certificate["bounds"] == {"accept": accept, "catch": catch, "catch_on": "programs"}
    assert (certificate["limits"]["cpu_seconds"], certificate["versions"]["keyvet"]) == (2, keyvet.__version__)


@pytest.mark.parametrize(("wrong", "catch_on", "depth"), [(0, "mutants", "LIGHT"), (1, "programs", "FULL")])
def test_mutants_stand_in_only_for_absent_wrong_programs(wrong, catch_on, depth):
    rates = SuiteRates(false_rejection=within_suite(0, 50), catch=within_suite(wrong, wrong))
    assessment = assess_hardened(rates, MutantRates(within_suite(49, 50)))
    assert (assessment.bounds.catch_on, assessment.review_depth) == (catch_on, depth)


def test_a_checkout_elsewhere_verifies_from_nothing_and_is_left_alone(checkout):
    def contents():
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in (checkout / "results").iterdir()}

    before = contents()
    done = cli("verify", checkout / "results", cwd="/")
    assert (done.returncode, "is verified" in done.stdout, done.stderr) == (0, True, "")
    assert keyvet.verify(checkout / "results").processes > 0
    assert contents() == before


def test_an_edited_suite_is_named(checkout):
    replace_in(checkout / "results/suites.jsonl", "f(4) == 8", "f(4) > 0")
    (checkout / "results/changes.diff").unlink()
    status, report = verify(checkout / "results")
    drift = {("file", "suites.jsonl"), ("file", "changes.diff"), ("suite", "task double, suite asserts")}
    assert (status, named(report)) == (1, drift)
    done = cli("verify", checkout / "results", "--programs", checkout / "data/programs.jsonl")
    assert (done.returncode, "suite asserts" in done.stdout, "Nothing was measured" in done.stdout) == (1, True, True)


def test_a_changed_input_is_named_with_what_it_changes(checkout):
    replace_in(checkout / "data/suites.jsonl", "f(4) == 9", "f(5) == 10")
    write_rows(checkout / "data/programs.jsonl", PROGRAMS[:60])
    status, report = verify(checkout / "results")
    assert status == 1
    assert named(report) > {
        *(("input", kind) for kind in ("suites", "programs")),
        ("suite", "task double, suite asserts"),
        ("split", "task double"),
        ("figure", "measured.overall.panel.catch"),
    }
    assert named(report).isdisjoint({("input", "tasks"), ("suite", "task double, suite pairs")})


def test_an_input_that_no_longer_reads_has_drifted(checkout):
    replace_in(checkout / "data/tasks.jsonl", "double", "twice")
    status, report = verify(checkout / "results")
    assert (status, named(report)) == (1, {("input", "tasks")})
    assert "no task has that id" in report["drift"][0]["detail"]


def test_edited_figures_are_named(checkout):
    def flatter(summary):
        summary["certificate"]["review_depth"] = "STANDARD"
        summary["certificate"]["bounds"]["catch"] = 0.99
        summary["statuses"]["vetted"] += 1

    edit_summary(checkout / "results", flatter)
    status, report = verify(checkout / "results")
    names = {"certificate.review_depth", "certificate.bounds.catch", "statuses.vetted"}
    assert (status, named(report), report["review_depth"]) == (1, {("figure", name) for name in names}, "LIGHT")


def test_a_figure_that_is_absent_or_of_another_type_is_no_reason_to_refuse(checkout):
    def strip(summary):
        del summary["split"], summary["certificate"]["figures"]["yield"], summary["certificate"]["bounds"]["catch_on"]
        summary["certificate"]["bounds"]["catch"] = "high"

    edit_summary(checkout / "results", strip)
    status, report = verify(checkout / "results")
    assert (status, named(report)) == (1, {("figure", "certificate.bounds.catch")})


def test_another_machine_is_noted_and_never_lowers_isolation(checkout):
    def elsewhere(summary):
        summary["python"] = summary["certificate"]["versions"]["python"] = "3.11.0"
        summary["isolation"] = summary["certificate"]["isolation"] = "none"
        summary["seconds"] = 1.5

    edit_summary(checkout / "results", elsewhere)
    status, report = verify(checkout / "results")
    assert (status, report["isolation"]) == (0, keyvet.doctor()["isolation"])
    assert [note.partition(",")[0] for note in report["notes"]] == ["python was 3.11.0", "isolation was none"]


def test_inputs_are_found_as_typed_or_where_they_are_said_to_be(checkout, tmp_path):
    folder = (checkout / "results").rename(tmp_path / "alone")
    assert verify(folder, cwd=checkout)[0] == 0
    moved = (checkout / "data/programs.jsonl").rename(tmp_path / "moved.jsonl")
    done = cli("verify", folder, cwd=checkout)
    assert (done.returncode, done.stderr.endswith("with --original-programs\n")) == (2, True)
    assert verify(folder, "--original-programs", moved, cwd=checkout)[0] == 0


def test_rows_from_python_are_given_again(tmp_path):
    out = keyvet.audit(iter(TASKS), suites=iter(SUITES), out=tmp_path / "out").out
    certificate = summary_in(out)["certificate"]
    assert (certificate["review_depth"], "no held-out correct or wrong program" in certificate["why"]) == ("FULL", True)
    with pytest.raises(keyvet.InputError, match="tasks came from no file"):
        keyvet.verify(out)
    assert keyvet.verify(out, tasks=iter(TASKS), suites=iter(SUITES)).summary["drift"] == []
    assert ("input", "suites") in named(keyvet.verify(out, tasks=TASKS, suites=SUITES[:2]).summary)
    files = "--tasks", write_rows(tmp_path / "t.jsonl", TASKS), "--suites", write_rows(tmp_path / "s.jsonl", SUITES)
    assert verify(out, *files)[0] == 0


def test_recorded_options_are_used_again(tmp_path):
    task = {
        "id": 1,
        "canonical_solution": "print(2 * int(input()))",
        "io": {"inputs": ["1", "2"], "outputs": ["2", "5"]},
    }
    rows = json.dumps(task) + "\nnot a row\n"
    flags = "--field", "task_id=id", "--field", "input_output=io", "--skip-bad-rows"
    assert (
        cli("audit", "/dev/stdin", "--out", tmp_path / "out", "--trust-reference", *flags, input=rows).returncode == 0
    )
    (tasks := tmp_path / "t.jsonl").write_text(rows)
    assert verify(tmp_path / "out", "--tasks", tasks)[0] == 0
    pool = write_rows(tmp_path / "p.jsonl", [{"id": 1, "code": "print(int(input()) * 2)", "label": "correct"}])
    fields = "--field", "task_id=id", "--field", "solution=code"
    status, report = verify(tmp_path / "out", "--tasks", tasks, "--programs", pool, *fields)
    assert (status, report["figures"]["false_rejection"]["k"], report["figures"]["false_rejection"]["n"]) == (0, 0, 1)


def test_the_original_pool_gives_the_certified_rates(checkout):
    (checkout / "data/suites.jsonl").unlink()
    status, report = verify(checkout / "results", "--programs", checkout / "data/programs.jsonl")
    summary = summary_in(checkout / "results")
    assert (status, report["bounds"]) == (0, summary["certificate"]["bounds"])
    assert report["pool"]["left_out"]["copy_of_a_maker"] == summary["split"]["panel"] - 1 + summary["split"]["build"]


def test_a_new_pool(checkout):
    pool = [
        program("x + x", "correct", author="new"),
        program("x+x  # again", "correct"),
        program("2 * x if x < 4 else 0", "correct", author="newer", program_id="mislabelled"),
        program("2 * abs(x)", "wrong", author="new"),
        program("x", "wrong", author="new"),
        {"task_id": "double", "solution": "def f(n):\n    return 2 * n", "label": "correct"},
        program("x * x", "correct"),
        program("x * x", "wrong"),
        program("x * 2", None),
    ]
    flags = checkout / "results", "--programs", write_rows(checkout / "new.jsonl", pool)
    status, report = verify(*flags)
    assert (status, report["review_depth"]) == (0, "FULL")
    assert [(rate["k"], rate["n"]) for rate in report["figures"].values()] == [(1, 4), (2, 4)]
    found = report["pool"]
    assert found["left_out"] == {
        "no_suite": 0,
        "unlabelled": 1,
        "copy_of_a_maker": 1,
        "labelled_both_ways": 2,
        "repeated": 1,
    }
    assert {author: rates["false_rejection"]["k"] for author, rates in found["by_program_author"].items()} == {
        "new": 0,
        "newer": 1,
    }
    assert found["by_suite_author"]["a"]["false_rejection"]["rate"] == 0.5
    assert [(row["program_id"], row["case"]["line"]) for row in found["rejected"]] == [("mislabelled", 2)]
    done = cli("verify", *flags, "--min-catch", 0.5, "--max-false-rejection", 1)
    assert done.returncode == 1
    assert all(text in done.stdout for text in ("--min-catch 0.5: MISSED", "rejection 1: met", "programs by newer"))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda summary: summary.pop("certificate"), "holds no certificate"),
        (lambda summary: summary["certificate"].update(format_version=2), "format is 2"),
        (lambda summary: summary["certificate"].update(command="doctor"), "'doctor' is no command"),
        (lambda summary: summary["certificate"].update(tasks=3), "damaged"),
        (lambda summary: summary["certificate"]["limits"].update(cpu_seconds=-1), "damaged"),
        (lambda summary: summary["certificate"]["files"].update({"../data/tasks.jsonl": ""}), "not a file of this"),
        (lambda summary: summary["certificate"]["settings"].update(out="elsewhere"), "no setting 'out'"),
    ],
)
def test_a_bad_certificate_gets_one_line(checkout, change, said):
    edit_summary(checkout / "results", change)
    done = cli("verify", checkout / "results")
    assert (done.returncode, said in done.stderr, done.stderr.count("\n")) == (2, True, 1)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["data"], "data/summary.json: cannot be read"),
        (["results", "--programs", "absent.jsonl"], "absent.jsonl: cannot be read"),
        (["results", "--min-catch", 85], "a share from 0 to 1"),
    ],
)
def test_bad_usage_gets_one_line(audited, arguments, said):
    done = cli("verify", *arguments, cwd=audited)
    assert (done.returncode, said in done.stderr, done.stderr.count("\n")) == (2, True, 1)
