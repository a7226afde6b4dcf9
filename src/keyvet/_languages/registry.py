"""The languages that keyvet knows, and the names and file endings by which programs come to have one."""

import difflib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import PurePosixPath

from keyvet._core.tasks import PYTHON_NAME
from keyvet._core.toolchains import Toolchain
from keyvet._languages.protocols import Language
from keyvet._languages.python.language import PYTHON
from keyvet._languages.toolchains import definitions
from keyvet._languages.toolchains.language import ToolchainLanguage, UnknownLanguage

PYTHON_2 = "python2"
PYPY = "pypy"
# The languages that are written as code. A toolchain is listed in `toolchains/shipped.toml` instead.
LANGUAGES: dict[str, Language] = {PYTHON.name: PYTHON}

_PYTHON_SPELLINGS = ("py", "py3", "python3", "cpython", "python3numpy", "ipython")
_PYTHON_2_SPELLING = re.compile(r"(py|python|pypy|cpython)2[\d.]*")
# As in "C++17", "GNU C++20 (64)", "java8" and "Python 3.11".
_VERSION = re.compile(r"(\(.*\))|[\d.]+[a-z]?(?=$|\()|-64$")
# Languages that data sets and packages have, and for which keyvet ships no toolchain, with their files' endings.
_OTHERS = {
    "ada": ".adb", "bash": ".sh", "cgmp": "", "clojure": ".clj", "cobol": ".cob", "cppgmp": "", "crystal": ".cr",
    "csharp": ".cs", "d": ".d", "dart": ".dart", "elixir": ".ex", "erlang": ".erl", "fortran": ".f90", "fsharp": ".fs",
    "haskell": ".hs", "javaalgs4": "", "julia": ".jl", "kotlin": ".kt", "lisp": ".lisp", "lua": ".lua", "nim": ".nim",
    "objectivec": ".m", "ocaml": ".ml", "pascal": ".pas", "perl": ".pm", "php": ".php", "prolog": ".pl", "r": ".r",
    "racket": ".rkt", "ruby": ".rb", "scala": ".scala", "swift": ".swift", "typescript": ".ts", "visualbasic": ".vb",
    "viva": ".viva", "zig": ".zig", PYTHON_2: ".py2",
}  # fmt: skip
_OTHER_SPELLINGS = {"c#": "csharp", "f#": "fsharp", "delphi": "pascal"}


class Languages:
    """All the languages of a run. A user's `own` toolchains add to those that are shipped, or take their place."""

    def __init__(self, own: Iterable[Toolchain] = ()) -> None:
        self.own = tuple(own)
        self.toolchains = {toolchain.name: toolchain for toolchain in (*definitions.shipped(), *self.own)}
        self._by_suffix = {suffix: name for name, suffix in _OTHERS.items() if suffix}
        self._by_spelling = {suffix[1:]: name for suffix, name in self._by_suffix.items()}
        self._by_spelling |= {name: name for name in (*_OTHERS, *LANGUAGES)} | _OTHER_SPELLINGS
        for name, toolchain in self.toolchains.items():
            self._by_suffix |= dict.fromkeys(toolchain.suffixes, name)
            self._by_spelling |= dict.fromkeys(map(str.lower, (name, *toolchain.aliases)), name)
        self._by_suffix |= dict.fromkeys(definitions.CPYTHON.suffixes, PYTHON_NAME)
        self._by_spelling |= dict.fromkeys(_PYTHON_SPELLINGS, PYTHON_NAME)

    @staticmethod
    def including(own: tuple[Toolchain, ...]) -> "Languages":
        """As `Languages(own)`, but made only once for the usual case of none."""
        return Languages(own) if own else _shipped()

    def named(self, spelling: str) -> str | None:
        """The language that is spelt so, in any letter case and with any version. None if there is none."""
        folded = "".join(spelling[:100].lower().split()).lstrip(".")
        if _PYTHON_2_SPELLING.fullmatch(folded):
            return PYTHON_2
        return self._by_spelling.get(folded) or self._by_spelling.get(_VERSION.sub("", _VERSION.sub("", folded)))

    def nearest(self, spelling: str) -> str:
        """Advice for a name that is no language's."""
        runnable = [*LANGUAGES, *self.toolchains]
        close = difflib.get_close_matches(spelling[:100].lower(), self._by_spelling, n=1, cutoff=0.7)
        if close:
            return f"did you mean {self._by_spelling[close[0]]!r}?"
        return f"keyvet runs {', '.join(runnable)}, and --toolchains adds others"

    def title(self, name: str) -> str:
        """What a person calls a language."""
        toolchain = self.toolchains.get(name)
        return (toolchain and toolchain.title) or {PYTHON_NAME: "Python 3", PYTHON_2: "Python 2"}.get(name, name)

    def of_file(self, name: str) -> str | None:
        suffix = PurePosixPath(name).suffix
        return self._by_suffix.get(suffix) or self._by_suffix.get(suffix.lower())

    def get(self, name: str) -> Language:
        if name in LANGUAGES:
            return LANGUAGES[name]
        if name in self.toolchains:
            return ToolchainLanguage(self.toolchains[name])
        if name == PYTHON_2:
            return UnknownLanguage(name, "it needs Python 2, which keyvet does not run")
        if name in _OTHERS:
            return UnknownLanguage(name, f"there is no toolchain for {name}; add one with --toolchains")
        return UnknownLanguage(name, "the endings of its files do not give one known language")


@cache
def _shipped() -> Languages:
    return Languages()
