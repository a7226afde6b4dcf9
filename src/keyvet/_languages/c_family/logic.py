"""Find a program's logic: the nodes that can bear on what it prints.

Left out are code that only reads input, asserts, debug output, code for the author's own machine, and definitions that
nothing uses. All of this goes by names alone, so two functions of one name are kept or left out together.
"""

import re
from collections import defaultdict

from keyvet._languages.c_family.parsing import Node, Tree, called_name, declared_name

_READS = r"(read|next|get|scan)_?(int|long|ll|double|char|line|token|word|string)|read|peek_?token|has_?more_?tokens"
_ASIDE_CALL = re.compile(
    rf"{_READS}|[fs]?scanf|f?gets|getc|getchar\w*|fread|freopen|fflush|flush|close|sync_with_stdio|setprecision"
    r"|precision|exit|reserve|(static_)?assert|debug\w*|dbg|eprintf",
    re.IGNORECASE,
)
_ASIDE_DEFINITION = re.compile(rf"{_READS}|debug\w*|dbg|kattio|fastio|\w*(reader|scanner|writer)", re.IGNORECASE)
_ASIDE_START = re.compile(r"(std::)?(cin|cerr|clog)\b|fprintf\s*\(\s*stderr|System\.err\b")
_ASIDE_KINDS = frozenset({
    "preproc_include", "preproc_call", "import_declaration", "package_declaration", "assert_statement",
    "static_assert_declaration", "throw_statement", "catch_clause", "annotation", "attribute_specifier",
})  # fmt: skip
_EXPRESSIONS = ("binary_expression", "call_expression", "method_invocation")
_LOOPS = ("for_statement", "for_range_loop", "enhanced_for_statement")
_BLOCKS = ("compound_statement", "block", "expression_statement", "comma_expression")
_DEFINITIONS = frozenset({
    "function_definition", "method_declaration", "preproc_def", "preproc_function_def", "type_definition",
    "alias_declaration", "struct_specifier", "class_specifier", "class_declaration",
})  # fmt: skip
# The runtime or a library calls these, so the program need not name them.
_CALLED_FROM_OUTSIDE = ("main", "run", "compare", "compareTo", "equals", "hashCode", "toString", "begin", "end")
_NOT_ON_A_JUDGE = re.compile(r"#\s*(if\s+0\b|ifndef\s+ONLINE_JUDGE|ifdef\s+\w*(LOCAL|DEBUG|DBG))")
_WORD = re.compile(r"\w+")


def logic_of(tree: Tree) -> list[Node]:
    """The nodes of a program's logic, in the order of the text."""
    kept = []
    used = set(_CALLED_FROM_OUTSIDE)
    unused: defaultdict[str, list[Node]] = defaultdict(list)
    waiting = [tree.root]
    while waiting:
        node = waiting.pop()
        name = _defined_name(node)
        if _is_aside(node, tree) or _ASIDE_DEFINITION.fullmatch(name):
            continue
        if name and name not in used:
            unused[name].append(node)
            continue
        kept.append(node)
        if node.kind.startswith("preproc_if") and _NOT_ON_A_JUDGE.match(node.source, node.start):
            waiting += [child for child in node.children if child.role == "alternative"]
        else:
            waiting += node.children
        if not node.children:
            for word in _WORD.findall(node.text):
                used.add(word)
                waiting += unused.pop(word, ())
    return sorted(kept, key=lambda node: (node.start, -node.end))


def _defined_name(node: Node) -> str:
    """The name by which a definition must be used if it is to matter. Nothing for any other node."""
    if node.kind == "declaration" and node.text.startswith("const") and node.parent and node.parent.kind == "root":
        return declared_name(node) if sum(child.role == "declarator" for child in node.children) == 1 else ""
    if node.kind not in _DEFINITIONS or node.has_error:
        return ""
    if node.kind.endswith("specifier") and (node.role == "type" or not node.child("body")):
        return ""
    if node.kind == "class_declaration" and re.search(r"\bmain\s*\(", node.text):
        return ""
    if node.kind == "method_declaration" and node.text.startswith("@Override"):
        return ""
    return declared_name(node)


def _is_aside(node: Node, tree: Tree) -> bool:
    """Whether a node only reads input, checks or reports, as does a loop that holds nothing else."""
    if node.kind in _ASIDE_KINDS:
        return True
    if node.kind in _EXPRESSIONS:
        if node.text_of("operator") in ("&&", "||"):
            return False
        if node.text_of("operator") in ("==", "!=") and called_name(node.child("left")).endswith("scanf"):
            return True
        return bool(_ASIDE_CALL.fullmatch(called_name(node)) or _ASIDE_START.match(node.source, node.start))
    if node.kind == "assignment_expression":
        return node.text_of("operator") == "=" and bool(re.fullmatch(_READS, called_name(node.child("right")).lower()))
    if node.kind in _LOOPS or tree.macro_of(node):
        body = node.child("body", "consequence")
        return body is not None and _is_aside(body, tree)
    return node.kind in _BLOCKS and bool(node.parts) and all(_is_aside(part, tree) for part in node.parts)
