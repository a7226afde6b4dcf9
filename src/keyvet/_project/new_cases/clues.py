"""Read from a mutant's statement, and the code that leads to it, what a call may need in order to show the mutant."""

import ast
import re
from collections.abc import Iterable
from functools import lru_cache

from keyvet._languages.python.syntax import binds, header, names_in, walk
from keyvet._project.mutation.mutants import Mutant
from keyvet._project.plan import last_line_of, name_or_attribute

# How many assignments back the variables of a statement are followed.
MAX_ASSIGNMENTS = 2
MAX_TEXTS = 3
# How close a name is to the mutant.
ON_ITS_LINE, DECIDES_IT, IN_ITS_FUNCTION = 3, 2, 1
WORD = re.compile(r"[\w-]{1,30}")
OPTION = re.compile(r"--[a-z][\w-]*")
_SIGN = re.compile(r"[^\w\s]{1,3}|\w[^\w\s]")
_CASES = {r"upper|case|casing": str.lower, r"lower|case|casing": str.upper}
_SEARCHES = ("startswith", "endswith", "find", "split", "rsplit", "partition", "rpartition", "strip", "replace")


class Clues:
    """What the code about one mutant names.

    `variables` are those that its statement reads, and `texts` some of the words that it has. `words` and `signs` are
    the texts that it looks for, and the `lost` ones are those that the mutant no longer has. `options` are the
    command-line ones of its file, and `topics` the words in the names that are close to it.
    """

    def __init__(self, mutant: Mutant) -> None:
        file, edit = mutant.file, mutant.shown
        self.function = file.function_round(edit.start, edit.end)
        first, last = file.source.line_of(edit.start), file.source.line_of(max(edit.start, edit.end - 1))
        scope = walk(self.function.node) if self.function else walk(file.statement_at(first) or file.tree)
        own = [node for node in scope if getattr(node, "lineno", 0) in mutant.lines]
        on_its_line = [node for node in own if first <= getattr(node, "lineno", 0) <= last]
        if self.function and not mutant.function:  # a default has nothing to do with the rest of its signature
            own = on_its_line
        deciding = _deciding(scope, own, first)
        self._closeness = dict.fromkeys(_words_in(scope), IN_ITS_FUNCTION)
        self._closeness |= dict.fromkeys(_words_in([*own, *deciding]), DECIDES_IT)
        self._closeness |= dict.fromkeys(_words_in(on_its_line), ON_ITS_LINE)
        self.topics = topics_in(" ".join(name for name, each in self._closeness.items() if each >= DECIDES_IT))
        self.variables = sorted({node.id for node in own if isinstance(node, ast.Name)})

        constants = [node.value for node in own if isinstance(node, ast.Constant)]
        numbers = (each for each in constants if isinstance(each, int | float) and not isinstance(each, bool))
        self.numbers = list(dict.fromkeys(numbers))
        self.names_none = None in constants
        sought = list(dict.fromkeys(text for node in own for text in _sought_by(node)))
        self.words = [text for text in sought if WORD.fullmatch(text)]
        self.texts = [each for each in constants if isinstance(each, str) and WORD.fullmatch(each)][:MAX_TEXTS]
        self.signs = [text for text in sought if _SIGN.fullmatch(text)]
        old = file.text[edit.start : edit.end]
        self.lost = [text for text in sought if _is_quoted(text, old) and not _is_quoted(text, edit.new)]
        # A mutant that drops a sign from a text is shown by an argument that has that sign.
        dropped = set(old) - set(edit.new)
        texts = "".join(each for each in constants if isinstance(each, str))
        if len(dropped) <= 2:
            signs = sorted(sign for sign in dropped if sign in texts and _SIGN.fullmatch(sign))
            self.signs += signs
            self.lost += signs
        # A mutant that no longer folds the case of a text, or strips it, is shown by a text that needs that.
        self.cases = [change for pattern, change in _CASES.items() if re.search(pattern, old)]
        self.strips = "strip(" in old
        self.makes_a_path = "Path(" in old
        self.counts = any(name_or_attribute(node) in ("len", "any", "all") for node in own)
        self.is_a_guard = any(isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise) for node in own)
        self.options = list(dict.fromkeys(re.findall(rf"""["']({OPTION.pattern})["'/]""", file.text)))

    def closeness(self, name: str) -> int:
        """How close to the mutant the code uses a name, or 0 if it does not."""
        return self._closeness.get(plain_name(name), 0)


@lru_cache(maxsize=8192)
def topics_in(text: str) -> frozenset[str]:
    """The words that the names in some source are made of."""
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}", text))


def plain_name(name: str) -> str:
    """A name in the one form that a parameter, an attribute, a setting and an option have in common."""
    return name.strip("-_").replace("-", "_").lower()


def _words_in(nodes: Iterable[ast.AST]) -> set[str]:
    words = set()
    for node in nodes:
        match node:
            case ast.Constant(value=str(text)) if WORD.fullmatch(text):
                words.add(text)
            case ast.arg(arg=name) | ast.keyword(arg=str(name)) | ast.Name(id=name) | ast.Attribute(attr=name):
                words.add(name)
    return set(map(plain_name, words)) - {"", "self"}


def _deciding(scope: list[ast.AST], own: list[ast.AST], line: int) -> list[ast.AST]:
    """The nodes of the conditions around a statement, and of the assignments to the variables of both."""
    around = (node for node in scope if isinstance(node, ast.If | ast.While | ast.For))
    parts = (part for each in around if each.lineno <= line <= last_line_of(each) for part in header(each))
    nodes = [node for part in parts for node in walk(part)]
    assignments = [node for node in scope if isinstance(node, ast.Assign | ast.AnnAssign) and node.lineno < line]
    for _ in range(MAX_ASSIGNMENTS):
        names = names_in(*(node for node in (*own, *nodes) if isinstance(node, ast.Name))) - {"self"}
        nodes += (node for each in assignments if not names.isdisjoint(binds(each)) for node in walk(each))
    return nodes


def _sought_by(node: ast.AST) -> list[str]:
    """The texts that a node compares with, looks up or lists. Any other, such as a message, makes no argument."""
    parts: Iterable[ast.AST | None] = ()
    match node:
        case ast.Compare() | ast.Set() | ast.Tuple() | ast.List():
            parts = ast.iter_child_nodes(node)
        case ast.Dict(keys=keys):
            parts = keys
        case ast.Call(func=ast.Attribute(attr=method), args=[first, *_]) if method in _SEARCHES:
            parts = [first]
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def _is_quoted(text: str, source: str) -> bool:
    return f'"{text}"' in source or f"'{text}'" in source
