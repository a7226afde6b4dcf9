"""The constants in the logic of a program in C, C++ or Java."""

from keyvet._core.toolchains import Grammar
from keyvet._languages.c_family.logic import logic_of
from keyvet._languages.c_family.parsing import parse
from keyvet._languages.literals import scan_constants, value_of

_TEXTS = ("string_literal", "char_literal", "character_literal")
NUMBERS = ("number_literal", "decimal_integer_literal", "hex_integer_literal", "decimal_floating_point_literal")


def constants_in(source: str, grammar: Grammar) -> list[object]:
    values: list[object] = []
    for node in logic_of(parse(source, grammar)):
        if node.kind in (*NUMBERS, *_TEXTS):
            values.append(value_of(node.text))
        elif node.kind == "preproc_arg":  # the body of a macro, which is not parsed
            values += scan_constants(node.text)
    return [value for value in values if value is not None]
