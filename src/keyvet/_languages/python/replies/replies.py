"""Choose the program in a model's reply. Only the text decides: nothing is run, and no statement is mended."""

import ast
import re
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum, auto
from itertools import chain

from keyvet._languages.markup import Block, answer_of, code_blocks
from keyvet._languages.python.parsing import Function, parse
from keyvet._languages.python.replies.bodies import parameters_of, placements
from keyvet._languages.python.replies.lines import margin_of, shifted
from keyvet._languages.python.replies.listings import Library, Listing, listing_of, without_demos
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

# Weighing a block against the others costs a pass over the reply. Real replies have a handful.
MAX_CANDIDATES = 16

_READS = frozenset({"input", "raw_input", "stdin", "open", "read"})
_WRITES = frozenset({"print", "stdout", "write"})
_TEST = re.compile(r"^(?:assert\b|def test|class Test)", re.MULTILINE)
_TEST_RIG = re.compile(r"\b(?:import|from) (?:subprocess|unittest|pytest)\b|\bstdin ?= ?(?:io\.)?StringIO\((?!sys)")


class _Version(IntEnum):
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
    versions = {
        at: version for at, each in enumerate(listings) if (version := _version(each, entry_point)) > _Version.STUB
    }
    if len(versions) <= MAX_CANDIDATES and all(quotes_body(listings, at, entry_point) for at in versions):
        return None
    quoted = quotations(listings, list(versions), entry_point)
    main = max(versions, key=lambda at: (at not in quoted, versions[at], not is_counterexample(listings[at]), at))
    return _with_helpers(listings, main, subjects)


def extract_body(reply: str, header: str, entry_point: str, prompt: str = "") -> str | None:
    """`header` continued by the body that the reply opens with, else by the last that is no quotation."""
    answer, subjects = answer_of(reply, prompt), frozenset({entry_point, "Solution"})
    listings = [listing_of(block) for block in code_blocks(answer)]
    if not listings:
        return None
    opening = listings[0].block.code
    if margin_of(opening) and answer.lstrip().startswith(opening.strip()):
        bodies = [0]
    else:
        bodies = [at for at, listing in enumerate(listings) if any(map(leaves_function, listing.statements))]
        parameters = parameters_of(header)
        bodies = bodies or [at for at, each in enumerate(listings) if _may_be_body(each, entry_point, parameters)][:1]
    if not bodies:
        return None
    passed_over = quotations(listings, bodies) | {at for at in bodies if is_counterexample(listings[at])}
    main = max(bodies, key=lambda at: (at not in passed_over, listings[at].parses or listings[at].block.declared, at))
    sources = placements(header, listings[main].block.code)
    attempts = (without_demos(listing_of(Block(source)), subjects) for source in sources)
    first = next(attempts)
    listings = [without_demos(listing, subjects) for listing in listings]
    listings[main] = next(
        (each for each in chain([first], attempts) if parse(joined(each.statements), whole=True)), first
    )
    return _with_helpers(listings, main, subjects)


def extract_script(reply: str, prompt: str = "", must_print: bool = False) -> str | None:
    """The last block that reads input and writes an answer, with what it needs from other blocks.

    If it `must_print` and the block runs nothing, it also gets the first later block that calls it.
    """
    listings = _without_asides(
        [_without_cut_test(listing_of(block)) for block in code_blocks(answer_of(reply, prompt))]
    )
    library = Library(listings)
    places = [at for at, listing in enumerate(listings) if listing.parses or _does(listing.statements, _READS)]
    places.sort(key=lambda at: _does(listings[at].statements, _READS | _WRITES))
    scripts = {at: _script(library, at) for at in places[-MAX_CANDIDATES:]}
    if not scripts:
        return joined(listings[-1].statements) if listings else None
    main = max(scripts, key=lambda at: (_script_rank(listings[at], scripts[at]), at))
    script = _script(Library(_corrected(listings, main)), main)
    return joined(script + _calls_of(script, listings[main + 1 :]) if must_print else script)


def _without_asides(listings: list[Listing]) -> list[Listing]:
    """Leave out the blocks that quote a whole script, or that show after it how not to write it."""
    is_whole = (_does(each.statements, _READS) and _does(each.statements, _WRITES) for each in listings)
    first = next((at for at, whole in enumerate(is_whole) if whole and not is_counterexample(listings[at])), None)
    if first is None:
        return listings
    # A block of definitions alone may be a correction that only removes lines, which `_corrected` weighs.
    later = [at for at in range(first + 1, len(listings)) if any(each.runs for each in listings[at].statements)]
    asides = quotations(listings, [first, *later]) | {at for at in later if is_counterexample(listings[at])}
    return [listing for at, listing in enumerate(listings) if at not in asides]


def _calls_of(script: list[Statement], later: list[Listing]) -> list[Statement]:
    defined = frozenset(name for each in script if each.is_definition for name in each.binds)
    if _does([each for each in script if each.runs], defined | _WRITES):
        return []
    callers = (each.statements for each in later if each.parses and not _TEST.search(each.block.code))
    return next((each for each in callers if _does([s for s in each if s.runs], defined)), [])


def _may_be_body(listing: Listing, entry_point: str, parameters: set[str]) -> bool:
    """With no `return` of its own: it works in place, or opens with a nested function that lost its indentation."""
    if not listing.parses and parse(shifted("    " + listing.block.code)):
        return True
    acting = [each for each in listing.statements if each.runs or not each.node]
    unbound = parameters.difference(*(each.binds for each in acting))
    if any(each.uses & unbound for each in acting):
        return True
    return bool(acting) and not _does(listing.statements, _READS | {entry_point})


