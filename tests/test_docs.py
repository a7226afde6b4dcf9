"""The manual and the other Markdown pages: their examples run, their links lead somewhere, and nothing is left out."""

import re
import subprocess
import sys

import pytest
import typer

import keyvet
from keyvet import ladders, proposers, rewards
from keyvet._audit.vetting import Status
from keyvet._cli.app import build_app
from keyvet._core.diagnoses import Diagnosis
from keyvet._execution.verdicts import Reason
from tests.helpers import DOUBLE, ROOT, cli

DOCS = ROOT / "docs"
INDEX = DOCS / "README.md"
MANUAL = sorted(DOCS.rglob("*.md"))
PAGES = [
    *(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")),
    *MANUAL,
    *sorted(ROOT.glob("examples/**/README.md")),
    *sorted(ROOT.glob("benchmarks/**/README.md")),
]
FLAG = r"(?<![\w-])--[a-z][a-z-]*"


def name_of(page):
    return str(page.relative_to(ROOT))


def read(*pages):
    return "\n".join(page.read_text(encoding="utf-8") for page in pages)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """The file and the anchor of each link that stays within the project."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / (path or page.name)).resolve(), anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def flags_by_command(command, words=("keyvet",)):
    """The flags of a command and of all below it, by the words that name each, such as ("keyvet", "study", "run")."""
    names = [name for parameter in command.params for name in parameter.opts]
    flags = {words: {name for name in names if name.startswith("--")}}
    for name, subcommand in getattr(command, "commands", {}).items():
        flags |= flags_by_command(subcommand, (*words, name))
    return flags


FLAGS = flags_by_command(typer.main.get_command(build_app()))


def commands_shown(page):
    """Each `keyvet ...` in a shell block or between backticks, without its comment."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for text in [*lines, *re.findall(r"`([^`]+)`", prose(page))]:
        yield from re.findall(r"(?:^|&& |bin/)(keyvet [^#&]*)", text)


def test_the_demo_shows_the_repair_in_the_readme(tmp_path):
    done = cli("demo", cwd=tmp_path)
    assert done.returncode == 0
    assert len(done.stdout.splitlines()) < 32
    [shown] = blocks(ROOT / "README.md", "diff")
    assert shown in (tmp_path / "keyvet-demo/changes.diff").read_text()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_the_python_examples_run(page, tmp_path):
    for example in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True, timeout=60)


def test_there_are_python_examples():
    assert any(blocks(page, "python") for page in MANUAL)


def test_the_repairs_shown_are_real(audit):
    pairs = re.findall(r"\| `(assert .*?)` \| `(assert .*?)` \|", read(DOCS / "explanation/auditing.md"))
    before, after = map("\n".join, zip(*pairs, strict=True))
    assert audit(before, DOUBLE)["test"] == after


def test_every_status_diagnosis_and_reason_is_documented():
    text = read(*MANUAL)
    assert [word for word in (*Status, *Diagnosis, *Reason) if f"`{word}`" not in text] == []


@pytest.mark.parametrize("module", [keyvet, ladders, proposers, rewards], ids=lambda module: module.__name__)
def test_every_public_name_is_in_the_reference(module):
    text = read(DOCS / "reference/python-api.md")
    names = [name for name in module.__all__ if not name.startswith("_")]
    assert [name for name in names if not re.search(f"(^|`){name}[`(]", text, re.MULTILINE)] == []


def test_every_command_and_flag_is_in_the_reference():
    text = read(*DOCS.glob("reference/*.md"))
    assert [words for words in FLAGS if words[1:] and f"`{words[-1]}`" not in text] == []
    assert set().union(*FLAGS.values()) - set(re.findall(FLAG, text)) == set()


def test_every_command_and_flag_that_is_shown_exists():
    shown = [(name_of(page), line) for page in PAGES for line in commands_shown(page)]
    assert shown
    for page, line in shown:
        words = tuple(line.split())
        command = max((known for known in FLAGS if words[: len(known)] == known), key=len)
        assert command != ("keyvet",) or words[1] in ("COMMAND", "--help", "--version"), f"{page}: {line}"
        assert set(re.findall(FLAG, line)) <= FLAGS[command] | {"--help"}, f"{page}: {line}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        if anchor:
            assert anchor in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_page_that_installs_keyvet_takes_it_from_a_clone_with_the_extras_that_it_uses(page):
    shell = "".join(blocks(page, "sh"))
    for path, extras in re.findall(r"pip install '?(\S*)keyvet(\S*)", shell):
        assert path == "PATH/TO/"
        uses = {"openai": "--endpoint", "parquet": ".parquet", "serve": "keyvet serve"}
        assert [extra for extra, sign in uses.items() if sign in shell and extra not in extras] == []


def test_every_page_is_in_the_index():
    assert {target for target, _ in links(INDEX)} >= set(MANUAL) - {INDEX}
