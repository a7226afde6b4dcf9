"""Programs out of raw model replies."""

import gzip
import json
import re
import textwrap
import time
import timeit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keyvet
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.replies.assembly import complete
from tests.helpers import SHARED_DATA, read_rows

DATA = SHARED_DATA
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the shared data is absent")

PROMPT = 'import math\n\n\ndef f(x):\n    """Add one."""\n'
STARTER = "class Solution:\n    def f(self, x: int) -> int:\n        "
RIGHT = "def f(x):\n    y = x + 1\n    return y\n"
WRONG = "def f(x):\n    return x - 1\n"
HELPED = "def f(x):\n    return step(x)\n"
STEP = "def step(x):\n    return x + 1\n"
SCRIPT = "n = int(input())\nprint(n + 1)\n"
DRAFT = "n = int(input())\nprint(n - 1)\n"


def fenced(source, label="python"):
    return f"```{label}\n{source}```\n"


def value_of(program):
    names = {"__name__": "solution"}
    exec(program, names)
    return (names["Solution"]().f if "Solution" in names else names["f"])(1)


def printed_by(program):
    lines, printed = iter(["1", "10"]), []
    exec(program, {"__name__": "__main__", "input": lambda: next(lines), "print": printed.append})
    return printed


def rows(name):
    with gzip.open(DATA / name, "rt") as lines:
        return list(map(json.loads, lines))


