"""Find the names, comments and messages that still mention a value which a repair has replaced."""

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator

from keyvet._core.diagnoses import Finding
from keyvet._core.edits import Edit
from keyvet._core.observations import CaseResult
from keyvet._core.plans import ClaimStyle
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.repair.rewriting import row_of
from keyvet._languages.python.repair.tracing import enclosing_function
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.display import shorten, show_request, show_value
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.frameworks import messages_of
from keyvet._languages.python.suites.mentions import mentions_of
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import walk

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|-?\d+(?:\.\d+)?")
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
# How a name may spell a value, as in `test_returns_zero`.
_SPELLINGS = {str(n): word for n, word in enumerate(_NUMBERS)} | dict.fromkeys(("[]", "''", "{}", "()"), "empty")
_REQUIREMENT = re.compile(r"\b(should|must|expected)\b", re.IGNORECASE)
_COMMENT = re.compile(r"""^(?:[^#'"]|'[^']*'|"[^"]*")*(#.*)""")


def stale_texts(plan: PythonPlan, finding: Finding, edits: list[Edit]) -> list[str]:
    """The texts round a rewritten case that mention its old value, shortened for a report."""
    case = plan.steps[finding.case.number]
    claims = case.check.claims if case.check else []
    failure = next(result for result in finding.seen if not result.passed)
    old_phrases = _phrases_for_old_values(claims, failure)
    texts = _texts_round(plan, case, row_of(plan, finding), edits)
    stale = [text for text in texts if any(_contains(_words(text), phrase) for phrase in old_phrases)]
    if any(claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE) for claim in claims):
        # Such a claim now says the opposite of what its message requires.
        messages = map(plan.source.of, messages_of(case.node))
        stale += filter(_REQUIREMENT.search, messages)
    return [shorten(text) for text in dict.fromkeys(stale)]


def _phrases_for_old_values(claims: list[PythonClaim], failure: CaseResult) -> list[list[str]]:
    """The runs of words that would mean an old value, and could not as well mean an input or the new value."""
    input_words: set[str] = set()
    for call in failure.calls:
        input_words.update(_words(show_request(call.request).partition("(")[2]))
    phrases = []
    for claim, reading in zip(claims, failure.claim_results, strict=False):
        if reading.holds:
            continue
        old = show_value(reading.expected) if reading.expected else claim.style.name.lower()
        if old == "identical":  # as `assertIsNone` is
            old = "none"
        old_words = _words(old)
        if old_words and input_words.issuperset(old_words):
            continue
        new_words = _words(show_value(reading.actual or encoding.NONE))
        for phrase in (old_words, _words(_SPELLINGS.get(old, ""))):
            if phrase and not _contains(new_words, phrase):
                phrases.append(phrase)
    return phrases


def _labels(row: PythonRow) -> list[ast.expr]:
    """The row's entry in `ids`, and its texts that only go into a message."""
    cells = {cell: name for values in row.values.values() for name, cell in values.items()}
    bodies = [statement for reader in row.values for statement in getattr(reader.node, "body", ())]
    found = [item for item, _ in row.items if item not in cells]
    found += [cell for cell, name in cells.items() if not any(mentions_of(body, name) for body in bodies)]
    return [node for node in found if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _texts_round(plan: PythonPlan, case: PythonStep, row: PythonRow | None, edits: list[Edit]) -> list[str]:
    """The comments, messages, labels and names that speak of a case."""
    source = plan.source
    changed_lines = {source.line_of(edit.start) for edit in edits}
    texts: list[str] = []
    for line in sorted(changed_lines | {case.node.lineno}):
        texts += _comments_on(source.lines, line)
    texts += map(source.of, messages_of(case.node))
    if row:
        texts += map(source.of, _labels(row))
    for statement in _statements_at(plan.tree.body, changed_lines):
        for node in walk(statement):
            if isinstance(node, ast.keyword) and node.arg == "id" and node.lineno in changed_lines:
                texts.append(source.of(node.value))
    function = enclosing_function(case)
    if function:
        texts += _name_and_docstring(function)
    return list(dict.fromkeys(texts))


def _statements_at(block: list[ast.stmt], lines: set[int]) -> list[ast.stmt]:
    """The statements of a block that end at or next after each of some lines."""
    places = {bisect_left(block, line, key=lambda statement: statement.end_lineno or 0) for line in lines}
    return [block[place] for place in sorted(places) if place < len(block)]


def _comments_on(lines: list[str], number: int) -> Iterator[str]:
    """The comment above the line of this number, and the one at its end."""
    if number > 1:
        above = lines[number - 2].strip()
        if above.startswith("#"):
            yield above
    comment = _COMMENT.match(lines[number - 1])
    if comment:
        yield comment[1].strip()


def _name_and_docstring(function: Function) -> Iterator[str]:
    if re.fullmatch(r"test_?(case_?)?\d+", function.name):  # its number only counts the tests
        yield function.name.rstrip("0123456789")
    else:
        yield function.name
    docstring = ast.get_docstring(function)
    if docstring:
        yield docstring


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(text)]


def _contains(words: list[str], part: list[str]) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(words)} "
