"""Vary one argument of a real test at a time.

A value keeps its type. New values are those at a boundary, those that the mutated statement names, and those that other
tests give to the same parameter. An option may also be left out, or a flag turned over.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import called_name, is_literal, literal, walk
from keyvet._languages.python.values import as_literal
from keyvet._project.edits.values import quote_of
from keyvet._project.mutation.mutants import Mutant
from keyvet._project.new_cases.candidates import interleave
from keyvet._project.new_cases.scenarios import Scenario, Step, StepKind
from keyvet._project.parsed import ParsedFile
from keyvet._project.plan import name_or_attribute, parse_module

MAX_FROM_OTHER_TESTS = 2
MAX_LITERAL_CHARACTERS = 60
MAX_ITEMS = 4
# The arguments of these say how the test is set up, or name things outside it.
_TOOLS = re.compile(r"(os|shutil|subprocess|sys|time|pytest|mock|mocker|monkeypatch|re)\..*|open|Path|patch.*|range")
_CASES = {r"upper|case|casing": str.lower, r"lower|case|casing": str.upper}
_WORD = re.compile(r"[\w-]{1,30}")


class _Change(NamedTuple):
    """A new text for a span of a step. The lower its `rank`, the likelier it is to matter to the mutant."""

    rank: int
    start: int
    end: int
    new: str
    words: str


class KnownOptions:
    """The literals that some files of tests give to the keyword arguments of each function, by its name."""

    def __init__(self, files: Iterable[ParsedFile]) -> None:
        self._values: defaultdict[str, dict[str, list[object]]] = defaultdict(dict)
        for call in (node for file in files for node in walk(file.tree) if isinstance(node, ast.Call)):
            for keyword in call.keywords:
                if keyword.arg and is_literal(keyword.value):
                    values = self._values[name_or_attribute(call.func)].setdefault(keyword.arg, [])
                    value = literal(keyword.value)
                    is_new = value not in values and len(repr(value)) <= MAX_LITERAL_CHARACTERS
                    if is_new and len(values) < MAX_FROM_OTHER_TESTS:
                        values.append(value)

    def of(self, function: str) -> Mapping[str, list[object]]:
        return self._values.get(function, {})


class Variations:
    """Makes the variations that may show some mutants of one statement."""

    def __init__(self, mutants: Sequence[Mutant], options: KnownOptions) -> None:
        self._options = options
        first = mutants[0]
        nodes = [node for node in walk(first.file.tree) if getattr(node, "lineno", 0) in first.lines]
        self._constants = list(dict.fromkeys(node.value for node in nodes if isinstance(node, ast.Constant)))
        # A mutant that drops a sign from a text is shown by an argument that has that sign.
        lost = (set(each.file.text[each.shown.start : each.shown.end]) - set(each.shown.new) for each in mutants)
        texts = "".join(each for each in self._constants if isinstance(each, str))
        self._signs = sorted(
            {sign for each in lost if len(each) <= 2 for sign in each if sign in texts and not sign.isalnum()}
        )
        # Any other text of the statement, such as a key or a message, would make no sense as an argument.
        compared = (
            inner for node in nodes if isinstance(node, ast.Compare | ast.Set) for inner in ast.iter_child_nodes(node)
        )
        self._compared = [each for node in compared for each in _texts_in(node) if _WORD.fullmatch(each)]
        changed = " ".join(each.file.text[each.shown.start : each.shown.end] for each in mutants)
        # A mutant that no longer folds the case of a text is shown by a text in the other case.
        self._cases = [change for pattern, change in _CASES.items() if re.search(pattern, changed)]
        self._near = {*map(name_or_attribute, nodes), *map(str, self._constants)}
        around = walk(first.function.node) if first.function else nodes
        self._in_function = {name_or_attribute(node) for node in around}
        self._quote = '"'

    def of(
        self, scenario: Scenario, reaching: Sequence[int], flags: Mapping[str, Mapping[str, bool]]
    ) -> list[Scenario]:
        """The likeliest first. The steps that are `reaching` the statement take turns with those before them."""
        self._quote = quote_of(scenario.file.text)
        by_rank: defaultdict[int, dict[int, list[Scenario]]] = defaultdict(dict)
        for number in sorted(range(max(reaching) + 1), key=lambda each: (each not in reaching, -each)):
            step = scenario.steps[number]
            for change in self._changes_of(step, flags):
                text = step.text[: change.start] + change.new + step.text[change.end :]
                steps = (*scenario.steps[:number], step._replace(text=text), *scenario.steps[number + 1 :])
                if text != step.text and steps[number].tree.body:
                    varied = scenario._replace(steps=steps, variation=change.words)
                    by_rank[change.rank + (number not in reaching)].setdefault(number, []).append(varied)
        return [each for rank in sorted(by_rank) for each in interleave(by_rank[rank].values())]

    def _changes_of(self, step: Step, flags: Mapping[str, Mapping[str, bool]]) -> Iterator[_Change]:
        if step.expects_an_error:
            return
        text = f"{step.text}\n pass" if step.kind is StepKind.BLOCK else step.text
        source, tree = Source(text), parse_module(text)
        match tree.body:
            case [ast.Assign(targets=[target], value=value)]:
                yield from self._of_value(source, value, name_or_attribute(target))
        for call in (node for node in walk(tree) if isinstance(node, ast.Call)):
            if not _TOOLS.fullmatch(called_name(call)):
                yield from self._of_call(source, call, flags.get(name_or_attribute(call.func), {}))

    def _of_call(self, source: Source, call: ast.Call, flags: Mapping[str, bool]) -> Iterator[_Change]:
        for argument in call.args:
            yield from self._of_value(source, argument, "")
        spans = sorted([*map(source.span, call.args), *(_span_of(source, each) for each in call.keywords)])
        given = {keyword.arg: keyword for keyword in call.keywords if keyword.arg}
        for name, keyword in given.items():
            yield from self._of_value(source, keyword.value, name)
            yield _Change(self._rank(name), *_without(source, spans, _span_of(source, keyword)), "", f"without {name}")
        options = {**self._options.of(name_or_attribute(call.func))}
        options |= {name: [not value] for name, value in flags.items() if not name.startswith("_")}
        end = spans[-1][1] if spans else source.span(call)[1] - 1
        for name, values in options.items():
            for value in values:
                new = as_literal(value, self._quote)
                if name in given:
                    yield _Change(self._rank(name), *source.span(given[name].value), new or "", f"with other {name}")
                elif new:
                    added = f", {name}={new}" if spans else f"{name}={new}"
                    yield _Change(self._rank(name), end, end, added, f"with {name}")

    def _of_value(self, source: Source, node: ast.expr, name: str) -> Iterator[_Change]:
        """The changes to a literal, or to the literals in a list or a dictionary. `name` is what it is given as."""
        if isinstance(node, ast.Constant):
            for rank, value in self._values_near(node.value):
                words = f"with {name} {_words_for(value, node.value)}"
                yield _Change(
                    min(rank, self._rank(name)), *source.span(node), as_literal(value, self._quote) or "", words
                )
            return
        if isinstance(node, ast.Dict):
            pairs = [(key, value) for key, value in zip(node.keys, node.values, strict=True) if key]
            items = [(_name_of(key), value, (source.span(key)[0], source.span(value)[1])) for key, value in pairs]
        elif isinstance(node, ast.List | ast.Set):
            items = [("", item, source.span(item)) for item in node.elts]
        else:
            return
        if items and not isinstance(node, ast.Set):
            empty = "{}" if isinstance(node, ast.Dict) else "[]"
            yield _Change(self._rank(name), *source.span(node), empty, f"with empty {name or 'input'}")
        spans = [span for _, _, span in items]
        for key, item, span in sorted(items, key=lambda each: self._rank(each[0]))[:MAX_ITEMS]:
            if len(items) > 1:
                words = f"without {key}" if key else "with one item fewer"
                yield _Change(self._rank(key), *_without(source, spans, span), "", words)
            yield from self._of_value(source, item, key)

    def _values_near(self, old: object) -> Iterator[tuple[int, object]]:
        """Other values of the same type, each with its rank."""
        named: list[Any] = [each for each in self._constants if type(each) is type(old)]
        if isinstance(old, bool):
            yield 1, not old
        elif isinstance(old, int | float):
            yield from ((1, each + step) for each in named for step in (0, 1, -1) if each + step >= min(old, 0))
            yield from ((2, type(old)(each)) for each in (0, 1, old + 1))
        elif isinstance(old, str) and "/" not in old and not old.startswith("-"):
            yield from ((-1, old + sign) for sign in self._signs)
            yield 3, ""
            if _WORD.fullmatch(old):
                yield from ((1, each) for each in self._compared)
            yield from ((-1, change(old)) for change in self._cases if change(old) != old)

    def _rank(self, name: str) -> int:
        if name and name in self._near:
            return 0
        return 1 if name and name in self._in_function else 2


def _span_of(source: Source, keyword: ast.keyword) -> tuple[int, int]:
    return source.span(cast(ast.expr, keyword))


def _without(source: Source, spans: list[tuple[int, int]], span: tuple[int, int]) -> tuple[int, int]:
    """The span to delete to take one item out of some that commas separate."""
    index = spans.index(span)
    if index + 1 < len(spans):
        return span[0], spans[index + 1][0]
    if index:
        return spans[index - 1][1], span[1]
    return span[0], span[1] + source.text.startswith(",", span[1])


def _texts_in(node: ast.AST) -> list[str]:
    """The text that a node is, or those that it lists."""
    items = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
    return [item.value for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str)]


def _name_of(key: ast.expr) -> str:
    return str(literal(key)) if is_literal(key) else ""


def _words_for(value: object, old: object) -> str:
    if value == "":
        return "empty text"
    if isinstance(value, str) and value.lower() == str(old).lower():
        return "in lower case" if value == value.lower() else "in upper case"
    return str(value) if len(str(value)) <= MAX_LITERAL_CHARACTERS else "another text"
