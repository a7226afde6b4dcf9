"""`keyvet demo`: the audit, on the example that ships in the package."""

import tomllib
from importlib import resources
from pathlib import Path

from keyvet._commands.audit import audit
from keyvet._commands.frame import Options, Out, Result
from keyvet._read.records import Row
from keyvet._write.folder import Folder, json_line

DEFAULT_OUT = "keyvet-demo"
INPUTS = "inputs"


def demo(*, out: Out = DEFAULT_OUT, options: Options | None = None) -> Result:
    """Audit a small example. Its input files are written to `out/inputs`, to copy the layout from."""
    rows, inputs = _example(), Path(out, INPUTS)
    with Folder(inputs, [], []) as folder:
        folder.replace({f"{kind}.jsonl": map(json_line, each) for kind, each in rows.items()})
    paths = {kind: inputs / f"{kind}.jsonl" for kind in rows}
    return audit(paths["tasks"], suites=paths["suites"], programs=paths["programs"], out=out, options=options)


def _example() -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = {"tasks": [], "suites": [], "programs": []}
    for file in sorted((resources.files("keyvet") / "_demo").iterdir(), key=lambda file: file.name):
        task = tomllib.loads(file.read_text(encoding="utf-8"))
        for kind in ("suites", "programs"):
            rows[kind] += [{"task_id": task["task_id"], **row} for row in task.pop(kind)]
        rows["tasks"].append(task)
    return rows
