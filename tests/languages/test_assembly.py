"""Replies that are right, though their prompt, their markers, their explanation or their indentation is untidy."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keyvet
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.replies.assembly import complete, infer_entry_point
from tests.helpers import read_rows

STUB = 'def f(xs):\n    """Sum of the squares."""\n'
STARTER = "class Solution:\n    def f(self, xs):\n        "
BODY = "total = 0\nfor x in xs:\n    total += x * x\nreturn total\n"
INDENTED = textwrap.indent(BODY, "    ")
WHOLE = "def f(xs):\n" + INDENTED
WRONG = "def f(xs):\n    return 0\n"
SCRIPT = "n = int(input())\nxs = list(map(int, input().split()))\nprint(sum(x * x for x in xs))\n"


def fenced(source):
    return f"```python\n{source}```\n"


def function_in(program):
    """As the sandbox finds it: a top-level name goes before a method."""
    names = {"__name__": __name__}
    exec(program, names)
    return names["f"] if "f" in names else names["Solution"]().f


def is_right(program):
    f = function_in(program)
    return (f([1, 2, 3]), f([])) == (14, 0)


def printed_by(program, lines=("3", "1 2 3")):
    lines, printed = iter(lines), []
    exec(program, {"__name__": "__main__", "input": lambda: next(lines), "print": printed.append})
    return printed


def stub(signature):
    return f'def f{signature}:\n    """Sum of the squares."""\n'


# The faults of these are in the signature or before it, where a reply may copy them.
COPIED = {
    "typing": stub("(xs: List[int]) -> Optional[int]"),
    "node class": stub("(xs: TreeNode) -> ListNode | None"),
    "node class in typing": stub("(xs: Optional[TreeNode])"),
    "module": stub("(xs: torch.Tensor) -> collections.Counter"),
    "wrong arguments": "from typing import List\n" + stub("(xs: List[int, int]) -> list(int)"),
    "wrong attribute": "import typing\n" + stub("(xs: typing.Lst)"),
    "string in a union": stub("(xs: 'Node' | None)"),
    "wide letters": stub("(xs: '\u6570', y: Node = '\u6570')"),
    "over lines": stub("(\n    xs: Grid[\n        int\n    ],\n)"),
    "known decorator": "@wraps(sum)\n" + stub("(xs)"),
    "unknown decorator": "@app.route('/')\n@timed\n" + stub("(xs)"),
    "defaults": stub("(xs, most=math.inf, *, size=MAX_SIZE)"),
    "misspelt import": "from typing import List, Lst\n" + stub("(xs: Lst[int])"),
    "import that moved": "from collections import Iterable\n" + stub("(xs: Iterable[int])"),
    "class as a module": "import collections.Counter\n" + stub("(xs)"),
    "relative import": "from .nodes import Node\n" + stub("(xs: Node)"),
    "import of itself": "from solution import f\n" + stub("(xs)"),
    "helper": "def size(node: Node) -> Tuple[int]:\n    return 1\n\n" + stub("(xs)"),
    "class that names itself": "class Node:\n    def next(self) -> Node:\n        return self\n" + stub("(xs: Node)"),
    "class with lacking bases": "@dataclass\nclass A(Base):\n    x: List[int]\n" + stub("(xs: A)"),
    "future import": "from __future__ import annotations\n" + stub("(xs: List[Node], most=inf)"),
}
PROMPTS = {
    **COPIED,
    "no body": "def f(xs):\n",
    "no body or colon": "def f(xs: List[int]) -> int",
    "no body, then a helper": "def f(xs):\n\ndef helper(x):\n    return x\n",
    "helper with no body": "def helper(x):\n\n" + STUB,
    "comment for a body": "def f(xs):\n    # your code here\n\nprint(f([1]))\n",
    "ends in a comment": STUB + "    # your code here",
    "raises": STUB + "    raise NotImplementedError('to do')\n",
    "placeholder": STUB + "    # to do\n    return 0\n",
    "one line": "def f(xs): ...\n",
    "assertions": STUB + "\nassert f([1, 2]) == 5\n",
    "examples": STUB + "    pass\n\nxs = [1, 2]\nresult = f(xs)\nhalf = result / 2\nprint(half + 1)\n",
    "examples before": "assert f([2]) == 4\nprint(f([1]))\n" + STUB,
    "tests": STUB + "\ndef test_f():\n    assert f([2]) == 4\n\ntest_f()\n",
    "main guard": STUB + "\nif __name__ == '__main__':\n    print(f([1]))\n",
    "reads input": STUB + "\nxs = input().split()\nprint(f(xs))\n",
    "statement that fails": "import json\nSETTINGS = json.loads('{')\nlog = get_logger()\n" + STUB,
    "alias": "Numbers = Vector[int]\n" + stub("(xs: Numbers)"),
    "name that a library lacks": "from pytest import no_such_name\n" + STUB,
    "name that the standard library lacks": "from os import nothing\nfrom string import letters\n" + STUB,
    "helper that fails to load": "from functools import lru_cache\n@lru_cache(size=1)\ndef g():\n    return\n" + STUB,
    "class after": stub("(xs: Node)") + "\nclass Node:\n    pass\n",
    "prose": "Finish this:\n" + fenced("def f(xs: List[int]) -> Node:\n"),
}
STARTERS = {
    "typing": "class Solution:\n    def f(self, xs: List[int]) -> Optional[TreeNode]:\n        ",
    "base": "class Solution(Base):\n    def f(self, xs):\n        ",
    "methods with no body": "class Solution:\n    def __init__(self):\n\n    def f(self, xs):\n\n# Call it so.\n",
    "helper after": "class Solution:\n    def f(self, xs):\n        pass\n    def g(self):\n        return xs\n",
    "examples": "class Solution:\n    def f(self, xs):\n        pass\n\nassert Solution().f([2]) == 4\n",
}


@pytest.mark.parametrize("name", PROMPTS)
def test_a_faulty_stub_fails_no_reply(name):
    future = "from __future__ import annotations\n"
    for reply in (WHOLE, fenced(WHOLE), future + WHOLE, INDENTED, BODY, INDENTED.strip(), fenced(BODY)):
        assert is_right(complete(PROMPTS[name], reply, "f")), reply


@pytest.mark.parametrize("name", COPIED)
def test_a_reply_may_copy_the_faults_of_its_stub(name):
    prompt = COPIED[name]
    for reply in (prompt + INDENTED, fenced(prompt + INDENTED)):
        assert is_right(complete(prompt, reply, "f"))


@pytest.mark.parametrize("name", STARTERS)
def test_faulty_starter_code_fails_no_reply(name):
    whole = "class Solution:\n    def f(self, xs):\n" + textwrap.indent(BODY, " " * 8)
    for reply in (whole, fenced(whole), BODY, INDENTED.strip(), textwrap.indent(BODY, " " * 8)):
        assert is_right(complete(STARTERS[name], reply, "f")), reply


@pytest.mark.parametrize(
    "reply",
    [
        "def f(xs: Sequence[int]):\n" + INDENTED,
        "def f(xs: Dict[List, Node]):\n" + INDENTED,
        "def f(xs: Other):\n" + INDENTED,
        "@cache\n" + WHOLE,
        "    return int(math.fsum(x * x for x in xs))\n",
        "    Node()\n" + INDENTED,
    ],
)
def test_a_name_that_only_the_program_uses_is_not_supplied(reply):
    with pytest.raises(NameError):
        is_right(complete(stub("(xs: List[Node])"), reply, "f"))


NODE = "class Node:\n    def __init__(self, val=0):\n        self.val = val\n"


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        (textwrap.indent(NODE, "# ") + stub("(xs: Node)"), "    return sum(Node(x).val ** 2 for x in xs)\n"),
        (f'"""\n{NODE}"""\n' + stub("(xs: 'Node')"), "    return sum(Node(x).val ** 2 for x in xs)\n"),
        ("def square(x):\n    return math.prod([x, x])\n" + STUB, "def f(xs): return sum(map(square, xs))\n"),
        (STUB + "\nPOWER = 1 + abs(1)\n", "    return sum(x**POWER for x in xs)\n"),
        ("class Big(Node):\n    pass\n" + STUB, NODE + "def f(xs): return sum(Big(x).val ** 2 for x in xs)\n"),
        (STUB + "\nAGAIN = {1: f}\n", "    return xs[0] ** 2 + AGAIN[1](xs[1:]) if xs else 0\n"),
        ("ONE = 1\nTWO = ONE + ONE\n" + STUB, "ONE = 1\ndef f(xs): return sum(x**TWO for x in xs)\n"),
        ("from nodes import Node\n" + STUB, NODE + WHOLE),
        (STUB, "class Solution:\n    def f(self, xs):\n        return sum(x * x for x in xs)\n"),
        (stub("(xs: List)"), "f = lambda xs: sum(x * x for x in xs)\n"),
        ("def f(xs):\n    return sum(x *", " x for x in xs)<|endoftext|>"),
        ("def f(xs):\n    return", " sum(x * x for x in xs)</s>"),
    ],
)
def test_a_reply_gets_what_its_prompt_offers(prompt, reply):
    assert is_right(complete(prompt, reply, "f"))


def test_a_library_that_the_prompt_imports_is_still_missed():
    for line in ("import no_such_library\n", "from no_such_library import name\n"):
        with pytest.raises(ModuleNotFoundError):
            function_in(complete(line + STUB, WHOLE, "f"))


def test_the_driver_in_a_prompt_runs_once_and_after_the_reply():
    driver = "n = input()\nxs = [int(x) for x in input().split()]\nprint(f(xs))\n"
    guarded = "if __name__ == '__main__':\n" + textwrap.indent(driver, "    ")
    for prompt in (STUB + driver, STUB + guarded):
        for reply in (WHOLE, INDENTED, fenced(WHOLE), WHOLE + driver, fenced(WHOLE + guarded), fenced(SCRIPT)):
            assert printed_by(complete(prompt, reply, None, is_script=True)) == [14], (prompt, reply)


def test_a_prompt_may_be_the_start_of_a_script():
    first, _, rest = SCRIPT.partition("\n")
    for reply in (rest, rest + "<eos>", fenced(rest), fenced(SCRIPT)):
        assert printed_by(complete(first + "\n", reply, None, is_script=True)) == [14], reply
    loop = "for _ in range(len(input())):\n"
    assert printed_by(complete(loop, textwrap.indent(rest, "    "), None, is_script=True)) == [14]


def test_a_script_that_reads_nothing_gets_its_call():
    reply = fenced(WHOLE) + "Then:\n" + fenced("print(f([1, 2, 3]))\n") + "Or try:\n" + fenced("print(f([5]))\n")
    assert printed_by(complete("Print it.", reply, None, is_script=True)) == [14]


@pytest.mark.parametrize(
    ("prompt", "test", "name"),
    [
        (STUB + "def test_f():\n    assert f([]) == 0\ndef main():\n    test_f()\n", "", "f"),
        (STUB + "def helper(x):\n    return x\n", "", "f"),
        ("def f(xs):\n    return helper(xs)\ndef helper(xs):\n    return 0\n", "", "f"),
        ("def helper(x):\n    return x\ndef test_prime(n):\n", "", "test_prime"),
        ("class Stack:\n    def push(self, x):\n\n    def pop(self):\n", "assert Stack().pop() is None", "Stack"),
        (NODE + "# Write f.\n", "assert f(Node()) == 0", None),
    ],
)
def test_the_entry_point_is_what_the_prompt_asks_for(prompt, test, name):
    assert infer_entry_point(prompt, "", [test]) == name


ENDINGS = [
    *("<|endoftext|>", "<|end|>", "<|eom_id|>", "<|fim_middle|>", "<|file_sep|>a.py", "<|END_OF_TURN_TOKEN|>"),
    *("<\uff5cend\u2581of\u2581sentence\uff5c>", "<\uff5cUser\uff5c>", "<|im_start|>user", "<|user|>", "[|endofturn|]"),
    *("<eos>", "<EOS>", "<EOT>", "</s>", "<s>", "<pad><pad>", "<end_of_turn>", "<start_of_turn>user", "<seed:eos>"),
    *("<file_sep>a.py", "<fim_middle>", "<fim-suffix>", "<filename>a.py", "<extra_id_1>", "<|end_of_box|>"),
    *("[DONE]", "[END]", "[EOS]", "[INST] Thanks [/INST]", "[END OF CODE]"),
    *("\nUser: Now make it return 0.", "\nHuman: And another?", "\n### Instruction:\nWrite the next one."),
]


@pytest.mark.parametrize("ending", ENDINGS)
def test_all_after_an_end_marker_is_left_out(ending):
    for gap in ("", " ", "\n"):
        for after in ("", f"\n{WRONG}print(input())\n"):
            end = gap + ending + after
            for reply in (INDENTED, WHOLE, fenced(WHOLE), "Sure.\n\n" + WHOLE):
                assert is_right(complete(STUB, reply.rstrip() + end, "f")), reply + end
            for reply in (SCRIPT, fenced(SCRIPT)):
                assert printed_by(complete("", reply.rstrip() + end, None)) == [14], reply + end


@pytest.mark.parametrize(
    "opening",
    [
        *("<s>", "<s> ", "<bos>", "<|fim_middle|>", "[BEGIN]\n", "[PYTHON]\n", "<|assistant|>\n", "[/INST]\n"),
        *("<|im_start|>assistant\n", "<|start_header_id|>assistant<|end_header_id|>\n\n", "<start_of_turn>model\n"),
        *("I will add them up.<|begin_of_box|>", "Plan: add. [DONE]\n", "Example:\nUser: 1 2 3\n\n"),
        *("<step>Read.</step>\n<step>Add.</step>\n", "Input:\n<s>\n<end>\n\n", "Each text ends in <EOS>\n"),
        *("A reply ends with `<|im_end|>`.\n", "The text may hold <|endoftext|> or <eos>, which we ignore.\n"),
        f"<|im_start|>user\nMend this:\n{fenced(WRONG)}<|im_end|>\n<|im_start|>assistant\n",
        f"[INST] Mend this:\n{fenced(WRONG)}[/INST]\n",
        f"<|assistant|><think>\n{fenced(WRONG)}</think>\n",
    ],
)
def test_a_marker_before_the_answer_ends_nothing(opening):
    assert is_right(complete(STUB, opening + WHOLE, "f"))
    assert printed_by(complete("", opening + SCRIPT, None)) == [14]


@pytest.mark.parametrize(
    "lines",
    [
        'ends = ["<|im_end|>", "<eos>", "[DONE]"]\n',
        '"""\n<|endoftext|>\n[DONE]\nUser: Hello there\n### Instruction:\nDo it now.\n"""\n',
        "# stop at <|im_end|>\n# or at </s>\n# or '<eos>'\n# [DONE]\n# a<|sep|>b\n# the<|end|> token\n",
        "print(end='')\n### User:\nuser = 1\n",
        "s = end = pad = 1\nok = 0<s>0 and 0 <end> 0 and 0<pad>(0)\n",
        "DONE = END = 0\nfirst = [1][DONE]\nlast = [\n[END]\n]\n",
    ],
)
def test_what_only_looks_like_a_marker_stays(lines):
    assert complete("", lines + WHOLE, "f") == lines + WHOLE
    assert complete("", f"Here:\n{fenced(lines + SCRIPT)}", None) == lines + SCRIPT