WRAPPINGS = {
    "fence": fenced,
    "bare fence": lambda code: f"Here's the code:\n{fenced(code, '')}That's it.",
    "label with a title": lambda code: fenced(code, 'Python3 title="a.py"'),
    "labelled as text": lambda code: fenced(code, "text"),
    "tildes": lambda code: f"~~~py\n{code}~~~\nDone.",
    "long fence round a fence": lambda code: f"````markdown\n{fenced(code)}````",
    "fence in a list": lambda code: "1. Write it:\n" + textwrap.indent(fenced(code), "   ") + "2. Run it.",
    "fence in a quotation": lambda code: textwrap.indent(fenced(code), "> ", bool),
    "fences on the lines of others": lambda code: f"Sure: ```python\n{code.rstrip()}``` Hope it helps!",
    "never closed": lambda code: f"```python\n{code}",
    "never closed, then prose": lambda code: f"```python\n{code}\nIt's fast (linear, that is.\n",
    "never opened": lambda code: f"{code}```\nRun it:\n```\npython a.py\n```\n",
    "only the label": lambda code: f"python\n{code}",
    "windows": lambda code: "\ufeff" + f"Code:\n{fenced(code)}".replace("\n", "\r\n"),
    "brackets": lambda code: f"[PYTHON]\n{code}[/PYTHON]",
    "tags": lambda code: f"Use <code>f</code>:\n<code>\n{code}</code>",
    "fence in tags": lambda code: f"<answer>{fenced(code)}</answer>",
    "prose": lambda code: f"Sure! Here's one way:\n\n{code}\nExplanation:\n- it's short\nComplexity: O(n)\n",
    "prose in Chinese": lambda code: f"代码如下\uff1a\n{code}这样就可以了。",
    "indented under prose": lambda code: f"Like this:\n\n{textwrap.indent(code, '    ')}\nThat is all.",
    "end token": lambda code: f"{code.rstrip()}<|endoftext|>{WRONG}{DRAFT}",
    "end token in words": lambda code: f"{code.rstrip()} [end of text]",
    "end token cut off": lambda code: f"{code.rstrip()}<|im_e",
    "unknown tags": lambda code: f"<result>{code.rstrip()}</result>",
    "capital words": lambda code: f"[START]\n{code}END\n",
    "LaTeX": lambda code: f"\\begin{{code}}\n{code}\\end{{code}}",
    "quotes for a fence": lambda code: f"'''python\n{code}'''",
    "reasoning": lambda code: f"<think>\nIt's {fenced(WRONG + DRAFT)}No.\n</think>\n{code}",
    "reasoning last": lambda code: f"{fenced(code)}<thinking>\n{fenced(WRONG + DRAFT)}</thinking>",
    "reasoning only closed": lambda code: f"Try\n{fenced(WRONG + DRAFT)}I'm wrong.</think>Here's it:\n{code}",
    "reasoning left open": lambda code: f"<think>\n{fenced(WRONG + DRAFT)}No, rather:\n{fenced(code)}",
    "reasoning with a stray quote": lambda code: f'<think>\ndef f(x):\n    """Add\n</think>\n{fenced(code)}',
    "talk of tags": lambda code: f"{fenced(code)}It ignores </think> and `<think>` tags.",
    "other languages": lambda code: fenced(code) + fenced("print(input())\n", "ruby") + fenced("int f() {}\n", ""),
    "shell and output": lambda code: fenced("pip install x\n", "sh") + fenced(code) + fenced("2\n", ""),
}
FUNCTIONS = {
    **{name: wrap(RIGHT) for name, wrap in WRAPPINGS.items()},
    "draft first": f"{fenced(WRONG)}That's wrong. Fixed:\n{fenced(RIGHT)}",
    "draft first, unfenced": f"First try:\n{WRONG}\nNo, that is wrong. Better:\n{RIGHT}",
    "broken draft first": fenced('def f(x:\n    """Add\n')
    + fenced('def f(x):\n    """\n    A\n    """\n    return 2\n'),
    "signature last": fenced(RIGHT) + fenced("def f(x):\n    ...\n"),
    "header last": fenced(RIGHT) + fenced("def f(x: int) -> int:\n"),
    "first lines quoted": fenced(RIGHT) + "It starts so:\n" + fenced("def f(x):\n    y = x + 1\n"),
    "abridged last": fenced(RIGHT) + fenced("def f(x):\n    ...\n    return y\n"),
    "back to the first": fenced(RIGHT) + fenced(WRONG) + fenced(RIGHT),
    "fence after a comment": f"```python\n{WRONG}# no```\n```python\n{RIGHT}# yes<|im_end|>\n{WRONG}",
    "helper before": fenced(STEP + "print(step(None))\n") + fenced(HELPED),
    "helper after": fenced(HELPED) + fenced(STEP),
    "helper corrected": fenced("def step(x):\n    return 0\n" + HELPED) + fenced(STEP),
    "helper quoted": fenced(RIGHT.replace("f(x)", "step(x)") + HELPED) + fenced("def step(x):\n    y = x + 1\n"),
    "helper of a draft": fenced(STEP + WRONG + "assert f(1) == 2\n") + fenced(HELPED),
    "imports apart": fenced("from operator import *\n") + fenced("def f(x):\n    return add(x, 1)\n"),
    "table apart": fenced("T = []\nfor i in range(3):\n    T.append(i + 1)\n") + fenced("def f(x): return T[x]\n"),
    "table after": fenced("def f(x): return T[x]\nT = {}\nT[1] = 2\nprint(f(5))\n"),
    "future import": fenced(STEP) + fenced("from __future__ import annotations\n" + HELPED),
    "usage block": fenced(RIGHT) + fenced("from mine import f\nassert f(1) == 3\n") + fenced(">>> f(1)\n2\n"),
    "usage in the block": fenced(RIGHT + "n = int(input())\nprint(f(n))\ndef test():\n    assert f(1) == 3\ntest()\n"),
    "cut in a test": f"```python\n{RIGHT}\nassert f(1) == 2\nassert f([1, ",
    "cut in a word": f"```python\n{RIGHT}\nasse",
    "cut in a test function": f"{RIGHT}\ndef test_f():\n    assert f(1) ==",
    "cut in a main guard": f'{RIGHT}\nif __name__ == "__main__":\n    print("the value of it',
    "cut in a repetition": f"{RIGHT}\ndef f(x):\n    y = (",
    "cut in an alternative": f"{fenced(RIGHT)}Or:\n```python\ndef f(x):\n    return (x +",
    "cut in an alternative that parses": f"{fenced(RIGHT)}Or:\n```python\ndef f(x):\n    y = x",
    "fence in a docstring": fenced(f'def f(x):\n    """Not:\n{fenced(WRONG)}    """\n    return x + 1\n'),
    "tags in strings": fenced("def f(x):\n    return len(['</think>', '```'])  # <code>\n"),
    "lambda": fenced("f = lambda x: x + 1\n"),
    "one line": "```python def f(x): return x + 1```",
    "inline": "Use `def f(x): return x + 1` for it.",
    "on the line of prose": f"Here it is: {RIGHT}",
    "escaped": "<pre><code>def f(x):\n    return 2 if x &gt; 0 else 0\n</code></pre>",
    "indented": textwrap.indent(RIGHT, "    "),
    "class": fenced("class Solution:\n    def f(self, x):\n        return x + 1\n") + fenced("Solution().f()\n"),
    "method alone": "    def f(self, x):\n        return self.g(x)\n    def g(self, x):\n        return x + 1\n",
}
BODY = "y = x\nif y:\n    y += 1\nreturn y\n"
BODIES = {
    "unindented": BODY,
    "two spaces": textwrap.indent(BODY, "  "),
    "tabs": textwrap.indent(BODY, "    ").replace("    ", "\t"),
    "too deep": textwrap.indent(BODY, " " * 12),
    "fenced": f"The body:\n{fenced(BODY)}Note the line\n{fenced('return y')}",
    "draft first": fenced("return 0\n") + fenced(BODY),
    "draft that starts alike": fenced("return x + 1 - 1\n") + fenced("return x + 1\n"),
    "then prose": "    return x + 1\n\nThis adds one.\n",
    "then indented prose": "    return x + 1\n    This simply adds one to it.\n",
    "then a fence": "    return x + 1\n```\nNot\n" + fenced("return 0\n"),
    "then a cut test": "    return x + 1\n\n\nprint(f(",
    "then a helper and a cut function": f"    return step(x)\n\n{STEP}\ndef other(x):\n    return [",
    "import apart": fenced("import operator\n") + fenced("return operator.add(x, 1)\n"),
    "string over lines": 'return len("""\n\n""")',
    "first line quoted with the signature": fenced(BODY) + fenced("def f(x):\n    y = x\n"),
    "signature quoted": fenced("def f(x):\n    pass\n") + fenced(BODY),
}
SCRIPTS = {
    **{name: wrap(SCRIPT) for name, wrap in WRAPPINGS.items()},
    "draft first": fenced(DRAFT) + fenced(SCRIPT),
    "draft first, unfenced": f"{DRAFT}\nNo, that is wrong.\n\n{SCRIPT}",
    "helper apart": fenced(STEP + "print(step(7))\n") + fenced("print(step(int(input())))\n"),
    "helper corrected": fenced("def step(x): return 0\nprint(step(int(input())))\n") + fenced(STEP),
    "helper that prints": fenced(DRAFT) + fenced("def say(n): print(n + 1)\n") + fenced("say(int(input()))\n"),
    "call apart": fenced("def main():\n    print(int(input()) + 1)\n") + fenced("main()\n"),
    "step by step": fenced("input()\nn = int(input())\n") + fenced("n -= 8\n") + fenced("print(n)\n"),
    "usage block": fenced(STEP + "print(step(int(input())))\n") + fenced("print(step(7))\n"),
    "lines quoted": fenced(SCRIPT) + fenced("n = int(input())\n") + fenced("print(n + 1)\n"),
    "lines quoted with a word of correction": fenced("n = int(input())\nsay = print\nsay(n + 1)\n")
    + "To get the final answer, it actually starts so:\n"
    + fenced("n = int(input())\nsay = print\n"),
    "lines quoted under a heading": fenced("def main():\n    n = int(input())\n    n += 1\n    print(n)\nmain()\n")
    + "## Explanation\nIt has:\n"
    + fenced("def main():\n    n = int(input())\n    print(n)\n"),
    "test rig": fenced(SCRIPT) + fenced("import io, sys\nsys.stdin = io.StringIO('5')\nprint(input())\n"),
    "cut in a test": f"```python\n{STEP}print(step(int(input())))\nassert step(1) ==",
    "cut in an alternative": f"{fenced(SCRIPT)}Or:\n```python\nprint(int(input()) +",
}


