"""Whether a suite can run in a process apart from the program's.

Some things cannot cross between two processes, such as a patch, a captured log or a look at a function's source. A
suite that uses one *needs* a shared process. Other things fail only for some right programs, and a suite that uses one
*may need* a shared process; a run on a reference would settle it. Each reason is worded for the user.
"""

import ast

from keyvet._languages.python.suites.binding import is_test_class
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.suites.sharing import Sharing
from keyvet._languages.python.syntax import called_name, dotted_name, last_part, names_in, walk

# Fixtures of pytest, each with what it would share with the program.
_SHARING_FIXTURES = {"caplog": "a log", "recwarn": "warnings", "mocker": "patches"}
# These replace the hooks that they listen on.
_LISTENERS = ("warns", "assertWarns", "assertWarnsRegex", "assertLogs", "catch_warnings", "deprecated_call")
# These need the program's real objects.
_REFLECTION = frozenset(
    {f"inspect.{name}" for name in ("getsource", "signature", "getfullargspec", "getmembers", "isfunction", "ismethod")}
    | {f"inspect.is{kind}" for kind in ("coroutinefunction", "generatorfunction", "abstract")}
    | {"asyncio.iscoroutinefunction", "typing.get_type_hints", "importlib.reload", "tracemalloc.start", "weakref.ref"}
)
# With these, a file that the program wrote could run in the suite's process.
_RUNS_FILES = frozenset({"pickle", "joblib", "shelve", "marshal", "runpy", "read_pickle", "allow_pickle"})
_HARMLESS_MONKEYPATCHES = ("setenv", "delenv", "chdir", "undo", "context")
_THREAD_WORDS = ("Thread", "ThreadPoolExecutor")
_WAITING_WORDS = ("sleep", "is_alive", "Event", "Barrier", "producer", "consumer")


def why_needs_shared_process(live: list[ast.AST], flow: Flow, sharing: Sharing) -> str:
    """Why the suite cannot run apart from the program, or nothing if it can."""
    for node in live:
        why = _why_cannot_cross(node, flow, sharing)
        if why:
            return f"{why} (line {getattr(node, 'lineno', 1)})"
    return ""


def why_may_need_shared_process(tree: ast.Module, program_names: set[str], sharing: Sharing) -> str:
    """Why some right programs could fail the suite in a process of their own, or nothing if none could."""
    words = set(sharing.words)
    if not words.isdisjoint(_THREAD_WORDS) and not words.isdisjoint(_WAITING_WORDS):
        return "its threads may wait for each other inside the program"
    if sharing.early_environment:
        return "it sets up the environment before it imports the program"
    nodes = walk(tree)
    coroutines = {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)} | {"AsyncMock"}
    for node in nodes:
        match node:
            case ast.ClassDef() | ast.AsyncFunctionDef() if program_names & names_in(*node.decorator_list):
                return f"the program decorates {node.name} (line {node.lineno})"
            case ast.ClassDef() if not is_test_class(node):
                values = (member.value for member in node.body if isinstance(member, ast.Assign | ast.AnnAssign))
                if any(called_name(value) in program_names for value in values):
                    return f"its class {node.name} may hold the program's descriptors (line {node.lineno})"
            case ast.Call(args=given) if called_name(node) in program_names and coroutines & names_in(*given):
                return f"it hands the program a coroutine (line {node.lineno})"
    return ""


def _why_cannot_cross(node: ast.AST, flow: Flow, sharing: Sharing) -> str:
    match node:
        case ast.arg(arg=name) if name in _SHARING_FIXTURES:
            return f"it shares {_SHARING_FIXTURES[name]} with the program"
        case ast.Call() if _is_patch(node):
            return "it patches what the program uses"
        case ast.Call(args=given) if called_name(node) in _REFLECTION and (not given or flow.is_derived(*given)):
            return f"it looks into the program with {called_name(node)}"
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=name) if name in _RUNS_FILES:
            return f"it uses {name} on what the program gives"
        case ast.Attribute(ctx=ast.Store()) if dotted_name(node) in ("sys.stdin", "sys.argv", "builtins.input"):
            return f"it replaces {dotted_name(node)} for the program"
        case ast.AsyncFor(iter=source) | ast.AsyncWith(items=[ast.withitem(context_expr=source), *_]):
            if flow.is_derived(source):
                return "it awaits one of the program's objects step by step"
        case ast.ClassDef(bases=bases):
            parents = set(map(dotted_name, bases)).intersection(sharing.class_names)
            if any(not name.endswith(("Error", "Exception")) for name in parents):
                return f"it subclasses the program's {min(parents)}"
    return ""


def _is_patch(call: ast.Call) -> bool:
    """Whether it replaces something in the suite's process. Output streams and the environment reach the program."""
    name = called_name(call)
    method = last_part(name)
    if method in _LISTENERS:
        return True
    is_monkeypatch = name.startswith("monkeypatch.") and method not in _HARMLESS_MONKEYPATCHES
    if not (is_monkeypatch or "patch" in name.split(".")):
        return False
    target = ast.unparse(ast.Tuple(call.args[:2]))
    is_harmless = "stdout" in target or "stderr" in target or ("os.environ" in target and method == "dict")
    return not is_harmless
