"""Find the names, comments and messages that still tell of a value which a repair has replaced."""

import ast
import re

from keyvet._core.diagnoses import Finding
from keyvet._core.edits import Edit
from keyvet._core.plans import ClaimStyle
from keyvet._languages.python.parsing import Function
from keyvet._languages.python.runner import encoding
from keyvet._languages.python.runner.wording import shorten, show_request, show_value
from keyvet._languages.python.suites.frameworks import messages_of
from keyvet._languages.python.suites.mentions import mentions_of
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.rows import PythonRow
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import walk

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|-?\d+(?:\.\d+)?")
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SPELLINGS = {str(n): word for n, word in enumerate(_NUMBERS)} | dict.fromkeys(("[]", "''", "{}", "()"), "empty")
_DEMANDS = re.compile(r"\b(should|must|expected)\b", re.IGNORECASE)
_COMMENT = re.compile(r"""^(?:[^#'"]|'[^']*'|"[^"]*")*(#.*)""")


def stale_texts(plan: PythonPlan, finding: Finding, edits: list[Edit]) -> list[str]:
    sighting = next(sighting for sighting in finding.seen if not sighting.passed)
    inputs = {word for call in sighting.calls for word in _words(show_request(call.request).partition("(")[2])}
    case = plan.steps[finding.case.number]
    claims = case.check.claims if case.check else []
    old: list[list[str]] = []
    for claim, reading in zip(claims, sighting.readings, strict=False):
        if not reading.holds:
            was = show_value(reading.expected) if reading.expected else claim.style.name.lower()
            was = "none" if was == "identical" else was
            forms = [_words(was), _words(_SPELLINGS.get(was, ""))]
            now = _words(show_value(reading.actual or encoding.NONE))
            old += [
                form for form in forms if form and not (set(forms[0]) <= inputs and forms[0]) and not _holds(now, form)
            ]
    texts = _texts(plan, case, plan.rows.get(finding.row) if finding.row is not None else None, edits)
    stale = [text for text in texts if any(_holds(_words(text), form) for form in old)]
    if any(
        claim.style in (ClaimStyle.TRUE, ClaimStyle.FALSE) for claim in claims
    ):  # its message demands the other side
        stale += filter(_DEMANDS.search, map(plan.source.of, messages_of(case.node)))
    return [shorten(text) for text in dict.fromkeys(stale)]


def _labels(row: PythonRow) -> list[ast.expr]:
    """The row's entry in `ids`, and its texts that only go into a message."""
    cells = {cell: name for values in row.values.values() for name, cell in values.items()}
    bodies = [statement for reader in row.values for statement in getattr(reader.node, "body", ())]
    found = [item for item, _ in row.items if item not in cells]
    found += [cell for cell, name in cells.items() if not any(mentions_of(body, name) for body in bodies)]
    return [node for node in found if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _texts(plan: PythonPlan, case: PythonStep, row: PythonRow | None, edits: list[Edit]) -> list[str]:
    source, texts = plan.source, []
    changed = {source.line_of(edit.start) for edit in edits}
    for line in sorted(changed | {case.node.lineno}):
        above = source.lines[line - 2].strip() if line > 1 else ""
        texts += [above] if above.startswith("#") else []
        texts += [found[1].strip()] if (found := _COMMENT.match(source.lines[line - 1])) else []
    texts += [source.of(node) for node in messages_of(case.node)]
    texts += map(source.of, _labels(row) if row else ())
    for node in walk(plan.tree):
        if isinstance(node, ast.keyword) and node.arg == "id" and node.lineno in changed:
            texts.append(source.of(node.value))
    if function := next((outer.node for outer in case.ancestors() if isinstance(outer.node, Function)), None):
        texts += [
            function.name.rstrip("0123456789") if re.fullmatch(r"test_?(case_?)?\d+", function.name) else function.name
        ]
        texts += filter(None, [ast.get_docstring(function)])
    return list(dict.fromkeys(texts))


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(text)]


def _holds(words: list[str], part: list[str]) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(words)} "
