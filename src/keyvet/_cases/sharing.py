"""Why a suite cannot work across two processes, where its text shows that. No program can affect this."""

import ast

from keyvet._cases.flow import Flow
from keyvet._cases.prompt import Prompt
from keyvet._cases.syntax import binds, called, dotted, header, last_part, walk
from keyvet._read.python import Definition

_FIXTURES = {"tmp_path": "files", "tmpdir": "files", "caplog": "a log", "recwarn": "warnings"}
# These replace the hooks that they listen on.
_LISTENERS = ("warns", "assertWarns", "assertLogs", "catch_warnings")
_NAMED_TUPLE_API = ("_asdict", "_fields", "_replace", "_make")


def needs_shared_process(live: list[ast.AST], flow: Flow, prompt: Prompt) -> str:
    stored = {node.attr for node in live if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
    own = stored | {node.name for node in live if isinstance(node, Definition)} | set(_NAMED_TUPLE_API)
    given = {_spelling(part) for node in live if flow.is_program_call(node) for part in walk(node)} - {None}
    for node in live:
        if why := _reason(node, flow, prompt, own, given):
            return f"{why} (line {getattr(node, 'lineno', 1)})"
    return ""


def _reason(node: ast.AST, flow: Flow, prompt: Prompt, own: set[str], given: set[object]) -> str:
    match node:
        case ast.arg(arg=name) if name in _FIXTURES:
            return f"it shares {_FIXTURES[name]} with the program"
        case ast.Name(id=name) if name in prompt.classes and name not in flow.variables:
            return f"it shares objects of the class {name} with the program"
        case ast.Call() if _is_patch(node):
            return "it patches what the program uses"
        case ast.Call(func=ast.Name(id="open"), args=[path, *_]) if _spelling(path) in given:
            return "it shares a file with the program"
        case ast.Assign() | ast.With() if _makes_temporary_file(node) and not binds(node).isdisjoint(flow.passed):
            return "it shares a file with the program"
        case ast.Attribute(ctx=ast.Store()) if dotted(node) in ("sys.stdin", "builtins.input"):
            return f"it replaces {dotted(node)} for the program"
        case ast.Attribute(attr=name, value=holder) if name.startswith("_") and not name.endswith("__"):
            if name not in own and dotted(holder) != "self" and flow.gives(holder):
                return f"it reads the private attribute {name}"
    return ""


def _spelling(node: ast.AST) -> object:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return ast.dump(node) if is_text or isinstance(node, ast.Name) else None


def _makes_temporary_file(statement: ast.stmt) -> bool:
    return any(called(node).startswith("tempfile.") for part in header(statement) for node in walk(part))


def _is_patch(call: ast.Call) -> bool:
    name = dotted(call.func)
    patches = "patch" in name.split(".") or (name.startswith("monkeypatch.") and last_part(name) != "undo")
    target = ast.unparse(ast.Tuple(call.args[:2])) if patches else ""
    return last_part(name) in _LISTENERS or (patches and "stdout" not in target and "stderr" not in target)
