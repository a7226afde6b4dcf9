"""What is shown of a project's summary: the screen, the page, the Markdown, annotations and Stryker's report."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt
from msgspec.structs import replace

from keyvet import Result
from keyvet._cli import project_screen
from keyvet._core.rates import within_suite
from keyvet._project import summary as rows
from keyvet._project.command import AUDIT_COMMAND
from keyvet._project.findings import HEADLINES, FindingKind, Remedy
from keyvet._project.output.annotations import annotations
from keyvet._project.output.files import OUTPUTS, output_files
from keyvet._project.output.markdown import markdown_summary
from keyvet._project.summary import FailureMode
from tests.helpers import ROOT

CODE, TESTS = "src/size.py", "tests/test_size.py"
SOURCE = "def size(n):\n    if n > 3:\n        return 'big'\n    return n + 0\n"
DIFF = "-    if n > 3:\n+    if n >= 3:\n"
CALL = rows.DistinguishingCall("n = 3\nsize(n)", "gives 3", "gives 'big'")
HOSTILE = [
    "</code></pre></title></details><script>alert(1)</script><img src=x>",
    "`` ` ```\n```\n# title\n[link](https://example.com) @someone #1 :smile: www.example.com",
    "a | b \\| c \\",
    "::error::mine\n  ::stop-commands::x\r::warning::y ##[error]z %0A,line=9",
    "\x1b[31m\x00\u202e\u2028\udcff",
    "1. *item*",
]


def finding(kind=FindingKind.DISAGREEMENT, **given):
    got = [rows.ReferenceResult(CODE, "gives 2")]
    row = rows.FindingRow(
        TESTS, 7, f"{TESTS}::test_two", kind, HEADLINES[kind], None, "size(2)", "3", got, Remedy.NONE, False, ""
    )
    return replace(row, **given)


def warning(kind=FindingKind.WEAK):
    return finding(kind, why="it checks only the type", call=None, expected=None, got=[])


def survivor(**given):
    return replace(rows.MissedMutantRow(CODE, 2, "comparison", DIFF, True), **given)


def mutant(status="missed", **given):
    return replace(rows.MutantRow(status, CODE, (2, 10), (2, 11), "comparison", ">=", status, None), **given)


def summary_of(missed=(), by_file=(), **given):
    mutants = rows.ProjectMutants(9, 9, 0, within_suite(5, 9), 0, list(missed), files=list(by_file))
    empty = rows.ProjectSummary(
        command=AUDIT_COMMAND,
        isolation="bubblewrap",
        shared_process=True,
        python=".venv/bin/python",
        file=None,
        module=None,
        files=[TESTS, "tests/test_more.py"],
        references=[],
        trust_reference=False,
        tests=rows.TestCounts(total=5, passed=4, failed=1),
        findings=[],
        unjudged=[],
        mutants=mutants,
        inputs_tried=0,
        notes=[],
        diff="",
        written=False,
    )
    return replace(empty, **given)


def full_summary():
    lacks_name = rows.CatchRow(f"{TESTS}::test_new", FailureMode.IMPORT, "no name 'half'")
    asserts = rows.CatchRow(f"{TESTS}::test_big", FailureMode.ASSERTION, "assert 4 == 'big'")
    changed = rows.ChangedTestRow(TESTS, 3, asserts.test, "new", "failed", "passed", asserts.how, asserts.why)
    return summary_of(
        missed=[
            survivor(line=4, diff="-    return n + 0\n+    return n - 0\n", was_searched=True),
            survivor(id="missed", was_searched=True, call=CALL),
            survivor(line=1, change="hunk", diff="-def size(n):\n+def size(n=0):\n"),
            survivor(line=3, is_reached=False),
        ],
        by_file=[rows.FileMutants("src/fine.py", 2, 0, 0), rows.FileMutants(CODE, 3, 3, 1)],
        findings=[finding()],
        warnings=[warning()],
        unjudged=[rows.UnjudgedRow(TESTS, 20, f"{TESTS}::test_web", "it needs the network")],
        wrong=[
            rows.WrongProgramRow("old.py", True, [lacks_name, asserts]),
            rows.WrongProgramRow("older.py", False, [lacks_name]),
        ],
        change=rows.ChangeSummary("main", "0123456789abcdef", [CODE], [changed]),
        fail_to_pass=[asserts.test],
        pass_to_pass=["a", "b"],
        failed_checks=["1 finding"],
    )


def summary_with(text, times=1):
    """A summary with `text` wherever a user's text can be, and every list `times` as long."""
    diff = "".join(f"+{line}\n" for line in text.split("\n"))
    got = [rows.ReferenceResult(text, text), rows.ReferenceResult(text, "gives 1")]
    found = finding(file=text, test=text, why=text, call=text, expected=text, got=got, diff=diff)
    missed = survivor(file=text, id=text, diff=diff)
    changed = rows.ChangedTestRow(text, 1, text, "new", "failed", "passed", FailureMode.ERROR, text)
    survivors = []
    for number in range(times):
        survivors += [
            replace(missed, call=rows.DistinguishingCall(text, text, text, text)),
            replace(missed, line=number + 1, was_searched=True),
            replace(missed, file=f"{text}{number}", is_reached=False),
        ]
    return summary_of(
        missed=survivors,
        by_file=[rows.FileMutants(text, 1, 1, 1)] * 2 * times,
        findings=[found] * times,
        warnings=[found] * times,
        unjudged=[rows.UnjudgedRow(text, 1, text, text)] * times,
        wrong=[rows.WrongProgramRow(text, True, [rows.CatchRow(text, FailureMode.ERROR, text)])] * times,
        change=rows.ChangeSummary(text, "0" * 40, [text], [changed] * times),
        references=[text],
        python=text,
        notes=[f"{text}{number}" for number in range(times)],
        failed_checks=[text] * times,
    )


