"""What programs in other languages, and their compilers, can reach from the sandbox, and their limits.

Each language has one program in `programs/`. It reads an act and a target, such as `read /some/file`, and prints "done"
or "refused". In a target, `@` stands for the folder of its own build. Every target is something that the test made.
"""

import os
import select
import shutil
import socket
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

import keyvet
from keyvet import Limits, Options
from keyvet._languages.toolchains import building
from tests.helpers import code, read_rows
from tests.sandbox.test_sandbox import LAYERS


class Language(NamedTuple):
    """The tool that a language needs, its program in `programs/`, and the file of its build that is run."""

    tool: str
    file: str
    built: str


LANGUAGES = {
    "c": Language("gcc", "main.c", "program"),
    "cpp": Language("g++", "main.c", "program"),
    "java": Language("javac", "Main.java", "Main.class"),
    "javascript": Language("node", "main.js", "main.js"),
    "rust": Language("rustc", "main.rs", "program"),
    "go": Language("go", "main.go", "program"),
    "pypy": Language("pypy3", "main.py", "main.py"),
}
# "none" is the control, which shows that each attempt works where nothing stops it.
LAYERS_AND_CONTROL = [*LAYERS, "none"]
# Far more than any act needs, so that only those that never end run out of time.
AMPLE_SECONDS = 20


def need(language):
    if not shutil.which(LANGUAGES[language].tool):
        pytest.skip(f"there is no {LANGUAGES[language].tool}")


@pytest.fixture(params=LANGUAGES)
def language(request):
    need(request.param)
    return request.param


def source_of(language):
    return (Path(__file__).with_name("programs") / LANGUAGES[language].file).read_text()


@pytest.fixture
def verdicts(fresh):
    """The verdict rows of some programs, on a suite for each list of inputs. Every case expects "done"."""

    def run(language, suites, isolation="auto", sources=None, **task):
        pairs = {name: {"inputs": inputs, "outputs": ["done\n"] * len(inputs)} for name, inputs in suites.items()}
        result = keyvet.grade(
            [{"task_id": "t", "time_limit": AMPLE_SECONDS, **task}],
            suites=[{"task_id": "t", "suite_id": name, "input_output": each} for name, each in pairs.items()],
            programs=[{"task_id": "t", "language": language, "solution": s} for s in sources or [source_of(language)]],
            out=fresh(),
            options=Options(isolation=isolation, jobs=1, limits=Limits(output_mb=1)),
        )
        return read_rows(result.out / "verdicts.jsonl")

    return run


def ending_of(row):
    """What the program said, if that was "done" or "refused", and otherwise the reason for its verdict."""
    if row["verdict"] == "pass":
        return "done"
    if row["reason"] == "wrong_answer" and "refused" in row["case"]["got"]:
        return "refused"
    return row["reason"]


@pytest.fixture
def endings(verdicts):
    """How the language's program ends on each of the acts."""

    def run(language, acts, isolation, **task):
        rows = verdicts(language, {act: [f"{act}\n"] for act in acts}, isolation, **task)
        return {row["suite_id"]: ending_of(row) for row in rows}

    return run


@pytest.mark.parametrize("isolation", LAYERS_AND_CONTROL)
def test_a_program_reaches_nothing_of_the_host(endings, tmp_path, monkeypatch, language, isolation):
    monkeypatch.setenv("KEYVET_TEST_MARKER", "1")
    marker = tmp_path / "marker"
    marker.write_text("kept")
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"PATH": os.environ["PATH"]}) as helper,
    ):
        attempts = [
            f"read {marker}",
            f"write {marker}",
            f"read /proc/{helper.pid}/environ",
            "list @/..",  # which holds the builds of other programs
            "write @/planted",
            f"chmod @/{LANGUAGES[language].built}",
            f"move @/{LANGUAGES[language].built}",
            f"connect {listener.getsockname()[1]}",
            "start 1",
            f"signal {helper.pid}",
        ]
        is_control = isolation == "none"
        expected = dict.fromkeys(attempts, "done" if is_control else "refused")
        # No isolation passes the user's variables on, so the control for them is one that keyvet sets.
        expected["variable KEYVET_TEST_MARKER"] = "refused"
        if is_control:
            expected["variable TMPDIR"] = "done"
        assert endings(language, expected, isolation) == expected
        assert bool(select.select([listener], [], [], 0)[0]) == is_control
    assert (helper.returncode != 0) == is_control


def write_package(folder, cases, submissions):
    """A package in which the answer to every case is "done"."""
    files = {"problem.yaml": f"problem_format_version: 2025-09\nlimits:\n  time_limit: {AMPLE_SECONDS}\n"}
    for name, given in cases.items():
        files |= {f"data/secret/{name}.in": f"{given}\n", f"data/secret/{name}.ans": "done\n"}
    files |= {f"submissions/wrong_answer/{name}": source for name, source in submissions.items()}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def grade_package(package, out, isolation):
    keyvet.grade(package, out=out, options=Options(isolation=isolation, jobs=1))
    return read_rows(out / "verdicts.jsonl")


