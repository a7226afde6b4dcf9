"""The mutations that only a large input shows: a type that is too narrow, and an array or infinity that is too small.

One variable is narrowed alone only if no format string or template depends on its type. Besides, all of a program's
wide types are narrowed at once, with their aliases, literals and formats, so that it stays right on small inputs. That
is one edit, from the first such word to the last.
"""

import re
from collections.abc import Callable, Iterator

from keyvet._core.edits import Edit, apply
from keyvet._languages.c_family.constants import NUMBERS
from keyvet._languages.c_family.parsing import Node, Tree, called_name, declared_name
from keyvet._languages.literals import number_in

NARROWED = "narrowed"
# A smaller array is overrun by ordinary inputs, and a smaller number is seldom meant as infinity.
MIN_ARRAY_SIZE, MIN_INFINITY = 100, 10**6
MAX_INT = 2**31 - 1

_LONG = r"\b(?:long(?:\s+long)?(?:\s+int)?\b(?!\s+double)|int64_t\b|__int64\b)"
_DOUBLE = r"\b(?:long\s+)?double\b"
_ALIAS = re.compile(r"\btypedef\s+(?P<a>[\w ]{1,40})\s(?P<b>\w+)\s*;|(?:\busing|#\s*define)\s+(\w+)[ =]+([\w ]{1,40})")
_LEXEME = re.compile(
    rf"""//.*|/\*(?s:.*?)(?:\*/|\Z)|\#\s*include.*|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)'
    |(?:std::)?(?:{_LONG}|uint64_t\b)|{_DOUBLE}|\d++[lL]++\s*<<\s*\d\d\b
    |\.?\d(?:[eE][+-]|[\w.'])*+|\w++""",
    re.VERBOSE,
)
_NARROW_NAMES = {
    "uint64_t": "unsigned", "LLONG_MAX": "INT_MAX", "LLONG_MIN": "INT_MIN", "LONG_MAX": "INT_MAX",
    "LONG_MIN": "INT_MIN", "INT64_MAX": "INT32_MAX", "INT64_MIN": "INT32_MIN", "llabs": "abs", "labs": "abs",
    "stoll": "stoi", "atoll": "atoi", "Long": "Integer",
    "parseLong": "parseInt", "nextLong": "nextInt", "longValue": "intValue",
}  # fmt: skip
_SMALL_LIMITS = {
    "INT_MAX": "1000000", "Integer.MAX_VALUE": "1000000", "LLONG_MAX": "1000000000LL", "Long.MAX_VALUE": "1000000000L",
}  # fmt: skip
# The type of an argument of these must be just what it was.
_STRICT_CALL = re.compile(r"\w*(scanf|printf)|min|max|minmax|clamp|swap|tie|ch(k?min|k?max)|[cs]k?(min|max)")
_DECLARATIONS = ("declaration", "field_declaration", "local_variable_declaration")
_BRACKETS = ("array_declarator", "dimensions_expr", "new_declarator", "template_argument_list")


def narrowings_of(tree: Tree, logic: list[Node]) -> Iterator[Edit]:
    narrower = _Narrower(tree, logic)
    for node in logic:
        if not node.has_error:
            yield from (Edit(start, end, new, NARROWED) for start, end, new in narrower.changes(node))
    used = " ".join(node.text for node in logic if not node.children)
    source = tree.root.text
    if re.search(_LONG, used):
        yield from _throughout(source, _as_int)
    # Java's library gives doubles, which it refuses to store in a float.
    if re.search(_DOUBLE, used) and tree.grammar != "java":
        yield from _throughout(source, _as_float)


def is_size(node: Node) -> bool:
    """Whether a node is in the size of an array, or in the arguments of a template."""
    return any(each.kind in _BRACKETS for each in node.ancestors())


def is_modulus(node: Node) -> bool:
    """Whether an expression is named or written as a modulus is."""
    return bool(re.search(r"(?i)mod|998244353|00000[79]\b|e9\s*\+\s*[79]\b", node.text))


