"""Find the examples in a task's own text, and write them as a suite of assertions.

Four forms are read: doctests; a call with its result, as in "f(2) should return 5"; labelled inputs and outputs, as in
"Input: n = 2, Output: 5"; and bare arrows, as in "2 -> 5". Outside doctests, an example counts only if its arguments
and its result are literals.
"""

import ast
import doctest
import re
from collections.abc import Iterator

from keyvet._core.tasks import Task
from keyvet._languages.python.parsing import Definition, parse, parse_expression, top_level
from keyvet._languages.python.prompt import entry_point_parameters
from keyvet._languages.python.replies.assembly import prompt_code
from keyvet._languages.python.syntax import called_name, is_literal, walk

_ARROW = r"={1,3}>|-{1,2}>|➞|→|⇒|==|=|:"
_VERB = (
    r"(?:(?:should|must|will|would) )?(?:return|be|give|equal|yield|output|print|evaluate|result)s?(?: to| in)?\b|is\b"
)
# What stands between a call and its result: an arrow, a verb such as "returns", or the start of a comment.
_BEFORE_RESULT = re.compile(rf"[ \t`]*(?:(?:#|\n\s*#?)?[ \t]*(?:{_ARROW}|(?i:{_VERB}))|#)[ \t:`]*")
_INPUT_OUTPUT = re.compile(r"\bInput\b[ \t*]*:?\s*(?P<given>.{1,600}?)[\s,;>=-]*\bOutput\b[ \t*]*:?\s*", re.DOTALL)
_FOR_THE_OUTPUT = re.compile(r"\b[Ff]or (?P<given>\w+ ?=[^\n]{1,400}?),?\s+the (?:output|result) (?:should be|is)\s+")
_EXAMPLES_START = re.compile(r"\bexamples?\b|\be\.g\.|\bfor instance\b", re.IGNORECASE)
_BARE_ARROW = re.compile(
    r"(?:^|(?<=[:;])|(?<=[Ee]xample)|(?<=[Ee]xample,)|(?<=e\.g\.))(?=(?:[ \t`]|[*•-] )*"
    r"(?P<given>[^\s`][^\n`]{0,400}?)[ \t`]*(?P<arrow>(?:={1,2}>|-{1,2}>|➞|→|⇒)[ \t`]*))",
    re.MULTILINE,
)
# Where a result may end: with its line or its sentence, or before a remark or the next call.
_END_OF_VALUE = re.compile(
    r"[.,;]?(?:$|`|\s+(?:[(#]|(?:and|as|because|but|for|since|so|when|where|which|while)\b))|\. [A-Z]|[,;] *\w+\("
)
_JSON_CONSTANTS = {"true": True, "false": False, "null": None}
# Calls that an example may put round the entry point's.
_PURE_WRAPPERS = re.compile(r"(?:\b(?:round|sorted|len|abs|list|set|tuple|str|print)\()*$")
# Longer than any example that a person would read.
MAX_EXAMPLE_CHARACTERS = 600
MAX_EXAMPLE_LINES = 30


def example_suite(task: Task) -> str:
    """The source of a suite that checks the task's examples. It is empty if there are none."""
    if not task.entry_point:
        return ""
    examples: list[str] = []
    for text in texts_in(task.prompt):
        examples += _doctest_examples(text, task.entry_point)
        examples += _call_examples(text, task.entry_point)
        examples += _labelled_examples(text, task, task.entry_point)
        examples += _arrow_examples(text, task, task.entry_point)
    return "".join(examples)


def texts_in(prompt: str) -> list[str]:
    """The prose of a prompt. If the prompt is code, that is its strings and then its comments.

    Strings are read as Python reads them, so that escapes mean what they do in code.
    """
    body = top_level(prompt_code(prompt))
    if not any(isinstance(statement, Definition) for statement in body):
        return [prompt]
    nodes = walk(ast.Module(body, []))
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    comments = "\n".join(re.findall(r"^[ \t]*#(.*)", prompt, re.MULTILINE))
    return [*strings, comments]


def _doctest_examples(text: str, entry_point: str) -> list[str]:
    if ">>>" not in text:
        return []
    # doctest refuses untidy indentation, and a prompt with no space after it.
    unindented = re.sub(r"(?m)^[ \t]+", "", text)
    tidy = re.sub(r"(?m)^(>>>|\.\.\.(?=[ \t]))(?=\S)", r"\1 ", unindented)
    try:
        examples = doctest.DocTestParser().get_examples(tidy)
    except ValueError:
        return []
    return [_doctest_as_code(example, entry_point) for example in examples]


def _doctest_as_code(example: doctest.Example, entry_point: str) -> str:
    """An assertion, or a statement that sets up later examples, or "" for an example that is of no use."""
    expression = _expression(example.source)
    if expression is None:
        is_setup = parse(example.source) and "assert" not in example.source
        return example.source if is_setup else ""
    if example.exc_msg:
        error = example.exc_msg.partition(":")[0].strip()
        if not error.isidentifier():
            return ""
        return f"try:\n    {ast.unparse(expression)}\nexcept {error}:\n    pass\nelse:\n    assert False\n"
    output = example.want.strip()
    value = _leading_literal(output)
    if value:
        comparison = ast.Compare(_without_print(expression), [ast.Eq()], [ast.Name(value)])
        return f"assert {ast.unparse(comparison)}\n"
    if not output and f"{entry_point}(" not in example.source:
        return example.source
    return ""


