"""Choose the program among the blocks of a model's reply. Nothing is run, and no statement is mended.

A reply may hold drafts, corrections, helpers, examples of use and quotations of itself. One block is chosen as the main
one: as a rule the last that is whole, and that neither quotes another nor shows how not to do it. Its examples are
dropped, later corrections of its helpers replace them, and it borrows from the other blocks whatever names it lacks.
There is one entry point for each form that an answer takes: a function, a function's body, and a script.
"""

import ast
import re
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum, auto
from itertools import chain

from keyvet._languages.python.parsing import Function, parse
from keyvet._languages.python.replies.bodies import parameters_of, placements
from keyvet._languages.python.replies.lines import margin_of, shifted
from keyvet._languages.python.replies.listings import Listing, ListingIndex, listing_of, without_demos
from keyvet._languages.python.replies.quotations import (
    has_omission,
    is_counterexample,
    is_quoted_from,
    quotations,
    quotes_body,
)
from keyvet._languages.python.replies.statements import (
    Statement,
    always_exits,
    futures_first,
    is_method,
    is_stub,
    joined,
    leaves_function,
    split_statements,
)
from keyvet._languages.replies.blocks import CodeBlock, answer_of, code_blocks

# Weighing a block against the others costs a pass over the reply. Real replies have a handful.
MAX_CANDIDATES = 16

_READS = frozenset({"input", "raw_input", "stdin", "open", "read"})
_WRITES = frozenset({"print", "stdout", "write"})
_TEST = re.compile(r"^(?:assert\b|def test|class Test)", re.MULTILINE)
_TEST_HARNESS = re.compile(r"\b(?:import|from) (?:subprocess|unittest|pytest)\b|\bstdin ?= ?(?:io\.)?StringIO\((?!sys)")


class _Completeness(IntEnum):
    """How much of an answer a definition of the entry point is."""

    ABSENT = auto()
    STUB = auto()
    PARTIAL = auto()
    ALIAS = auto()
    WHOLE = auto()


def extract_function(reply: str, entry_point: str, prompt: str = "") -> str | None:
    """The last whole version of the entry point, with what it needs from other blocks."""
    subjects = frozenset({entry_point, "Solution"})
    listings = [without_demos(listing_of(block), subjects) for block in code_blocks(answer_of(reply, prompt))]
    completeness = [_completeness(listing, entry_point) for listing in listings]
    versions = [at for at, each in enumerate(completeness) if each > _Completeness.STUB]
    if len(versions) <= MAX_CANDIDATES and all(quotes_body(listings, at, entry_point) for at in versions):
        return None
    quoted = quotations(listings, versions, entry_point)
    main = max(versions, key=lambda at: (at not in quoted, completeness[at], not is_counterexample(listings[at]), at))
    return _with_helpers(listings, main, subjects)


def extract_body(reply: str, header: str, entry_point: str, prompt: str = "") -> str | None:
    """`header` continued by the body that the reply opens with, else by the last that is no quotation."""
    answer = answer_of(reply, prompt)
    listings = [listing_of(block) for block in code_blocks(answer)]
    bodies = _find_bodies(listings, answer, header, entry_point)
    if not bodies:
        return None
    passed_over = quotations(listings, bodies) | {at for at in bodies if is_counterexample(listings[at])}
    main = max(bodies, key=lambda at: (at not in passed_over, listings[at].is_intact, at))
    subjects = frozenset({entry_point, "Solution"})
    placed = _place_body(header, listings[main].block.code, subjects)
    listings = [without_demos(listing, subjects) for listing in listings]
    listings[main] = placed
    return _with_helpers(listings, main, subjects)


def _find_bodies(listings: list[Listing], answer: str, header: str, entry_point: str) -> list[int]:
    """The positions of the listings that may be the function's body."""
    if not listings:
        return []
    opening = listings[0].block.code
    if margin_of(opening) and answer.lstrip().startswith(opening.strip()):
        return [0]
    returning = [at for at, listing in enumerate(listings) if any(map(leaves_function, listing.statements))]
    if returning:
        return returning
    parameters = parameters_of(header)
    for at, listing in enumerate(listings):
        if _may_be_body(listing, entry_point, parameters):
            return [at]
    return []


def _place_body(header: str, body: str, subjects: frozenset[str]) -> Listing:
    """The body under its header: in the first way that compiles, or else in the likeliest."""
    attempts = (without_demos(listing_of(CodeBlock(source)), subjects) for source in placements(header, body))
    likeliest = next(attempts)
    for attempt in chain([likeliest], attempts):
        if parse(joined(attempt.statements), whole=True):
            return attempt
    return likeliest


