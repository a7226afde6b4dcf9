"""What a suite's text shows that it shares with the program.

Most suites were written to run in one process with the program, and may lean on that: they write a file for it to read,
seed `random`, set a global variable, or build nodes of a class that it uses too. keyvet runs the two apart, so that the
program cannot read the expected values, and has to carry each such thing across. To carry everything would be slow,
and would give the expected values away. So `find_sharing` looks through the suite for the words and forms that show
each need, and the suite's process carries only what the resulting `Sharing` asks for.

Only the suite, the prompt and the reference are read, so no graded program can affect this. `shared_process` finds what
cannot be carried at all.
"""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from msgspec import Struct

from keyvet._core.tasks import Task
from keyvet._languages.python.parsing import Definition, Function, parse
from keyvet._languages.python.prompt import PromptCode
from keyvet._languages.python.replies.assembly import prompt_code
from keyvet._languages.python.suites.binding import Binding
from keyvet._languages.python.syntax import (
    binds,
    bound_by,
    called_name,
    dotted_name,
    is_literal,
    last_part,
    names_in,
    walk,
)

_FILE_WORDS = frozenset(
    {"tmp_path", "tmp_path_factory", "tmpdir", "tempfile", "open", "pathlib", "shutil", "glob", "sqlite3", "zipfile"}
    | {"tarfile", "chdir", "getcwd", "makedirs", "mkdir", "listdir", "scandir", "exists", "isfile", "isdir", "getsize"}
    | {"unlink", "rmdir", "to_csv", "to_excel", "read_csv", "read_excel", "read_json", "loadtxt", "savetxt", "savefig"}
    | {"imread", "imwrite", "load_workbook", "stat", "lstat", "walk", "islink", "symlink", "access", "getmtime"}
    | {"filecmp", "linecache", "fileinput", "read_parquet", "genfromtxt", "fromfile", "tofile", "isolated_filesystem"}
)
_FILE_CALLS = frozenset({"os.remove", "os.rename", "np.load", "np.save", "numpy.load", "numpy.save", "ET.parse"})
_ENVIRONMENT_WORDS = frozenset({"environ", "getenv", "setenv", "delenv"})
_TYPE_WORDS = ("type", "issubclass", "__class__", "__mro__", "__bases__", "dataclasses")
_SEEDED_MODULES = {
    "seed": "random",
    "random.seed": "random",
    "np.random.seed": "numpy.random",
    "numpy.random.seed": "numpy.random",
}
_DRIVER_PREFIXES = ("test", "check")
# The functions that take the size of a difference, and the operators that may work the difference out.
_MEASURING_FUNCTION = re.compile("Almost|almost|approx|close|fabs|abs$|round|norm$")
_MEASURING_OPERATORS = {ast.Sub: "sub", ast.Div: "truediv", ast.Add: "add", ast.Mult: "mul"}
# The names of variables that are not for the program, even if the suite never reads them.
_EXPECTATION = re.compile("^_|exp|ans|want|res|sol|correct|out|ref|key|truth|gold|oracle|metadata", re.IGNORECASE)
_BUILTINS = frozenset(vars(builtins))


class Sharing(Struct, frozen=True):
    """What the suite's process needs to know to keep the program's in step with it.

    Its `ascii()` is part of the cache's keys, so the names and the order of its fields must not change.
    """

    # Whether it never imports the program, and so is meant to follow it in one file.
    is_one_namespace: bool = True
    uses_files: bool = False
    # Whether it asks if two objects are the same one.
    minds_identity: bool = False
    # Whether it uses the entry point as a class, and does not only call it.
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
    """What the top level of a prompt or a program defines, and what it needs from outside."""

    functions: frozenset[str]
    classes: frozenset[str]
    # The names that it uses and never binds, those that it declares global, and the settings that its functions read.
    outer_names: frozenset[str]
    submodules: frozenset[str]


@lru_cache(maxsize=64)
def definitions_in(source: str) -> _Definitions:
    tree = parse(source) or ast.Module([], [])
    imported = {alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in tree.body if isinstance(node, ast.ImportFrom) and node.module}
    return _Definitions(
        functions=frozenset(each.name for each in tree.body if isinstance(each, Function)),
        classes=frozenset(each.name for each in tree.body if isinstance(each, ast.ClassDef)),
        outer_names=frozenset(_outer_names(tree)),
        submodules=frozenset(path for path in imported if "." in path),
    )


