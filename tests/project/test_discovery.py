"""Finding a project's module, its revisions and its interpreter."""

import pytest

import keyvet
from keyvet._project.discovery.files import read_file
from keyvet._project.discovery.layout import guess_module
from tests.project.helpers import CHECK, MODULE, OTHER_SLUG, SLUG, SOUND, TESTS, Project, kinds


@pytest.mark.parametrize(
    ("module", "tests", "imports", "more"),
    [
        ("slug.py", "test_slug.py", "from slug import slugify", {}),
        (
            "pkg/text/slug.py",
            "pkg/tests/test_a.py",
            "from ..text.slug import slugify",
            ["pkg", "pkg/tests", "pkg/text"],
        ),
        ("src/space/pkg/slug.py", TESTS, "import space.pkg.slug\nslugify = space.pkg.slug.slugify", ["src/space/pkg"]),
        ("src/pkg/slug.py", TESTS, "from src.pkg.slug import slugify", ["src/pkg"]),
    ],
)
def test_the_module_is_found_in_any_layout(module, tests, imports, more, tmp_path):
    files = {"setup.py": "", module: OTHER_SLUG, tests: imports + CHECK} | {f"{name}/__init__.py": "" for name in more}
    summary = Project(tmp_path / "a [b]", files, {}).audit(tests, references=())
    assert (summary["module"], summary["tests"]["passed"], kinds(summary)) == (module, 1, [])


@pytest.mark.parametrize(
    ("name", "tests", "module"),
    [
        ("a", "from pkg import slugify\nslugify('a').split(), 'a'.split(), 'a'.split()", "__init__"),
        ("a", "from pkg import slugify as s\ns('squeeze squeeze')  # squeeze", "__init__"),
        ("a", "from pkg import slugify\nlist(slugify(list(list())))", "__init__"),
        ("slugify", "import pkg\npkg.slugify(pkg.Other(), pkg.Other())", "__init__"),
        ("slug_edges", "import pkg\npkg.slugify(pkg.slugify(pkg.Other()))", "slug"),
        ("limits", "from pkg import limits, slugify\nslugify(limits.MOST, limits.MOST)", "limits"),
        ("limits", "from pkg import limits, slugify\nslugify(slugify(limits.MOST))", "__init__"),
    ],
)
def test_the_module_is_the_one_whose_names_are_used(name, tests, module, tmp_path):
    other = "class Other:\n    def split(self): ...\n\ndef list(): ...\n"
    files = {"src/pkg/__init__.py": OTHER_SLUG, MODULE: other, "src/pkg/limits.py": "MOST: int = 3"}
    Project(tmp_path, files | {f"tests/test_{name}.py": tests})
    assert guess_module(read_file(tmp_path / f"tests/test_{name}.py")).stem == module


def test_a_revision_stands_in_for_the_module(tmp_path):
    project = Project(tmp_path, {TESTS: SOUND, MODULE: SLUG.replace(".lower()", "")})
    project.git("init")
    for text in (SLUG.replace('.strip("-")', ""), SLUG):
        project.git("add", MODULE)
        project.git("commit", "-m", "a bug")
        project.add({MODULE: text})
    summary = project.audit(wrong=[f"HEAD~1:{MODULE}", f"HEAD:{MODULE}"])
    assert [each["why"] for each in summary["findings"]] == [f"HEAD:{MODULE} fails no test that {MODULE} passes"]
    assert kinds(project.audit(references=f"HEAD~1:{MODULE}")) == [(5, "disagreement")]
    with pytest.raises(keyvet.InputError, match=r"HEAD~9:.*it is no file, and git says"):
        project.audit(wrong=f"HEAD~9:{MODULE}")


def test_the_active_environment_comes_before_the_projects_own(tmp_path, monkeypatch):
    project, other = (Project(tmp_path / name, {TESTS: SOUND}) for name in ("project", "other"))
    monkeypatch.setenv("VIRTUAL_ENV", str(other.root / ".venv"))
    assert project.audit(python=None)["python"].startswith(f"{other.root}/.venv/bin/python")
    with pytest.raises(keyvet.InputError, match="--python absent: there is no such interpreter"):
        project.audit(python="absent")
