"""Make the variations of a test that may show a mutant. Each changes one thing, and may itself be varied again.

- A value gives way to another of its type (see `nearby.py`), and a collection loses or gains an item.
- An option of a function or of a command line is added or left out. Its values come from other tests, or from its
  default or its annotation.
- A step is repeated or left out, or one is borrowed from another test.

The lower a variation's *rank*, the likelier it is to matter. It is lower if the code about the mutant names what is
changed, and if the old value was seen at the mutant's statement.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, cast

from keyvet._languages.python.parsing import Definition, Function
from keyvet._languages.python.suites.source import Source
from keyvet._languages.python.syntax import called_name, is_literal, literal, names_in, walk
from keyvet._languages.python.values import as_literal
from keyvet._project.guest.new_cases.recording import typical_values
from keyvet._project.new_cases.calls import Trial
from keyvet._project.new_cases.clues import DECIDES_IT, OPTION, WORD, Clues, plain_name
from keyvet._project.new_cases.nearby import NATURAL, UNUSUAL, NearbyValues
from keyvet._project.new_cases.scenarios import Scenario, Step, StepKind
from keyvet._project.new_cases.usage import TYPES, SuiteUsage, text_in
from keyvet._project.parsed import ParsedFile, ParsedFiles
from keyvet._project.plan import name_or_attribute

MAX_ITEMS = 6
MAX_OWN_WORDS = 2
# The ranks of the changes that are not to a single value.
BORROWED = 3.0
GUESSED = 4.0
LEFT_OUT = 3.5
RESIZED = 4.0
REPEATED = 2.5
STEP_LEFT_OUT = 3.0
# The arguments of these say how the test is set up, or name things outside it.
_TOOLS = re.compile(r"(os|shutil|subprocess|sys|time|pytest|mock|mocker|monkeypatch|re)\..*|open|Path|patch.*|range")
_SETTERS = ("monkeypatch.setenv", "monkeypatch.setitem")


class Variation(NamedTuple):
    """A scenario's steps from `start` to `end` give way to the `new` ones. See `Scenario` for the last two fields."""

    rank: float
    parent: Scenario
    start: int
    end: int
    new: tuple[Step, ...]
    words: str
    oddness: int = NATURAL

    @property
    def kind(self) -> object:
        """What it has in common with the variations that are likely to fail for the same reason."""
        return len(self.new) - (self.end - self.start), *self.words.split()[:2]

    def scenario(self) -> Scenario | None:
        """It is None if nothing changes, or if the change does not parse."""
        parent = self.parent
        steps = (*parent.steps[: self.start], *self.new, *parent.steps[self.end :])
        if steps == parent.steps or not all(step.tree.body for step in self.new):
            return None
        variation = " and ".join(filter(None, (parent.variation, " ".join(self.words.split()))))
        return parent._replace(steps=steps, variation=variation, oddness=parent.oddness + self.oddness)


class _Change(NamedTuple):
    """A new text for a span of a step."""

    rank: float
    start: int
    end: int
    new: str
    words: str
    oddness: int = NATURAL


