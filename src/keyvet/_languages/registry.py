"""The languages that keyvet knows. A new one is listed here."""

from keyvet._languages.protocols import Language
from keyvet._languages.python.language import PYTHON

LANGUAGES: dict[str, Language] = {language.name: language for language in (PYTHON,)}
# The language of a program that nothing says otherwise of.
DEFAULT_LANGUAGE = LANGUAGES["python"]
