"""The command line."""

import argparse
import getpass
import shlex
from pathlib import Path

TOY = Path(__file__).parent / "toy"
FUZZER_INPUTS, MODEL_INPUTS = 150, 20


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return number


def words(text: str) -> tuple[str, ...]:
    return tuple(shlex.split(text))


def parse(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=description)
    add = parser.add_argument
    add("--out", type=Path, default=Path("keyvet-find-and-patch"), help="run again with the same folder to resume")
    add("--owner", help="who answers for the ladders; by default your user name")
    add("--seed", type=int, default=0, help="the same seed gives the same inputs")
    add("--inputs", type=count, metavar="N", help=f"to try: {FUZZER_INPUTS}, or {MODEL_INPUTS} from a model")
    add("--tries", type=count, default=10, metavar="N", help="the most patches to try for each finding")
    add("--variants", type=count, default=60, metavar="N", help="that each patch must survive")
    add("--find-only", action="store_true", help="do not patch")
    add("--no-adviser", action="store_true", help="have nobody review the inputs")

    add = parser.add_argument_group("your own target").add_argument
    add("folder", nargs="?", type=Path, help="holds its .c and .h files; by default the toy parser's")
    add("--benign", type=Path, metavar="FOLDER", help="inputs that it handles well")
    add("--sources", nargs="+", metavar="FILE", help="the files in the folder to compile; by default every .c file")
    add("--flags", type=words, default=(), help="for the compiler, as in --flags='-Iinclude -lm'")
    add("--arguments", type=words, default=(), help="for the program; @@ is the input's file. It is also on stdin")
    add("--cc", default="cc", help="the compiler")
    add("--tools", type=Path, nargs="+", default=[], metavar="FOLDER", help="outside /usr, that the build must read")
    add("--patches", type=Path, metavar="FOLDER", help="prepared patches, as KIND/*.diff")

    add = parser.add_argument_group("a model").add_argument
    add("--endpoint", metavar="URL", help="an OpenAI-compatible one; its key comes from OPENAI_API_KEY")
    add("--model", metavar="NAME")
    add("--model-does", nargs="+", choices=("find", "patch", "advise"), help="by default find and patch")
    add("--max-reply-tokens", type=count, default=4096, metavar="N", help="the longest reply")
    add("--max-tokens", type=count, metavar="N", help="the budget of each loop")
    add("--max-seconds", type=count, metavar="N", help="likewise")

    given = parser.parse_args()
    if bool(given.folder) != bool(given.benign):
        parser.error("a target of your own needs both its folder and --benign")
    if bool(given.endpoint) != bool(given.model) or (given.model_does and not given.model):
        parser.error("a model needs both --endpoint and --model")
    if given.patches and not given.patches.is_dir():
        parser.error(f"--patches: there is no folder {given.patches}")
    if not given.folder:
        given.folder, given.benign, given.patches = TOY / "src", TOY / "benign", given.patches or TOY / "patches"
    given.model_does = given.model_does or (["find", "patch"] if given.model else [])
    given.inputs = given.inputs or (MODEL_INPUTS if "find" in given.model_does else FUZZER_INPUTS)
    given.owner = given.owner or _user()
    return given


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "whoever ran the example"
