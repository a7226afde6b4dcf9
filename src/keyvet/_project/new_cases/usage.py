"""Collect how a project's tests use its code, so that one test can borrow what another does."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from keyvet._languages.python.parsing import Function
from keyvet._languages.python.syntax import names_in, walk
from keyvet._project.new_cases.clues import OPTION, Clues, plain_name
from keyvet._project.new_cases.scenarios import checked_by
from keyvet._project.parsed import ParsedFile
from keyvet._project.plan import name_or_attribute

MAX_EXAMPLES = 3
MAX_CHARACTERS = 70
# A word that more steps of set-up have than this says nothing about any of them.
MAX_STEPS_WITH_A_WORD = 8
TYPES = ("int", "float", "str", "bytes")
_CHANGES_ITS_OBJECT = re.compile(r"_|(pop|next|read|fetch|close|clear|delete|drop|remove|save|commit|create|run|send)")


class SuiteUsage:
    """What some files of tests give to the code, as source text.

    `readers` are the methods that their assertions call without arguments.
    """

    def __init__(self, files: Iterable[ParsedFile]) -> None:
        self._keywords: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._options: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._set_up: defaultdict[str, dict[str, None]] = defaultdict(dict)
        readers: set[str] = set()
        for file in files:
            for node in walk(file.tree):
                if isinstance(node, ast.Call):
                    self._note_keywords(file, node)
                elif isinstance(node, ast.List):
                    self._note_options(file, node)
                elif isinstance(node, Function):
                    self._note_set_up(file, node)
                elif checked_by(node):
                    readers.update(_called_without_arguments(node))
        self.readers = sorted(name for name in readers if not _CHANGES_ITS_OBJECT.match(name))

    def keywords_of(self, function: str) -> dict[str, list[str]]:
        """The values of each keyword argument of a function, or with an empty name of any function."""
        return self._keywords.get(function, {})

    def options_of(self, command: str) -> dict[str, list[str]]:
        """The values of each option in the lists that start with a command. A flag has an empty one."""
        return self._options.get(command, {})

    def set_up_near(self, clues: Clues) -> Iterator[tuple[str, str]]:
        """The steps that have a rare word which the code about a mutant uses too, each after that word."""
        for word, steps in self._set_up.items():
            if len(steps) <= MAX_STEPS_WITH_A_WORD and clues.closeness(word) > 1:
                yield from ((word, step) for step in steps)

    def _note_keywords(self, file: ParsedFile, call: ast.Call) -> None:
        for keyword in call.keywords:
            if keyword.arg and _stands_alone(keyword.value):
                for function in (name_or_attribute(call.func), ""):
                    _add(self._keywords[function][keyword.arg], file.source.of(keyword.value))

    def _note_options(self, file: ParsedFile, arguments: ast.List) -> None:
        for item, following in zip(arguments.elts, [*arguments.elts[1:], None], strict=False):
            if OPTION.fullmatch(text_in(item)):
                has_value = following and text_in(following)[:1] not in ("", "-")
                value = file.source.of(following) if following and has_value else ""
                for command in (text_in(arguments.elts[0]), ""):
                    _add(self._options[command][text_in(item)], value)

    def _note_set_up(self, file: ParsedFile, function: Function) -> None:
        for statement in function.body:
            match statement:
                case ast.Assign(targets=[ast.Attribute() | ast.Subscript()], value=value):
                    arguments = [value]
                case ast.Expr(value=ast.Call(func=ast.Attribute()) as call) if checked_by(statement) is None:
                    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
                case _:
                    continue
            text = file.source.of(statement)
            if _is_short(text) and all(map(_stands_alone, arguments)):
                for word in re.findall(r"\w{4,}", text):
                    self._set_up[plain_name(word)][text] = None


def text_in(node: ast.AST | None) -> str:
    """The text that a node is the literal of, or an empty string."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _called_without_arguments(node: ast.AST) -> Iterator[str]:
    for inner in walk(node):
        match inner:
            case ast.Call(func=ast.Attribute(attr=name), args=[], keywords=[]):
                yield name


def _stands_alone(node: ast.expr) -> bool:
    """Whether an expression means the same in any test."""
    return names_in(node).issubset(TYPES)


def _is_short(text: str) -> bool:
    return len(text) <= MAX_CHARACTERS and "\n" not in text


def _add(examples: list[str], text: str) -> None:
    if len(examples) < MAX_EXAMPLES and text not in examples and _is_short(text):
        examples.append(text)