def _outer_names(tree: ast.Module) -> set[str]:
    nodes = walk(tree)
    names = _declared_global(nodes)
    bound = {name for node in nodes for name in bound_by(node)}
    if "*" not in bound:
        names |= names_in(tree) - bound - _BUILTINS
    definitions = [each for each in tree.body if isinstance(each, Definition)]
    bound_inside = {name for each in definitions for node in walk(each) for name in bound_by(node)}
    settings = (_assigned_names(tree.body) & names_in(*definitions)) - bound_inside
    return names | settings


def _declared_global(nodes: Sequence[ast.AST]) -> set[str]:
    return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


def _assigned_names(nodes: Sequence[ast.AST]) -> set[str]:
    return {name for node in nodes if isinstance(node, ast.Assign | ast.AnnAssign) for name in binds(node)}


def _task_definitions(task: Task) -> list[_Definitions]:
    """The definitions of a task's prompt and of its reference."""
    reference = task.canonical.source if task.canonical else ""
    return [definitions_in(prompt_code(task.prompt)), definitions_in(reference)]


def globals_expected_of_suite(task: Task, live: Sequence[ast.AST]) -> set[str]:
    """The global names that a program may expect a suite to set. With no reference to show them, they are guessed."""
    names = {name for each in _task_definitions(task) for name in each.outer_names}
    if not task.canonical:
        names |= _set_and_never_read(live, task)
    return names


def find_sharing(
    tree: ast.Module, live: list[ast.AST], binding: Binding, prompt: PromptCode, program_names: set[str], task: Task
) -> Sharing:
    """What a suite shares. `program_names` are the names that it takes from the program without importing them."""
    words = set(_words(live))
    identifiers = _identifier_strings(live)
    running = [statement for statement in tree.body if statement not in binding.skipped]

    imported = {alias.name for node in binding.imports for alias in node.names}
    attributes = (node for node in live if isinstance(node, ast.Attribute))
    of_modules = {node.attr for node in attributes if dotted_name(node.value) in binding.module_aliases}
    class_names = _classes_among(program_names | imported | of_modules | {task.entry_point or ""}, task)
    entry_is_class = task.entry_point in class_names and (
        not words.isdisjoint(_TYPE_WORDS) or task.entry_point in _used_as_types(live)
    )
    data_classes = {each.name for each in running if isinstance(each, ast.ClassDef) and _only_holds_data(each)}
    variables = _variables_for_program(running, live, binding, task) | ((prompt.variables & words) - imported)
    submodules = {path for each in _task_definitions(task) for path in each.submodules}
    seeded_modules = {_SEEDED_MODULES[name] for name in map(called_name, live) if name in _SEEDED_MODULES}
    return Sharing(
        is_one_namespace=not binding.modules,
        uses_files=not words.isdisjoint(_FILE_WORDS) or not _FILE_CALLS.isdisjoint(map(called_name, live)),
        minds_identity=any(map(_asks_identity, live)),
        entry_is_class=entry_is_class,
        environment_names=None if words.isdisjoint(_ENVIRONMENT_WORDS) else identifiers,
        early_environment=_early_environment(tree, binding),
        seeded_modules=tuple(sorted(seeded_modules)),
        submodules=tuple(sorted(path for path in submodules if path.partition(".")[0] in words)),
        variables=tuple(sorted(variables)),
        node_classes=tuple(sorted((data_classes | prompt.classes) - imported - of_modules)),
        class_names=tuple(sorted(class_names)),
        private_names=tuple(sorted(word for word in (*words, *identifiers) if word.startswith("_"))),
        words=tuple(sorted(words)),
        measuring_operators=_measuring_operators(live),
    )


def _classes_among(names: set[str], task: Task) -> set[str]:
    """The program's names that are classes, as the task defines them or else by their capital letters."""
    definitions = _task_definitions(task)
    classes = {name for each in definitions for name in each.classes}
    functions = {name for each in definitions for name in each.functions}
    return {name for name in names if name in classes or (name[:1].isupper() and name not in functions)}


def _words(live: list[ast.AST]) -> Iterator[str]:
    """Every name, attribute, parameter, keyword and part of a module's path that the suite spells."""
    for node in live:
        match node:
            case ast.Name(id=word) | ast.Attribute(attr=word) | ast.arg(arg=word) | ast.keyword(arg=str(word)):
                yield word
            case ast.alias(name=path) | ast.ImportFrom(module=str(path)):
                yield from path.split(".")


def _identifier_strings(live: list[ast.AST]) -> tuple[str, ...]:
    """The suite's strings that could be names, in sorted order."""
    constants = (node.value for node in live if isinstance(node, ast.Constant))
    return tuple(sorted({text for text in constants if isinstance(text, str) and text.isidentifier()}))


