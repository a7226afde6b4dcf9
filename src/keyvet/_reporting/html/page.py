"""Put the page together: the figures as plain HTML, the suites as packs that its script opens when asked."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from keyvet._core.rates import percent
from keyvet._core.tasks import Row
from keyvet._reporting.certificate import WRITTEN_TREATMENT
from keyvet._reporting.html import words
from keyvet._reporting.html.answer import answer_in
from keyvet._reporting.html.authors import Authors
from keyvet._reporting.html.chart import chart_of
from keyvet._reporting.html.packs import Packs
from keyvet._reporting.html.suites import suites_in
from keyvet._reporting.text import plain_text

if TYPE_CHECKING:
    import jinja2

REPORT = "report.html"
# Joined in this order into one module, so each may use those before it.
SCRIPTS = ("dom", "packs", "diff", "suite", "list", "csv", "interval", "sample", "compare", "main")


def render_report(summary: Row, files: Mapping[str, Path]) -> Iterator[bytes]:
    """The page, in pieces. `files` are the run's other outputs, by the names that they are about to take."""
    packs, authors, left_open = Packs(), Authors(), Counter[str]()
    for entry, detail in suites_in(summary, files):
        packs.add(entry, detail)
        authors.add(entry)
        left_open.update(questions=entry["questions"], survivors=entry["survivors"])
    style = _asset("templates/page.css")
    script = "\n".join(_asset(f"scripts/{name}.js") for name in SCRIPTS)
    pieces = _page().generate(
        summary=summary,
        hardening=summary["command"] == "harden",
        written=WRITTEN_TREATMENT[summary["command"]],
        answer=answer_in(summary),
        chart=chart_of(summary["measured"]["overall"]),
        authors=authors.table(),
        left_open=left_open,
        packs=packs.finish(),
        style=style,
        script=script,
        policy=_policy(style, script),
    )
    return (piece.encode(errors="backslashreplace") for piece in pieces)


@cache
def _page() -> "jinja2.Template":
    import jinja2  # here, so that lanes and other commands do not pay for it

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _asset(f"templates/{name}")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, interval=words.interval, count=words.count, plain=plain_text)
    environment.filters.update(number="{:,}".format, spaced=words.spaced)
    environment.globals["words"] = words
    return environment.get_template("page.html")


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _policy(style: str, script: str) -> str:
    """Only the page's own style and script apply, and no text can be made into markup."""

    def only(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {only(style)}; script-src {only(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
