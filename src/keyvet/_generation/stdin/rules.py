"""Turn a comparison into a rule of the field that it restricts: a bound where it can be one, and otherwise a check."""

from keyvet._generation.expressions import Expression, Number, Operation, apply, shifted, variables_in
from keyvet._generation.stdin.grammar import Bound, Field, Kind, Source

# What a decimal is taken to have where nothing says how many places it may.
USUAL_PLACES = 6


def step_of(field: Field) -> Number:
    """The least by which two values of a field can differ."""
    if field.kind is not Kind.DECIMAL:
        return 1
    return 10.0 ** -(field.places[1] if field.places else USUAL_PLACES)


def add_comparison(field: Field, left: Expression, symbol: str, right: Expression, gap: int, source: Source) -> None:
    """Restrict a field by `left + gap <= right`, or by `==` or `!=`. It must be the last field in either side."""
    step = gap * step_of(field)
    size = Operation("abs", (field,))
    if field.is_string:  # `|s|` is its length, as `s` is
        left, right = (field if side == size else side for side in (left, right))
    is_left_alone = left is field and field not in variables_in(right)
    is_right_alone = right is field and field not in variables_in(left)
    if symbol == "==" and (is_left_alone or is_right_alone):
        bound = Bound(right if is_left_alone else left, source)
        field.lows.append(bound)
        field.highs.append(bound)
    elif symbol != "<=":
        field.checks.append(Operation(symbol, (left, right)))
    elif is_left_alone:
        field.highs.append(Bound(shifted(right, -step), source))
    elif is_right_alone:
        field.lows.append(Bound(shifted(left, step), source))
    elif left == size and field not in variables_in(right):
        high = shifted(right, -step)
        field.lows.append(Bound(apply("negative", high), source))
        field.highs.append(Bound(high, source))
    else:
        field.checks.append(Operation("<" if gap else "<=", (left, right)))