def test_a_constant_of_the_prompt_is_no_marker():
    prompt = "END = -1\n" + STUB
    for reply in (fenced("return [0, sum(x * x for x in xs)][END]\n"), "    return [0, sum(x * x for x in xs)][END]"):
        assert is_right(complete(prompt, reply, "f"))


GUARDED = "def f(xs):\n    if not xs:\n        return 0\n" + INDENTED
CLASS = (
    "class Solution:\n    def f(self, xs):\n        return sum(map(self.square, xs))\n"
    "    def square(self, x):\n        return x * x\n"
)
HELPED = (
    "def square(x):\n    if x == 1:\n        return 1\n    return x * x\ndef f(xs):\n    return sum(map(square, xs))\n"
)
EXPLAINED = {
    "guard": (GUARDED, "def f(xs):\n    if not xs:\n        return 0\n"),
    "guard with remarks": (GUARDED, 'def f(xs: list):\n    """Sum."""\n    if not xs:  # empty\n        return 0\n'),
    "guard on one line": (GUARDED, "def f(xs):\n    if not xs: return 0\n"),
    "guard and dots": (GUARDED, "def f(xs):\n    if not xs:\n        return 0\n    # ... the rest\n"),
    "other guard and dots": (GUARDED, "def f(xs):\n    if xs == []:\n        return 0\n    # ...\n"),
    "dots in a loop": (GUARDED, "def f(xs):\n    total = 0\n    for x in xs:\n        ...\n    return total\n"),
    "first and last line": (GUARDED, "def f(xs):\n    return total\n"),
    "loop": (GUARDED, "def f(xs):\n    total = 0\n    for x in xs:\n        total += x * x\n"),
    "cut at a colon": (GUARDED, "def f(xs):\n    if not xs:\n"),
    "method with its class": (CLASS, CLASS.partition("    def square")[0]),
    "method": (CLASS, "def f(self, xs):\n    return sum(map(self.square, xs))\n"),
    "guard of a helper": (HELPED, "def square(x):\n    if x == 1:  # quick\n        return 1\n"),
    "function without its helper": (HELPED, "def f(xs):\n    return sum(map(square, xs))\n"),
}