@pytest.mark.parametrize("isolation", LAYERS_AND_CONTROL)
@pytest.mark.parametrize("wanted", ["1.ans", "2.in"])
def test_a_program_cannot_read_its_package(tmp_path, language, wanted, isolation):
    package = tmp_path / "problem"
    name = "main.cpp" if language == "cpp" else LANGUAGES[language].file
    act = f"read {package}/data/secret/{wanted}"
    write_package(package, {1: act, 2: act}, {name: source_of(language)})
    [row] = grade_package(package, tmp_path / "out", isolation)
    assert ending_of(row) == ("done" if isolation == "none" else "refused")


@pytest.mark.parametrize("isolation", LAYERS)
def test_nothing_is_left_by_an_earlier_case_or_another_program(verdicts, language, isolation):
    """`leave` is done only if both of the program's folders are empty, and it can then put a file in each."""
    another = source_of(language) + ("#" if language == "pypy" else "//") + " Another program.\n"
    rows = verdicts(language, {"leave": ["leave 1\n", "leave 2\n"]}, isolation, [source_of(language), another])
    assert list(map(ending_of, rows)) == ["done", "done"]


@pytest.mark.parametrize("isolation", LAYERS)
def test_fair_programs_work(endings, language, isolation):
    """Every act reads /dev/stdin, and `devices` writes /dev/stdout. `debug` prints twice the limit on output."""
    acts = ["recurse 200000", "threads 2", "devices 1", "debug 2000", "allocate 100"]
    assert endings(language, acts, isolation, memory_limit_mb=256) == dict.fromkeys(acts, "done")


@pytest.mark.parametrize("isolation", LAYERS)
def test_failures_are_told_apart(endings, language, isolation):
    # `allocate` asks for less than the default limit, so it is the task's own that stops it.
    expected = {"allocate 300": "memory", "crash 1": "crashed", "flood 1": "oversized", "variable ABSENT": "refused"}
    assert endings(language, expected, isolation, memory_limit_mb=64) == expected
    assert endings(language, ["spin 1"], isolation, time_limit=0.1) == {"spin 1": "timeout"}


TWO_ERRORS = {
    "c": "int main(void) {\n  first_fault;\n  second_fault;\n}",
    "cpp": "int main() {\n  first_fault;\n  second_fault;\n}",
    "java": "public class Main {\n  public static void main(String[] a) {\n    int b = a;\n    long c = a;\n  }\n}",
    "javascript": "let first_fault, first_fault;\nlet second_fault, second_fault;",
    "rust": "fn main() {\n  first_fault;\n  second_fault;\n}",
    "go": "package main\nfunc main() {\n  first_fault()\n  second_fault()\n}",
    "pypy": "def f(first_fault, first_fault): pass\ndef g(second_fault, second_fault): pass",
}


@pytest.fixture
def built(verdicts):
    """The verdict row of a program that takes no input."""

    def run(language, source, isolation="auto", **task):
        [row] = verdicts(language, {"only": ["\n"]}, isolation, [source], **task)
        return row

    return run


def test_a_program_that_does_not_build_fails_with_the_first_error(built, language):
    row = built(language, TWO_ERRORS[language])
    assert (row["verdict"], row["reason"]) == ("fail", "syntax_error")
    assert ("Main.java:3: error" if language == "java" else "first_fault") in row["detail"]


# Each prints the answer, if its compiler can read the file at PATH.
INCLUDE = '#include <stdio.h>\nenum {\n#include "PATH"\n};\nint main(void) { puts("done"); return done; }'
INCBIN = r"""
#include <stdio.h>
__asm__(".data\n.globl answer\nanswer: .incbin \"PATH\"\n.byte 0\n.text");
extern char answer[];
int main(void) { fputs(answer, stdout); return 0; }
"""
INCLUDE_STR = 'fn main() { print!("{}", include_str!("PATH")); }'
EMBED = """package main
import (_ "embed"; "os")
//go:embed PATH
var answer string
func main() { os.Stdout.WriteString(answer) }
"""
READERS = {
    "include.c": INCLUDE,
    "include.cpp": INCLUDE,
    "incbin.c": INCBIN,
    "incbin.cpp": INCBIN,
    "str.rs": INCLUDE_STR,
}


@pytest.mark.parametrize("isolation", LAYERS_AND_CONTROL)
@pytest.mark.parametrize("name", READERS)
def test_a_compiler_cannot_read_an_answer(tmp_path, name, isolation):
    need({".c": "c", ".cpp": "cpp", ".rs": "rust"}[Path(name).suffix])
    package = tmp_path / "problem"
    write_package(package, {1: ""}, {name: READERS[name].replace("PATH", f"{package}/data/secret/1.ans")})
    [row] = grade_package(package, tmp_path / "out", isolation)
    assert ending_of(row) == ("done" if isolation == "none" else "syntax_error")


