"""Helpers for the tests of problem packages and of other languages."""

import shutil

import pytest

import keyvet
from tests.helpers import read_rows

ADD = "print(sum(map(int, input().split())))\n"
ADD_TOO = "a, b = input().split()\nprint(int(a) + int(b))\n"
MULTIPLY = "a, b = map(int, input().split())\nprint(a * b)\n"
SUMS = {"inputs": ["2 2\n", "1 5\n", "10 -3\n"], "outputs": ["4\n", "6\n", "7\n"]}
TESTS = {
    "data/sample/1.in": "2 2\n",
    "data/sample/1.ans": "4\n",
    "data/secret/a.in": "1 5\n",
    "data/secret/a.ans": "6\n",
    "data/secret/b.in": "10 -3\n",
    "data/secret/b.ans": "7\n",
}
CURRENT = "problem_format_version: 2025-09\nname: Sum\n"
TOOLS = {"c": "gcc", "cpp": "g++", "java": "javac", "javascript": "node", "rust": "rustc", "go": "go", "pypy": "pypy3"}
# Each adds two numbers.
ADDERS = {
    "c": '#include <stdio.h>\nint main() { int a, b; scanf("%d %d", &a, &b); printf("%d\\n", a + b); }\n',
    "cpp": '#include <cstdio>\nint main() { int a, b; std::scanf("%d %d", &a, &b); std::printf("%d\\n", a + b); }\n',
    "java": (
        "package contest.a;\nimport java.util.*;\n// class Decoy { void main( }\nclass Helper {}\n"
        "public class Sum {\n  public static void main(String[] args) {\n"
        "    Scanner in = new Scanner(System.in);\n    System.out.println(in.nextInt() + in.nextInt());\n  }\n}\n"
    ),
    "javascript": "let n = require('fs').readFileSync(0, 'utf8').split(' ').map(Number);\nconsole.log(n[0] + n[1]);\n",
    "rust": (
        "fn main() {\n  let mut line = String::new();\n  std::io::stdin().read_line(&mut line).unwrap();\n"
        '  println!("{}", line.split_whitespace().map(|x| x.parse::<i32>().unwrap()).sum::<i32>());\n}\n'
    ),
    "go": 'package main\n\nimport "fmt"\n\nfunc main() {\nvar a, b int\nfmt.Scan(&a, &b)\nfmt.Println(a + b)\n}\n',
    "pypy": ADD,
}


def needs(language):
    return pytest.mark.skipif(not shutil.which(TOOLS[language]), reason=f"needs {TOOLS[language]}")


EACH_LANGUAGE = [pytest.param(language, marks=needs(language)) for language in TOOLS]


def write_package(folder, files, tests=TESTS):
    """A package with these files, whose task is to add two numbers unless it is given other tests."""
    for name, content in {"problem.yaml": "name: Sum\n", **tests, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def graded(tasks, out, **arguments):
    """The verdict row of each program, by its id."""
    result = keyvet.grade(tasks, out=out, **arguments)
    return {row["program_id"]: row for row in read_rows(result.out / "verdicts.jsonl")}


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items()}