@pytest.mark.parametrize("name", EXPLAINED)
def test_a_quotation_does_not_replace_a_function(name):
    program, quotation = EXPLAINED[name]
    for prose in ("", "It goes like so:\n", "This fixes the empty list:\n"):
        assert is_right(complete("", fenced(program) + prose + fenced(quotation), "f"))


LONG_SCRIPT = (
    "n = int(input())\nif n > 2:\n    n = 0\nxs = input().split()\nxs = map(int, xs)\nprint(sum(x * x for x in xs))\n"
)
MAIN = f"def main():\n{textwrap.indent(SCRIPT, '    ')}\nmain()\n"


@pytest.mark.parametrize(
    "reply",
    [
        fenced(SCRIPT) + fenced("xs = list(map(int,input().split()))  # read\nprint(sum(x*x for x in xs))\n"),
        fenced(SCRIPT) + "The key lines:\n" + 40 * fenced(SCRIPT.partition("\n")[2]),
        fenced(LONG_SCRIPT) + "The key lines are:\n" + fenced("xs = input().split()\nprint(sum(x * x for x in xs))\n"),
        fenced(LONG_SCRIPT) + fenced("xs = input().split()\n...\nprint(sum(x * x for x in xs))\n"),
        fenced(LONG_SCRIPT) + fenced("n = int(input())\nprint(sum(x * x for x in xs))\n"),
        fenced(MAIN) + fenced(SCRIPT.partition("\n")[2]),
        fenced(MAIN) + fenced("def main():\n    n = int(input())  # the count\n"),
        fenced("print(input())\n") + "No, rather:\n" + fenced(SCRIPT) + fenced(SCRIPT.partition("\n")[2]),
        SCRIPT + "\nThe last two lines do the work:\n\n" + SCRIPT.partition("\n")[2],
        fenced(SCRIPT) + "A common mistake is to forget the count:\n" + fenced("print(int(input()) ** 2)\n"),
        # These are corrections, although they only remove lines.
        fenced("input()\n" + SCRIPT) + "Oops, there is no such line. Fixed:\n" + fenced(SCRIPT),
        fenced(SCRIPT + "print(xs)\n") + "Without the debug output:\n" + fenced(SCRIPT),
        fenced(SCRIPT.replace("print", "xs.pop()\nprint")) + fenced(SCRIPT),
    ],
)
def test_a_quotation_does_not_replace_a_script(reply):
    assert printed_by(complete("", reply, None)) == [14]


