"""Words of brackets that are balanced, which a random word of brackets hardly ever is."""

from keyvet._generation.stable_random import StableRandom

_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
# For each style, the chance in a hundred that a bracket is opened where one could also be closed.
STYLES = {"balanced": 50, "deeply nested": 100, "mostly nested": 80, "side by side": 10}


def are_brackets(alphabet: str) -> bool:
    """Whether these are whole pairs of brackets, and nothing else."""
    opening = _CLOSING.keys() & set(alphabet)
    return bool(opening) and set(alphabet) == opening | {_CLOSING[each] for each in opening}


def is_balanced(word: str) -> bool:
    awaited: list[str] = []
    for character in word:
        if character in _CLOSING:
            awaited.append(_CLOSING[character])
        elif not awaited or awaited.pop() != character:
            return False
    return not awaited


def balanced_word(pairs: int, alphabet: str, style: str, rng: StableRandom) -> str:
    opening = [each for each in alphabet if each in _CLOSING]
    written: list[str] = []
    awaited: list[str] = []
    while pairs:
        if awaited and rng.below(100) >= STYLES[style]:
            written.append(awaited.pop())
        else:
            written.append(rng.choice(opening))
            awaited.append(_CLOSING[written[-1]])
            pairs -= 1
    return "".join([*written, *reversed(awaited)])
