"""What a suite's text shows that it shares with the program, and whether that can work across two processes.

Only the suite, the prompt and the reference are read, so no graded program can affect this.
"""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec import Struct

from keyvet._core.tasks import Task
from keyvet._languages.python.parsing import Definition, Function, parse
from keyvet._languages.python.prompt import Prompt
from keyvet._languages.python.replies.assembly import prompt_code
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.suites.flow import Flow
from keyvet._languages.python.syntax import binds, bound_by, called, dotted, is_literal, last_part, names_in, walk

_FIXTURES = {"caplog": "a log", "recwarn": "warnings", "mocker": "patches"}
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
_FILE_WORDS = frozenset(
    {"tmp_path", "tmp_path_factory", "tmpdir", "tempfile", "open", "pathlib", "shutil", "glob", "sqlite3", "zipfile"}
    | {"tarfile", "chdir", "getcwd", "makedirs", "mkdir", "listdir", "scandir", "exists", "isfile", "isdir", "getsize"}
    | {"unlink", "rmdir", "to_csv", "to_excel", "read_csv", "read_excel", "read_json", "loadtxt", "savetxt", "savefig"}
    | {"imread", "imwrite", "load_workbook", "stat", "lstat", "walk", "islink", "symlink", "access", "getmtime"}
    | {"filecmp", "linecache", "fileinput", "read_parquet", "genfromtxt", "fromfile", "tofile", "isolated_filesystem"}
)
_ENVIRONMENT_WORDS = frozenset({"environ", "getenv", "setenv", "delenv"})
_HARMLESS_PATCHES = ("setenv", "delenv", "chdir", "undo", "context")
_FILE_CALLS = frozenset({"os.remove", "os.rename", "np.load", "np.save", "numpy.load", "numpy.save", "ET.parse"})
_CLOSENESS = re.compile("Almost|almost|approx|close|fabs|abs$|round|norm$")
_THREADS = ("Thread", "ThreadPoolExecutor")
_WAITS = ("sleep", "is_alive", "Event", "Barrier", "producer", "consumer")
_DRIVERS = ("test", "check")
_MEASURES = {ast.Sub: "sub", ast.Div: "truediv", ast.Add: "add", ast.Mult: "mul"}
# The names of variables that are not for the program, even if the suite never reads them.
_EXPECTATION = re.compile("^_|exp|ans|want|res|sol|correct|out|ref|key|truth|gold|oracle|metadata", re.IGNORECASE)
_BUILTINS = frozenset(vars(builtins))


class Sharing(Struct, frozen=True):
    """What the suite's process needs to know to keep the program's in step with it."""

    # Whether it never imports the program, and so is meant to follow it in one file.
    is_one_namespace: bool = True
    uses_files: bool = False
    minds_identity: bool = False
    entry_is_class: bool = False
    # The texts that may name a variable of the environment; None if it uses none.
    environment_names: tuple[str, ...] | None = None
    # The names and values that it puts there before it imports the program.
    early_environment: tuple[tuple[str, str], ...] = ()
    # The modules whose global generator it seeds.
    seeded_modules: tuple[str, ...] = ()
    # The parts of its own libraries that the task imports, which it may count on as loaded.
    submodules: tuple[str, ...] = ()
    # Its global variables that the task means the program to use.
    variables: tuple[str, ...] = ()
    # Its own and the prompt's classes that only hold data, of which the program may make objects too.
    node_classes: tuple[str, ...] = ()
    # The program's classes that it names.
    class_names: tuple[str, ...] = ()
    # The attributes that it spells with a leading underscore, and all the names that it uses.
    private_names: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    # The operators with which it may measure how far a result is from the expected number.
    measuring_operators: tuple[str, ...] = ()


class _Definitions(Struct, frozen=True):
    functions: frozenset[str]
    classes: frozenset[str]
    # The names that it uses and never binds, those that it declares global, and the settings that its functions read.
    outer_names: frozenset[str]
    submodules: frozenset[str]