@pytest.mark.parametrize(
    "reply",
    [
        fenced(WHOLE) + "A common mistake is to return too early:\n" + fenced(WRONG),
        fenced(WHOLE) + "It is right. Don't do this:\n" + fenced(WRONG),
        fenced(WHOLE) + fenced("# WRONG\n" + WRONG),
        fenced(WRONG) + "That is the wrong approach, so:\n" + fenced(WHOLE),
        fenced(WRONG) + "This would fail. Try:\n" + fenced(WHOLE),
        fenced(WRONG) + "This code would fail on most lists.\n" + fenced(WHOLE),
        fenced(WRONG) + "To avoid this common mistake:\n" + fenced(WHOLE),
        fenced(WHOLE.replace("    return", "    total += 1\n    return")) + fenced(WHOLE),
        "A common mistake:\n" + fenced(WHOLE),
    ],
)
def test_the_version_that_a_reply_stands_by_runs(reply):
    assert is_right(complete("", reply, "f"))


SQUARE = "\n\ndef square(x):\n    y = x * x\n    return y\n"
STRIPPED = {
    "one line and a helper": "return sum(map(square, xs))" + SQUARE,
    "first line and a helper": "ys = map(square, xs)\n    return sum(ys)" + SQUARE,
    "all lines and a helper": "ys = map(square, xs)\nreturn sum(ys)" + SQUARE,
    "branches and a helper": "if xs:\n    return sum(map(square, xs))\nelse:\n    return 0" + SQUARE,
    "helper and constant": "return sum(x**POWER for x in xs)\n\nPOWER = 2\n",
    "helper first": SQUARE.lstrip() + "return sum(map(square, xs))\n",
    "examples": "return sum(x * x for x in xs)\n\nprint(f([1]))\nassert f([1]) == 5\n",
    "first line opens a block": "if not xs:\n        return 0\n" + INDENTED,
    "nested function first": "def g(x):\n        return x * x or open\n    return sum(g(x) for x in xs if x)\n",
    "first line, two spaces": textwrap.indent(BODY, "    ").replace("    ", "  ").strip(),
    "first line, tabs": INDENTED.replace("    ", "\t").strip(),
    "first line, eight spaces": textwrap.indent(BODY, " " * 8).strip(),
    "first line is a comment": "# add\n" + INDENTED,
    "no indentation at all": BODY.replace("    ", ""),
    "no indentation, with a guard": "if not xs:\nreturn 0\nreturn sum(x * x for x in xs)\n",
}