def extract_script(reply: str, prompt: str = "", must_print: bool = False) -> str | None:
    """The last block that reads input and writes an answer, with what it needs from other blocks.

    If it `must_print` and the block runs nothing, it also gets the first later block that calls it.
    """
    blocks = code_blocks(answer_of(reply, prompt))
    listings = _without_asides([_without_cut_test(listing_of(block)) for block in blocks])
    index = ListingIndex(listings)
    places = [at for at, listing in enumerate(listings) if listing.parses or _mentions(listing.statements, _READS)]
    places.sort(key=lambda at: _mentions(listings[at].statements, _READS | _WRITES))
    scripts = {at: _script_from(index, at) for at in places[-MAX_CANDIDATES:]}
    if not scripts:
        return joined(listings[-1].statements) if listings else None
    main = max(scripts, key=lambda at: (_script_rank(listings[at], scripts[at]), at))
    script = _script_from(ListingIndex(_with_corrections(listings, main)), main)
    if must_print:
        script = script + _calls_of(script, listings[main + 1 :])
    return joined(script)


def _without_asides(listings: list[Listing]) -> list[Listing]:
    """Leave out the blocks that quote a whole script, or that show after it how not to write it."""
    is_whole = (_mentions(each.statements, _READS) and _mentions(each.statements, _WRITES) for each in listings)
    first = next((at for at, whole in enumerate(is_whole) if whole and not is_counterexample(listings[at])), None)
    if first is None:
        return listings
    # A block of definitions alone may be a correction that only removes lines, which `_with_corrections` weighs.
    later = [at for at in range(first + 1, len(listings)) if any(each.runs for each in listings[at].statements)]
    asides = quotations(listings, [first, *later]) | {at for at in later if is_counterexample(listings[at])}
    return [listing for at, listing in enumerate(listings) if at not in asides]


def _calls_of(script: list[Statement], later: list[Listing]) -> list[Statement]:
    """The first later block that calls what the script defines, unless the script runs by itself."""
    defined = frozenset(name for each in script if each.is_definition for name in each.binds)
    if _mentions([each for each in script if each.runs], defined | _WRITES):
        return []
    callers = (each.statements for each in later if each.parses and not _TEST.search(each.block.code))
    return next((each for each in callers if _mentions([s for s in each if s.runs], defined)), [])


def _may_be_body(listing: Listing, entry_point: str, parameters: set[str]) -> bool:
    """Whether a block with no `return` of its own may still be a body.

    It may work in place, or open with a nested function that lost its indentation.
    """
    if not listing.parses and parse(shifted("    " + listing.block.code)):
        return True
    acting = [each for each in listing.statements if each.runs or not each.node]
    unbound = parameters.difference(*(each.binds for each in acting))
    if any(each.uses & unbound for each in acting):
        return True
    return bool(acting) and not _mentions(listing.statements, _READS | {entry_point})


def _completeness(listing: Listing, entry_point: str) -> _Completeness:
    """How complete the best definition of the entry point in a listing is."""
    if margin_of(listing.block.code) and any(map(leaves_function, listing.statements)):
        return _Completeness.ABSENT  # a function inside a body may share the entry point's name
    found = (_completeness_of_statement(statement, listing, entry_point) for statement in listing.statements)
    return max(found, default=_Completeness.ABSENT)


def _completeness_of_statement(statement: Statement, listing: Listing, entry_point: str) -> _Completeness:
    if statement.is_import or statement.binds.isdisjoint({entry_point, "Solution"}):
        return _Completeness.ABSENT
    node = statement.node
    if node is None:
        if is_stub(_as_header(statement.source)):
            return _Completeness.STUB
        return _Completeness.WHOLE if listing.block.declared else _Completeness.PARTIAL
    if isinstance(node, ast.ClassDef) and node.name != entry_point:
        methods = [each for each in node.body if isinstance(each, Function) and each.name == entry_point]
        if not methods:
            return _Completeness.ABSENT
        node = methods[-1]
    if is_stub(node):
        return _Completeness.STUB
    if isinstance(node, ast.Assign) and not isinstance(node.value, ast.Lambda):
        return _Completeness.ALIAS
    is_cut_off = listing.block.unfinished and statement is listing.statements[-1] and not _ends_with_exit(statement)
    if is_cut_off or _is_abridged(node, statement.source):
        return _Completeness.PARTIAL
    return _Completeness.WHOLE


def _as_header(source: str) -> ast.stmt | None:
    """The source read as a signature that lacks only its body."""
    tree = parse(source.rstrip().removesuffix(":") + ": pass")
    return tree.body[0] if tree and tree.body else None


def _is_abridged(node: ast.AST, source: str) -> bool:
    """Whether a function has `...` in place of some lines. In a comment, that counts only if it also lacks its end."""
    if not isinstance(node, Function):
        return False
    values = (line.value for line in node.body if isinstance(line, ast.Expr))
    if any(isinstance(value, ast.Constant) and value.value is ... for value in values):
        return True
    return has_omission(source) and not always_exits(node.body)


