"""Parse C, C++ or Java into a tree of plain nodes, whose positions count the characters of the source.

No preprocessor is run. A macro that stands for the head of a loop, such as `rep(i, 0, n)`, would spoil the parse of all
round it, so the parser is shown `if (i, 0, n)` in its place, which is as long. Any other error stays in the tree.
"""

import importlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from keyvet._core.toolchains import Grammar

if TYPE_CHECKING:
    import tree_sitter

# The parser runs outside the sandbox. Most judges take no program that is longer than 64 KB.
MAX_CHARACTERS = 1 << 17
# Deeper nodes are left out, so that a walk up or down the tree is always short.
MAX_DEPTH = 100
_LOOP_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w\w+)\([^()\n]*\)[ \t\\\r\n]*for\b(.*)", re.MULTILINE)
_CALL_OR_DIRECTIVE = re.compile(r"^[ \t]*#.*|\b(\w++)(?=[ \t]*\()", re.MULTILINE)


@dataclass(eq=False, slots=True)
class Node:
    """A node of the tree. `kind` is its type in the grammar, and `role` is the name of its field in its parent."""

    source: str = field(repr=False)
    kind: str
    start: int
    end: int
    role: str = ""
    is_named: bool = True
    has_error: bool = False
    parent: "Node | None" = field(default=None, repr=False)
    children: "list[Node]" = field(default_factory=list, repr=False)

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def parts(self) -> "list[Node]":
        """Its children, other than punctuation and keywords."""
        return [child for child in self.children if child.is_named]

    def child(self, *roles: str) -> "Node | None":
        return next((child for child in self.children if child.role in roles), None)

    def text_of(self, *roles: str) -> str:
        child = self.child(*roles)
        return child.text if child else ""

    def ancestors(self) -> "Iterator[Node]":
        node = self.parent
        while node:
            yield node
            node = node.parent

    def walk(self) -> "Iterator[Node]":
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Tree:
    """A parsed program. `loop_macros` says of each such macro whether it counts, and so has bounds."""

    root: Node
    grammar: Grammar
    loop_macros: dict[str, bool]

    def macro_of(self, node: Node) -> str:
        """The loop macro that an `if` statement stands for, or nothing."""
        if node.kind != "if_statement" or not node.children:
            return ""
        name = node.source[node.start : node.children[0].end + 64].partition("(")[0].strip()
        return name if name in self.loop_macros else ""


@lru_cache(maxsize=8)
def parse(source: str, grammar: Grammar) -> Tree:
    """The tree of a program, without its comments. That of a program which is too long is empty."""
    if len(source) > MAX_CHARACTERS:
        source = ""
    # One byte for each character, so that the parser's positions hold for the source.
    shown = re.sub(r"[^\x01-\x7f]", "_", source.replace("\ufeff", " "))
    macros = {found[1]: ";" in found[2] and "begin" not in found[2] for found in _LOOP_MACRO.finditer(shown)}
    shown = _CALL_OR_DIRECTIVE.sub(lambda found: "if".ljust(len(found[0])) if found[1] in macros else found[0], shown)
    parsed = _parser_for(grammar).parse(shown.encode())
    root = Node(source, "root", 0, len(source))
    _copy_children(parsed.walk(), root, 0)
    return Tree(root, grammar, macros)


def called_name(node: Node | None) -> str:
    """The last name of the function that a call calls, as `sort` for `std::sort(...)`. Nothing for any other node."""
    if node is None or node.kind not in ("call_expression", "method_invocation"):
        return ""
    return re.split(r"\W", node.text_of("function", "name").partition("<")[0])[-1]


def declared_name(node: Node) -> str:
    """The name that a definition or a declarator introduces, or nothing."""
    while inner := node.child("declarator", "name"):
        node = inner
    if node.kind == "reference_declarator" and node.parts:
        return declared_name(node.parts[0])
    return node.text if node.kind.endswith("identifier") else ""


@cache
def _parser_for(grammar: Grammar) -> "tree_sitter.Parser":
    import tree_sitter

    return tree_sitter.Parser(tree_sitter.Language(importlib.import_module(f"tree_sitter_{grammar}").language()))


def _copy_children(cursor: "tree_sitter.TreeCursor", parent: Node, depth: int) -> None:
    if depth >= MAX_DEPTH or not cursor.goto_first_child():
        return
    while found := cursor.node:
        if not found.type.endswith("comment"):
            place = (found.start_byte, found.end_byte, cursor.field_name or "")
            node = Node(parent.source, found.type, *place, found.is_named, found.has_error, parent)
            parent.children.append(node)
            _copy_children(cursor, node, depth + 1)
        if not cursor.goto_next_sibling():
            break
    cursor.goto_parent()