@pytest.mark.parametrize("name", STRIPPED)
def test_a_body_gets_its_indentation_back(name):
    for prompt in (STUB, STARTER):
        for reply in (STRIPPED[name], fenced(STRIPPED[name] + "\n"), STRIPPED[name] + "<eos>"):
            if prompt is STUB or name != "examples":
                assert is_right(complete(prompt, reply, "f")), (prompt, reply)


def test_a_quotation_does_not_replace_a_class():
    push, pop = "    def push(self):\n        return 1\n", "    def pop(self):\n        return 2\n"
    whole = f"class Stack:\n{push}{pop}"
    assert complete("", fenced(whole) + fenced(f"class Stack:\n{pop}"), "Stack") == whole


def test_a_stripped_body_may_open_with_a_class():
    body = "class File:\n        def read(self):\n            return 1\n    return File().read()\n"
    assert complete("def f():\n", body, "f") == f"def f():\n    {body}"


def test_a_method_may_follow_a_stripped_body():
    reply = "return sum(map(self.square, xs))\n\ndef square(self, x):\n    return x * x\n"
    assert is_right(complete(STARTER, reply, "f"))


@pytest.mark.parametrize("prompt", [STUB, STARTER, "Finish:\n" + fenced(STUB)])
@pytest.mark.parametrize(
    "body",
    ["xs.sort()\nxs.reverse()", "if xs:\n        xs.sort(reverse=True)", "turn(xs)\n\ndef turn(ys):\n    ys.reverse()"],
)
def test_a_stripped_body_may_work_in_place(prompt, body):
    xs = [1, 2, 3]
    function_in(complete(prompt, body, "f"))(xs)
    assert xs == [3, 2, 1]


