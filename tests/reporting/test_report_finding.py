"""Finding things in report.html: links, search, authors, and the reasons and warnings of a suite."""

import pytest
from playwright.sync_api import expect

import keyvet
from keyvet._reporting.html import words
from tests.helpers import DOUBLE, read_rows
from tests.reporting.pages import compared, exported, opened, rate, rendered, summary_of

PROMPT = 'def f(x):\n    """Give twice x, "exactly"."""\n'
CONTRACT = "assert x != 13"
LONG = "a" * 1000
# Each is wrong only where the contract forbids a test to look.
WRONG_AT_13 = [f"def f(x): return {n} if x == 13 else 2 * x" for n in range(6)]


@pytest.fixture(scope="module")
def many(demo, tmp_path_factory):
    """Forty tasks, each with two suites by an author of its own. The last author by name is the worst."""
    first = read_rows(demo / "suites.jsonl")[0]
    rows = [
        first | {"task_id": f"HumanEval/{n}", "suite_id": f"HumanEval/{n}:{end}", "author": f"model-{n:02}"}
        for n in range(40)
        for end in ("a", "b &=#?+%")
    ]
    summary = summary_of(demo)
    treatments = summary["measured"]["by_suite_author"]["model-a"]
    summary["measured"]["by_suite_author"] = {
        f"model-{n:02}": treatments | {"as_written": treatments["as_written"] | {"false_rejection": rate(n, 50)}}
        for n in range(40)
    }
    return rendered(tmp_path_factory.mktemp("many"), summary, suites=rows)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    tests = {
        "rewritten": "assert f(1) == 2\nassert f(2) == 5\nassert f(3) == 6\n",
        "set-up": "assert f(1) == 2\nassert f(2) == 4\nunlucky = 13\nassert f(unlucky) == 26\n",
        "long": f"assert f(1) == 2\nassert f('{LONG}b') == '{LONG}b{LONG}c'\n",
    }
    programs = [(each, "correct") for each in (DOUBLE[1], "def f(x): return x * 3 if x == 13 else x * 2")]
    programs += [(each, "wrong") for each in WRONG_AT_13]
    return keyvet.audit(
        [{"task_id": "t", "entry_point": "f", "prompt": PROMPT, "canonical_solution": DOUBLE[0], "contract": CONTRACT}],
        suites=[{"task_id": "t", "suite_id": name, "test": test} for name, test in tests.items()],
        programs=[{"task_id": "t", "solution": source, "label": label} for source, label in programs],
        out=tmp_path_factory.mktemp("audited"),
    ).out


def expect_landed_on(page, section):
    """The section is at the top of the window."""
    expect(page.locator(f"#{section}-title")).to_be_in_viewport()
    assert page.locator(f"#{section}").bounding_box()["y"] == pytest.approx(16, abs=2)


@pytest.mark.parametrize("section", ["check", "run"])
def test_a_link_to_a_section_lands_on_it(visit, many, section):
    page = visit(many, f"#{section}", viewport={"width": 1000, "height": 500})
    expect_landed_on(page, section)
    # The first of these is to the address that is already shown.
    for name in (section, "authors", section):
        page.locator(f"nav a[href='#{name}']").click()
        expect_landed_on(page, name)


def test_the_address_of_a_search_opens_that_search(visit, many):
    page = visit(many)
    page.get_by_role("searchbox").fill("model-07")
    expect(page.locator("#tally")).to_have_text("2 of 80 suites")
    assert page.url.endswith("#suites?query=model-07")
    again = visit(many, "#suites?query=model-07")
    expect(again.get_by_role("searchbox")).to_have_value("model-07")
    expect(again.locator(".suite .name")).to_have_text(["HumanEval/7:a", "HumanEval/7:b &=#?+%"])
    expect_landed_on(again, "suites")


def test_the_link_to_a_suite_opens_that_suite_alone(visit, many):
    page = visit(many)
    link = opened(page, "HumanEval/8:b").get_by_role("link", name="Link to this suite")
    again = visit(many, link.get_attribute("href"))
    link.click()
    for each in (page, again):
        expect(each.locator(".suite .name")).to_have_text(["HumanEval/8:b &=#?+%"])
        expect(each.locator(".suite .detail")).to_be_visible()
        expect_landed_on(each, "suites")
    again.get_by_role("button", name="Clear").click()
    expect(again.locator("#tally")).to_have_text("80 suites")


@pytest.mark.parametrize("address", ["task=HumanEval/8&suite=gone", "task=HumanEval/8&suite=HumanEval/8:a&status=weak"])
def test_a_link_that_fits_no_suite_shows_none(visit, many, address):
    page = visit(many, f"#suites?{address}")
    expect(page.locator("#tally")).to_have_text("None of 80 suites")
    expect_landed_on(page, "suites")