@lru_cache(maxsize=64)
def definitions_in(source: str) -> _Definitions:
    tree = parse(source) or ast.Module([], [])
    nodes = walk(tree)
    bound = {name for node in nodes for name in bound_by(node)}
    unbound = set() if "*" in bound else names_in(tree) - bound - _BUILTINS
    inner = [node for each in tree.body if isinstance(each, Definition) for node in walk(each)]
    settings = {name for each in tree.body if isinstance(each, ast.Assign | ast.AnnAssign) for name in binds(each)}
    settings &= {node.id for node in inner if isinstance(node, ast.Name)}
    settings -= {name for node in inner for name in bound_by(node)}
    imported = {alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in tree.body if isinstance(node, ast.ImportFrom) and node.module}
    return _Definitions(
        frozenset(each.name for each in tree.body if isinstance(each, Function)),
        frozenset(each.name for each in tree.body if isinstance(each, ast.ClassDef)),
        frozenset(unbound | settings | {name for n in nodes if isinstance(n, ast.Global) for name in n.names}),
        frozenset(path for path in imported if "." in path),
    )


def _given_by(task: Task) -> list[_Definitions]:
    return [definitions_in(prompt_code(task.prompt)), definitions_in(task.canonical.source if task.canonical else "")]


def outer_names(task: Task, live: Sequence[ast.AST] = ()) -> set[str]:
    """The global names that a program may expect the suite to set, whose nodes are `live`."""
    names = {name for each in _given_by(task) for name in each.outer_names}
    return names if task.canonical else names | _left_unread(live, task)


def find_sharing(
    tree: ast.Module, live: list[ast.AST], binding: Binding, prompt: Prompt, program_names: set[str], task: Task
) -> Sharing:
    """`program_names` are those that the suite takes from the program without importing them."""
    words = set(_words(live))
    given = _given_by(task)
    imported = {alias.name for node in binding.imports for alias in node.names}
    of_modules = {n.attr for n in live if isinstance(n, ast.Attribute) and dotted(n.value) in binding.module_aliases}
    classes = {name for each in given for name in each.classes}
    functions = {name for each in given for name in each.functions}
    taken = program_names | imported | of_modules | {task.entry_point or ""}
    class_names = {name for name in taken if name in classes or (name[:1].isupper() and name not in functions)}
    running = [statement for statement in tree.body if statement not in binding.skipped]
    nodes = {each.name for each in running if isinstance(each, ast.ClassDef) and _only_holds_data(each)}
    asks_types = not words.isdisjoint(("type", "issubclass", "__class__", "__mro__", "__bases__", "dataclasses"))
    return Sharing(
        is_one_namespace=not binding.modules,
        uses_files=not words.isdisjoint(_FILE_WORDS) or not _FILE_CALLS.isdisjoint(map(called, live)),
        minds_identity=any(map(_asks_identity, live)),
        entry_is_class=task.entry_point in class_names and (asks_types or task.entry_point in _used_as_types(live)),
        environment_names=None if words.isdisjoint(_ENVIRONMENT_WORDS) else _texts(live),
        early_environment=_early_environment(tree, binding),
        seeded_modules=_seeded_modules(live),
        submodules=tuple(sorted({path for each in given for path in each.submodules if path.split(".")[0] in words})),
        variables=tuple(sorted(_variables(running, live, binding, task) | (prompt.variables & words) - imported)),
        node_classes=tuple(sorted((nodes | prompt.classes) - imported - of_modules)),
        class_names=tuple(sorted(class_names)),
        private_names=tuple(sorted(word for word in (*words, *_texts(live)) if word.startswith("_"))),
        words=tuple(sorted(words)),
        measuring_operators=_measuring_operators(live),
    )


def _words(live: list[ast.AST]) -> Iterator[str]:
    for node in live:
        match node:
            case ast.Name(id=word) | ast.Attribute(attr=word) | ast.arg(arg=word) | ast.keyword(arg=str(word)):
                yield word
            case ast.alias(name=path) | ast.ImportFrom(module=str(path)):
                yield from path.split(".")


