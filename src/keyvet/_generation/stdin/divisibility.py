"""Rules such as "p is prime" and "k divides n", which a random number seldom meets and must be moved to."""

import math
import re
from collections.abc import Iterator

from keyvet._generation.expressions import Expression, Operation, Values, evaluate
from keyvet._generation.stdin.grammar import Field

# Far more than the gap between two primes of 64 bits usually is.
MAX_STEPS = 2000
_PRIME = re.compile(r"(?<!co-)(?<!relatively )(?<!mutually )\bprimes?\b")
_POWER_OF_TWO = re.compile(r"\bpowers? of (two|§\d+)")
_DIVIDES = re.compile(r"\b(divides|divisible|(multiple|divisor|factor) of)\b")
_COPRIME = re.compile(r"\b(co-?prime|(relatively|mutually) prime|gcd|irreducible|lowest terms)\b")
_SQUARE = re.compile(r"\b(perfect squares?|square numbers?)\b")
# A sentence with any of these words demands something, even if no check fits it.
ANY_DEMAND = re.compile("|".join(each.pattern for each in (_PRIME, _DIVIDES, _COPRIME, _SQUARE)) + r"|\bpowers? of\b")


def hinted_checks(prose: str, field: Field, others: list[Field]) -> Iterator[Operation]:
    """The checks that a sentence may mean for a field. `others` are the earlier fields that it also speaks of."""
    if _PRIME.search(prose):
        yield Operation("is_prime", (field,))
    if _POWER_OF_TWO.search(prose):
        yield Operation("is_power_of_two", (field,))
    if _SQUARE.search(prose):
        yield Operation("is_square", (field,))
    for other in others:
        if _DIVIDES.search(prose):
            yield Operation("divides", (field, other))
            yield Operation("divides", (other, field))
        if _COPRIME.search(prose):
            yield Operation("are_coprime", (other, field))


def moved_down(value: int, field: Field, values: Values) -> int:
    """A number near this one and no greater that meets the field's checks of these kinds, if there is one."""
    for check in field.checks if value > 0 else ():
        value = _moved_for(check, value, field, values)
    return value


def _moved_for(check: Expression, value: int, field: Field, values: Values) -> int:
    match check:
        case Operation("is_power_of_two", _):
            return 1 << max(value, 1).bit_length() - 1
        case Operation("is_square", _):
            return math.isqrt(max(value, 0)) ** 2
        case Operation("divides", (divisor, multiple)) if divisor is field:
            return math.gcd(value, int(evaluate(multiple, values)))
        case Operation("divides", (divisor, _)):
            return value - value % (abs(int(evaluate(divisor, values))) or 1)
        case Operation("is_prime" | "are_coprime", _):
            lower = range(value, max(value - MAX_STEPS, 0), -1)
            return next((each for each in lower if evaluate(check, {**values, field: each})), value)
    return value
