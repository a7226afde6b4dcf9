"""The examples in a task's own text, as assertions."""

import ast
import doctest
import re
from collections.abc import Iterator

from keyvet._core.tasks import Task
from keyvet._languages.python.parsing import Definition, parse
from keyvet._languages.python.prompt import signature
from keyvet._languages.python.replies.assembly import prompt_code
from keyvet._languages.python.syntax import called, is_literal, walk

_ARROW = r"={1,3}>|-{1,2}>|➞|→|⇒|==|=|:"
_VERB = (
    r"(?:(?:should|must|will|would) )?(?:return|be|give|equal|yield|output|print|evaluate|result)s?(?: to| in)?\b|is\b"
)
_GIVES = re.compile(rf"[ \t`]*(?:(?:#|\n\s*#?)?[ \t]*(?:{_ARROW}|(?i:{_VERB}))|#)[ \t:`]*")
_INPUT_OUTPUT = re.compile(r"\bInput\b[ \t*]*:?\s*(?P<given>.{1,600}?)[\s,;>=-]*\bOutput\b[ \t*]*:?\s*", re.DOTALL)
_FOR_THE_OUTPUT = re.compile(r"\b[Ff]or (?P<given>\w+ ?=[^\n]{1,400}?),?\s+the (?:output|result) (?:should be|is)\s+")
_EXAMPLES_START = re.compile(r"\bexamples?\b|\be\.g\.|\bfor instance\b", re.IGNORECASE)
_BARE_ARROW = re.compile(
    r"(?:^|(?<=[:;])|(?<=[Ee]xample)|(?<=[Ee]xample,)|(?<=e\.g\.))(?=(?:[ \t`]|[*•-] )*"
    r"(?P<given>[^\s`][^\n`]{0,400}?)[ \t`]*(?P<arrow>(?:={1,2}>|-{1,2}>|➞|→|⇒)[ \t`]*))",
    re.MULTILINE,
)
_END_OF_VALUE = re.compile(
    r"[.,;]?(?:$|`|\s+(?:[(#]|(?:and|as|because|but|for|since|so|when|where|which|while)\b))|\. [A-Z]|[,;] *\w+\("
)
_SPELLINGS = {"true": True, "false": False, "null": None}
_PURE_WRAPPERS = re.compile(r"(?:\b(?:round|sorted|len|abs|list|set|tuple|str|print)\()*$")
# Longer than any example that a person would read.
MAX_EXAMPLE_CHARACTERS, MAX_EXAMPLE_LINES = 600, 30


def example_suite(task: Task) -> str:
    if not task.entry_point:
        return ""
    found = [
        example
        for text in _texts(task.prompt)
        for example in (
            *_doctests(text, task.entry_point),
            *_calls(text, task.entry_point),
            *_described(text, task, task.entry_point),
            *_arrows(text, task, task.entry_point),
        )
    ]
    return "".join(found)


def _texts(prompt: str) -> list[str]:
    """Docstrings as Python reads them, so that escapes mean what they do in code; then comments."""
    tree = parse(prompt_code(prompt))
    if not (tree and tree.body):
        return [prompt]
    strings = [n.value for n in walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    comments = "\n".join(re.findall(r"^[ \t]*#(.*)", prompt, re.MULTILINE))
    return [*strings, comments] if any(isinstance(s, Definition) for s in tree.body) else [prompt]


def _doctests(text: str, entry_point: str) -> Iterator[str]:
    # doctest refuses untidy indentation, and a prompt with no space after it.
    tidy = re.sub(r"(?m)^(>>>|\.\.\.(?=[ \t]))(?=\S)", r"\1 ", re.sub(r"(?m)^[ \t]+", "", text))
    try:
        examples = doctest.DocTestParser().get_examples(tidy) if ">>>" in text else []
    except ValueError:
        return
    for example in examples:
        asked, want = _expression(example.source), example.want.strip()
        if asked is None:
            yield example.source if parse(example.source) and "assert" not in example.source else ""
        elif example.exc_msg:
            name = example.exc_msg.partition(":")[0].strip()
            yield (
                f"try:\n    {ast.unparse(asked)}\nexcept {name}:\n    pass\nelse:\n    assert False\n"
                * name.isidentifier()
            )
        elif value := _literal_lines(want):
            yield f"assert {ast.unparse(ast.Compare(_unprinted(asked), [ast.Eq()], [ast.Name(value)]))}\n"
        elif not want and f"{entry_point}(" not in example.source:
            yield example.source


def _literal_lines(want: str) -> str:
    """The value that an example's output starts with. Prose often follows it with no blank line between."""
    lines = want.splitlines()[:MAX_EXAMPLE_LINES]
    for count in range(1, len(lines) + 1):
        if (node := _expression("\n".join(lines[:count]))) and is_literal(node):
            return ast.unparse(node) * (ast.unparse(node) != "...")
    return ""


def _unprinted(call: ast.expr) -> ast.expr:
    return call.args[0] if isinstance(call, ast.Call) and called(call) == "print" and len(call.args) == 1 else call


def _calls(text: str, entry_point: str) -> Iterator[str]:
    for mention in re.finditer(rf"(?<![\w.]){re.escape(entry_point)} ?\(", text):
        line_start = text.rfind("\n", 0, mention.start()) + 1
        wrappers = _PURE_WRAPPERS.search(text, line_start, mention.start())
        call, end = _first_call(text, wrappers.start() if wrappers else mention.start())
        if call is None or not _has_literal_arguments(call, entry_point):
            continue
        after = _GIVES.match(text, end)
        is_denied = re.match(r"[^\n]*\n\s*False\b", text[end:]) and ">>>" in text[line_start:end]
        if after and not is_denied and (value := _value_at(text, after.end())):
            yield f"assert {ast.unparse(_unprinted(call))} == {value}\n"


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


def _arrows(text: str, task: Task, entry_point: str) -> Iterator[str]:
    """Lines such as `2 -> 5`. Before any word of examples, they are more often a table that defines the task."""
    start = _EXAMPLES_START.search(text)
    parameters = signature(task, task.canonical.source if task.canonical else "") if start else None
    for match in _BARE_ARROW.finditer(text, start.start()) if start and parameters else ():
        call, value = _expression(f"{entry_point}({match['given']})"), _value_at(text, match.end("arrow"))
        if parameters and isinstance(call, ast.Call) and value and _has_literal_arguments(call, entry_point):
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            if len(arguments) == 1 < len(parameters.args) and isinstance(arguments[0], ast.Tuple):
                arguments = arguments[0].elts
            if len(arguments) == len(parameters.args):
                yield f"assert {entry_point}({', '.join(map(ast.unparse, arguments))}) == {value}\n"


def _first_call(text: str, start: int) -> tuple[ast.expr | None, int]:
    for closing in re.finditer(r"\)", text[start : start + MAX_EXAMPLE_CHARACTERS]):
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
    line = text[start : start + MAX_EXAMPLE_CHARACTERS].partition("\n")[0].rstrip()
    for end in (found.start() for found in _END_OF_VALUE.finditer(line)):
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