def _texts(live: list[ast.AST]) -> tuple[str, ...]:
    constants = (node.value for node in live if isinstance(node, ast.Constant))
    return tuple(sorted({text for text in constants if isinstance(text, str) and text.isidentifier()}))


def _early_environment(tree: ast.Module, binding: Binding) -> tuple[tuple[str, str], ...]:
    found = []
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Subscript(holder, ast.Constant(str(name)))], ast.Constant(str(value))):
                found += [(name, value)] if dotted(holder) == "os.environ" else []
            case ast.Import() | ast.ImportFrom() if not binding.names.isdisjoint(binds(statement)):
                return tuple(found)
    return ()


def _used_as_types(live: list[ast.AST]) -> set[str]:
    parents = {dotted(base) for node in live if isinstance(node, ast.ClassDef) for base in node.bases}
    return parents | {dotted(node.value) for node in live if isinstance(node, ast.Subscript)}


def _measuring_operators(live: list[ast.AST]) -> tuple[str, ...]:
    """Those whose result it bounds, takes the size of, or compares with 0 or 1."""
    found, measured = set(), list[ast.expr]()
    for node in live:
        if isinstance(node, ast.Call) and _CLOSENESS.search(last_part(called(node))):
            measured += node.args
        elif isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            is_bound = isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
            if is_bound or any(isinstance(side, ast.Constant) and side.value in (0, 1) for side in sides):
                measured += sides
    names = set(map(dotted, measured)) - {""}
    measured += (node.value for node in live if isinstance(node, ast.Assign) and dotted(node.targets[0]) in names)
    while measured:
        if isinstance(node := measured.pop(), ast.BinOp):
            found.add(_MEASURES.get(type(node.op), ""))
            measured += (node.left, node.right)
    return tuple(prefix + name for name in sorted(found) if name for prefix in ("", "r", "i"))


def _asks_identity(node: ast.AST) -> bool:
    match node:
        case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot()], comparators=[right]):
            return not (is_literal(left) or is_literal(right) or called(left) == "type")
        case ast.Call(args=[_, right, *_]) if last_part(called(node)) in ("assertIs", "assertIsNot"):
            return not is_literal(right)
    return called(node) == "id"


def _seeded_modules(live: list[ast.AST]) -> tuple[str, ...]:
    seeds = {name for name in map(called, live) if last_part(name) == "seed"}
    modules = {"random.seed": "random", "seed": "random", "np.random.seed": "numpy.random"}
    modules["numpy.random.seed"] = "numpy.random"
    return tuple(sorted({modules[name] for name in seeds & modules.keys()}))


def _variables(running: list[ast.stmt], live: list[ast.AST], binding: Binding, task: Task) -> set[str]:
    """Any other variable could hold an expected value, and stays hidden."""
    if binding.modules:
        return set()
    bound = {name for each in running if not isinstance(each, ast.Import | ast.ImportFrom) for name in binds(each)}
    bound |= {name for node in live if isinstance(node, ast.Global) for name in node.names}
    return bound & outer_names(task, live)


def _left_unread(live: Sequence[ast.AST], task: Task) -> set[str]:
    """What the suite sets and never reads can only be for the program. A function must be one that the task names."""
    filled = {node.value for node in live if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)}
    read = {n.id for n in live if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load) and n not in filled}
    assigned = {name for node in live if isinstance(node, ast.Assign | ast.AnnAssign) for name in binds(node)}
    functions = {node.name for node in live if isinstance(node, Function) and not node.name.startswith(_DRIVERS)}
    given = {name for name in assigned if not _EXPECTATION.search(name)}
    given |= {name for name in functions - read if re.search(rf"(?<!\w){name}[(`]", task.prompt)}
    return given - read


def _only_holds_data(definition: ast.ClassDef) -> bool:
    """Not so for a class that could equal a plain value, such as a matcher, nor for one that works out answers."""
    methods = {each.name: each for each in definition.body if isinstance(each, Function)}
    if "__init__" in methods:
        constructor = methods["__init__"]
        takes_fields = len(constructor.args.args) > 1 or definition.name.endswith("Node")
        has_fields = takes_fields and not any(isinstance(n, ast.For) for n in walk(constructor))
    else:
        is_enum = any(last_part(dotted(base)).endswith("Enum") for base in definition.bases)
        has_fields = is_enum or any(isinstance(each, ast.AnnAssign) for each in definition.body)
    return has_fields and ("__eq__" not in methods or _compares_fields(methods["__eq__"]))