@pytest.mark.parametrize("prompt", ["", "Write f, which adds one.", PROMPT], ids=["none", "prose", "code"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_found(name, prompt):
    assert value_of(complete(prompt, FUNCTIONS[name], "f")) == 2


@pytest.mark.parametrize("prompt", [PROMPT, STARTER, f"Finish it:\n{fenced(PROMPT)}"], ids=["code", "class", "quoted"])
@pytest.mark.parametrize("name", BODIES)
def test_a_body_is_put_under_its_header(name, prompt):
    assert value_of(complete(prompt, BODIES[name], "f")) == 2


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_is_found(name):
    assert printed_by(complete("Add one.", SCRIPTS[name], None)) == [2]


@pytest.mark.parametrize("body", ["y = x\n    return y + 1\n", "def g(y):\n        return y\n    return g(x)\n"])
def test_a_body_that_lost_the_indentation_of_its_first_line(body):
    assert complete(PROMPT, body, "f") == f"{PROMPT}    {body}"


def test_a_body_that_returns_nothing():
    assert complete(PROMPT, fenced("x.sort()\n"), "f") == f"{PROMPT}    x.sort()\n"


def test_starter_code_does_not_run_before_the_imports_that_it_needs():
    program = "from typing import List\nclass Solution:\n    def f(self, x: List):\n        return 2\n"
    assert complete(STARTER.replace("x: int", "x: List"), fenced(program), "f") == program


def test_a_class_in_the_prompt_may_annotate_with_its_own_name():
    prompt = "class Node:\n    def __init__(self, after: Optional[Node] = None): ...\n\n" + PROMPT
    assert value_of(complete(prompt, RIGHT, "f")) == 2


def test_a_function_is_found_without_its_name():
    assert complete("", fenced(RIGHT) + fenced("print(f(1))\n") + fenced("assert f(1) == 3\n"), None) == RIGHT


@pytest.mark.parametrize(
    ("reply", "entry_point"),
    [
        ("```python\ndef f(x):\n    if x:\n        return 2\n    return (", "f"),
        ("def f(x):\n    if x:\n        return 2\n    raise ValueError('no such number is", "f"),
        ("    if x:\n        return 2\n    for y in", "f"),
        ("def f(x):\n    if x:\n        return 2\nreturn 0\n", "f"),
        ("def f(x):\n    if x:\n        return 2\n    and then we do the rest\n    return 0\n", "f"),
        ("```python\ndef f(x):\n    return 2 if x else step(x)\n\ndef step(x):\n    return (", "f"),
        (fenced("def f(x):\n    return 2 if x else step(x)\n") + "```python\ndef step(x):\n    return (", "f"),
        ("```python\nT = [2, 2]\ndef f(x): return T[x]\nfor i in range(2):\n    T[i] = (", "f"),
        (fenced(RIGHT) + "Better:\n" + fenced("def f(x)\n    return 2\n"), "f"),
        (f"<think>\n{fenced(RIGHT)}But wait, what if", "f"),
        (f"<think>\n{fenced(RIGHT)}</think>\nI can't solve this.", "f"),
        (f"```python\n{SCRIPT}if n > 5:\n    print(", None),
        (f"```python\n{SCRIPT}print('that is all of", None),
        (fenced(SCRIPT) + fenced("n = int(input())\nprint n\n"), None),
        ("I'm sorry, I can't help with that.", None),
    ],
)
def test_what_is_cut_off_broken_or_never_answered_is_not_made_to_run(reply, entry_point):
    assert parse(complete(PROMPT if entry_point else "", reply, entry_point), whole=True) is None


@pytest.mark.parametrize(
    "text",
    [
        f'def f(x):\n    """\n{fenced(WRONG)}</think>\n"""\n    return 2\n',
        f"{RIGHT}assert f(1) == 3\n".replace("\n", "\r\n"),
        "    return '```'\n\nprint(f(1))",
        "    def f(y):\n        return y\n    return f(x)\n",
        "",
    ],
)
def test_python_is_left_as_it_is(text):
    assert complete(PROMPT, text, "f") == ("import math\n" if text.startswith("def") else PROMPT) + text
    assert not parse(text) or complete("", text, None) == complete("", text, "f") == text


def test_a_prompt_may_stop_within_a_line():
    assert complete("def f(x):\n    return (x", " + 1)", "f") == "def f(x):\n    return (x + 1)"


def test_grade_takes_replies(tmp_path):
    replies = [FUNCTIONS["reasoning"], fenced(RIGHT) + fenced(WRONG), "```python\ndef f(x):\n    return (x"]
    programs = [{"task_id": 1, "completion": reply} for reply in replies]
    keyvet.grade([{"task_id": 1, "prompt": PROMPT, "test": "assert f(1) == 2"}], programs=programs, out=tmp_path)
    verdicts = read_rows(tmp_path / "verdicts.jsonl")
    assert [row["verdict"] for row in verdicts] == ["pass", "fail", "fail"]
    assert [row["reason"] for row in verdicts[1:]] == ["wrong_answer", "syntax_error"]


PIECES = [
    *("```", "```python\n", "~~~", "<think>", "</think>", "<code>", "[PYTHON]", "`", "> ", "</s>", "&#x"),
    *("\n", "\r", " ", "    ", "\t", "\f", "\0", "\ud800", "\\", "#", "'", '"', '"""', "(", ")", ":", "@", "."),
    *("def f(x):", "def f(self):", "class Solution:", "return x", "else:", "f = ", "It is so", "from a import *"),
    *(RIGHT, HELPED, STEP, SCRIPT, BODY),
]


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join),
    st.sampled_from(["", PROMPT, STARTER]),
    st.sampled_from(["f", None]),
)
def test_any_text_gives_a_program_of_its_own_words(text, prompt, entry_point):
    program = complete(prompt, text, entry_point)
    given_letters = set(prompt + text + "class Solution: pass\n")
    assert "&" in text or set(program) <= given_letters