@pytest.mark.parametrize(
    ("query", "tasks"),
    [("HumanEval/1", [1]), (" humaneval/1 ", [1]), ("HumanEval/1 model", [1]), ("Eval/3", [3, *range(30, 39)])],
)
def test_a_whole_id_is_not_taken_for_the_start_of_longer_ones(visit, many, query, tasks):
    page = visit(many)
    page.get_by_role("searchbox").fill(query)
    expect(page.locator(".suite .name")).to_contain_text([f"HumanEval/{n}:{end}" for n in tasks for end in "ab"])
    expect(page.locator(".suite")).to_have_count(2 * len(tasks))


def test_the_worst_authors_come_first_with_their_false_rejection(visit, many):
    page = visit(many)
    rows, shown = page.locator(".counts tbody tr"), range(39, 9, -1)
    expect(rows.locator("th")).to_contain_text([*(f"model-{n}" for n in shown), "10 more", "All"])
    expect(rows.locator("td:nth-of-type(1) small:last-child")).to_have_text([f"{n} of 50" for n in shown])
    expect(rows.first.locator("b")).to_have_text("78.0%")
    rows.first.get_by_role("link").first.click()
    expect(page.locator(".suite .about")).to_have_text(["model-39"] * 2)


def test_a_suite_shows_its_tasks_text_and_contract(visit, audited):
    suite = opened(visit(audited), "rewritten")
    suite.get_by_text("The task", exact=True).click()
    expect(suite.locator(".more pre")).to_have_text([PROMPT, CONTRACT])


def test_the_sample_has_the_task_and_rewritten_cases_as_they_came(visit, audited):
    sample = {row["suite_id"]: row for row in exported(visit(audited), 3, 0)}
    assert set(sample) == {"rewritten", "set-up", "long"}
    assert {(row["task_text"], row["contract"]) for row in sample.values()} == {(PROMPT, CONTRACT)}
    assert [sample["rewritten"][name] for name in ("source", "input", "expected")] == ["assert f(2) == 5", "f(2)", "5"]


def test_one_bad_word_names_its_row_and_the_rest_are_counted(visit, audited):
    page = visit(audited)
    sample = zip(exported(page, 3, 0), ["faulty", "wrogn", "sound"], strict=True)
    result = compared(page, [row | {"your_diagnosis": said} for row, said in sample])
    expect(result.locator(".warning")).to_contain_text(["Row 3: “wrogn” is not a diagnosis"])
    expect(result.locator(".ledger dd")).to_contain_text(["1 of 2", "0 of 1"])


def test_an_edit_outside_a_case_has_its_reason(visit, audited):
    edit = opened(visit(audited), "set-up").locator(".case", has_text=words.EDIT_REASONS["unused"])
    expect(edit.locator("pre")).to_have_text("unlucky = 13")
    expect(edit).to_contain_text("line 3")


def test_long_values_are_shown_from_where_they_differ(visit, audited):
    values = opened(visit(audited), "long").locator(".case dd code", has_text="from character")
    expect(values).to_contain_text(["aaac'", "aaab'"])


def test_a_repair_that_loses_catch_says_so(visit, audited):
    [before] = [
        row["measured"]["as_written"] for row in read_rows(audited / "suites.jsonl") if row["suite_id"] == "set-up"
    ]
    held_out = before["catch"]["n"]
    page = visit(audited)
    page.locator("#left li", has_text="whose repair lost catch").get_by_role("link").click()
    expect(page.locator(".suite .name")).to_have_text(["rewritten", "set-up", "long"])
    expect(opened(page, "set-up").locator(".warning")).to_contain_text(
        f"it fails 0 of {held_out} held-out wrong programs, which is {held_out} fewer than before"
    )


def test_a_vetted_suite_that_rejects_correct_programs_has_a_warning(visit, demo, tmp_path):
    rows = read_rows(demo / "suites.jsonl")
    rows[0]["measured"]["repaired"]["false_rejection"] = rate(2, 5)
    page = visit(rendered(tmp_path, summary_of(demo), suites=rows))
    page.locator("#left li", has_text="correct programs still fail").get_by_role("link", name="1 suite").click()
    expect(page.locator(".suite > summary")).to_contain_text(["1 warning"])
    expect(opened(page, rows[0]["suite_id"]).locator(".warning")).to_have_text(
        "It is vetted, but it still rejects 2 of 5 held-out correct programs."
    )


def test_the_terms_are_explained(visit, demo):
    page = visit(demo)
    page.get_by_role("link", name="What the diagnoses mean").click()
    expect(page.locator("#terms-title")).to_be_in_viewport()
    terms, meanings = (page.locator(f"#terms {tag}").all_inner_texts() for tag in ("dt", "dd"))
    explained = dict(zip(terms, meanings, strict=True))
    assert {"false rejection", "catch", "held out", "panel", "mutant", "vetted", "wrong value"} <= set(explained)
    assert explained["false rejection"] == "the share of correct programs that a suite fails"