class _Narrower:
    """Lists how each node of one program can be narrowed, as the start, end and new text of each change."""

    def __init__(self, tree: Tree, logic: list[Node]) -> None:
        self._is_java = tree.grammar == "java"
        self._aliases = {
            found["b"] or found[3]: (found["a"] or found[4]).strip() for found in _ALIAS.finditer(tree.root.text)
        }
        self._sizes = {
            node.text for node in logic if node.kind == "identifier" and node.role != "declarator" and is_size(node)
        }
        self._fixed_names = _names_with_fixed_types(tree)

    def changes(self, node: Node) -> Iterator[tuple[int, int, str]]:
        if node.kind in _DECLARATIONS:
            yield from self._of_declaration(node)
        elif node.kind == "cast_expression" and not _is_in_strict_call(node):
            wide = node.child("type")
            if (
                wide
                and self._narrow_type(wide.text) == "int"
                and node.parent
                and node.parent.text_of("operator") == "*"
            ):
                yield wide.start, wide.end, "int"
        elif node.kind in NUMBERS:
            yield from self._of_number(node)
        elif node.kind == "preproc_def" and (body := node.child("value")):
            found = re.match(r"\(*(?:\(\w+\))?(\d[\w.']*)", body.text)
            if found and (new := self._smaller(found[1], node.text_of("name") in self._sizes, node)):
                yield body.start + found.start(1), body.start + found.end(1), new
        elif node.kind in ("identifier", "field_access") and node.text in _SMALL_LIMITS:
            yield node.start, node.end, _SMALL_LIMITS[node.text]

    def _narrow_type(self, name: str) -> str:
        """`int` or `float` for a type that is wider than that, and otherwise nothing."""
        if name == "int":  # which a program may have defined as a wider type
            return ""
        name = self._aliases.get(name, name)
        if re.fullmatch(_LONG, name):
            return "int"
        return "float" if re.fullmatch(_DOUBLE, name) else ""

    def _of_declaration(self, node: Node) -> Iterator[tuple[int, int, str]]:
        wide = node.child("type")
        narrow = self._narrow_type(wide.text) if wide else ""
        declarators = [child for child in node.children if child.role == "declarator"]
        if not (wide and narrow and declarators) or self._fixed_names.intersection(map(declared_name, declarators)):
            return
        if re.search(r"\b(const|constexpr|final)\b", node.source[node.start : wide.start]):
            return
        if any(re.search(r"[&*(]", each.text.partition("=")[0]) for each in declarators):
            return
        values = [value for each in declarators if (value := each.child("value"))]
        if any(re.search(r"(?i)inf|_MAX|_MIN|_VALUE|\de\d\d|\d{11}|<<\s*[3-6]\d", value.text) for value in values):
            return
        casts = []
        if self._is_java:
            if any("[" in each.text.partition("=")[0] for each in declarators):
                return
            casts = [Edit(each.start, each.end, f"({narrow}) ({each.text})", NARROWED) for each in values]
        edit = _merged(node.source, [Edit(wide.start, wide.end, narrow, NARROWED), *casts])
        yield edit.start, edit.end, edit.new

    def _of_number(self, node: Node) -> Iterator[tuple[int, int, str]]:
        parent = node.parent or node
        operator = parent.text_of("operator")
        if re.fullmatch(r"\d[lL]+", node.text) and operator in ("*", "<<") and not _is_in_strict_call(node):
            if parent.text_of("right") == node.text or number_in(parent.text_of("right")) is None:
                yield node.start, node.end, node.text[0]
            return
        owner = next(
            (each for each in node.ancestors() if each.kind in ("init_declarator", "variable_declarator")), None
        )
        if operator not in ("%", "%=", "*", "/", "==", "!=") or is_size(node):
            is_for_array = is_size(node) or (owner is not None and declared_name(owner) in self._sizes)
            if new := self._smaller(node.text, is_for_array, owner or parent):
                yield node.start, node.end, new

    @staticmethod
    def _smaller(literal: str, is_for_array: bool, context: Node) -> str:
        """A literal of the same type that is too small for an array or for infinity. Nothing if it is neither."""
        value = number_in(literal)
        if not isinstance(value, int):
            return ""
        if is_for_array and value >= MIN_ARRAY_SIZE:
            return _written_like(literal, value // 2)
        if value >= MIN_INFINITY and not is_modulus(context):
            return _written_like(literal, 10**9 if value > MAX_INT else value // 1000)
        return ""


def _names_with_fixed_types(tree: Tree) -> set[str]:
    """The variables whose types cannot change alone, since a format, a template or a reference depends on them."""
    nodes = list(tree.root.walk())
    if tree.grammar == "java":  # it narrows no value by itself, except in an update such as `+=`
        return {
            node.text_of("left")
            for node in nodes
            if node.kind == "assignment_expression" and node.text_of("operator") == "="
        }
    by_address = {
        declared_name(node)
        for node in nodes
        if node.kind == "function_declarator" and re.search(r"[&*\[]", node.text_of("parameters"))
    }
    calls = [
        node for node in nodes if (name := called_name(node)) and (name in by_address or _STRICT_CALL.fullmatch(name))
    ]
    return {word for call in calls for word in re.findall(r"\w+", call.text_of("arguments"))}


def _is_in_strict_call(node: Node) -> bool:
    return any(_STRICT_CALL.fullmatch(called_name(each)) for each in node.ancestors())


def _written_like(literal: str, value: int) -> str:
    if re.fullmatch(r"[\d.]+[eE].*", literal):
        return f"{value}.0{literal[-1] if literal[-1].isalpha() else ''}"
    suffix = literal[len(literal.rstrip("uUlL")) :]
    was_long = not suffix and (number_in(literal) or 0) > MAX_INT
    return f"{value}{'L' if was_long else suffix}"


def _throughout(source: str, narrowed: Callable[[str], str]) -> Iterator[Edit]:
    """The one edit that narrows every word of the program, if any is wide."""
    edits = []
    for found in _LEXEME.finditer(source):
        # A method of the program's own keeps its name, since the narrow name is usually taken.
        is_own = found[0] == "nextLong" and "long nextLong" in source
        if not is_own and (new := narrowed(found[0])) != found[0]:
            edits.append(Edit(found.start(), found.end(), new, NARROWED))
    if edits:
        yield _merged(source, edits)


def _merged(source: str, edits: list[Edit]) -> Edit:
    start, end = edits[0].start, edits[-1].end
    return Edit(start, end, apply(source[:end], edits)[start:], NARROWED)


def _as_int(word: str) -> str:
    if word.startswith('"'):
        return re.sub(r"(%\d*)(?:ll?|L|I64)([diux])", r"\1\2", word)
    word_alone = word.removeprefix("std::")
    if re.fullmatch(_LONG, word_alone):
        return "int"
    if shift := re.fullmatch(r"(\d+)[lL]+\s*<<\s*(\d\d)", word):
        return f"{shift[1]} << {min(int(shift[2]), 29)}"
    value = number_in(word)
    if not isinstance(value, int):
        return _NARROW_NAMES.get(word_alone, word)
    if value > MAX_INT:  # infinity stays as large as it can be, with room to add two
        return _written_like(word, 10**9).rstrip("lL")
    return word.rstrip("lL")


def _as_float(word: str) -> str:
    if word.startswith('"'):
        return re.sub(r"(%[\d.]*)[lL]([feg])", r"\1\2", word)
    if re.fullmatch(r"\d*\.\d*[lL]?", word):  # so that `max(x, 0.0)` still compiles
        return f"{word.rstrip('lL')}f"
    return "float" if re.fullmatch(_DOUBLE, word) else word