@given(
    st.sampled_from(sorted(WRAPPINGS)), st.text(st.sampled_from(list("`'\"#\\\n <>/~[]a"))) | st.sampled_from(PIECES)
)
def test_no_string_is_taken_for_markup(wrapping, value):
    assert value_of(complete("", WRAPPINGS[wrapping](f"def f(x):\n    return {value!r}\n"), "f")) == value


@pytest.mark.parametrize(
    "unit",
    [
        *(
            "`",
            "```a",
            "```python\n",
            "<think>\n",
            "<code ",
            '"""a',
            '\\"',
            "'",
            "(",
            "(\n",
            " ",
            "\n",
            "a ",
            "a,",
            "@a\n",
        ),
        *("<|a|>", "x = a<s>b; s\n", "x()\n### User:\n", "```\nprint(input())\nx\n```\nKey lines:\n"),
        *("x = 1\nIt is so.\n", "```\nprint(x)\nx = input()\n", "```\nreturn x\n", "def f(x):\n", "    x\n    a b c\n"),
    ],
)
def test_time_grows_in_step_with_the_reply(unit):
    def seconds(size):
        # timeit stops the collector, one pass of which takes as long as earlier tests have left it objects to visit.
        reply = "?\n" + unit * (size // len(unit))
        return timeit.timeit(lambda: complete(PROMPT, reply, "f"), timer=time.thread_time, number=1)

    assert seconds(16_000) < 24 * seconds(2_000) + 0.1


@needs_data
def test_humaneval_solutions_come_back_from_every_wrapping():
    wrappings = list(WRAPPINGS.values())
    for at, task in enumerate(rows("native/HumanEval.jsonl.gz")):
        prompt, body, name = task["prompt"], task["canonical_solution"], task["entry_point"]
        assert complete(prompt, body, name) == prompt + body
        found = complete("", wrappings[at % len(wrappings)](prompt + body), name)
        assert found.split() == (prompt + body).split()


@needs_data
def test_real_replies_give_their_last_python_block():
    for row in rows("apps/replies.jsonl.gz"):
        reply = row["completion"]
        blocks = re.findall(r"```python\n(.*?)```", reply, re.DOTALL) or [reply.strip("`")]
        assert complete("", reply, None).split() == blocks[-1].split()
