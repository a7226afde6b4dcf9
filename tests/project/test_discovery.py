"""Finding a project's module, its revisions and its interpreter."""

import pytest

import keyvet
from keyvet._project.discovery.folders import is_project_folder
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


TASK = '{"task_id": "a", "test": "assert f() == 1"}\n'


@pytest.mark.parametrize(
    ("files", "is_project"),
    [
        ({"part-1.jsonl": TASK, "setup.py": ""}, False),
        ({"data/part-1.jsonl": TASK, "__init__.py": ""}, False),
        (
            {
                "a.csv": "Task ID,test\n1,x\n",
                "pyproject.toml": "",
                "get.py": "",
                "env/pyvenv.cfg": "",
                "env/test_a.py": "",
            },
            False,
        ),
        ({"a/problem.yaml": "", "pyproject.toml": "", "tests/test_a.py": ""}, False),
        ({"package.json": '{"name": "a", "author": "b"}', "setup.py": "", "a.py": ""}, True),
        ({"words.json": "[1]", "__init__.py": ""}, True),
        ({"tasks.jsonl": TASK, "pyproject.toml": "", "tests/test_a.py": ""}, True),
        ({"manage.py": "", "submissions/tests.py": ""}, True),
    ],
)
def test_a_folder_with_both_python_and_data_is_known_by_what_they_hold(files, is_project, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert is_project_folder(tmp_path, has_out=True) == is_project


def test_the_module_is_the_one_that_the_tests_run_whatever_their_name(tmp_path):
    files = {"src/pkg/other.py": "def slugify(text):\n    return text\n", "tests/test_other.py": SOUND}
    summary = Project(tmp_path, files).audit("tests/test_other.py", references=())
    assert (summary["module"], summary["references"]) == (MODULE, [MODULE])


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
    with pytest.raises(keyvet.InputError, match=r"HEAD~9:.*it is no file: git says"):
        project.audit(wrong=f"HEAD~9:{MODULE}")


def test_the_active_environment_comes_before_the_projects_own(tmp_path, monkeypatch):
    project, other = (Project(tmp_path / name, {TESTS: SOUND}) for name in ("project", "other"))
    monkeypatch.setenv("VIRTUAL_ENV", str(other.root / ".venv"))
    assert project.audit(python=None)["python"].startswith(f"{other.root}/.venv/bin/python")
    with pytest.raises(keyvet.InputError, match="--python absent: there is no such interpreter"):
        project.audit(python="absent")