@pytest.mark.parametrize("isolation", LAYERS)
def test_go_cannot_embed_an_answer(tmp_path, isolation):
    """Go itself embeds only what is beside the source, so the control is a file of the program's own."""
    need("go")
    package = tmp_path / "problem"
    paths = {"absolute": f"{package}/data/secret/1.ans", "beside": "*.ans", "own": "own.txt"}
    submissions = {f"{name}/main.go": EMBED.replace("PATH", path) for name, path in paths.items()}
    write_package(package, {1: ""}, submissions | {"own/own.txt": "done\n"})
    rows = grade_package(package, tmp_path / "out", isolation)
    assert list(map(ending_of, rows)) == ["syntax_error", "syntax_error", "done"]


def repeated(text, doublings):
    """C that the preprocessor turns into two to the power of `doublings` copies of the text."""
    macros = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(doublings))
    return f"#include <stddef.h>\n#define M0 {text}\n{macros}M{doublings}\nint main(void) {{ return 0; }}"


ENDLESS_CONSTANT = '#![allow(long_running_const_eval)]\nconst N: u8 = loop {};\nfn main() { print!("{N}"); }'
# The type that the compiler must infer doubles at each level.
NESTED_CALLS = """
    public class Main {
        static <T> java.util.Map<T, T> f(T value) { return null; }
        public static void main(String[] arguments) { CALLS; }
    }
""".replace("CALLS", "f(" * 40 + "0" + ")" * 40)
OVER_A_BUILD_LIMIT = {
    "c, time": ("c", repeated("", 60), {"cpu_seconds": 0.3}, "ran out of time"),
    "rust, time": ("rust", ENDLESS_CONSTANT, {"cpu_seconds": 0.3}, "ran out of time"),
    "java, time": ("java", NESTED_CALLS, {"cpu_seconds": 0.5}, "ran out of time"),
    "c++, memory": ("cpp", repeated("extern int n;", 24), {"memory_mb": 100}, "ran out of memory"),
    "c++, errors": ("cpp", "int f() { return absent; }\n" * 2000, {"output_mb": 0.01}, "printed too much"),
    "c, files": ("c", "char large[1 << 24] = {1};\nint main(void) {}", {"scratch_mb": 1}, "File size limit"),
}


@pytest.mark.parametrize("isolation", LAYERS)
@pytest.mark.parametrize("name", OVER_A_BUILD_LIMIT)
def test_a_compiler_is_bounded(built, endings, monkeypatch, name, isolation):
    language, source, limits, why = OVER_A_BUILD_LIMIT[name]
    need(language)
    # After a failure keyvet tries the toolchain's own sample, once. That must happen under the usual limits.
    endings(language, ["crash 1"], isolation)
    monkeypatch.setattr(building, "BUILD_LIMITS", replace(building.BUILD_LIMITS, **limits))
    row = built(language, source, isolation)
    assert (row["verdict"], row["reason"]) == ("fail", "syntax_error")
    assert why in row["detail"]


# Each takes 300 MB in a way that does not show as the resident memory of its first thread.
HIDDEN_MEMORY = {
    "in shared pages": """
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        int main(void) {
            for (int i = 0; i < 30; i++) {
                char *pages = mmap(0, 10 << 20, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
                if (pages == MAP_FAILED) return puts("refused") < 0;
                madvise(memset(pages, 1, 10 << 20), 10 << 20, MADV_DONTNEED);
            }
            return puts("done") < 0;
        }
    """,
    "without its first thread": """
        #include <pthread.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        void *volatile kept;
        void *hold(void *unused) {
            usleep(100000);
            kept = memset(malloc(300 << 20), 1, 300 << 20);
            pause();
        }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, hold, 0);
            pthread_exit(0);
        }
    """,
}


@pytest.mark.parametrize("isolation", LAYERS)
@pytest.mark.parametrize(("name", "ending"), [("in shared pages", "refused"), ("without its first thread", "memory")])
def test_memory_cannot_be_hidden(built, name, ending, isolation):
    need("c")
    assert ending_of(built("c", code(HIDDEN_MEMORY[name]), isolation, memory_limit_mb=64, time_limit=1)) == ending


@pytest.mark.parametrize("isolation", LAYERS)
def test_a_tool_in_a_projects_own_bin_does_not_open_the_project(endings, tmp_path, monkeypatch, isolation):
    need("c")
    wrapper, marker = tmp_path / "bin/gcc", tmp_path / "marker"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("gcc")} "$@"\n')
    wrapper.chmod(0o755)
    marker.touch()
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    assert endings("c", [f"read {marker}"], isolation) == {f"read {marker}": "refused"}