def _version(listing: Listing, entry_point: str) -> _Version:
    version = _Version.ABSENT
    for statement in listing.statements:
        node: ast.AST | None = statement.node
        is_last = statement is listing.statements[-1]
        if statement.is_import or statement.binds.isdisjoint({entry_point, "Solution"}):
            continue
        if isinstance(node, ast.ClassDef) and node.name != entry_point:
            methods = [each for each in node.body if isinstance(each, Function) and each.name == entry_point]
            if not methods:
                continue
            node = methods[-1]
        if node is None and is_stub(_as_header(statement.source)):
            found = _Version.STUB
        elif node is None:
            found = _Version.WHOLE if listing.block.declared else _Version.PARTIAL
        elif is_stub(node):
            found = _Version.STUB
        elif isinstance(node, ast.Assign) and not isinstance(node.value, ast.Lambda):
            found = _Version.ALIAS
        elif _is_abridged(node, statement.source) or (
            listing.block.unfinished and is_last and not _ends_with_exit(statement)
        ):
            found = _Version.PARTIAL
        else:
            found = _Version.WHOLE
        version = max(version, found)
    # A function inside a body may share the entry point's name.
    nested = margin_of(listing.block.code) and any(map(leaves_function, listing.statements))
    return _Version.ABSENT if nested else version


def _as_header(source: str) -> ast.stmt | None:
    tree = parse(source.rstrip().removesuffix(":") + ": pass")
    return tree.body[0] if tree and tree.body else None


def _is_abridged(node: ast.AST, source: str) -> bool:
    """It has `...` in place of some of its lines. A comment with `...` counts only if the function lacks its end."""
    if not isinstance(node, Function):
        return False
    values = (line.value for line in node.body if isinstance(line, ast.Expr))
    if any(isinstance(value, ast.Constant) and value.value is ... for value in values):
        return True
    return has_omission(source) and not always_exits(node.body)


def _ends_with_exit(statement: Statement) -> bool:
    """A function that still parses when cut off seldom ends as a finished one does."""
    node: ast.AST = statement.node or ast.Pass()
    while inner := [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.stmt | ast.ExceptHandler)]:
        node = inner[-1]
    return isinstance(node, ast.Return | ast.Raise) or any(isinstance(each, ast.Yield) for each in ast.walk(node))


def _with_helpers(listings: list[Listing], main: int, subjects: frozenset[str]) -> str:
    listings = _corrected(listings, main, subjects)
    program = Library(listings).borrowed_by(main) + _in_class(listings[main].statements)
    return joined(futures_first(program))


def _corrected(listings: list[Listing], main: int, subjects: frozenset[str] = frozenset()) -> list[Listing]:
    """A later block of nothing but helpers replaces the main block's own, unless it only quotes or sketches them."""
    corrections = {
        statement.binds: (statement, listing.block.intro)
        for listing in listings[main + 1 :]
        if not (listing.block.unfinished or is_counterexample(listing))
        if not any(s.runs or s.binds & subjects for s in listing.statements)
        for statement in listing.statements
        if statement.node and statement.is_definition
        if not (is_stub(statement.node) or _is_abridged(statement.node, statement.source))
    }
    statements = []
    for old in listings[main].statements:
        new, intro = corrections.pop(old.binds, (old, "")) if old.is_definition else (old, "")
        statements.append(old if new is old or is_quoted_from(new, old, intro) else new)
    return [*listings[:main], replace(listings[main], statements=statements), *listings[main + 1 :]]


def _in_class(statements: list[Statement]) -> list[Statement]:
    """Methods that came without their class get the one that contest sites use."""
    methods = dict.fromkeys(statement for statement in statements if is_method(statement.node))
    if not methods or any("Solution" in statement.binds for statement in statements):
        return statements
    wrapped = split_statements("class Solution:\n" + shifted(joined(methods), "    "))
    return [statement for statement in statements if statement not in methods] + wrapped


def _without_cut_test(listing: Listing) -> Listing:
    """Any other statement of a script may be the one that prints the answer, so it stays, and fails."""
    *earlier, last = listing.statements
    if last.node or listing.block.declared or not any(statement.is_definition for statement in earlier):
        return listing
    tries_out = last.runs and not _does(listing.statements, _READS) and not leaves_function(last)
    return replace(listing, statements=earlier) if tries_out or _TEST.search(last.source) else listing


def _script(library: Library, main: int) -> list[Statement]:
    borrowed, own = library.borrowed_by(main), library.listings[main].statements
    steps = [library.places[each][0] for each in borrowed if each.runs and _does([each], _READS)]
    if not steps or min(steps) > main:
        return borrowed + own
    # A program that is built up step by step needs all of its steps, whatever names they make.
    first = min(steps)
    between = [each for listing in library.listings[first:main] if listing.parses for each in listing.statements]
    return [each for each in borrowed if not first <= library.places[each][0] < main] + between + own


def _script_rank(listing: Listing, script: list[Statement]) -> tuple[bool, ...]:
    """In order: no test rig, reads input, writes an answer, not cut off, borrows no input, no mere call."""
    own = listing.statements
    borrowed = script[: len(script) - len(own)]
    is_test = bool(_TEST_RIG.search(listing.block.code))
    is_sound = listing.parses or listing.block.declared
    defines = any(s.is_definition and not is_stub(s.node) and not _TEST.search(s.source) for s in own)
    if not _does(script, _READS):
        return not is_test, False, is_sound, defines, _does(own, _WRITES)
    return (
        not is_test,
        True,
        _does(script, _WRITES) and any(s.runs and s.words for s in own),
        is_sound,
        not any(s.runs and _does([s], _READS) for s in borrowed),
        defines or _does(own, _READS),
    )


def _does(statements: Iterable[Statement], words: frozenset[str]) -> bool:
    return any(not words.isdisjoint(statement.words) for statement in statements)
