"""Put the page together: the figures as plain HTML, the suites as packs that its script opens when asked."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec import UNSET
from msgspec.structs import asdict, replace

from keyvet._core.rates import Rate
from keyvet._reporting.certificate import WRITTEN_TREATMENT
from keyvet._reporting.certified_summaries import AuditSummary, CertifiedSummary, HardenSummary
from keyvet._reporting.html import words
from keyvet._reporting.html.answer import answer_for
from keyvet._reporting.html.chart import chart_of
from keyvet._reporting.html.packs import Packs, as_pack
from keyvet._reporting.html.questions import questions_in, suspects_in
from keyvet._reporting.html.suites import AuthorTable, TaskNotes, suites_in
from keyvet._reporting.rows import PANELS, SUITES
from keyvet._reporting.templates import compile_templates, read_asset, render_page
from keyvet._reporting.text_files import label_findings_in

# The rest are with their suites, and among the questions.
MAX_LABEL_FINDINGS = 50
MAX_SUSPECTS = 20
# Joined in this order into one module, so each may use those before it.
SCRIPTS = ("dom", "packs", "diff", "suite", "list", "questions", "csv", "interval", "sample", "compare", "main")


def prepare_report() -> None:
    """Do the part of the work that needs no result."""
    compile_templates(__package__)


def render_report(summary: CertifiedSummary, files: Mapping[str, Path]) -> Iterator[bytes]:
    """The page, in pieces. `files` are the run's other outputs, by the names that they are about to take."""
    packs = Packs()
    authors = AuthorTable(_as_written_by_author(summary))
    notes = TaskNotes(files[PANELS])
    left_open: Counter[str] = Counter()
    for entry, detail in suites_in(summary, files, notes):
        packs.add(entry, detail)
        authors.add(entry)
        left_open.update(survivors=entry.survivors, sampled=entry.sampled, undecided=entry.undecided)
        left_open.update(entry.warnings)
    asked = Packs()
    for task, questions in questions_in(files, notes):
        asked.add(task, questions)
    labels = summary.labels if isinstance(summary, AuditSummary) else UNSET
    label_findings, more_label_findings = label_findings_in(files[SUITES], MAX_LABEL_FINDINGS) if labels else ([], 0)
    style = read_asset(__package__, "templates/page.css")
    script = "\n".join(read_asset(__package__, f"scripts/{name}.js") for name in SCRIPTS)
    return render_page(
        __package__,
        "page.html",
        words=words,
        summary=summary,
        hardening=isinstance(summary, HardenSummary),
        has_rollouts=isinstance(summary, AuditSummary) and summary.rollouts is not UNSET,
        fields_of=asdict,
        written=WRITTEN_TREATMENT[summary.command],
        answer=answer_for(summary),
        chart=chart_of(summary.measured.overall),
        authors=authors.rows(),
        left_open=left_open,
        labels=labels,
        label_findings=label_findings,
        more_label_findings=more_label_findings,
        packs=packs.finish(),
        asked=asked.finish(),
        decided=as_pack(
            msgspec.to_builtins(replace(each, task_id=str(each.task_id)))
            for each in summary.certificate.decided_by_a_person
        ),
        suspects=suspects_in(files, MAX_SUSPECTS),
        style=style,
        script=script,
        policy=_security_policy(style, script),
    )


def _as_written_by_author(summary: CertifiedSummary) -> dict[str, Rate]:
    """The false rejection of each author's suites, as they came."""
    if isinstance(summary, HardenSummary):
        return {name: rates.false_rejection for name, rates in summary.measured.as_written_by_suite_author.items()}
    return {name: rates["as_written"].false_rejection for name, rates in summary.measured.by_suite_author.items()}


def _security_policy(style: str, script: str) -> str:
    """A content security policy under which only the page's own style and script apply, and no text becomes markup."""
    return (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
