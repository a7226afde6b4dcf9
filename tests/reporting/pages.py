"""Making a report from rows, and doing on its page what a person does."""

import csv
import io
import json

import msgspec
from playwright.sync_api import expect

from keyvet._core.rates import within_suite
from keyvet._reporting.certified_summaries import AuditSummary, HardenSummary
from keyvet._reporting.html.page import render_report
from tests.helpers import write_rows

MARKUP = """</script></pre>"'><img src=x onerror="document.title='ran'">{{ 7 * 7 }}"""


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def rate(k, n):
    return msgspec.to_builtins(within_suite(k, n))


def rendered(folder, summary, **files):
    kind = HardenSummary if summary["command"] == "harden" else AuditSummary
    files = {"panels": [], "questions": [], "mutants": []} | files
    paths = {f"{name}.jsonl": write_rows(folder / f"{name}.jsonl", rows) for name, rows in files.items()}
    (folder / "report.html").write_bytes(b"".join(render_report(kind.from_dict(summary), paths)))
    return folder


def opened(page, name):
    suite = page.locator(".suite", has=page.locator(".name", has_text=name))
    suite.locator("summary").first.click()
    expect(suite.locator(".detail")).to_be_visible()
    return suite


def exported(page, size, seed):
    page.get_by_label("Cases", exact=True).fill(str(size))
    page.get_by_label("Seed").fill(str(seed))
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    return list(csv.DictReader(io.StringIO(download.value.path().read_bytes().decode("utf-8-sig"), newline="")))


def compared(page, rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    file = {"name": "judged.csv", "mimeType": "text/csv", "buffer": text.getvalue().encode("utf-8-sig")}
    page.locator("#judged").set_input_files(file)
    return page.locator("#comparison")
