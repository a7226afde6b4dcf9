"""Read source in any language of the C family as tokens, to tell copies apart and to find a main class.

A fingerprint decides which programs are held out, so it must never change. That is why no library's lexer is used.
"""

import hashlib
import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<comment> //[^\n]*+ | /\*.*?(?:\*/|\Z) )
    | "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\[^\n][^'\n]{0,8}+)' | `[^`]*+`?
    | \w++ | :: | -> | := | \+\+ | -- | \S""",
    re.VERBOSE | re.DOTALL,
)
# A name that follows one of these is being used, and not declared.
_USING_WORDS = frozenset({
    "return", "else", "new", "case", "throw", "throws", "delete", "goto", "import", "package", "namespace", "use",
    "extends", "implements", "instanceof", "typeof", "sizeof", "in", "of", "as", "range", "go", "defer", "await",
    "yield", "do", "if", "while", "for", "match", "switch", "and", "or", "not",
})  # fmt: skip
# These make up a type or a declaration, so they may follow another word without being declared themselves.
_TYPE_WORDS = frozenset({
    "int", "long", "short", "char", "float", "double", "bool", "boolean", "byte", "rune", "string", "void", "auto",
    "unsigned", "signed", "const", "static", "final", "mut", "int8", "int16", "int32", "int64", "uint", "uint8",
    "uint16", "uint32", "uint64", "float32", "float64", "String", "true", "false", "null", "nil", "main", "break",
    "continue",
})  # fmt: skip
_AFTER_A_DECLARED_NAME = frozenset("=;,()[{:")
_BEFORE_A_MEMBER = (".", "::", "->")
_CLASS_WORDS = ("class", "interface", "enum", "record")


def tokens_of(source: str) -> list[str]:
    return [token[0] for token in _TOKEN.finditer(source) if not token["comment"]]


def fingerprint_of(source: str) -> str:
    """A digest that ignores layout, comments, and the names that the program chose for itself."""
    tokens = tokens_of(source)
    own = _declared_names(tokens)
    numbers: dict[str, int] = {}
    kept = []
    for before, token in zip(["", *tokens], tokens, strict=False):
        if token in own and before not in _BEFORE_A_MEMBER:
            token = f"#{numbers.setdefault(token, len(numbers))}"
        kept.append(token)
    return hashlib.sha256(" ".join(kept).encode(errors="surrogatepass")).hexdigest()


def _declared_names(tokens: list[str]) -> set[str]:
    """The names that the program seems to declare. Any other may be the language's, and so must be kept."""
    names = set()
    for before, name, after in zip(["", *tokens], tokens, tokens[1:], strict=False):
        if not name.isidentifier() or name in _TYPE_WORDS or name in _USING_WORDS:
            continue
        follows_type = before.isidentifier() and before not in _USING_WORDS and after in _AFTER_A_DECLARED_NAME
        # As in `vector<int> a;` and `int a, b;`. A comparison or a call looks the same, so constants are left out.
        may_follow_type = before in (">", "*", "&", "]", ",") and after in ("=", ";", ",", "[") and name.islower()
        if follows_type or may_follow_type or after == ":=" or before in ("var", "let"):
            names.add(name)
    return names


class JavaClasses(NamedTuple):
    """Of one source file: the class that it must be named for, and the full name of the one with `main`, or ""."""

    public: str
    main: str


def classes_in(source: str) -> JavaClasses:
    tokens = tokens_of(source)
    public = package = declared = ""
    with_main = []
    # For each brace that is open, the name of its class if it is a class's.
    enclosing: list[str] = []
    for at, token in enumerate(tokens):
        following = tokens[at + 1 : at + 3]
        if token == "{":
            enclosing.append(declared)
            declared = ""
        elif token == "}":
            del enclosing[-1:]
        elif token == "package" and at == 0 and ";" in tokens:
            package = "".join(tokens[1 : tokens.index(";")]) + "."
        elif token in _CLASS_WORDS and following and following[0].isidentifier() and tokens[at - 1] != ".":
            declared = following[0]
            if not enclosing and "public" in tokens[max(at - 3, 0) : at]:
                public = declared
        elif token == "void" and following == ["main", "("] and enclosing and all(enclosing):
            with_main.append("$".join(enclosing))
    if not with_main:
        return JavaClasses(public, "")
    main = next(name for name in (public, "Main", *with_main) if name in with_main)
    return JavaClasses(public, package + main)