def _early_environment(tree: ast.Module, binding: Binding) -> tuple[tuple[str, str], ...]:
    found = []
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Subscript(holder, ast.Constant(str(name)))], ast.Constant(str(value))):
                if dotted_name(holder) == "os.environ":
                    found.append((name, value))
            case ast.Import() | ast.ImportFrom() if not binding.names.isdisjoint(binds(statement)):
                return tuple(found)
    return ()


def _used_as_types(live: list[ast.AST]) -> set[str]:
    parents = {dotted_name(base) for node in live if isinstance(node, ast.ClassDef) for base in node.bases}
    return parents | {dotted_name(node.value) for node in live if isinstance(node, ast.Subscript)}


def _measuring_operators(live: list[ast.AST]) -> tuple[str, ...]:
    """The operators whose result the suite bounds, takes the size of, or compares with 0 or 1.

    Each is given as the three names of its special methods, such as `sub`, `rsub` and `isub`.
    """
    measured: list[ast.expr] = []
    for node in live:
        if isinstance(node, ast.Call) and _MEASURING_FUNCTION.search(last_part(called_name(node))):
            measured += node.args
        elif isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            is_bound = isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
            if is_bound or any(isinstance(side, ast.Constant) and side.value in (0, 1) for side in sides):
                measured += sides
    names = set(map(dotted_name, measured)) - {""}
    measured += (node.value for node in live if isinstance(node, ast.Assign) and dotted_name(node.targets[0]) in names)
    found = set()
    while measured:
        node = measured.pop()
        if isinstance(node, ast.BinOp):
            measured += (node.left, node.right)
            if type(node.op) in _MEASURING_OPERATORS:
                found.add(_MEASURING_OPERATORS[type(node.op)])
    return tuple(prefix + name for name in sorted(found) for prefix in ("", "r", "i"))


def _asks_identity(node: ast.AST) -> bool:
    match node:
        case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot()], comparators=[right]):
            return not (is_literal(left) or is_literal(right) or called_name(left) == "type")
        case ast.Call(args=[_, right, *_]) if last_part(called_name(node)) in ("assertIs", "assertIsNot"):
            return not is_literal(right)
    return called_name(node) == "id"


def _variables_for_program(running: list[ast.stmt], live: list[ast.AST], binding: Binding, task: Task) -> set[str]:
    """The suite's globals that the program is meant to use. Any other could be an expected value, and stays hidden."""
    if binding.modules:
        return set()
    bound = _declared_global(live)
    for statement in running:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            bound |= binds(statement)
    return bound & globals_expected_of_suite(task, live)


def _set_and_never_read(live: Sequence[ast.AST], task: Task) -> set[str]:
    """What the suite sets and never reads, which can only be for the program. A function must be named by the task."""
    filled = {node.value for node in live if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)}
    names = (node for node in live if isinstance(node, ast.Name) and node not in filled)
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    variables = {name for name in _assigned_names(live) - read if not _EXPECTATION.search(name)}
    helpers = {node.name for node in live if isinstance(node, Function) and not node.name.startswith(_DRIVER_PREFIXES)}
    return variables | {name for name in helpers - read if re.search(rf"(?<!\w){name}[(`]", task.prompt)}


def _only_holds_data(definition: ast.ClassDef) -> bool:
    """Whether a class is like a list's node: it works out no answers, and is no matcher that equals plain values."""
    methods = {each.name: each for each in definition.body if isinstance(each, Function)}
    if "__init__" in methods:
        constructor = methods["__init__"]
        takes_fields = len(constructor.args.args) > 1 or definition.name.endswith("Node")
        has_fields = takes_fields and not any(isinstance(node, ast.For) for node in walk(constructor))
    else:
        is_enum = any(last_part(dotted_name(base)).endswith("Enum") for base in definition.bases)
        has_fields = is_enum or any(isinstance(each, ast.AnnAssign) for each in definition.body)
    return has_fields and ("__eq__" not in methods or _compares_fields(methods["__eq__"]))


def _compares_fields(equals: Function) -> bool:
    """Whether an `__eq__` looks at the fields of the other object, and never at that object as a value."""
    if not equals.args.args:
        return False
    other = equals.args.args[-1].arg
    operands = []
    for node in walk(equals):
        if isinstance(node, ast.BinOp):
            operands += [node.left, node.right]
        elif isinstance(node, ast.Compare) and not isinstance(node.ops[0], ast.Is | ast.IsNot):
            operands += [node.left, *node.comparators]
    return other in names_in(*equals.body) and other not in map(dotted_name, operands)
