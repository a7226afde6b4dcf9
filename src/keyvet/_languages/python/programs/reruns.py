"""The conditions under which a trusted Python program is run again, to see whether its results hold.

A result that changes between runs must not become an expected value. Every case gets the standard reruns, which vary
the hash seed and the random seed. If the text of the program or the suite hints at another cause, such as the date or
the order of a set, a targeted rerun changes that one thing.
"""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from keyvet._core.diagnoses import Instability
from keyvet._core.plans import Plan
from keyvet._core.run_options import FIRST, SECOND, Variant
from keyvet._languages.protocols import TargetedRerun
from keyvet._languages.python.parsing import parse
from keyvet._languages.python.programs.static_analysis import analysis_of
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.syntax import bound_by, called_name, walk, with_preamble

OTHER_SEEDS = tuple(Variant(seed, 1) for seed in range(2, 6))
RERUNS = tuple(Variant(0, rerun) for rerun in range(2, 6))
# With these, a coin shows the same side in every run once in a hundred million times.
MORE_RERUNS = tuple(Variant(0, rerun) for rerun in range(6, 31))

DAY = 86_400
# Each step of 396 days gives another year, month and weekday. The later ones also go round the hours of the day.
COMING_YEARS = tuple(Variant(0, 0, step * 396 * DAY + max(step - 6, 0) * 12_343) for step in range(1, 13))
# About 200 years. A test may well take such a date for "never", but no new value is written that it would change.
FAR_FUTURE = Variant(0, 0, 73_211 * DAY + 40_271)

_MAY_VARY = re.compile(r"\b(set|frozenset|hash|random|time)\b|\{\*|\{[^:{}]+\bfor\b")
_RANDOM = re.compile(r"\b(random|secrets|urandom|uuid4)\b")
_CLOCK = re.compile(
    r"\.(today|now|utcnow)\b|\btime(\.time\b|\(\)| as\b)|\b(to_datetime|Timestamp)\b"
    r"|\b(localtime|gmtime|strftime|ctime|asctime|time_ns|clock_gettime\w*|formatdate|dateutil)\b"
)
# A program that names one of these modules may reach the clock in a way that its text does not show.
_CLOCK_MODULE = re.compile(r"\b(import|from)\b[^\n]*\b(time|datetime|calendar|uuid|pandas|logging|email)\b")
# The times of files come from the kernel.
_FILE_TIMES = re.compile(r"\b(st_|get)[acm]time(_ns)?\b|\buuid1\b")
# numpy and SQLite read the clock in compiled code, where it cannot be set ahead.
_COMPILED_CLOCK = re.compile(
    r"""\b(datetime64|date|time|datetime|julianday|unixepoch|strftime)\([^()\n]*['"](now|today)\\?['"]"""
    r"|\bCURRENT_(DATE|TIME)",
    re.IGNORECASE,
)
_LOCAL_TIME = re.compile(r"\b(localtime|mktime|ctime|fromtimestamp|timestamp|astimezone)\(")
# Eleven and a half hours behind UTC, so that both the day and the minute change.
_OTHER_ZONE = "__import__('os').putenv('TZ', 'XXX11:30'); __import__('time').tzset()"


def standard_reruns(source: str, plan: Plan) -> tuple[Variant, ...]:
    """The reruns that every case gets."""
    analysis = analysis_of(source)
    if plan.is_for_scripts:  # every run of a script is a process, so only its words can tell
        if _MAY_VARY.search(source):
            return (SECOND, *OTHER_SEEDS)
        return (SECOND,)
    if analysis.uses_sets or (isinstance(plan, PythonPlan) and plan.table is None and plan.analysis.uses_sets):
        return (SECOND, *OTHER_SEEDS)
    is_deterministic = analysis.contained and "random" not in plan.text
    if is_deterministic:
        return (SECOND,)
    return (SECOND, *RERUNS)


