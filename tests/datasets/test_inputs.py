"""Bad rows, files and options get a clear error, and untidy ones give the same result as clean ones."""

import gzip
import json

import pytest

import keyvet
from tests.helpers import cli, read_rows, write_rows

TASK = {"task_id": "t", "entry_point": "f", "canonical_solution": "def f(): return 'é'"}
SUITE = {"task_id": "t", "suite_id": "s", "test": "assert f() == 'é'"}
PROGRAM = {"task_id": "t", "program_id": "p", "solution": "def f(): return 'é'"}
GOOD = {"tasks": TASK, "suites": SUITE, "programs": PROGRAM}

BAD_ROWS = [
    ("tasks", b"{not json", "not valid JSON"),
    ("tasks", b"[1]", "must be a JSON object, not a list"),
    ("tasks", b'{"task_id": "\xff"}', "not UTF-8"),
    ("tasks", b"[" * 100_000, "nested too deeply"),
    ("tasks", TASK, "'task_id' is a duplicate"),
    ("tasks", {"id": 1}, "'task_id' is missing (the row has 'id')"),
    ("tasks", {"task_id": 1.5}, "'task_id' must be text or a whole number"),
    ("tasks", {"task_id": 1, "atol": "small"}, "'atol' must be a number"),
    ("tasks", {"task_id": 1, "entry_point": "a b"}, "'entry_point' must be a Python name"),
    ("tasks", {"task_id": 1, "contract": "assert x >"}, "'contract' does not parse"),
    ("suites", SUITE, "'suite_id' is a duplicate"),
    ("suites", {"task_id": "u", "test": ""}, "'task_id' is 'u', and no task has that id"),
    ("suites", {"task_id": "t", "test": 5}, "'test' must be text, not a number"),
    ("programs", PROGRAM, "'program_id' is a duplicate"),
    ("programs", {"task_id": "t"}, "'solution' or 'completion' is missing"),
    ("programs", {"task_id": "t", "solution": "", "label": "ok\n"}, "'label' must be 'correct' or 'wrong'"),
]


@pytest.fixture
def files(tmp_path):
    return {kind: write_rows(tmp_path / f"{kind}.jsonl", [row]) for kind, row in GOOD.items()}


def grade(files, **options):
    out = files["tasks"].parent / "out"
    given = {"suites": files["suites"], "programs": files["programs"]}
    return keyvet.grade(files["tasks"], **given, out=out, options=keyvet.Options(**options))


def arguments(files):
    return [
        files["tasks"],
        "--suites",
        files["suites"],
        "--programs",
        files["programs"],
        "--out",
        files["tasks"].parent / "out",
    ]


@pytest.mark.parametrize(("kind", "row", "message"), BAD_ROWS, ids=lambda value: str(value)[:30])
def test_a_bad_row_stops_the_run_or_is_skipped(files, kind, row, message):
    with files[kind].open("ab") as file:
        file.write(b"\n" + (row if isinstance(row, bytes) else json.dumps(row).encode()))
    with pytest.raises(keyvet.InputError) as raised:
        grade(files)
    assert str(raised.value).startswith(f"{files[kind]}:3: ")
    assert message in str(raised.value)
    assert not (files[kind].parent / "out").exists()
    summary = grade(files, skip_bad_rows=True).summary
    assert (summary["skipped_rows"], summary["verdicts"]["pass"]) == ([str(raised.value)], 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"\n \n", "no rows"),
        (gzip.compress(b"{}" * 99, mtime=0)[:-9], "damaged"),
        (None, "cannot be read"),
    ],
)
def test_an_unusable_file_is_one_line_and_status_2(files, content, message):
    files["suites"].unlink() if content is None else files["suites"].write_bytes(content)
    done = cli("audit", *arguments(files), "--skip-bad-rows")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert str(files["suites"]) in done.stderr
    assert message in done.stderr


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"\r\n{text}\r\n\r\n".encode(),
    ],
)
def test_untidy_files_give_the_same_result(files, save):
    for kind, path in files.items():
        path.write_bytes(save(json.dumps(GOOD[kind], ensure_ascii=False)))
    assert grade(files).summary["verdicts"] == {"pass": 1, "fail": 0, "none": 0}


@pytest.mark.parametrize(
    "flags", [["--jobs", "0"], ["--cpu-seconds", "nan"], ["--memory-mb", "1"], ["--min-catch", "85"]]
)
def test_a_bad_option_is_one_line_and_status_2(files, flags):
    done = cli("audit", *arguments(files), *flags)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_an_output_never_replaces_an_input(files, tmp_path):
    before = files["suites"].read_bytes()
    with pytest.raises(keyvet.InputError, match="would replace this input"):
        keyvet.audit(files["tasks"], suites=files["suites"], out=tmp_path)
    assert files["suites"].read_bytes() == before


def test_rows_come_back_in_order_with_their_other_fields(tmp_path):
    extra = {"tags": [1, {"a": None}], "big": 10**30, "odd": "\u2028\ud800"}
    suites = [{"task_id": task, "test": "assert f() == 1", **extra} for task in ("7", "t", 7)]
    keyvet.audit([TASK, {**TASK, "task_id": 7}], suites=suites, out=tmp_path)
    rows = read_rows(tmp_path / "suites.jsonl")
    assert [(row["task_id"], row["suite_id"]) for row in rows] == [
        (7, "7:suite:0"),
        ("t", "t:suite:0"),
        (7, "7:suite:1"),
    ]
    assert all(row.items() >= extra.items() for row in rows)


@pytest.mark.parametrize(
    "completion", ["    return math.floor(x)\n", "return math.floor(x)", "def f(x):\n    return math.floor(x)"]
)
def test_a_completion_continues_the_prompt(tmp_path, completion):
    task = {"task_id": 1, "prompt": 'import math\ndef f(x):\n    """Round down."""\n', "test": "assert f(1.5) == 1"}
    result = keyvet.grade([task], programs=[{"task_id": 1, "completion": completion}], out=tmp_path)
    assert result.summary["verdicts"]["pass"] == 1