def _ends_with_exit(statement: Statement) -> bool:
    """Whether it ends in a `return`, `raise` or `yield`. A function that still parses when cut off seldom does."""
    node: ast.AST = statement.node or ast.Pass()
    while inner := [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.stmt | ast.ExceptHandler)]:
        node = inner[-1]
    return isinstance(node, ast.Return | ast.Raise) or any(isinstance(each, ast.Yield) for each in ast.walk(node))


def _with_helpers(listings: list[Listing], main: int, subjects: frozenset[str]) -> str:
    listings = _with_corrections(listings, main, subjects)
    program = ListingIndex(listings).borrowed_by(main) + _with_methods_in_class(listings[main].statements)
    return joined(futures_first(program))


def _with_corrections(listings: list[Listing], main: int, subjects: frozenset[str] = frozenset()) -> list[Listing]:
    """Replace the main listing's helpers with their later versions, unless those only quote them."""
    corrections = _find_corrections(listings[main + 1 :], subjects)
    statements = []
    for statement in listings[main].statements:
        if statement.is_definition and statement.binds in corrections:
            correction, intro = corrections.pop(statement.binds)
            if not is_quoted_from(correction, statement, intro):
                statement = correction
        statements.append(statement)
    return [*listings[:main], replace(listings[main], statements=statements), *listings[main + 1 :]]


def _find_corrections(later: list[Listing], subjects: frozenset[str]) -> dict[frozenset[str], tuple[Statement, str]]:
    """The whole definitions in blocks of nothing but helpers, by their names, each with the prose before it."""
    corrections = {}
    for listing in later:
        if listing.block.unfinished or is_counterexample(listing):
            continue
        if any(each.runs or each.binds & subjects for each in listing.statements):
            continue
        for statement in listing.statements:
            node = statement.node
            if node and statement.is_definition and not is_stub(node) and not _is_abridged(node, statement.source):
                corrections[statement.binds] = statement, listing.block.intro
    return corrections


def _with_methods_in_class(statements: list[Statement]) -> list[Statement]:
    """Put methods that came without their class into `Solution`, the class that contest sites use."""
    methods = dict.fromkeys(statement for statement in statements if is_method(statement.node))
    if not methods or any("Solution" in statement.binds for statement in statements):
        return statements
    wrapped = split_statements("class Solution:\n" + shifted(joined(methods), "    "))
    return [statement for statement in statements if statement not in methods] + wrapped


def _without_cut_test(listing: Listing) -> Listing:
    """Drop a script's last statement if it is a test that was cut off.

    Any other statement may be the one that prints the answer, so it stays, and fails.
    """
    *earlier, last = listing.statements
    if last.node or listing.block.declared or not any(statement.is_definition for statement in earlier):
        return listing
    tries_out = last.runs and not _mentions(listing.statements, _READS) and not leaves_function(last)
    if tries_out or _TEST.search(last.source):
        return replace(listing, statements=earlier)
    return listing


def _script_from(index: ListingIndex, main: int) -> list[Statement]:
    """The statements of the main listing, after those that it borrows."""
    borrowed = index.borrowed_by(main)
    own = index.listings[main].statements
    reading_steps = [index.places[each][0] for each in borrowed if each.runs and _mentions([each], _READS)]
    if not reading_steps or min(reading_steps) > main:
        return borrowed + own
    # A program that is built up step by step needs all of its steps, whatever names they make.
    first = min(reading_steps)
    script = [each for each in borrowed if not first <= index.places[each][0] < main]
    for listing in index.listings[first:main]:
        if listing.parses:
            script += listing.statements
    return script + own


def _script_rank(listing: Listing, script: list[Statement]) -> tuple[bool, ...]:
    """A key by which the likeliest script is the greatest.

    In order, it is no test harness, reads input, writes an answer, is not cut off, borrows no reading of input, and is
    more than a call.
    """
    own = listing.statements
    borrowed = script[: len(script) - len(own)]
    is_test = bool(_TEST_HARNESS.search(listing.block.code))
    defines = any(s.is_definition and not is_stub(s.node) and not _TEST.search(s.source) for s in own)
    if not _mentions(script, _READS):
        return not is_test, False, listing.is_intact, defines, _mentions(own, _WRITES)
    return (
        not is_test,
        True,
        _mentions(script, _WRITES) and any(s.runs and s.words for s in own),
        listing.is_intact,
        not any(s.runs and _mentions([s], _READS) for s in borrowed),
        defines or _mentions(own, _READS),
    )


def _mentions(statements: Iterable[Statement], words: frozenset[str]) -> bool:
    return any(not words.isdisjoint(statement.words) for statement in statements)
