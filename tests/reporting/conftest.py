"""The browser in which report.html is tested, and the example's folder."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import keyvet

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("the report is tested in Chromium, and no chromium is on PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*OFFLINE, "--no-first-run", "--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a folder's report. Whatever the test does, the page must log nothing and ask for nothing."""
    pages, complaints = [], []

    def open_report(folder, fragment="", **settings):
        address = (folder / "report.html").as_uri()
        page = browser.new_page(offline=True, **settings)
        pages.append(page)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: request.url.partition("#")[0] == address or complaints.append(request.url))
        page.goto(address + fragment)
        if settings.get("java_script_enabled", True):
            expect(page.locator("#tally")).to_contain_text("suite")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    return keyvet.demo(out=tmp_path_factory.mktemp("demo")).out
