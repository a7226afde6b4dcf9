"""The public layouts: how each is recognised, and what it calls keyvet's fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from keyvet._core.rules import FLOAT_NOISE, Comparison, LetterCase, Rules, StandsFor
from keyvet._datasets.layouts.view import View

# Suites and programs may name their task by any of these, whatever the layout.
ID_ALIASES = ("problem_id", "question_id")


@dataclass(frozen=True, eq=False)
class Layout:
    """A row is of this layout if it has a field from each group of `marks`."""

    name: str
    marks: tuple[tuple[str, ...], ...] = ()
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # What to keep in mind when the rows' own suites are used.
    caveat: str = ""
    rules: Rules = field(default_factory=Rules)


# The rules of each data set's own judge. docs/layouts.md names the sources, and says where keyvet departs from them.
_EVALPLUS_RULES = Rules(returned=Comparison(absolute=1e-6, relative=1e-7, keeps_types=True))
_CODE_CONTESTS_RULES = Rules(
    Comparison(
        LetterCase.IGNORED_UNLESS_COPIED, absolute=1e-5, relative=FLOAT_NOISE, rounded_from=4, whole_as_decimal=True
    )
)
_KODCODE_RULES = Rules(Comparison())
_APPS_RULES = Rules(
    Comparison(absolute=1e-8, relative=1e-5, rounded_from=3, whole_as_decimal=True),
    Comparison(relative=FLOAT_NOISE, rounded_from=5, wrapped=True),
    arguments=((StandsFor.INTEGER_KEYS,),),
    time_limit=4,
)

EVALPLUS = Layout("EvalPlus", (("base_input", "plus_input"),), rules=_EVALPLUS_RULES)
MBPP = Layout("MBPP", (("test_list",),), {"prompt": ("text",), "canonical_solution": ("code",)})
CODE_CONTESTS = Layout(
    "CodeContests",
    (("public_tests", "private_tests", "generated_tests"),),
    {"task_id": ("name",), "prompt": ("description",)},
    rules=_CODE_CONTESTS_RULES,
)
KODCODE = Layout(
    "KodCode",
    (("question_id",), ("solution", "test_info"), ("test", "test_code")),
    {"prompt": ("question",), "canonical_solution": ("solution",), "test": ("test_code",)},
    "each KodCode solution was chosen because it passes its test, so that it passes proves little",
    _KODCODE_RULES,
)
ACECODE = Layout(
    "AceCode", (("test_cases",), ("id", "question", "inferences")), {"task_id": ("id",), "prompt": ("question",)}
)
APPS = Layout(
    "APPS",
    (("question", "problem_id"), ("input_output", "solutions", "starter_code")),
    {"task_id": ("id",), "prompt": ("question",)},
    rules=_APPS_RULES,
)
HUMANEVAL = Layout("HumanEval", (("prompt",), ("entry_point",), ("canonical_solution",), ("test",)))
OWN = Layout("keyvet")
LAYOUTS = (EVALPLUS, MBPP, CODE_CONTESTS, KODCODE, ACECODE, APPS, HUMANEVAL, OWN)

# Every field that is read, and so can be the left side of --field.
FIELDS = (
    *("task_id", "prompt", "entry_point", "canonical_solution", "contract", "atol", "checker", "validator"),
    *("suite_id", "test", "input_output", "author", "program_id", "solution", "completion", "label", "group_id"),
    *("base_input", "plus_input", "test_list", "test_setup_code", "test_imports", "test_cases", "test_info"),
    *("public_tests", "private_tests", "generated_tests", "starter_code"),
    *("solutions", "incorrect_solutions", "inferences", "date", "compare", "time_limit", "assertion"),
    *("input_file", "output_file"),
)
KNOWN_COLUMNS = frozenset(
    {*FIELDS, *ID_ALIASES, *(name for layout in LAYOUTS for names in layout.aliases.values() for name in names)}
) - {"date"}  # which may well be a word of the title above a table


def recognise(row: View, more_ids: tuple[str, ...] = ()) -> Layout:
    """Find the row's layout, and let the row answer to keyvet's names."""
    layout = _layout_of(row) if row.aliases else _layout_by_columns(tuple(row.row), tuple(row.wanted.items()))
    ids = layout.aliases.get("task_id", ())
    if layout.aliases or layout is EVALPLUS:
        # A table of several data sets has the columns of all, and null in those that a row lacks.
        filled = _layout_by_columns(tuple(k for k, v in row.row.items() if v is not None), tuple(row.wanted.items()))
        if filled.aliases and filled is not layout:
            layout, ids = filled, (*filled.aliases.get("task_id", ()), *ids)
    row.aliases = {**layout.aliases, "task_id": (*ID_ALIASES, *ids, *more_ids)}
    return layout


def _layout_of(row: View) -> Layout:
    return next(each for each in LAYOUTS if all(any(map(row.column, group)) for group in each.marks))


@lru_cache(maxsize=256)
def _layout_by_columns(columns: tuple[str, ...], wanted: tuple[tuple[str, str], ...]) -> Layout:
    """Values play no part, and most rows of a file have the same columns."""
    return _layout_of(View(dict.fromkeys(columns), dict(wanted)))
