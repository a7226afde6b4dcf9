"""Take out of a task's row the programs that come with it: the solutions of a contest, or the replies of models."""

from collections import Counter
from dataclasses import dataclass, field

from keyvet._core.tasks import Label, Program
from keyvet._datasets.files.rows import json_kind
from keyvet._datasets.layouts.public import Layout
from keyvet._datasets.rows import fields
from keyvet._datasets.rows.view import RowView, fold_name
from keyvet._languages.python.parsing import parse

PYTHON_3 = "Python 3"
# CodeContests gives a language by its number, or in some exports by its name.
LANGUAGES = {
    **dict.fromkeys(("1", "python"), "Python 2"),
    **dict.fromkeys(("2", "cpp"), "C++"),
    **dict.fromkeys(("3", "python3"), PYTHON_3),
    **dict.fromkeys(("4", "java"), "Java"),
}


@dataclass
class OwnPrograms:
    """The programs in a task's own row.

    `replies` have yet to be made whole. `skipped` counts those that are not Python 3, by what they are.
    """

    whole: list[Program] = field(default_factory=list)
    replies: list[Program] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)


def own_programs(row: RowView, layout: Layout) -> OwnPrograms:
    """The row's programs, each with an id that says where in the row it is, such as `solutions[0]`."""
    own = OwnPrograms()
    for name, label in (("solutions", Label.CORRECT), ("incorrect_solutions", Label.WRONG)):
        if not layout.reads(row, name):
            continue
        if layout.gives_languages:
            _add_by_language(own, row, name, label)
        else:
            _add_those_that_parse(own, row, name, label)
    if layout.reads(row, "inferences"):
        _add_inferences(own, row)
    return own


def _add_by_language(own: OwnPrograms, row: RowView, name: str, label: Label) -> None:
    stored = fields.lists(row, name, "solution", "language")
    if stored["solution"] and stored.get("language") is None:
        raise row.wrong(name, "must have a list in 'language', not null")
    for at, source in enumerate(stored["solution"]):
        language = LANGUAGES.get(fold_name(str(stored["language"][at])), "unknown language")
        if language != PYTHON_3:
            own.skipped[language] += 1
        elif isinstance(source, str):
            own.whole.append(Program(f"{name}[{at}]", source, label=label))
        else:
            raise row.wrong(name, f"must hold text, but its solution {at + 1} is {json_kind(source)}")


def _add_those_that_parse(own: OwnPrograms, row: RowView, name: str, label: Label) -> None:
    # No language is given, and Python 2 that is labelled correct would count against every suite.
    for at, source in enumerate(fields.texts(row, name)):
        if parse(source):
            own.whole.append(Program(f"{name}[{at}]", source, label=label))
        else:
            own.skipped["not valid Python 3"] += 1


def _add_inferences(own: OwnPrograms, row: RowView) -> None:
    # They get no label: `pass_rate` was measured with the very tests that are in question.
    for at, inference in enumerate(fields.items(row, "inferences")):
        if not isinstance(inference, dict) or not isinstance(inference.get("completion"), str):
            raise row.wrong("inferences", f"must hold objects with text in 'completion'; item {at + 1} has none")
        model = inference.get("model_name")
        author = model if isinstance(model, str) else None
        own.replies.append(Program(f"inferences[{at}]", inference["completion"], author))
