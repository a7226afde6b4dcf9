"""The public layouts, one entry for each: how it is recognised, what it calls keyvet's fields, and how it judges.

docs/reference/layouts.md names the source of each judge's rules, and says where keyvet departs from them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from keyvet._core.pair_rules import FLOAT_NOISE, Comparison, LetterCase, Rules, StandsFor
from keyvet._datasets.rows.view import RowView


@dataclass(frozen=True, eq=False)
class Layout:
    """The way in which one data set lays out its rows, and all that sets it apart from the others."""

    name: str
    # A row is of this layout if it has a column from each of these groups.
    recognised_by: tuple[tuple[str, ...], ...] = ()
    # The layout's own names for keyvet's fields.
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Fields whose names are too common to trust elsewhere. Other layouts read them only if --field asks for it.
    extra_fields: tuple[str, ...] = ()
    # How the data set's own judge compares outputs.
    rules: Rules = field(default_factory=Rules)
    # What to keep in mind when the rows' own suites are used.
    caveat: str = ""

    # The rows have only keyvet's own fields, under keyvet's names.
    is_plain: bool = False
    # A row with no id is cited by its position.
    numbers_rows: bool = False
    # Each of the row's solutions comes with its language.
    gives_languages: bool = False
    # The field `assertion` shows how the judge passes arguments and compares results.
    gives_assertion: bool = False
    # The judge imports common modules for a program that it calls.
    preloads_imports: bool = False
    # Nothing but the tests may name the function under test.
    tests_name_entry_point: bool = False
    # The prompt is only the code that the judge puts before a program, and other fields hold the statement.
    prompt_is_preamble: bool = False
    # The time limits were copied from web pages, so one that makes no sense is ignored rather than refused.
    has_scraped_time_limits: bool = False

    def reads(self, row: RowView, extra_field: str) -> bool:
        return extra_field in self.extra_fields or extra_field in row.chosen


EVALPLUS = Layout(
    "EvalPlus",
    recognised_by=(("base_input", "plus_input"),),
    rules=Rules(returned=Comparison(absolute=1e-6, relative=1e-7, keeps_types=True)),
    gives_assertion=True,
)

MBPP = Layout(
    "MBPP",
    recognised_by=(("test_list",),),
    aliases={"prompt": ("text",), "canonical_solution": ("code",)},
    tests_name_entry_point=True,
)

CODE_CONTESTS = Layout(
    "CodeContests",
    recognised_by=(("public_tests", "private_tests", "generated_tests"),),
    aliases={"task_id": ("name",), "prompt": ("description",)},
    extra_fields=("solutions", "incorrect_solutions", "memory_limit_bytes"),
    rules=Rules(
        printed=Comparison(
            LetterCase.IGNORED_UNLESS_COPIED, absolute=1e-5, relative=FLOAT_NOISE, rounded_from=4, whole_as_decimal=True
        )
    ),
    gives_languages=True,
    has_scraped_time_limits=True,
)

KODCODE = Layout(
    "KodCode",
    recognised_by=(("question_id",), ("solution", "test_info"), ("test", "test_code")),
    aliases={"prompt": ("question",), "canonical_solution": ("solution",), "test": ("test_code",)},
    extra_fields=("test_info",),
    rules=Rules(printed=Comparison()),
    caveat="each KodCode solution was chosen because it passes its test, so that it passes proves little",
)

ACECODE = Layout(
    "AceCode",
    recognised_by=(("test_cases",), ("id", "question", "inferences")),
    aliases={"task_id": ("id",), "prompt": ("question",)},
    extra_fields=("test_cases", "inferences"),
    tests_name_entry_point=True,
)

# TACO has this layout too, without the ids.
APPS = Layout(
    "APPS",
    recognised_by=(("question", "problem_id"), ("input_output", "solutions", "starter_code")),
    aliases={"task_id": ("id",), "prompt": ("question",)},
    extra_fields=("solutions", "incorrect_solutions"),
    rules=Rules(
        printed=Comparison(absolute=1e-8, relative=1e-5, rounded_from=3, whole_as_decimal=True),
        returned=Comparison(relative=FLOAT_NOISE, rounded_from=5, wrapped=True),
        arguments=((StandsFor.INTEGER_KEYS,),),
        time_limit=4,
    ),
    numbers_rows=True,
    preloads_imports=True,
    tests_name_entry_point=True,
    has_scraped_time_limits=True,
)

LEETCODE = Layout(
    "LeetCodeDataset",
    recognised_by=(("prompt",), ("completion",), ("entry_point",), ("test",), ("query",)),
    aliases={"canonical_solution": ("completion",)},
    prompt_is_preamble=True,
)

HUMANEVAL = Layout(
    "HumanEval",
    recognised_by=(("prompt",), ("entry_point",), ("canonical_solution",), ("test",)),
    is_plain=True,
)

KEYVET = Layout("keyvet", is_plain=True)

# Not a layout of rows, and so not in `LAYOUTS`.
PACKAGE = Layout("Kattis package")

# A row has the first layout that fits it. keyvet's own fits every row.
LAYOUTS = (EVALPLUS, MBPP, CODE_CONTESTS, LEETCODE, KODCODE, ACECODE, APPS, HUMANEVAL, KEYVET)

# Suites and programs may name their task by any of these, whatever the layout.
ID_ALIASES = ("problem_id", "question_id")

# Every field that is read, and so can be the left side of --field.
FIELDS = (
    *("task_id", "prompt", "entry_point", "canonical_solution", "contract", "atol", "checker", "validator"),
    *("suite_id", "test", "input_output", "author", "program_id", "solution", "completion", "label", "group_id"),
    *("base_input", "plus_input", "test_list", "test_setup_code", "test_imports", "test_cases", "test_info"),
    *("public_tests", "private_tests", "generated_tests", "starter_code"),
    *("solutions", "incorrect_solutions", "inferences", "date", "compare", "time_limit", "assertion"),
    *("input_file", "output_file", "language", "checker_language", "validator_language"),
    *("memory_limit_mb", "memory_limit_bytes", "test_files"),
)


def known_columns() -> set[str]:
    """The names by which a table's header is told from a title above it. "Date" may well be a word of the title."""
    columns = {*FIELDS, *ID_ALIASES}
    for layout in LAYOUTS:
        columns.update(*layout.aliases.values())
    return columns - {"date"}


