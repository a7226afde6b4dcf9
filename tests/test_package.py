"""The package as it ships."""

import gzip
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import keyvet
from tests.helpers import read_rows

ROOT = Path(__file__).parents[1]
CORPUS = ROOT.parent / "shared/data/humaneval"


def test_the_wheel_holds_all_that_the_demo_needs(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    assert (tmp_path / "keyvet/py.typed").exists()
    script = "import keyvet; print(keyvet.__file__, keyvet.demo().summary['statuses']['vetted'])"
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.split() == [str(tmp_path / "keyvet/__init__.py"), "5"]
    assert "Can this key be trusted?" in (tmp_path / "keyvet-demo/report.html").read_text()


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