def outputs(summary, mutants=(), sources=None):
    files = output_files(summary, mutants, sources or {CODE: SOURCE})
    return {name: b"".join(pieces).decode() for name, pieces in files.items()}


class Page(HTMLParser):
    """The tags, ids, links and text of some HTML. `prose` is the text outside `code`."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.ids, self.links = [], [], []
        self.text = self.prose = ""
        self._in_code = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.ids += [value for name, value in attributes if name == "id"]
        self.links += [value for name, value in attributes if name in ("href", "src")]
        self._in_code |= tag == "code"

    def handle_endtag(self, tag):
        self._in_code &= tag != "code"

    def handle_data(self, data):
        self.text += data
        if not self._in_code:
            self.prose += data


def rendered(markdown):
    return Page(MarkdownIt().enable("table").render(markdown))


def parsed(command):
    """The level, the properties and the message of a workflow command."""
    _, head, message = command.split("::", 2)
    level, _, properties = head.partition(" ")
    pairs = [pair.split("=", 1) for pair in properties.split(",")]
    return level, {name: unquote(value) for name, value in pairs}, unquote(message)


@pytest.fixture
def screen(capsys, tmp_path):
    def show(summary):
        project_screen.show(Result(tmp_path, summary.as_dict(), 0))
        return capsys.readouterr().out

    return show


def test_the_advice_does_not_speak_of_a_sandbox_that_was_not_used(screen):
    shown = screen(replace(full_summary(), isolation="none"))
    assert "--env NAME" in shown and "sandbox" not in shown


def test_the_screen_gives_every_part_of_a_summary(screen):
    shown = screen(full_summary())
    parts = [
        f"{TESTS}:7: test and code disagree  [test_two]\n    on size(2)\n"
        "    the test expects 3\n    the code gives 2\n",
        f"{TESTS}:7: warning: the test proves little  [test_two]\n    it checks only the type\n",
        "Not judged: it needs the network\n",
        "--pytest-arg=--deselect=ID",
        f"old.py is caught by 1 test\n    {TESTS}::test_big fails an assertion: assert 4 == 'big'\n",
        "test_new fails only for want of a name, which proves nothing: no name 'half'\n",
        "older.py is not caught",
        "Since main (at 0123456789): 1 source file changed\n",
        f"    failed      passed      new        {TESTS}::test_big\n",
        "    on n = 3\n       size(n)\n    the code gives 3\n    the mutant gives 'big'\n",
        f"{CODE}:1: the tests still pass with this hunk of the change undone\n",
        f"may be equivalent to it:\n{CODE}:4: the tests miss 1 mutant\n",
        f"{CODE}:3: no passing test runs line 3, with 1 mutant\n",
        f"42.9%  {CODE}\n",
        "100%  src/fine.py\n",
        "1 finding and 1 warning in 2 files of tests\n",
        "1 FAIL_TO_PASS, 2 PASS_TO_PASS\n",
        "The check failed: 1 finding\n",
    ]
    places = [shown.index(part) for part in parts]
    assert places == sorted(places)


def test_one_file_is_named_with_its_references_if_it_has_any(screen):
    assert f"No finding in {TESTS}\n" in screen(summary_of(file=TESTS))
    assert f"No finding in {TESTS}, against a and b\n" in screen(summary_of(file=TESTS, references=["a", "b"]))


def test_many_warnings_are_grouped_by_kind(screen):
    shown = screen(summary_of(warnings=[warning()] * 12 + [warning(FindingKind.SKIPPED)]))
    assert "12 warnings: the test proves little\n" in shown
    assert "    And 7 more, which --json lists.\n1 warning: the change skips this test\n" in shown


def test_a_mutant_that_only_removes_a_line_is_shown_after_another_of_that_line(screen):
    shown = screen(summary_of([survivor(), survivor(diff="-    if n > 3:\n")]))
    assert "miss 2 mutants\n    -    if n > 3:\n    +    if n >= 3:\n    -    if n > 3:\n" in shown


@pytest.mark.parametrize(
    ("given", "step"),
    [
        ({}, "nothing in these tests"),
        ({"warnings": [warning()]}, "read the warnings"),
        ({"missed": [survivor()]}, "run keyvet harden, "),
        ({"missed": [survivor()], "file": TESTS}, "run keyvet harden on this file"),
        ({"missed": [survivor(was_searched=True, call=CALL)]}, "write a test for each call"),
        ({"missed": [survivor(was_searched=True)]}, "write a test for each missed mutant"),
        ({"findings": [finding(remedy=Remedy.MARK)]}, "run again with --write to make 1 change"),
        (
            {"findings": [finding(FindingKind.FLAKY, file=name, remedy=Remedy.MARK) for name in "ab"], "written": True},
            "read the changes to 2 files",
        ),
    ],
)
def test_the_next_step(given, step, screen):
    assert screen(summary_of(**given)).splitlines()[-1].startswith(f"Next: {step}")


def test_the_screen_lists_the_files_only_if_the_reports_were_written(screen, tmp_path):
    (tmp_path / "report.html").touch()
    assert "report.html" not in screen(summary_of())
    for name in OUTPUTS:
        (tmp_path / name).touch()
    shown = screen(summary_of())
    assert [name for name in OUTPUTS if str(tmp_path / name) not in shown] == []


@pytest.mark.parametrize("times", [1, 11])
@pytest.mark.parametrize("text", HOSTILE)
def test_no_line_of_the_screen_is_a_command_or_a_control_sequence(text, times, screen, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    for line in screen(summary_with(text, times)).split("\n"):
        assert line.isprintable() and not line.lstrip().startswith("::") and "##[" not in line


def test_the_page_gives_the_verdict_first_and_links_only_within_itself():
    files = outputs(full_summary(), [mutant(), mutant("caught", caught_by="t.py::test_it")])
    assert tuple(files) == OUTPUTS
    page = Page(files["report.html"])
    sections = "verdict findings warnings unjudged wrong change missed equivalent unreached files source"
    assert [name for name in page.ids if not name.startswith("file-")] == sections.split()
    assert "#file-1-2" in page.links and set(page.links) <= {f"#{name}" for name in page.ids}
    for words in ("The check failed", "which proves nothing", "the mutant gives 'big'", "+    if n >= 3:", "test_it"):
        assert words in page.text


def test_a_page_with_nothing_to_report_has_only_the_verdict():
    page = Page(outputs(summary_of())["report.html"])
    assert page.ids == ["verdict"] and "No fault was found" in page.text


def test_the_page_shows_hunks_that_replace_whole_lines_or_add_some_at_the_end():
    whole = mutant(start=(2, 1), end=(4, 1), change="hunk", replacement="    n += 1\n")
    at_the_end = mutant(start=(5, 1), end=(5, 1), change="hunk", replacement="x = 1\n")
    page = Page(outputs(summary_of(), [whole, at_the_end])["report.html"])
    assert "\n-    if n > 3:-        return 'big'+    n += 1\n" in page.text
    assert "\n+x = 1\n" in page.text


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_adds_no_element_to_the_page(text):
    def page(text):
        hostile = mutant(id=text, file=text, start=(1, 1), end=(1, 2), replacement=text, caught_by=text)
        return Page(outputs(summary_with(text), [hostile], {text: f"{text}\n\n"})["report.html"])

    shown = page(text)
    assert set(shown.tags) == set(page("plain").tags)
    assert shown.text.replace("\n", "").isprintable()


def test_the_markdown_gives_every_part_of_a_summary():
    page = rendered(markdown_summary(full_summary()))
    assert page.text.startswith("keyvet: the check failed")
    for words in ("the test expects 3", "only the type", "--env NAME", "proves nothing", "the mutant gives 'big'"):
        assert words in page.text
    assert (page.tags.count("h3"), page.tags.count("table"), page.tags.count("details")) == (8, 2, 2)


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_code_in_the_markdown(text):
    def structure(page):
        return [tag for tag in page.tags if tag != "code"]

    page = rendered(markdown_summary(summary_with(text)))
    assert structure(page) == structure(rendered(markdown_summary(summary_with("plain"))))
    assert not re.search(r"[@#<>`|\\*]|:smile:|example", page.prose)


def test_a_cell_of_a_markdown_table_keeps_its_bars_and_backticks():
    name = "`a | b \\| c`"
    markdown = markdown_summary(summary_of(by_file=[rows.FileMutants(name, 1, 2, 3)] * 2))
    assert f"{name}\n1\n2\n3\n" in rendered(markdown).text


@pytest.mark.parametrize("text", ["x", "`" * 5000, "\N{GRINNING FACE}" * 5000], ids=["short", "backticks", "wide"])
def test_the_markdown_fits_in_a_comment(text):
    markdown = markdown_summary(summary_with(text, 300))
    assert len(markdown.encode()) < 65_536
    assert "more, which  lists" in rendered(markdown).prose  # so no code block was left open


def test_annotations_have_levels_and_paths_from_the_workspace(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path / "sub")
    commands = [parsed(command) for command in annotations(full_summary(), tmp_path)]
    assert [(level, where["file"], where["line"]) for level, where, _ in commands] == [
        ("error", f"sub/{TESTS}", "7"),
        ("error", f"sub/{TESTS}", "20"),
        ("warning", f"sub/{CODE}", "2"),
        ("warning", f"sub/{TESTS}", "7"),
        ("warning", f"sub/{CODE}", "1"),
        ("warning", f"sub/{CODE}", "3"),
        ("warning", f"sub/{CODE}", "4"),
    ]
    assert commands[0][2].endswith("on size(2)\nthe test expects 3\nthe code gives 2")


def test_a_file_outside_the_workspace_is_named_only_in_the_message(tmp_path):
    [command] = annotations(summary_of(findings=[finding(file="/elsewhere/t.py")]), tmp_path)
    _, where, message = parsed(command)
    assert "file" not in where and message.startswith("/elsewhere/t.py:7: ")


def test_a_failed_check_is_an_error_even_without_a_finding():
    [command] = annotations(summary_of(failed_checks=["100% were asked for"]), Path())
    assert command == "::error title=keyvet%3A the check failed::100%25 were asked for"


def test_annotations_keep_within_the_limits_of_the_runner():
    commands = [parsed(command) for command in annotations(summary_with("\N{GRINNING FACE}\n" * 500, 12), Path())]
    assert [level for level, _, _ in commands] == ["error"] * 10 + ["warning"] * 10 + ["notice"]
    assert "14 more errors and 38 more warnings" in commands[-1][2]
    assert max(len(message.encode("utf-16-le")) // 2 for _, _, message in commands) <= 4096


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_cannot_end_an_annotation_or_add_a_property(text):
    commands = list(annotations(summary_with(text), Path()))
    assert len(commands) == 6
    for command in commands:
        _, where, message = parsed(command)
        assert command.isprintable() and where.keys() <= {"file", "line", "title"} and where.get("line") != "9"
        assert not re.search(r"^\s*::|##\[", message, re.MULTILINE)


def test_for_github_the_annotations_are_printed_and_the_markdown_is_appended(tmp_path, monkeypatch, capsys):
    job_summary = tmp_path / "job.md"
    job_summary.write_text("earlier")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path.parent))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(job_summary))
    result = Result(tmp_path, full_summary().as_dict(), 0)
    project_screen.show_for_github(result)
    assert capsys.readouterr().out.startswith(f"::error file={tmp_path.name}/{TESTS},line=7,")
    assert job_summary.read_text() == f"earlier\n{markdown_summary(full_summary())}"

    monkeypatch.delenv("GITHUB_WORKSPACE")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "absent/job.md"))
    project_screen.show_for_github(result)
    printed = capsys.readouterr()
    assert printed.out.startswith(f"::error file={TESTS},") and "cannot add to the job's summary" in printed.err


def test_strykers_report_has_its_statuses_and_names_the_tests():
    statuses = {
        "caught": "Killed",
        "caught_by_new": "Survived",
        "timeout": "Timeout",
        "missed": "Survived",
        "unreached": "NoCoverage",
        "accepted": "Ignored",
        "undecided": "RuntimeError",
    }
    test = f"{TESTS}::test_big"
    mutants = [mutant(status, caught_by=test if status == "caught" else None) for status in statuses]
    report = json.loads(outputs(full_summary(), mutants)["mutation-report.json"])
    by_id = {each["id"]: each for each in report["files"][CODE]["mutants"]}
    assert {name: each["status"] for name, each in by_id.items()} == statuses
    assert report["files"][CODE]["source"] == SOURCE
    assert by_id["caught"]["killedBy"] == [test] == [each["id"] for each in report["testFiles"][TESTS]["tests"]]
    assert "the mutant gives 'big'" in by_id["missed"]["statusReason"]


def test_strykers_columns_count_as_javascript_does():
    sources = {CODE: "'\N{GRINNING FACE}' > x\n"}
    report = json.loads(outputs(summary_of(), [mutant(start=(1, 5), end=(1, 6))], sources)["mutation-report.json"])
    [only] = report["files"][CODE]["mutants"]
    assert only["location"] == {"start": {"line": 1, "column": 6}, "end": {"line": 1, "column": 7}}


def test_the_example_workflow_only_reads_and_puts_no_expression_in_a_script():
    workflow = yaml.safe_load((ROOT / "examples/github-workflow.yml").read_text())
    steps = workflow["jobs"]["keyvet"]["steps"]
    scripts = "".join(step.get("run", "") for step in steps)
    assert workflow["permissions"] == {"contents": "read"} and steps[0]["with"]["fetch-depth"] == 0
    assert '--since "origin/$BASE" --check --github' in scripts and "${{" not in scripts
