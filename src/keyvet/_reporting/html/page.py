"""Put the page together: the figures as plain HTML, the suites as packs that its script opens when asked."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from keyvet._core.tasks import Row
from keyvet._reporting.certificate import WRITTEN_TREATMENT
from keyvet._reporting.html import words
from keyvet._reporting.html.answer import answer_in
from keyvet._reporting.html.authors import Authors
from keyvet._reporting.html.chart import chart_of
from keyvet._reporting.html.packs import Packs
from keyvet._reporting.html.suites import suites_in
from keyvet._reporting.templates import read_asset, render_page

# Joined in this order into one module, so each may use those before it.
SCRIPTS = ("dom", "packs", "diff", "suite", "list", "csv", "interval", "sample", "compare", "main")


def render_report(summary: Row, files: Mapping[str, Path]) -> Iterator[bytes]:
    """The page, in pieces. `files` are the run's other outputs, by the names that they are about to take."""
    packs, authors, left_open = Packs(), Authors(), Counter[str]()
    for entry, detail in suites_in(summary, files):
        packs.add(entry, detail)
        authors.add(entry)
        left_open.update(questions=entry["questions"], survivors=entry["survivors"])
    style = read_asset(__package__, "templates/page.css")
    script = "\n".join(read_asset(__package__, f"scripts/{name}.js") for name in SCRIPTS)
    return render_page(
        __package__,
        "page.html",
        words=words,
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


def _policy(style: str, script: str) -> str:
    """Only the page's own style and script apply, and no text can be made into markup."""

    def only(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {only(style)}; script-src {only(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
