"""Wording that screens, text files and pages share: users' text made safe to show, counts and intervals."""

import re

from keyvet._core.rates import Rate, percent


def plain_text(text: object) -> str:
    """One line, with nothing in it that a terminal would act on."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(text))


def plain_lines(text: str) -> str:
    """As `plain_text`, but the lines stay apart."""
    return "\n".join(plain_text(line.expandtabs()) for line in text.splitlines())


def without_commands(text: str) -> str:
    """Text with a backslash in anything that GitHub Actions would take for a command."""
    return re.sub(r"(?m)^(\s*)::", r"\1\\::", text).replace("##[", "##\\[")


def spaced(term: str) -> str:
    return term.replace("_", " ")


def count(number: int, noun: str) -> str:
    """A number and its noun, such as `1 task` or `1,200 tasks`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def interval(rate: Rate) -> str:
    """The ends of a measured rate's interval."""
    _, low, high = rate.with_interval()
    return f"{percent(low).rstrip('%')}\N{EN DASH}{percent(high)}"