def _leading_literal(output: str) -> str:
    """The literal that a doctest's output starts with, or "". Prose often follows it with no blank line between."""
    lines = output.splitlines()[:MAX_EXAMPLE_LINES]
    for count in range(1, len(lines) + 1):
        node = _expression("\n".join(lines[:count]))
        if node and is_literal(node):
            text = ast.unparse(node)
            return "" if text == "..." else text
    return ""


def _without_print(call: ast.expr) -> ast.expr:
    if isinstance(call, ast.Call) and called_name(call) == "print" and len(call.args) == 1:
        return call.args[0]
    return call


def _call_examples(text: str, entry_point: str) -> Iterator[str]:
    """Examples such as "f(2) should return 5"."""
    for mention in re.finditer(rf"(?<![\w.]){re.escape(entry_point)} ?\(", text):
        line_start = text.rfind("\n", 0, mention.start()) + 1
        wrappers = _PURE_WRAPPERS.search(text, line_start, mention.start())
        call, end = _first_call(text, wrappers.start() if wrappers else mention.start())
        if call is None or not _has_literal_arguments(call, entry_point):
            continue
        link = _BEFORE_RESULT.match(text, end)
        # A doctest such as `>>> f(1) == 2` may have False as its output.
        is_denied = re.match(r"[^\n]*\n\s*False\b", text[end:]) and ">>>" in text[line_start:end]
        if not link or is_denied:
            continue
        value = _value_at(text, link.end())
        if value:
            yield f"assert {ast.unparse(_without_print(call))} == {value}\n"


def _labelled_examples(text: str, task: Task, entry_point: str) -> Iterator[str]:
    """Examples such as "Input: n = 2, Output: 5" and "For n = 2, the output should be 5"."""
    parameters = entry_point_parameters(task)
    if parameters is None:
        return
    for match in (*_INPUT_OUTPUT.finditer(text), *_FOR_THE_OUTPUT.finditer(text)):
        given = re.sub(r",?\s*\n\s*", ", ", match["given"].strip("` \n"))
        arguments = _literal_arguments(given, entry_point)
        value = _value_at(text, match.end())
        if value and arguments is not None and len(arguments) == len(parameters.args):
            yield _assertion(entry_point, arguments, value)


def _arrow_examples(text: str, task: Task, entry_point: str) -> Iterator[str]:
    """Examples such as "2 -> 5". Before any word of examples, such lines are more often a table that defines a task."""
    start = _EXAMPLES_START.search(text)
    if not start:
        return
    parameters = entry_point_parameters(task, task.canonical.source if task.canonical else "")
    if parameters is None:
        return
    count = len(parameters.args)
    for match in _BARE_ARROW.finditer(text, start.start()):
        arguments = _literal_arguments(match["given"], entry_point)
        value = _value_at(text, match.end("arrow"))
        if not value or arguments is None:
            continue
        if count > 1 and len(arguments) == 1 and isinstance(arguments[0], ast.Tuple):
            arguments = arguments[0].elts
        if len(arguments) == count:
            yield _assertion(entry_point, arguments, value)


def _literal_arguments(given: str, entry_point: str) -> list[ast.expr] | None:
    """The arguments in a text such as "a = 1, b = 2", if all are literals.

    Their names are dropped, since people name the parameters loosely but give them in order.
    """
    call = _expression(f"{entry_point}({given})")
    if isinstance(call, ast.Call) and _has_literal_arguments(call, entry_point):
        return _all_arguments(call)
    return None


def _all_arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _assertion(entry_point: str, arguments: list[ast.expr], value: str) -> str:
    return f"assert {entry_point}({', '.join(map(ast.unparse, arguments))}) == {value}\n"


def _first_call(text: str, start: int) -> tuple[ast.expr | None, int]:
    """The shortest expression that starts here and ends in a bracket, and where it ends."""
    for closing in re.finditer(r"\)", text[start : start + MAX_EXAMPLE_CHARACTERS]):
        end = start + closing.end()
        call = _expression(text[start:end])
        if call:
            return call, end
    return None, start


def _has_literal_arguments(call: ast.expr, entry_point: str) -> bool:
    """Whether it calls the entry point with literals, perhaps inside calls whose other arguments are literals."""
    if not isinstance(call, ast.Call):
        return False
    arguments = _all_arguments(call)
    if isinstance(call.func, ast.Name) and call.func.id == entry_point:
        return all(map(is_literal, arguments))
    return bool(arguments) and _has_literal_arguments(arguments[0], entry_point) and all(map(is_literal, arguments[1:]))


def _value_at(text: str, start: int) -> str:
    """The literal that the line starts with, if nothing but a remark follows it."""
    line = text[start : start + MAX_EXAMPLE_CHARACTERS].partition("\n")[0].rstrip()
    for end in _END_OF_VALUE.finditer(line):
        node = _expression(line[: end.start()])
        if node and is_literal(node) and ast.unparse(node) != "...":
            return ast.unparse(node)
    return ""


def _expression(text: str) -> ast.expr | None:
    """The expression that a text is, in which JSON's spellings of constants may stand."""
    expression = parse_expression(text)
    if expression is None:
        return None
    respelled: ast.expr = _JsonConstants().visit(expression)
    return respelled


class _JsonConstants(ast.NodeTransformer):
    """Turns the names `true`, `false` and `null` into constants."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in _JSON_CONSTANTS:
            return ast.Constant(_JSON_CONSTANTS[node.id])
        return node