def recognise(row: RowView, more_ids: tuple[str, ...] = ()) -> Layout:
    """Find the row's layout, and give the row that layout's aliases. `more_ids` are further aliases of `task_id`."""
    renamed = tuple(row.renamed.items())
    layout = _layout_of(row) if row.aliases else _layout_by_columns(tuple(row.row), renamed)
    ids = layout.aliases.get("task_id", ())
    if not layout.is_plain:
        # A table of several data sets has the columns of all, and null in those that a row lacks.
        filled_columns = tuple(column for column, value in row.row.items() if value is not None)
        filled = _layout_by_columns(filled_columns, renamed)
        if filled.aliases and filled is not layout:
            layout = filled
            ids = (*filled.aliases.get("task_id", ()), *ids)
    row.aliases = {**layout.aliases, "task_id": (*ID_ALIASES, *ids, *more_ids)}
    return layout


def _layout_of(row: RowView) -> Layout:
    def fits(layout: Layout) -> bool:
        return all(any(map(row.column, group)) for group in layout.recognised_by)

    return next(filter(fits, LAYOUTS))


@lru_cache(maxsize=256)
def _layout_by_columns(columns: tuple[str, ...], renamed: tuple[tuple[str, str], ...]) -> Layout:
    """The layout of a row with these columns. It is cached, since most rows of a file have the same ones."""
    return _layout_of(RowView(dict.fromkeys(columns), dict(renamed)))
