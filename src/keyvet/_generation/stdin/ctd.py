"""Read a grammar from a checktestdata validator, which is nearly one already.

This takes the layout, the bounds, simple patterns and simple assertions. Whatever else the validator demands is found
by asking it. One whose layout depends on an `IF` gives no grammar.
"""

import re
from itertools import groupby

from keyvet._generation.expressions import (
    NUMBER,
    Expression,
    Operation,
    apply,
    bind,
    parse,
    variables_in,
)
from keyvet._generation.stdin.grammar import Block, Bound, Field, Grammar, Kind, Line, Part, Run, Source
from keyvet._generation.stdin.rules import add_comparison

MAX_CHARACTERS = 20_000
MAX_NESTING = 8
_TOKEN = re.compile(rf'#.*|"(?:[^"\\]|\\.)*"|\[[^\[\]"]*\]|{NUMBER.pattern}|\w+|[<>!=]=|&&|\|\||\S')
_CLASS = re.compile(r"\[([^\]^][^\]]*)\](?:([+*])|\{(\d{1,9})(?:,(\d{1,9}))?\})?")
_WORDS = re.compile(r"\(?(\w+(?:\|\w+)*)\)?")
_SEPARATORS = {"SPACE": " ", "NEWLINE": "\n"}

# A separator is a `str`.
_Item = Field | Run | Block | str


class _Unreadable(Exception):
    """The validator uses something that a grammar cannot express."""


def grammar_in_ctd(source: str) -> Grammar | None:
    if len(source) > MAX_CHARACTERS:
        return None
    # The index of an array is dropped, since a field stands for its latest value.
    tokens = [found[0] for found in _TOKEN.finditer(source) if found[0][0] not in "#["]
    try:
        return Grammar(_parts_of(_Script(tokens).commands(0)))
    except (_Unreadable, ValueError):
        return None


