"""The examples in a task's own text, as assertions."""

import ast
import re
from collections.abc import Iterator

from keyvet._cases.prompt import signature
from keyvet._cases.syntax import is_literal, walk
from keyvet._read.assembly import prompt_code
from keyvet._read.python import Definition, parse
from keyvet._read.records import Task

_GIVES = re.compile(
    r"[ \t`]*(?:#[ \t]*)?(?:={1,3}>|-{1,2}>|➞|→|⇒|==|=|(?:should|must|will|would) (?:return|be|give)|returns?|gives|is)"
    r"[ \t:`]*"
)
_NEXT_LINE = re.compile(r"[ \t]*(?:#[^\n]*)?\n[ \t]*")
_INPUT_OUTPUT = re.compile(r"\bInput\b[ \t*]*:?\s*(?P<given>.{1,600}?)\s*\bOutput\b[ \t*]*:?\s*", re.DOTALL)
_FOR_THE_OUTPUT = re.compile(r"\b[Ff]or (?P<given>\w+ ?=[^\n]{1,400}?),?\s+the (?:output|result) should be\s+")
_RAISES = re.compile(r"Traceback \(most recent call last\):.*?\n\s*(\w+(?:Error|Exception))\b", re.DOTALL)
_SPELLINGS = {"true": True, "false": False, "null": None}
_PURE_WRAPPERS = re.compile(r"(?:\b(?:round|sorted|len|abs|list|set|tuple|str)\()*$")
# Longer than any example that a person would read.
MOST_EXAMPLE_CHARACTERS = 600


def example_suite(task: Task) -> str:
    if not task.entry_point:
        return ""
    found = [
        example
        for text in _texts(task.prompt)
        for example in (*_calls(text, task.entry_point), *_described(text, task, task.entry_point))
    ]
    return "".join(dict.fromkeys(found))


def _texts(prompt: str) -> list[str]:
    """Docstrings as Python reads them, so that escapes mean what they do in code; then comments."""
    tree = parse(prompt_code(prompt))
    if not (tree and tree.body):
        return [prompt]
    strings = [n.value for n in walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    comments = "\n".join(re.findall(r"^[ \t]*#(.*)", prompt, re.MULTILINE))
    return [*strings, comments] if any(isinstance(s, Definition) for s in tree.body) else [prompt]


def _calls(text: str, entry_point: str) -> Iterator[str]:
    for mention in re.finditer(rf"(?<![\w.]){re.escape(entry_point)}\(", text):
        line_start = text.rfind("\n", 0, mention.start()) + 1
        wrappers = _PURE_WRAPPERS.search(text, line_start, mention.start())
        start = wrappers.start() if wrappers else mention.start()
        call, end = _first_call(text, start)
        if call is None or not _has_literal_arguments(call, entry_point):
            continue
        after = _GIVES.match(text, end)
        if not after and ">>>" in text[line_start:start]:
            after = _NEXT_LINE.match(text, end)
        if not after:
            continue
        if raises := _RAISES.match(text, after.end()):
            yield f"try:\n    {ast.unparse(call)}\nexcept {raises[1]}:\n    pass\nelse:\n    assert False\n"
        elif value := _value_at(text, after.end()):
            yield f"assert {ast.unparse(call)} == {value}\n"


def _described(text: str, task: Task, entry_point: str) -> Iterator[str]:
    parameters = signature(task)
    for match in (*_INPUT_OUTPUT.finditer(text), *_FOR_THE_OUTPUT.finditer(text)) if parameters else ():
        given = re.sub(r",?\s*\n\s*", ", ", match["given"].strip("` \n"))
        call = _expression(f"{entry_point}({given})")
        value = _value_at(text, match.end())
        if isinstance(call, ast.Call) and value and _has_literal_arguments(call, entry_point):
            # People name the parameters loosely, but give them in order.
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            if parameters and len(arguments) == len(parameters.args):
                yield f"assert {entry_point}({', '.join(map(ast.unparse, arguments))}) == {value}\n"


def _first_call(text: str, start: int) -> tuple[ast.expr | None, int]:
    for closing in re.finditer(r"\)", text[start : start + MOST_EXAMPLE_CHARACTERS]):
        if call := _expression(text[start : start + closing.end()]):
            return call, start + closing.end()
    return None, start


def _has_literal_arguments(call: ast.expr, entry_point: str) -> bool:
    if not isinstance(call, ast.Call):
        return False
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if isinstance(call.func, ast.Name) and call.func.id == entry_point:
        return all(map(is_literal, arguments))
    return bool(arguments) and _has_literal_arguments(arguments[0], entry_point) and all(map(is_literal, arguments[1:]))


def _value_at(text: str, start: int) -> str:
    """The literal that the line starts with, if nothing but a remark follows it."""
    line = text[start : start + MOST_EXAMPLE_CHARACTERS].partition("\n")[0].rstrip()
    remarks = [found.start() for found in re.finditer(r"[.,;]?(?:$|`|\s+[(#A-Za-z])", line)]
    for end in remarks:
        node = _expression(line[:end])
        if node and is_literal(node) and ast.unparse(node) != "...":
            return ast.unparse(node)
    return ""


def _expression(text: str) -> ast.expr | None:
    tree = parse(text.strip())
    if not tree or len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
        return None
    respelled: ast.expr = _Respeller().visit(tree.body[0].value)
    return respelled


class _Respeller(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_SPELLINGS[node.id]) if node.id in _SPELLINGS else node
