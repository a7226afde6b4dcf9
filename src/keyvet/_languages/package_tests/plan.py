"""The plan of a package's tests: a table, with one case for each input file."""

from functools import cached_property, lru_cache, partial
from itertools import permutations

from keyvet._core.plans import Check, Claim, Plan, Step, TableRow
from keyvet._core.tasks import FileCases
from keyvet._core.texts import StoredText, Text, TextStore
from keyvet._languages.pairs.plan import PairEntry
from keyvet._languages.protocols import TextChecker
from keyvet._languages.python.runner import requests
from keyvet._languages.python.runner.display import show_text
from keyvet._languages.python.runner.encoding import encode_text, text_in

# An audit asks about the same few outputs of each case many times.
MAX_REMEMBERED = 2048
# A checker is tried on this many cases before it judges any program.
MAX_SAMPLES = 3
MAX_SHOWN_CHARACTERS = 60
_MATCHES_ANSWER = Check([Claim()])


class PackagePlan(Plan):
    """The plan of a package's tests, whose text has a line for each. `is_own` says that the checker is the task's."""

    table: list[PairEntry]
    line_noun = "test"
    entry_point = None
    is_for_scripts = True
    has_stored_outputs = True

    def __init__(self, files: FileCases, checker: TextChecker, is_own: bool, texts: TextStore) -> None:
        self.files = files
        self.texts = texts
        self.has_checker = is_own
        self.steps = [Step(at, line=at + 1, check=_MATCHES_ANSWER) for at in range(len(files.cases))]
        self.rows = {}
        self.table = []
        self._checker = checker
        self._objection = lru_cache(maxsize=MAX_REMEMBERED)(self._ask_checker)
        for at, case in enumerate(files.cases):
            for text in case.texts:
                texts.register(text)
            answer = encode_text(case.answer)
            self.table.append(PairEntry(at, requests.for_file_case(case), answer, partial(self.accepts, at, answer)))
        if files.cases:
            samples = [(case.given.stdin, case.answer) for case in files.cases[:MAX_SAMPLES]]
            self.unsupported = checker.fault(samples, files.cases[0].checker_arguments)

    @property
    def suite(self) -> FileCases:
        return self.files

    @cached_property
    def text(self) -> str:
        return "".join(f"{self.source_of(step)}\n" for step in self.steps)

    def source_of(self, part: Step | TableRow) -> str:
        case = self.files.cases[part.number]
        return f"{case.name}: {_shown(case.given.stdin)} -> {_shown(case.answer)}"

    def name_of(self, case: Step) -> str:
        return self.files.cases[case.number].name

    def accepts(self, at: int, answer: bytes, output: bytes) -> bool:
        """Whether an output is right for the case at this index, if that were its answer. Both are encoded."""
        return self._objection(at, answer, output) is None

    def results_agree(self, case: Step, results: list[bytes], atol: float | None) -> bool:
        """Whether each output would pass, if any other were the answer."""
        return all(self.accepts(case.number, one, other) for one, other in permutations(dict.fromkeys(results), 2))

    def checker_message(self, case: Step, result: bytes) -> str:
        return self._objection(case.number, self.table[case.number].encoded or b"", result) or ""

    def _ask_checker(self, at: int, answer: bytes, output: bytes) -> str | None:
        case = self.files.cases[at]
        return self._checker.objection(case.given.stdin, text_in(answer), text_in(output), case.checker_arguments)


def _shown(text: Text) -> str:
    """A text on part of a line. Of a long one, that has the digest too, so that a diff shows any change."""
    if isinstance(text, StoredText):
        return f"{text.start[:MAX_SHOWN_CHARACTERS]!r}... ({text.size:,} bytes, {text.digest[:8]})"
    return show_text(text)
