"""Arithmetic expressions, such as the bound `n(n-1)/2`: how they are parsed, evaluated and shown.

A name is a `str` as it is parsed, and becomes a `Variable` once it is known what it stands for.
"""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Number = int | float
# Python refuses to print a much longer integer.
MAX_DIGITS = 4000
MAX_POWER_OF_TEN = 3900
MAX_DEPTH = 30
MAX_TOKENS = 120
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
NUMBER = re.compile(r"\d+(\.\d+)?([eE][+-]?\d{1,3})?")

_PRECEDENCE = {"||": 1, "&&": 2, **dict.fromkeys(COMPARISONS, 3), "+": 4, "-": 4, "*": 5, "/": 5, "%": 5, "^": 7}
ARITHMETIC = _PRECEDENCE["+"]
_NEGATION = 6
_PRIME_BASES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41)
_CLOSING = {"(": ")", "{": "}", "|": "|"}


@dataclass(eq=False)
class Variable:
    """Something that has a value. Two of one name are still two variables."""

    name: str = ""


class Operation(NamedTuple):
    """An operator or a function, with its operands."""

    symbol: str
    operands: tuple["Expression", ...]


Expression = Number | str | Variable | Operation
Values = Mapping[Any, Number]


def _divide(dividend: Number, divisor: Number) -> Number:
    return dividend // divisor if dividend % divisor == 0 else dividend / divisor


def _power(base: Number, exponent: Number) -> Number:
    if abs(exponent) * len(str(int(abs(base)) - 1)) > MAX_DIGITS or (base < 0 and exponent % 1):
        raise OverflowError
    result: Number = base**exponent
    return result


def _multiply(one: Number, other: Number) -> Number:
    product = one * other
    if isinstance(product, int) and product.bit_length() > 3.3 * MAX_DIGITS:
        raise OverflowError
    return product


def _is_prime(number: int) -> bool:
    """Miller and Rabin's test, which with these bases is exact below 3 * 10^24."""
    if number < 2 or any(number % base == 0 for base in _PRIME_BASES):
        return number in _PRIME_BASES
    twos = ((number - 1) & (1 - number)).bit_length() - 1
    for base in _PRIME_BASES:
        power = pow(base, (number - 1) >> twos, number)
        if power != 1 and all(pow(power, 1 << squarings, number) != number - 1 for squarings in range(twos)):
            return False
    return True


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": _multiply,
    "/": _divide,
    "%": operator.mod,
    "^": _power,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda one, other: one and other,
    "||": lambda one, other: one or other,
    "negative": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "is_prime": _is_prime,
    "is_power_of_two": lambda number: number > 0 and number.bit_count() == 1,
    "is_square": lambda number: number >= 0 and math.isqrt(number) ** 2 == number,
    "divides": lambda divisor, multiple: divisor != 0 and multiple % divisor == 0,
    "are_coprime": lambda one, other: math.gcd(one, other) == 1,
}


def evaluate(expression: Expression, values: Values) -> Number:
    """The expression's value, where a variable that has none yet counts as 1. It may raise `ArithmeticError`."""
    if isinstance(expression, Operation):
        result: Number = _FUNCTIONS[expression.symbol](*[evaluate(each, values) for each in expression.operands])
        return result
    if isinstance(expression, Variable | str):
        return values.get(expression, 1)
    return expression


def apply(symbol: str, *operands: Expression) -> Expression:
    """An operation, which is worked out at once if its operands are numbers."""
    operation = Operation(symbol, operands)
    if all(isinstance(each, int | float) for each in operands):
        try:
            return evaluate(operation, {})
        except ArithmeticError:
            return "?"  # a name that nothing has, so the expression is never used
    return operation


def shifted(expression: Expression, amount: Number) -> Expression:
    match expression:
        case Operation("+" | "-" as symbol, (rest, int(earlier))):
            expression, amount = rest, amount + (earlier if symbol == "+" else -earlier)
    if not amount:
        return expression
    return apply("+" if amount > 0 else "-", expression, abs(amount))


def variables_in(expression: Expression) -> Iterator[str | Variable]:
    if isinstance(expression, Operation):
        for operand in expression.operands:
            yield from variables_in(operand)
    elif isinstance(expression, Variable | str):
        yield expression