class _Script:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = [token for token in reversed(tokens) if token != "STRLEN"]
        self._meanings: dict[str, Expression] = {}
        self._fields: list[Field] = []

    def commands(self, depth: int, is_conditional: bool = False) -> list[_Item]:
        """What the commands up to the next `END` read."""
        if depth > MAX_NESTING:
            raise _Unreadable
        items: list[_Item] = []
        while self._tokens and (command := self._tokens.pop()) != "END":
            arguments = self._arguments()
            if command in _SEPARATORS:
                items.append(_SEPARATORS[command])
            elif command in ("INT", "FLOAT", "FLOATP", "REGEX", "STRING"):
                items.append(self._field(command, arguments))
            elif command in ("REP", "REPI", "WHILE", "WHILEI"):
                items += self._loop(command, arguments[command.endswith("I") :], depth, is_conditional)
            elif command == "IF" and self.commands(depth + 1, is_conditional=True):
                raise _Unreadable
            elif command == "ASSERT" and arguments and not is_conditional:
                self._assert(self._expression(arguments[0]))
            elif command == "SET":
                for name, _, *tokens in arguments:
                    self._set(name, None if depth else self._expression(tokens))
        return items

    def _arguments(self) -> list[list[str]]:
        if self._tokens[-1:] != ["("]:
            return []
        self._tokens.pop()
        arguments: list[list[str]] = [[]]
        depth = 0
        while self._tokens and not (self._tokens[-1] == ")" and depth == 0):
            token = self._tokens.pop()
            depth += (token == "(") - (token == ")")
            if token == "," and depth == 0:
                arguments.append([])
            else:
                arguments[-1].append(token)
        del self._tokens[-1:]
        return list(filter(None, arguments))

    def _expression(self, tokens: list[str]) -> Expression | None:
        parsed = parse(tokens)
        if parsed is None or parsed[1] < len(tokens):
            return None
        expression = bind(parsed[0], self._meanings.get)
        if isinstance(expression, Operation) and not any(variables_in(expression)):
            return apply(expression.symbol, *expression.operands)
        return expression

    def _set(self, name: str, meaning: Expression | None) -> None:
        self._meanings.pop(name, None)
        if meaning is not None:
            self._meanings[name] = meaning

    def _field(self, command: str, arguments: list[list[str]]) -> Field:
        field = Field(alphabet_source=Source.VALIDATOR)
        if command in ("REGEX", "STRING"):
            [[pattern], *rest] = arguments
            field.kind = Kind.TEXT if " " in pattern else Kind.WORD
            _read_pattern(field, re.sub(r"\\(.)", r"\1", pattern[1:-1]), is_literal=command == "STRING")
        else:
            low, high, *rest = arguments
            for bounds, limit in ((field.lows, self._expression(low)), (field.highs, self._expression(high))):
                bounds += [] if limit is None else [Bound(limit, Source.VALIDATOR)]
            field.kind = Kind.INTEGER if command == "INT" else Kind.DECIMAL
            if command == "FLOATP":
                [least], [most], *rest = rest
                field.places = int(least), int(most)
        if not (field.places or field.alphabet or field.choices):
            field.alphabet_source = Source.TESTS
        if rest and rest[0][0].islower():
            field.name = rest[0][0]
            self._set(field.name, field)
        self._fields.append(field)
        return field

    def _loop(self, command: str, arguments: list[list[str]], depth: int, is_conditional: bool) -> list[_Item]:
        condition, *rest = arguments
        count = Field(is_hidden=True) if condition == ["!", "ISEOF"] else self._expression(condition)
        separator = _SEPARATORS.get(rest[0][0], "") if rest else ""
        body = self.commands(depth + 1, is_conditional)
        if not body:
            return []
        if count is None or (command.startswith("WHILE") and not isinstance(count, Field)):
            raise _Unreadable
        if separator == "\n" or any(item == "\n" or isinstance(item, Block) for item in body):
            return [Block(count, _parts_of(body))]
        fields = [item for item in body if isinstance(item, Field)]
        if len(fields) < len([item for item in body if item != " "]) or not fields:
            raise _Unreadable
        if separator or " " in body:
            return [Run(count, fields)]
        [character] = fields
        if not character.is_string:
            raise _Unreadable
        character.lows, character.highs = [Bound(count, Source.VALIDATOR)], [Bound(count, Source.VALIDATOR)]
        character.alphabet, character.choices = character.alphabet or "".join(character.choices), ()
        return [character]

    def _assert(self, claim: Expression | None) -> None:
        if not isinstance(claim, Operation):
            return
        if claim.symbol == "&&":
            for each in claim.operands:
                self._assert(each)
            return
        fields = [field for field in self._fields if field in set(variables_in(claim))]
        if not fields or len(claim.operands) != 2:
            return
        left, right = claim.operands[::-1] if claim.symbol in (">", ">=") else claim.operands
        if claim.symbol in ("<", "<=", ">", ">="):
            add_comparison(fields[-1], left, "<=", right, int(len(claim.symbol) == 1), Source.VALIDATOR)
        elif not any(field.is_string for field in fields):
            fields[-1].checks.append(claim)


def _read_pattern(field: Field, pattern: str, is_literal: bool) -> None:
    """Take what a simple pattern shows. It is never run, since it is untrusted."""
    words = _WORDS.fullmatch(pattern)
    one_class = _CLASS.fullmatch(pattern)
    if is_literal or words:
        field.choices = tuple(words[1].split("|")) if words else (pattern,)
    elif one_class:
        members, repeat, least, most = one_class.groups()
        expanded = re.sub(r"(.)-(.)", lambda ends: "".join(map(chr, range(ord(ends[1]), ord(ends[2]) + 1))), members)
        field.alphabet = "".join(sorted(set(expanded)))
        field.lows.append(Bound(max(int(least or 1), 1), Source.VALIDATOR))
        if not repeat:
            field.highs.append(Bound(int(most or least or 1), Source.VALIDATOR))


def _parts_of(items: list[_Item]) -> list[Part]:
    parts: list[Part] = []
    for is_block, group in groupby(items, key=lambda item: isinstance(item, Block)):
        line: list[Field | Run] = []
        for item in group:
            if isinstance(item, Block):
                parts.append(item)
            elif item == "\n":
                # A block whose rows are separated by newlines is followed by one more.
                if line or not (parts and isinstance(parts[-1], Block)):
                    parts.append(Line(line))
                line = []
            elif not isinstance(item, str):
                line.append(item)
        if line and not is_block:
            parts.append(Line(line))
    return parts
