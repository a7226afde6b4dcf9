"""`keyvet demo`: the audit, on the example that ships in the package."""

import tomllib
from importlib import resources
from pathlib import Path

from keyvet._api import audit
from keyvet._core.bigint_json import json_line
from keyvet._core.tasks import Row
from keyvet._reporting.folder import OutputFolder
from keyvet._reporting.inferred_manifest import DEMO_INPUTS
from keyvet._reporting.options import Options, Out
from keyvet._reporting.summary import Result

DEFAULT_OUT = "keyvet-demo"
INPUTS = Path(DEMO_INPUTS["tasks"]).parent.name
PACKAGE = f"{INPUTS}/ferry"


def demo(*, out: Out = DEFAULT_OUT, options: Options | None = None) -> Result:
    """Audit a small example. Its input files are written to `out/inputs`, to copy the layout from.

    A contest problem in C++ and Python is written there too, to audit by itself.
    """
    package = tomllib.loads((resources.files(__package__) / "ferry.toml").read_text(encoding="utf-8"))
    with OutputFolder(Path(out), "demo", [], []) as folder:
        folder.replace({DEMO_INPUTS[kind]: map(json_line, rows) for kind, rows in _example_rows().items()})
        folder.replace({f"{PACKAGE}/{name}": [text.encode()] for name, text in package.items()})
    paths = {kind: Path(out, name) for kind, name in DEMO_INPUTS.items()}
    return audit(paths["tasks"], suites=paths["suites"], programs=paths["programs"], out=out, options=options)


def _example_rows() -> dict[str, list[Row]]:
    """The example's tasks, suites and programs. Each of its files holds one task with its suites and programs."""
    rows: dict[str, list[Row]] = {"tasks": [], "suites": [], "programs": []}
    for file in sorted((resources.files(__package__) / "tasks").iterdir(), key=lambda file: file.name):
        task = tomllib.loads(file.read_text(encoding="utf-8"))
        for kind in ("suites", "programs"):
            rows[kind] += [{"task_id": task["task_id"], **row} for row in task.pop(kind)]
        rows["tasks"].append(task)
    return rows