def bind(expression: Expression, meaning: Callable[[str], Expression | None]) -> Expression | None:
    """The expression with each name replaced by its meaning, or None if one has none."""
    if isinstance(expression, str):
        return meaning(expression)
    if not isinstance(expression, Operation):
        return expression
    operands = [bind(each, meaning) for each in expression.operands]
    bound = [each for each in operands if each is not None]
    return Operation(expression.symbol, tuple(bound)) if len(bound) == len(operands) else None


def show(expression: Expression, outer_precedence: int = 0) -> str:
    if isinstance(expression, Variable):
        return expression.name
    if isinstance(expression, str):
        return expression
    if not isinstance(expression, Operation):
        return _show_number(expression)
    symbol, operands = expression
    if symbol == "negative":
        return f"-{show(operands[0], _NEGATION)}"
    if symbol not in _PRECEDENCE:
        return f"{symbol}({', '.join(map(show, operands))})"
    precedence = _PRECEDENCE[symbol]
    text = f"{show(operands[0], precedence)} {symbol} {show(operands[1], precedence + 1)}"
    return f"({text})" if precedence < outer_precedence else text


def _show_number(number: Number) -> str:
    if isinstance(number, float):
        return f"{number:.12g}"
    power = re.fullmatch(r"(-?)1(0{6,})", str(number))
    return f"{power[1]}10^{len(power[2])}" if power else str(number)


def parse(tokens: Sequence[str], start: int = 0, min_precedence: int = 0) -> tuple[Expression, int] | None:
    """The longest expression that starts at this token, and the position after it. Any identifier is a name."""
    parsed = _Parser(tokens[start : start + MAX_TOKENS]).expression(0, min_precedence, 0)
    return (parsed[0], start + parsed[1]) if parsed else None


class _Parser:
    """Precedence climbing. An operator that nothing valid follows is left unread, since it may belong to prose."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self._tokens = [*tokens, "", ""]
        self._min_inner_precedence = 0
        self._failed: set[int] = set()

    def expression(self, at: int, min_precedence: int, depth: int) -> tuple[Expression, int] | None:
        if depth == 0:
            self._min_inner_precedence = min_precedence
        if depth > MAX_DEPTH or at in self._failed:
            return None
        parsed = self._operand(at, depth + 1)
        if parsed is None:
            self._failed.add(at)
            return None
        left, at = parsed
        while _PRECEDENCE.get(self._tokens[at], -1) >= min_precedence:
            symbol = self._tokens[at]
            right = self.expression(at + 1, _PRECEDENCE[symbol] + (symbol != "^"), depth + 1)
            if right is None:
                break
            operand, at = right
            # A bound such as 10^100000 is taken to be the largest that can be printed, which is within it.
            if symbol == "^" and left == 10 and isinstance(operand, int):
                operand = min(operand, MAX_POWER_OF_TEN)
            left = apply(symbol, left, operand)
        return left, at

    def _operand(self, at: int, depth: int) -> tuple[Expression, int] | None:
        token = self._tokens[at]
        if NUMBER.fullmatch(token) and len(token) <= MAX_DIGITS:
            return _number(token), at + 1
        if token == "-":
            negated = self.expression(at + 1, _NEGATION, depth)
            return (apply("negative", negated[0]), negated[1]) if negated else None
        if token in ("min", "max") and self._tokens[at + 1] in ("(", "{"):
            return self._call(at, depth)
        if token in _CLOSING:
            inner = self.expression(at + 1, self._min_inner_precedence, depth)
            if inner is None or self._tokens[inner[1]] != _CLOSING[token]:
                return None
            return apply("abs", inner[0]) if token == "|" else inner[0], inner[1] + 1
        return (token, at + 1) if token.isidentifier() else None

    def _call(self, start: int, depth: int) -> tuple[Expression, int] | None:
        operands: list[Expression] = []
        at = start + 1
        while not operands or self._tokens[at] == ",":
            parsed = self.expression(at + 1, ARITHMETIC, depth)
            if parsed is None:
                return None
            operands.append(parsed[0])
            at = parsed[1]
        if len(operands) < 2 or self._tokens[at] != _CLOSING[self._tokens[start + 1]]:
            return None
        return apply(self._tokens[start], *operands), at + 1


def _number(token: str) -> Expression:
    digits, _, exponent = token.lower().partition("e")
    number = float(digits) if "." in digits else int(digits)
    if not exponent:
        return number
    scaled = apply("*", number, apply("^", 10, int(exponent)))
    return int(scaled) if isinstance(scaled, float) and scaled.is_integer() else scaled