def _compares_fields(equals: Function) -> bool:
    other = equals.args.args[-1].arg if equals.args.args else ""
    nodes = walk(equals)
    sides = [side for n in nodes if isinstance(n, ast.BinOp) for side in (n.left, n.right)]
    for node in nodes:
        if isinstance(node, ast.Compare) and not isinstance(node.ops[0], ast.Is | ast.IsNot):
            sides += [node.left, *node.comparators]
    return other in names_in(*equals.body) and other not in map(dotted, sides)


def needs_shared_process(live: list[ast.AST], flow: Flow, sharing: Sharing) -> str:
    """Why the suite cannot run apart from the program, or nothing if it can."""
    for node in live:
        if why := _reason(node, flow, sharing):
            return f"{why} (line {getattr(node, 'lineno', 1)})"
    return ""


def may_need_shared_process(tree: ast.Module, names: set[str], sharing: Sharing) -> str:
    """What some right programs could not do apart. `names` are the program's. A reference would settle it."""
    nodes, words = walk(tree), set(sharing.words)
    if not words.isdisjoint(_THREADS) and not words.isdisjoint(_WAITS):
        return "its threads may wait for each other inside the program"
    if sharing.early_environment:
        return "it sets up the environment before it imports the program"
    coroutines = {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)} | {"AsyncMock"}
    for node in nodes:
        match node:
            case ast.ClassDef() | ast.AsyncFunctionDef() if names & names_in(*node.decorator_list):
                return f"the program decorates {node.name} (line {node.lineno})"
            case ast.ClassDef(body=body) if not any(name.startswith("test") for s in body for name in binds(s)):
                if any(isinstance(s, ast.Assign | ast.AnnAssign) and called(s.value) in names for s in body):
                    return f"its class {node.name} may hold the program's descriptors (line {node.lineno})"
            case ast.Call(args=given) if called(node) in names and coroutines & names_in(*given):
                return f"it hands the program a coroutine (line {node.lineno})"
    return ""


def _reason(node: ast.AST, flow: Flow, sharing: Sharing) -> str:
    match node:
        case ast.arg(arg=name) if name in _FIXTURES:
            return f"it shares {_FIXTURES[name]} with the program"
        case ast.Call() if _is_patch(node):
            return "it patches what the program uses"
        case ast.Call(args=[*given]) if called(node) in _REFLECTION and (not given or flow.gives(*given)):
            return f"it looks into the program with {called(node)}"
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=name) if name in _RUNS_FILES:
            return f"it uses {name} on what the program gives"
        case ast.Attribute(ctx=ast.Store()) if dotted(node) in ("sys.stdin", "sys.argv", "builtins.input"):
            return f"it replaces {dotted(node)} for the program"
        case ast.AsyncFor(iter=source) | ast.AsyncWith(items=[ast.withitem(context_expr=source), *_]):
            return "it awaits one of the program's objects step by step" * flow.gives(source)
        case ast.ClassDef(bases=bases) if parents := set(map(dotted, bases)).intersection(sharing.class_names):
            is_error = all(name.endswith(("Error", "Exception")) for name in parents)
            return f"it subclasses the program's {min(parents)}" * (not is_error)
    return ""


def _is_patch(call: ast.Call) -> bool:
    name = dotted(call.func)
    patches = "patch" in name.split(".") or (
        name.startswith("monkeypatch.") and last_part(name) not in _HARMLESS_PATCHES
    )
    target = ast.unparse(ast.Tuple(call.args[:2])) if patches else ""
    is_harmless = "stdout" in target or "stderr" in target or ("os.environ" in target and last_part(name) == "dict")
    return last_part(name) in _LISTENERS or (patches and not is_harmless)
