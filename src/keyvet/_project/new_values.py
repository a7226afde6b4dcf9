"""The least edit that makes a failed assertion expect what the references give. It loosens no other case."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from keyvet._core.edits import Edit
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.repair.rewriting import HELPER_NAME, REASON, new_value, turned_round
from keyvet._languages.python.repair.targets import own_literal
from keyvet._languages.python.repair.values import as_literal
from keyvet._languages.python.suites.claims import Claim, Style
from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.rows import Row
from keyvet._languages.python.suites.source import apply
from keyvet._languages.python.syntax import NOT_LITERAL, called, dotted, last_part, literal
from keyvet._project.explaining import Explainer, is_spelt_object, value_in
from keyvet._project.reports import Failure, TestRun, Value

MAX_EXACT_DIGITS, MAX_SURE_DIGITS = 6, 12
_ORDERING = ("list", "tuple", "str", "repr", "next")


def rewrite(plan: Plan, explainer: Explainer, test: TestRun, failure: Failure, actuals: Sequence[Value]) -> list[Edit]:
    """`actuals` are what each reference gave. There is no edit unless a literal of this case alone can take it."""
    case, claim = explainer.claim_at(failure)
    if not case or not claim or not failure.statement:
        return []
    rows: list[Row | None] = [*explainer.rows_of(case, test, failure)]
    if claim.style in (Style.TRUE, Style.FALSE):
        return [] if rows else [turned_round(plan, claim)]
    if claim.expected and is_spelt_object(claim.expected):
        return [*_new_object(plan, claim.expected, actuals[0])]
    values = [value_in(actual) for actual in actuals]
    if any(value is NOT_LITERAL for value in values) or not _is_the_codes_to_say(claim, failure, actuals[0]):
        return []
    targets = [own_literal(plan, case, claim.expected, row) if claim.expected else claim.node for row in rows or [None]]
    return [edit for target in targets if target for edit in _new_literal(plan, claim, target, values)]


def quote_of(text: str) -> str:
    """The one that a file mostly uses."""
    return "'" if text.count("'") > text.replace('"""', "").count('"') else '"'


def is_round(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | set):
        return all(map(is_round, value.items() if isinstance(value, dict) else value))
    return not isinstance(value, float) or float(f"{value:.{MAX_EXACT_DIGITS}g}") == value


def _is_the_codes_to_say(claim: Claim, failure: Failure, actual: Value) -> bool:
    """Not so for a check of the test's own, such as `.isupper() == True`, or for the order of a set."""
    if failure.returned == actual:
        return True
    is_order = called(claim.actual) in _ORDERING and isinstance(value_in(failure.returned), set)
    is_own_check = isinstance(value_in(actual), bool) and bool(called(claim.actual))
    return claim.shows_result and not is_order and not is_own_check


def _new_literal(plan: Plan, claim: Claim, target: ast.expr, values: list[Any]) -> list[Edit]:
    is_inline = target in (claim.expected, claim.node)
    # The last digits of a float are noise. A table's row keeps them, since a tolerance would loosen the other rows.
    is_noisy = isinstance(values[0], float) and not is_round(values[0]) and (is_inline or claim.style is Style.CLOSE)
    is_exact = claim.style is Style.EQUAL and all(value == values[0] for value in values) and not is_noisy
    values = [float(f"{values[0]:.{MAX_SURE_DIGITS}g}"), *values[1:]] if is_noisy else values
    edits = new_value(plan, replace(claim, style=Style.CLOSE) if is_exact else claim, target, values, 0.0)
    if [(edit.start, edit.end) for edit in edits] == [plan.source.span(target)] and target is not claim.node:
        return _joined(plan, [*_changed_parts(plan, target, values[0])])
    return edits if is_inline and not any(f"{HELPER_NAME}(" in edit.new for edit in edits) else []


def _changed_parts(plan: Plan, node: ast.expr, value: Any) -> Iterator[Edit]:
    """So that the rest keeps its layout and its comments."""
    old: Any = literal(node)
    if type(old) is type(value) and old == value:
        return
    if isinstance(node, ast.Dict) and isinstance(value, dict) and isinstance(old, dict) and old.keys() == value.keys():
        for key, part in zip(node.keys, node.values, strict=True):
            yield from _changed_parts(plan, part, value[literal(key)])
    elif isinstance(node, ast.List | ast.Tuple) and type(old) is type(value) and len(node.elts) == len(value):
        for part, item in zip(node.elts, value, strict=True):
            yield from _changed_parts(plan, part, item)
    else:
        quote = re.search("['\"]", plan.source.of(node))
        text = as_literal(value, quote[0] if quote else quote_of(plan.source.text))
        yield Edit(*plan.source.span(node), text or "", REASON)


def _joined(plan: Plan, parts: list[Edit]) -> list[Edit]:
    """As one edit, so that a line is shown once with all its changes."""
    if not parts:
        return []
    start, end = parts[0].start, parts[-1].end
    return [Edit(start, end, apply(plan.source.text[:end], parts)[start:], REASON)]


def _new_object(plan: Plan, expected: ast.expr, actual: Value) -> Iterator[Edit]:
    """Another member of the same enum, or the same class with the literals that its `repr` shows."""
    if isinstance(expected, ast.Attribute):
        if member := re.match(rf"<{last_part(dotted(expected.value))}\.(\w+):", actual.text):
            yield Edit(*plan.source.span(expected), f"{dotted(expected.value)}.{member[1]}", REASON)
        return
    match getattr(parse(actual.text), "body", None):
        case [ast.Expr(ast.Call() as shown)] if last_part(called(shown)) == last_part(called(expected)):
            named = [*((None, node) for node in shown.args), *((word.arg, word.value) for word in shown.keywords)]
            texts = [as_literal(literal(node), quote_of(plan.source.text)) for _, node in named]
            if None not in texts:
                given = (f"{name}={text}" if name else f"{text}" for (name, _), text in zip(named, texts, strict=True))
                yield Edit(*plan.source.span(expected), f"{called(expected)}({', '.join(given)})", REASON)