class Variations:
    """Makes the variations of one `trial`, which has reached the mutant that the `clues` are about."""

    def __init__(self, trial: Trial, clues: Clues, usage: SuiteUsage, files: ParsedFiles) -> None:
        self._scenario, self._run = trial
        self._clues = clues
        self._usage = usage
        self._files = files
        self._quote = self._scenario.quote
        self._nearby = NearbyValues(clues, self._run.values)
        texts = (text_in(node) for step in self._scenario.steps for node in walk(step.tree))
        self._own_words = list(dict.fromkeys(text for text in texts if text.isidentifier()))[::-1][:MAX_OWN_WORDS]

    def all(self) -> Iterator[Variation]:
        scenario, reaching = self._scenario, self._run.reaching
        for number in reversed(range(max(reaching) + 1)):
            step = scenario.steps[number]
            if number not in self._run.ran or step.expects_an_error or step.is_branch:
                continue
            distance = 0.0 if number in reaching else 0.5
            for rank, start, end, new, words, oddness in self._changes_of(step):
                varied = step._replace(text=step.text[:start] + new + step.text[end:])
                yield Variation(rank + distance, scenario, number, number + 1, (varied,), words, oddness)
            if step.kind is StepKind.BLOCK or step.is_check or isinstance(step.tree.body[0], Definition):
                continue
            if number in reaching and any(isinstance(node, ast.Call) for node in walk(step.tree)):
                yield Variation(REPEATED, scenario, number, number, (step,), "called twice")
            if number < max(reaching) and not step.bound:
                yield Variation(STEP_LEFT_OUT, scenario, number, number + 1, (), f"without {_action_of(step)}")
        yield from self._with_borrowed_steps()

    def _with_borrowed_steps(self) -> Iterator[Variation]:
        scenario = self._scenario
        for number in dict.fromkeys((min(self._run.reaching), max(self._run.reaching))):
            known = {*scenario.arguments, *TYPES, *(name for step in scenario.steps[:number] for name in step.bound)}
            for word, text in self._usage.set_up_near(self._clues):
                step = Step(text, StepKind.STATEMENT, scenario.steps[number].depth)
                if known.issuperset(names_in(step.tree)) and all(each.text != text for each in scenario.steps):
                    rank = GUESSED - self._clues.closeness(word)
                    yield Variation(rank, scenario, number, number, (step,), f"with {word}")

    def _changes_of(self, step: Step) -> Iterator[_Change]:
        source = _source_of(step)
        match step.tree.body:
            case [ast.Assign(targets=[ast.Subscript(slice=key)], value=value)]:
                yield from self._of_value(source, value, text_in(key), is_optional=True)
            case [ast.Assign(targets=[target], value=value)]:
                yield from self._of_value(source, value, name_or_attribute(target))
        for call in (node for node in walk(step.tree) if isinstance(node, ast.Call)):
            if called_name(call) in _SETTERS and len(call.args) > 1:
                yield from self._of_value(source, call.args[-1], text_in(call.args[-2]))
            elif not _TOOLS.fullmatch(called_name(call)):
                yield from self._of_call(source, call)

    def _of_call(self, source: Source, call: ast.Call) -> Iterator[_Change]:
        function = name_or_attribute(call.func)
        callee = self._callee(function)
        by_position = _positional_names(callee)[: len(call.args)] if callee else []
        for argument, name in zip(call.args, [*by_position, *[""] * len(call.args)], strict=False):
            yield from self._of_value(source, argument, name)
            if self._clues.makes_a_path and self._clues.closeness(name) and not is_literal(argument):
                rank = BORROWED - self._clues.closeness(name)
                yield _Change(rank, *source.span(argument), f"str({source.of(argument)})", f"with {name} as text")
        spans = sorted([*map(source.span, call.args), *(_span_of(source, each) for each in call.keywords)])
        given = {keyword.arg: keyword for keyword in call.keywords if keyword.arg}
        for name, keyword in given.items():
            yield from self._of_value(source, keyword.value, name)
            span = _without(source, spans, _span_of(source, keyword))
            yield _Change(LEFT_OUT - self._clues.closeness(name), *span, "", f"without {name}")
        end = spans[-1][1] if spans else source.span(call)[1] - 1
        for name, values in self._keywords_for(function, callee).items():
            for value, rank in values.items():
                rank -= self._clues.closeness(name)
                words = f"with {name}" if value == "True" else f"with {name} {_words_of(value)}"
                if name in given:
                    yield _Change(rank + 0.5, *source.span(given[name].value), value, words)
                elif name not in by_position:
                    yield _Change(rank, end, end, f", {name}={value}" if spans else f"{name}={value}", words)

    def _callee(self, name: str) -> Function | None:
        """The function of the project that a test calls by a name."""
        if name not in self._run.callees:
            return None
        path, line = self._run.callees[name]
        return _functions_of(self._files[Path(path)]).get(line)

    def _keywords_for(self, function: str, callee: Function | None) -> dict[str, dict[str, float]]:
        """The values to try for each keyword argument of a call, with their ranks."""
        found = {name: dict.fromkeys(values, BORROWED) for name, values in self._usage.keywords_of(function).items()}
        options = _options_of(callee) if callee else {}
        # What a function takes as `**options`, it may hand on to the mutant's.
        if callee and callee.args.kwarg and self._clues.function:
            options = _options_of(self._clues.function.node) | options
        for name, (annotation, default) in options.items():
            if isinstance(literal(default), bool):
                found.setdefault(name, {})[str(not literal(default))] = BORROWED
            elif self._clues.closeness(name) and (name not in found or self._clues.closeness(name) >= DECIDES_IT):
                guesses = [*self._usage.keywords_of("").get(name, ()), *self._guesses(annotation, default)]
                found[name] = dict.fromkeys(guesses, GUESSED) | found.get(name, {})
        return {name: values for name, values in found.items() if not name.startswith("_") or callee is None}

    def _guesses(self, annotation: ast.expr | None, default: ast.expr) -> Iterator[str]:
        """Values for a parameter. A text is one that the test has, since it must often name something that exists."""
        typical = typical_values(ast.unparse(annotation) if annotation else type(literal(default)))
        kinds = {type(value) for value in typical}
        values: list[object] = [value for value in typical if isinstance(value, int | float)]
        words = self._own_words
        if str in kinds:
            values += [*self._clues.texts, *words]
        if list in kinds and words:
            values += [words[:1], words]
        return filter(None, (as_literal(value, self._quote) for value in values))

    def _of_value(self, source: Source, node: ast.expr, name: str, is_optional: bool = False) -> Iterator[_Change]:
        """The changes to a literal, or to those in a collection. `name` is what it is given as."""
        closeness = self._clues.closeness(name)
        match node:
            case ast.Constant(value=old):
                for rank, value, words, oddness in self._nearby.of(old, is_optional):
                    new = as_literal(value, self._quote) or ""
                    noun = name or ("text" if words.startswith(("in ", "between ", "with ", "empty")) else "")
                    yield _Change(rank - closeness / 2, *source.span(node), new, f"with {noun} {words}", oddness)
            case ast.Name(id=old) if old in TYPES:
                rank = self._nearby.rank_of(old) + 1 - closeness / 2
                yield from (_Change(rank, *source.span(node), new, f"with {name} {new}") for new in TYPES)
            case ast.BinOp(left=left, right=right):
                yield from self._of_value(source, left, name)
                yield from self._of_value(source, right, name)
            case ast.Dict(keys=keys, values=values):
                pairs = [(key, value) for key, value in zip(keys, values, strict=True) if key]
                items = [(text_in(key), value, (source.span(key)[0], source.span(value)[1])) for key, value in pairs]
                yield from self._of_items(source, node, name, items)
                for key, _ in pairs[:MAX_ITEMS]:
                    yield from (each._replace(rank=each.rank + 1) for each in self._of_value(source, key, ""))
            case ast.List(elts=elements) | ast.Tuple(elts=elements) | ast.Set(elts=elements):
                # In a command line, an option names itself and the value after it.
                texts = ["", *map(text_in, elements)]
                names = [
                    plain_name(next(filter(OPTION.fullmatch, (texts[index + 1], texts[index])), ""))
                    for index in range(len(elements))
                ]
                items = [(key, item, source.span(item)) for key, item in zip(names, elements, strict=True)]
                yield from self._of_items(source, node, name, items)
                if isinstance(node, ast.List) and elements:
                    yield from self._with_an_option(source, node)

    def _of_items(
        self, source: Source, node: ast.expr, name: str, items: list[tuple[str, ast.expr, tuple[int, int]]]
    ) -> Iterator[_Change]:
        """The changes to a collection, each of whose `items` has a name, a value and a span."""
        if not items:
            return
        clues, spans = self._clues, [span for _, _, span in items]
        resized = RESIZED - clues.closeness(name) / 2 - 1.5 * clues.counts
        if isinstance(node, ast.List | ast.Dict):
            empty = "{}" if isinstance(node, ast.Dict) else "[]"
            yield _Change(resized, *source.span(node), empty, f"with empty {name or 'input'}", UNUSUAL)
        if isinstance(node, ast.List | ast.Tuple):
            end = spans[-1][1]
            for new in (source.text[slice(*spans[-1])], *(as_literal(word, self._quote) for word in self._own_words)):
                yield _Change(resized + 0.5, end, end, f", {new}", f"with longer {name or 'input'}", UNUSUAL)
                if not text_in(items[-1][1]):
                    break
        for key, item, span in sorted(items, key=lambda each: -clues.closeness(each[0]))[:MAX_ITEMS]:
            if len(items) > 1 + isinstance(node, ast.Tuple):
                words = f"without {key}" if key else f"with shorter {name or 'input'}"
                yield _Change(min(resized, RESIZED - clues.closeness(key)), *_without(source, spans, span), "", words)
            yield from self._of_value(source, item, key or name, isinstance(node, ast.Dict))

    def _with_an_option(self, source: Source, arguments: ast.List) -> Iterator[_Change]:
        """A list of a command's arguments, with another option at its end."""
        texts = list(map(text_in, arguments.elts))
        used = self._usage.options_of(texts[0]) if WORD.fullmatch(texts[0]) else {}
        function = self._clues.function
        is_its_command = function is not None and plain_name(texts[0]) == function.node.name
        if not (used or is_its_command or any(map(OPTION.fullmatch, texts))):
            return
        options = {option: dict.fromkeys(values, BORROWED + 0.5) for option, values in used.items()}
        for option in self._clues.options:
            if option not in options and self._clues.closeness(option):
                known = [*self._clues.texts, *self._own_words]
                guesses = ["", *(as_literal(word, self._quote) or "" for word in known)]
                options[option] = dict.fromkeys(self._usage.options_of("").get(option, guesses), GUESSED)
        end = source.span(arguments.elts[-1])[1]
        for option, values in options.items():
            for value, rank in values.items():
                if value or option not in texts:
                    new = "".join(f", {each}" for each in (as_literal(option, self._quote), value) if each)
                    words = f"with {option} {_words_of(value)}"
                    yield _Change(rank - self._clues.closeness(option), end, end, new, words)


@lru_cache(maxsize=4096)
def _source_of(step: Step) -> Source:
    return Source(step.text)


@lru_cache(maxsize=64)
def _functions_of(file: ParsedFile) -> Mapping[int, Function]:
    return {function.lines.start: function.node for function in file.functions}


def _positional_names(function: Function) -> list[str]:
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    return names[1:] if names[:1] in (["self"], ["cls"]) else names


def _options_of(function: Function) -> dict[str, tuple[ast.expr | None, ast.expr]]:
    """The annotation and the default of each parameter that a keyword argument may give or leave out."""
    arguments = function.args
    pairs = [
        *zip(reversed(arguments.args), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {each.arg: (each.annotation, default) for each, default in pairs if default}


def _action_of(step: Step) -> str:
    """A word for what a step does: the function that it calls last, or the setting that it assigns."""
    match step.tree.body:
        case [ast.Expr(value=ast.Call(func=target)) | ast.Assign(targets=[target])]:
            return name_or_attribute(target) or text_in(getattr(target, "slice", None)) or "one step"
    return "one step"


def _words_of(value: str) -> str:
    """The text of a value, if it is one word."""
    word = value.strip("\"'")
    return word if WORD.fullmatch(word) else ""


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
