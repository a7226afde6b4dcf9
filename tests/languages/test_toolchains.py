"""Programs in other languages: how each gets its language, is built, and is told from a copy."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import keyvet
from keyvet._languages.registry import Languages
from keyvet._languages.replies.choice import other_program_in
from keyvet._languages.toolchains.build_cache import BuildCache, build_cache
from keyvet._languages.toolchains.tokens import classes_in, fingerprint_of
from tests.contests import ADD, ADDERS, EACH_LANGUAGE, SUMS, graded, needs, verdicts
from tests.helpers import cli, read_rows, write_rows

TASK = {"task_id": "t", "input_output": SUMS}
SHELL = """
[shell]
suffixes = [".sh"]
aliases = ["dash"]
build = ["sh", "-n", "{main}"]
run = ["sh", "{build}/{main}"]
sample = "true"
"""


def programs(**by_id):
    return [{"task_id": "t", "program_id": name, **row} for name, row in by_id.items()]


@pytest.mark.parametrize("language", EACH_LANGUAGE)
def test_a_program_gets_its_language_from_its_row_its_fence_or_its_text(language, fresh):
    source = ADDERS[language]
    reply = f"<think>\n```python\nprint(input())\n```\n</think>\nHere it is:\n```{language}\n{source}```\n```\n4\n```"
    rows = programs(stated={"solution": source, "language": language.upper()}, fenced={"completion": reply})
    rows += programs(bare={"solution": source}, bare_reply={"completion": f"```\n{source}```"})
    assert set(verdicts(graded([TASK], fresh(), programs=rows)).values()) == {"pass"}


@pytest.mark.parametrize(
    ("spelling", "language"),
    [
        ("C++", "cpp"),
        ("GNU C++17 (64)", "cpp"),
        ("c++2a", "cpp"),
        ("c11", "c"),
        ("Java 8", "java"),
        ("Node.js", "javascript"),
        ("golang", "go"),
        (".rs", "rust"),
        ("Python 3.11", "python"),
        ("python2.7", "python2"),
        ("PyPy 3-64", "pypy"),
        ("C#", "csharp"),
        ("en", None),
    ],
)
def test_the_usual_spellings_of_a_language(spelling, language):
    assert Languages().named(spelling) == language


@pytest.mark.parametrize(
    ("reply", "language"),
    [
        (f"```python\n{ADD}```\nToo slow, so:\n```cpp\n{ADDERS['cpp']}```", "cpp"),
        (f"```cpp\n{ADDERS['cpp']}```\nIn Python:\n```python\n{ADD}```", None),
        (f"```python\n{ADD}```\nIn C that is\n```c\na + b\n```", None),
        (f"```c\n{ADDERS['cpp']}```\nBuild it with\n```bash\ng++ main.cpp && ./a.out < input\n```", "cpp"),
        (f"<answer>\n{ADDERS['go']}</answer>", "go"),
        (f"```java\n{ADDERS['java']}", "java"),
        (f"```cpp\n{ADDERS['cpp']}```\n```\nInput: 1\nOutput: 3\n```", "cpp"),
        (f"```python\n{ADD}```\nA template:\n```cpp\nint main() {{ /* ... */ }}\n```", None),
        ("```haskell\nmain = interact id\n```", None),
        (f"#include <stdio.h>\n{ADD}", None),
    ],
)
def test_the_language_of_a_reply_is_that_of_its_last_whole_program(reply, language):
    found = other_program_in(reply, Languages())
    assert (found and found.language) == language
    assert not found or found.source.strip() in (source.strip() for source in ADDERS.values())


def test_a_reply_to_a_task_with_a_function_is_python_whatever_its_fence(fresh):
    task = {"task_id": "t", "entry_point": "f", "test": "assert f(1) == 2"}
    rows = programs(fenced={"completion": f"```cpp\n{ADDERS['cpp']}```"}, stated={"solution": "", "language": "cpp"})
    found = graded([task], fresh(), programs=rows)
    assert verdicts(found) == {"fenced": "fail", "stated": "none"}
    assert "only a Python program" in found["stated"]["detail"]


def test_a_language_that_is_unknown_or_has_no_toolchain(fresh):
    [row] = graded([TASK], fresh(), programs=programs(a={"solution": "", "language": "Haskell"})).values()
    assert (row["verdict"], row["detail"]) == ("none", "there is no toolchain for haskell; add one with --toolchains")
    with pytest.raises(
        keyvet.InputError, match="is 'jaav', which is no language that keyvet knows; did you mean 'java'"
    ):
        graded([TASK], fresh(), programs=programs(a={"solution": "", "language": "jaav"}))


def test_a_missing_toolchain_gives_no_verdict_and_says_what_to_install(tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [TASK])
    rows = write_rows(
        tmp_path / "programs.jsonl", programs(**{"a.rs": {"solution": ADDERS["rust"]}, "b": {"solution": ADD}})
    )
    without_tools = os.environ | {"PATH": str(tmp_path)}
    done = cli("grade", tasks, "--programs", rows, "--out", tmp_path / "out", env=without_tools)
    assert "No verdict for 1 program: Rust needs rustc, which is not on PATH; install rustc." in done.stdout
    assert [row["verdict"] for row in read_rows(tmp_path / "out/verdicts.jsonl")] == ["none", "pass"]
    languages = json.loads(cli("doctor", "--json", env=without_tools).stdout)["languages"]
    assert [name for name, check in languages.items() if check["works"]] == ["python"]


def test_a_user_adds_a_language_and_gives_programs_as_files(tmp_path):
    (tmp_path / "own.toml").write_text(SHELL)
    (tmp_path / "mine").mkdir()
    for name, source in {"add.sh": "read a b; echo $((a + b))", "bad.sh": "if then", "add.py": ADD}.items():
        (tmp_path / "mine" / name).write_text(source)
    found = graded(
        [TASK], tmp_path / "out", programs=tmp_path / "mine", options=keyvet.Options(toolchains=tmp_path / "own.toml")
    )
    assert verdicts(found) == {"add.py": "pass", "add.sh": "pass", "bad.sh": "fail"}
    assert found["bad.sh"]["detail"].startswith("the program does not build: ")
    with keyvet.Grader(options=keyvet.Options(toolchains=tmp_path / "own.toml")) as grader:
        assert grader.grade(TASK, ["```dash\nread a b; echo $((a + b))\n```"])[0].reward == 1


@pytest.mark.parametrize("broken", ['build = ["sh", "-c", "exit 1"]\nrun = ["sh"]', 'run = ["sh", "-c", "exit 1"]'])
def test_a_toolchain_that_fails_its_own_sample_blames_no_program(tmp_path, broken):
    (tmp_path / "own.toml").write_text(f'[shell]\nsuffixes = [".sh"]\nsample = "true"\n{broken}')
    rows = programs(a={"solution": "true", "language": "shell"})
    [row] = graded(
        [TASK], tmp_path / "out", programs=rows, options=keyvet.Options(toolchains=tmp_path / "own.toml")
    ).values()
    assert row["verdict"] == "none" and "is installed, but does not work in the sandbox" in row["detail"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ruby", "is not TOML"),
        ("format_version = 2", "upgrade"),
        ('[ruby]\nsuffixes = [".rb"]', "missing required field `run`"),
        ('[ruby]\nrun = ["ruby"]\nsufixes = [".rb"]', "unknown field `sufixes`"),
        ('[ruby]\nrun = ["ruby"]\nsuffixes = ["rb"]', "endings of its files"),
        ('[ruby]\nrun = ["ruby", "{file}"]\nsuffixes = [".rb"]', "has {file}, but takes only"),
        ('[python]\nrun = ["python"]\nsuffixes = [".py"]', "cannot be the name"),
    ],
)
def test_a_bad_file_of_toolchains_is_refused(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(keyvet.InputError, match=message):
        keyvet.doctor(tmp_path / "own.toml")


@needs("cpp")
def test_cpp_is_built_under_the_standard_that_it_was_written_for(fresh):
    body = 'int a, b; scanf("%d %d", &a, &b); printf("%d\\n", a + b);'
    start = "#include <cstdio>\n#include <cstddef>\nusing namespace std;\n"
    rows = programs(
        new={"solution": f"{start}template <class T> concept Any = true;\nint main() {{ {body} }}"},
        old={"solution": f"{start}int byte;\nint main() {{ byte = 1; {body} }}"},
        judge={"solution": f"{start}int main() {{\n#ifndef ONLINE_JUDGE\nreturn 1;\n#endif\n{body} }}"},
    )
    assert set(verdicts(graded([TASK], fresh(), programs=rows)).values()) == {"pass"}


@needs("cpp")
def test_precompiled_headers_change_no_program(fresh):
    body = "int main() { std::vector<int> n(2); std::cin >> n[0] >> n[1]; std::cout << n[0] + n[1]; }"
    usual = "#include <vector>\n/* and */ #include <iostream>\n"
    starts = {
        "usual": usual,
        "forgets": "// #include <vector>\n#include <iostream>\n",
        "checked": f"#define _GLIBCXX_DEBUG\n{usual}static __gnu_debug::vector<int> exists;\n",
    }
    rows = programs(**{name: {"solution": start + body} for name, start in starts.items()})
    assert verdicts(graded([TASK], fresh(), programs=rows)) == {"usual": "pass", "forgets": "fail", "checked": "pass"}
    assert list(build_cache().precompiled.glob("*/usual.h.gch"))


@needs("c")
def test_a_program_is_built_once_for_all_runs(fresh):
    rows = programs(a={"solution": ADDERS["c"] + "// built once", "language": "c"})
    first, second = (keyvet.grade([TASK], programs=rows, out=fresh()) for _ in range(2))
    assert first.processes == second.processes + 1
    assert keyvet.grade([TASK], programs=rows, out=second.out).processes == 0


@needs("c")
def test_a_build_that_was_not_confined_is_never_used_in_the_sandbox(tmp_path, fresh):
    (tmp_path / "answer.h").write_text(ADDERS["c"])
    rows = programs(a={"solution": f'#include "{tmp_path}/answer.h"', "language": "c"})
    unconfined = graded([TASK], fresh(), programs=rows, options=keyvet.Options(isolation="none"))
    assert (unconfined["a"]["verdict"], graded([TASK], fresh(), programs=rows)["a"]["reason"]) == (
        "pass",
        "syntax_error",
    )


def test_the_build_cache_drops_what_was_used_longest_ago(tmp_path):
    cache = BuildCache(tmp_path / "cache")
    (tmp_path / "made").mkdir()
    (tmp_path / "made/program").write_bytes(os.urandom(100_000))
    (tmp_path / "made/stolen").symlink_to(shutil.which("sh"))
    for used_at, name in enumerate(["old", "new", "used again"]):
        cache.store(tmp_path / "made", cache.programs / name)
        os.utime(cache.programs / name, (used_at, used_at))
    assert cache.has(cache.programs / "old")
    cache.prune(250_000)
    assert sorted(path.relative_to(cache.programs).as_posix() for path in cache.programs.glob("*/*")) == [
        "old/program",
        "used again/program",
    ]


@needs("cpp")
@needs("java")
def test_code_contests_solutions_are_used_in_every_language_that_is_asked_for(fresh):
    row = {
        "name": "t",
        "public_tests": {"input": SUMS["inputs"], "output": SUMS["outputs"]},
        "solutions": {"language": [1, 2, 3, 4], "solution": ["print 1", ADDERS["cpp"], ADD, ADDERS["java"]]},
        "incorrect_solutions": {"language": [2], "solution": [ADDERS["cpp"].replace("a + b", "a * b")]},
        "memory_limit_bytes": 256_000_000,
    }
    summary = keyvet.audit([row], out=fresh()).summary
    assert (summary["statuses"]["vetted"], summary["split"]["panel"], summary["skipped_programs"]) == (
        1,
        3,
        {"Python 2": 1},
    )
    assert set(summary["labels"].values()) == {0}
    summary = keyvet.grade([row], out=fresh(), options=keyvet.Options(languages=["C++"])).summary
    assert (summary["verdicts"]["pass"], summary["verdicts"]["fail"]) == (1, 1)
    assert summary["skipped_programs"] == {"Java": 1, "Python 2": 1, "Python 3": 1}
    assert keyvet.harden([row], out=fresh(), budget=0).summary["skipped_programs"] == {"Python 2": 1}


@needs("c")
def test_the_grader_takes_other_languages_unless_it_is_told_which():
    replies = [f"```c\n{ADDERS['c']}```", f"```python\n{ADD}```", "```cobol\nADD A TO B.\n```"]
    replies.append("```c\n#error No space left on device\n```")
    with keyvet.Grader() as grader:
        assert [grade.reward for grade in grader.grade(TASK, replies)] == [1, 1, 0, 0]
        assert [grade.reward for grade in grader.grade(TASK | {"language": "c"}, replies)] == [1, 0, 0, 0]
    with keyvet.Grader([TASK], options=keyvet.Options(languages=["python"])) as grader:
        assert [grade.reward for grade in grader.grade("t", replies)] == [0, 1, 0, 0]


def test_a_reply_cannot_avoid_a_verdict_by_choosing_a_language_that_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    reply = f"```rust\n{ADDERS['rust']}```"
    with keyvet.Grader() as grader:
        chosen, asked_for = grader.grade([TASK, TASK | {"language": "rust"}], [reply, reply])
    assert (chosen.reward, asked_for.reward) == (0, None)
    assert "install rustc" in chosen.detail and "install rustc" in asked_for.detail
    with pytest.raises(keyvet.InputError, match="replies in rust cannot be graded"):
        keyvet.Grader(options=keyvet.Options(languages=["rust"]))


def test_python_is_held_to_a_memory_limit_that_a_task_states(fresh):
    rows = programs(lean={"solution": ADD}, hungry={"solution": f"held = b'x' * (200 << 20)\n{ADD}"})
    found = graded([TASK | {"memory_limit_mb": "128 MB"}], fresh(), programs=rows)
    assert [row["reason"] for row in found.values()] == [None, "memory"]


def test_a_long_output_is_stored_once_however_many_programs_print_it(fresh):
    output = "".join(f"{n}\n" for n in range(50_000))
    task = {"task_id": "t", "input_output": {"inputs": ["50000\n"], "outputs": [output]}}
    rows = [{"task_id": "t", "solution": f"print(*range(int(input())), sep='\\n')  # {n}"} for n in range(8)]
    result = keyvet.grade([task], programs=rows, out=fresh())
    assert result.summary["verdicts"]["pass"] == 8
    with closing(sqlite3.connect(result.out / "observations.sqlite")) as database:
        assert database.execute("SELECT length(data) FROM texts").fetchall() == [(len(output),)]
    assert sum(path.stat().st_size for path in result.out.iterdir()) < 2 * len(output)
    again = keyvet.grade([task], programs=rows, out=result.out)
    assert (again.processes, again.summary) == (0, result.summary)


PROGRAM = """#include <vector>
int best(std::vector<int> values) { int top = 0, at;
for (at = 0; at < 9; at++) top = max(top, values[at]); return top; }
"""


@pytest.mark.parametrize(
    ("old", "new", "is_copy"),
    [
        ("; ", ";\n\t/* why */ // so\n", True),
        ("top", "most", True),
        ("values", "v", True),
        ("best", "solve", True),
        ("at", "i", True),
        ("max", "min", False),
        ("int top", "long top", False),
        ("< 9", "<= 9", False),
        ("return top", "return at", False),
    ],
)
def test_a_copy_has_the_same_fingerprint(old, new, is_copy):
    assert (fingerprint_of(PROGRAM.replace(old, new)) == fingerprint_of(PROGRAM)) is is_copy


@pytest.mark.parametrize(
    ("source", "public", "main"),
    [
        (ADDERS["java"], "Sum", "contest.a.Sum"),
        ("class A { char c = '}'; } class B { static void main(String[] a) { Object o = A.class; } }", "", "B"),
        ("class T { static void main(String[] a) {} } class Main { static void main(String[] a) {} }", "", "Main"),
        ("public final class A { static class B { public static void main(String... a) {} } }", "A", "A$B"),
        ("class T { static void main(String[] a) {} } public class A { static void main(String[] a) {} }", "A", "A"),
    ],
)
def test_the_main_class_of_a_java_program(source, public, main):
    assert classes_in(source) == (public, main)