def targeted_reruns(source: str, plan: Plan) -> Iterator[TargetedRerun]:
    """The further reruns that the text of the program or the suite gives a reason for."""
    if analysis_of(source).uses_sets:
        reversed_source = _with_sets_reversed(source)
        if reversed_source:
            yield TargetedRerun(reversed_source, FIRST, Instability.SET_ORDER)
    if analysis_of(source).contained and plan.table is not None and not plan.is_for_scripts:
        return  # neither can reach a clock or draw a number
    yield from _on_other_dates(source, plan)
    if _LOCAL_TIME.search(source):
        moved_source = _in_other_zone(source)
        if moved_source:
            yield TargetedRerun(moved_source, FIRST, Instability.ZONE, for_new_values=True)
    if _RANDOM.search(source):
        for variant in MORE_RERUNS:
            yield TargetedRerun(source, variant, Instability.CHANCE, for_new_values=True)


def _on_other_dates(source: str, plan: Plan) -> Iterator[TargetedRerun]:
    suite = ""
    if isinstance(plan, PythonPlan):
        suite = "\n".join((plan.text, *plan.prompt.statements))
    reads_clock = bool(_CLOCK.search(source) or _CLOCK.search(suite))
    if reads_clock or _CLOCK_MODULE.search(source):
        for variant in COMING_YEARS:
            yield TargetedRerun(source, variant, Instability.DATE, for_new_values=not reads_clock)
        yield TargetedRerun(source, FAR_FUTURE, Instability.DATE, for_new_values=True)


def _in_other_zone(source: str) -> str | None:
    tree = parse(source)
    if tree is None:
        return None
    return with_preamble(tree, _OTHER_ZONE)


def reads_compiled_clock(source: str) -> bool:
    """Whether a program reads the time in a way that a rerun cannot set ahead."""
    if _FILE_TIMES.search(source):
        return True
    return bool(re.search(r"\b(numpy|sqlite3)\b", source) and _COMPILED_CLOCK.search(source))


# A set of numbers has the same order under every seed, so it is left as it is.
_REVERSING_HELPER = """
def keyvet_backwards(items):
    if isinstance(items, (set, frozenset)) and [item for item in items if isinstance(item, str)]:
        return [*items][::-1]
    return items
"""
_HELPER_BUILTINS = {"isinstance", "set", "frozenset", "str"}
_ITERATING_FUNCTIONS = ("list", "tuple", "iter", "enumerate", "zip", "map", "filter", "sorted", "join", "extend")


@lru_cache(maxsize=64)
def _with_sets_reversed(source: str) -> str | None:
    """A copy of a program that goes through its sets backwards.

    Two strings in a set have the same order under half of all hash seeds, so other seeds alone can miss a dependence on
    it. There is no copy if the program makes no set, or has its own use for a built-in name that the copy needs.
    """
    tree = parse(source)
    if tree is None:
        return None
    nodes = walk(tree)
    if not any(isinstance(node, ast.Set | ast.SetComp) or called_name(node) in ("set", "frozenset") for node in nodes):
        return None
    own_names = {name for node in nodes for name in bound_by(node)}
    if not own_names.isdisjoint(_HELPER_BUILTINS):
        return None
    for node in nodes:
        if isinstance(node, ast.For | ast.comprehension):
            node.iter = _backwards(node.iter)
        elif isinstance(node, ast.Starred) and isinstance(node.ctx, ast.Load):
            node.value = _backwards(node.value)
        elif isinstance(node, ast.Call) and _name_of(node) not in own_names and _iterates(node):
            node.args = [given if isinstance(given, ast.Starred) else _backwards(given) for given in node.args]
    return with_preamble(tree, _REVERSING_HELPER)


def _iterates(call: ast.Call) -> bool:
    return _name_of(call) in _ITERATING_FUNCTIONS or (_name_of(call) in ("min", "max") and len(call.args) == 1)


def _name_of(call: ast.Call) -> str:
    """The name of the function or the method that is called."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return called_name(call)


def _backwards(items: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("keyvet_backwards", ast.Load()), [items], [])
