"""The package as it ships, and what the docs say of it."""

import ast
import gzip
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import DOUBLE, cli, read_rows

import keyvet
from keyvet._commands.vetting import Status
from keyvet._judge.diagnosis import Diagnosis
from keyvet._judge.verdicts import Reason

ROOT = Path(__file__).parents[1]
CORPUS = ROOT.parent / "shared/data/humaneval"
STAGES = [
    "_guest",
    "_read",
    "_cases",
    "_run",
    "_judge",
    "_search",
    "_write",
    "_propose",
    "_ladders",
    "_commands",
    "_rewards",
    "_cli",
]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports(stage):
    for file in (ROOT / "src/keyvet" / stage).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_only_those_before_it(stage):
    used = {name.split(".")[1] for name in imports(stage) if name.startswith("keyvet.")}
    assert used.isdisjoint(STAGES[STAGES.index(stage) + 1 :])


def test_the_demo_shows_the_repair_in_the_readme(tmp_path):
    done = cli("demo", cwd=tmp_path)
    assert done.returncode == 0
    assert len(done.stdout.splitlines()) < 32
    shown = re.search(r"```diff\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    assert shown in (tmp_path / "keyvet-demo/changes.diff").read_text()


def test_the_wheel_holds_all_that_the_demo_needs(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    assert (tmp_path / "keyvet/py.typed").exists()
    script = "import keyvet; print(keyvet.__file__, keyvet.demo().summary['statuses']['vetted'])"
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.split() == [str(tmp_path / "keyvet/__init__.py"), "5"]
    assert "Can this key be trusted?" in (tmp_path / "keyvet-demo/report.html").read_text()


def test_the_python_in_the_docs_runs(tmp_path):
    examples = [found for page in PAGES for found in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)]
    assert examples
    for example in examples:
        subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True, timeout=60)


def test_the_repairs_in_the_docs_are_real(audit):
    pairs = re.findall(r"\| `(assert .*?)` \| `(assert .*?)` \|", (ROOT / "docs/audit.md").read_text())
    before, after = map("\n".join, zip(*pairs, strict=True))
    assert audit(before, DOUBLE)["test"] == after


def test_every_word_and_name_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    words = [*Status, *Diagnosis, *Reason, *(name for name in keyvet.__all__ if not name.startswith("_"))]
    assert [word for word in words if not re.search(f"`{word}[`(]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        if not path.endswith(".md") and path:
            assert (page.parent / path).is_file()
            continue
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


@pytest.mark.skipif(not CORPUS.exists(), reason="the corpus is absent")
def test_on_a_part_of_the_corpus(tmp_path):
    def rows(name):
        with gzip.open(CORPUS / f"{name}.jsonl.gz", "rt") as lines:
            return [row for row in map(json.loads, lines) if re.fullmatch(r"HumanEval/1?[0-2]0", row["task_id"])]

    result = keyvet.audit(rows("tasks"), suites=rows("suites"), programs=rows("programs"), out=tmp_path / "first")
    overall = result.summary["measured"]["overall"]
    assert overall["panel"]["false_rejection"]["rate"] < 0.02 < 0.2 < overall["as_written"]["false_rejection"]["rate"]
    assert overall["panel"]["catch"]["rate"] > 0.8
    again = read_rows(tmp_path / "first/suites.jsonl")
    result = keyvet.audit(rows("tasks"), suites=again, programs=rows("programs"), out=tmp_path / "second")
    assert result.summary["changed_suites"] == 0