def test_indentation_that_could_go_two_ways_is_not_guessed():
    assert parse(complete(STUB, "n = 0\nfor x in xs:\nn += x\nn *= 2\nreturn n\n", "f"), whole=True) is None


PIECES = st.sampled_from(
    [
        *PROMPTS.values(),
        *STARTERS.values(),
        *STRIPPED.values(),
        *ENDINGS,
        WHOLE,
        SCRIPT,
        "```",
        "\n",
        " ",
        "\r",
        "\f",
        ";",
    ]
) | st.text(max_size=2)


@settings(max_examples=200)
@given(st.lists(PIECES, max_size=3).map("".join), st.lists(PIECES, max_size=5).map("".join), st.booleans())
def test_no_text_raises_and_no_prompt_loses_a_whole_reply(prompt, reply, is_script):
    assert isinstance(complete(prompt, reply, None if is_script else "f", is_script), str)
    assert WHOLE in complete(prompt, WHOLE, "f")


def test_an_annotation_may_be_too_deep_to_read():
    reply = f"def f(xs: {'int|' * 600}int):\n{INDENTED}"
    assert is_right(complete(PROMPTS["typing"], reply, "f"))


def test_grade_runs_them(tmp_path):
    prompts = [PROMPTS[name] for name in ("typing", "node class", "examples", "tests", "unknown decorator", "raises")]
    tasks = [{"task_id": n, "prompt": prompt, "test": "assert f([1, 2]) == 5"} for n, prompt in enumerate(prompts)]
    replies = {WHOLE: "pass", BODY + "<EOT>": "pass", "    return 0\n": "fail", "": "fail"}
    programs = [{"task_id": task["task_id"], "completion": reply} for task in tasks for reply in replies]
    keyvet.grade(tasks, programs=programs, out=tmp_path / "out")
    assert [row["verdict"] for row in read_rows(tmp_path / "out/verdicts.jsonl")] == [*replies.values()] * len(tasks)
