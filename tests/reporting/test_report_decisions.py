"""What report.html leaves to a person: questions and the decisions on them, suspects, and undecided mutants."""

import pytest
from playwright.sync_api import expect

import keyvet
from tests.helpers import DOUBLE, read_rows
from tests.reporting.pages import MARKUP, opened

# Too long for a browser to hold as a number.
TASK = 2**60 + 1
SOURCES = {"plus": DOUBLE[1], "unsigned": "def f(x): return abs(2 * x)"}
INPUTS = {
    "tasks": [{"task_id": TASK, "entry_point": "f", "prompt": "# Double it.\n", "canonical_solution": DOUBLE[0]}],
    "suites": [{"task_id": TASK, "test": "".join(f"assert f({x}) == {2 * x}\n" for x in (1, 2, -1, -2, -3))}],
    "programs": [
        {"task_id": TASK, "program_id": name, "solution": source, "label": "correct"}
        for name, source in SOURCES.items()
    ],
}


@pytest.fixture(scope="module")
def disputed(tmp_path_factory):
    return keyvet.audit(**INPUTS, out=tmp_path_factory.mktemp("disputed")).out


@pytest.fixture(scope="module")
def hardened(tmp_path_factory):
    """A task with a question, and then one whose reference contradicts its text."""
    prompt = 'def f(x):\n    """Double it.\n\n    >>> f(2)\n    4\n    >>> f(7)\n    14\n    """\n'
    tasks = [
        {"task_id": "wrong", "prompt": prompt, "canonical_solution": "    return 0 if x == 7 else 2 * x\n"},
        # No input tells `>` from `>=` here.
        {"task_id": "size", "canonical_solution": "def f(x): return x if x > 0 else -x"},
    ]
    tasks = [task | {"entry_point": "f"} for task in tasks]
    suites = [
        {"task_id": "wrong", "test": "assert f(1) == 2\nassert f(3) == 6\n"},
        {"task_id": "size", "test": "assert f(1) == 1\nassert f(-3) == 3\nassert f(0) == 0\n"},
    ]
    return keyvet.harden(
        INPUTS["tasks"] + tasks,
        suites=INPUTS["suites"] + suites,
        programs=INPUTS["programs"],
        out=tmp_path_factory.mktemp("hardened"),
        budget=40,
    ).out


def asked(page):
    """Opens the first task's questions, and gives a way to find one by its input."""
    page.locator(".asked > summary").first.click()
    return lambda given: page.locator("#asked form", has=page.get_by_text(given, exact=True))


def downloaded(page, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download decisions.jsonl").click()
    assert download.value.suggested_filename == "decisions.jsonl"
    download.value.save_as(folder / "decisions.jsonl")
    return folder / "decisions.jsonl"


def test_decisions_made_on_the_page_are_applied_by_the_next_audit(visit, disputed, tmp_path):
    page = visit(disputed)
    expect(page.locator("#download")).to_be_disabled()
    question = asked(page)
    expect(page.locator("#asked pre")).to_have_text("# Double it.")
    question("f(-1)").get_by_label("Another right value").fill("-7")
    question("f(-2)").get_by_label("outside the task").check()
    for value in ("-6", "6"):
        question("f(-3)").get_by_label(f"{value} is right", exact=True).check()
    expect(page.locator("#decided-count")).to_have_text("3 decisions")
    result = keyvet.audit(**INPUTS, decisions=downloaded(page, tmp_path), out=tmp_path / "out")
    [row] = read_rows(result.out / "suites.jsonl")
    assert row["test"].splitlines()[2:] == ["assert f(-1) == -7", "assert f(-3) in [-6, 6]"]
    again = visit(result.out)
    expect(again.locator("#questions")).to_contain_text("No question is left")
    expect(again.locator("#changed")).to_contain_text("A person gave 3 decisions")


def test_a_wrong_program_is_marked_in_every_question_and_leaves_the_panel(visit, disputed, tmp_path):
    page = visit(disputed)
    question = asked(page)
    question("f(-1)").get_by_label("unsigned").check()
    expect(question("f(-3)").get_by_label("unsigned")).to_be_checked()
    result = keyvet.audit(**INPUTS, decisions=downloaded(page, tmp_path), out=tmp_path / "out")
    [row] = read_rows(result.out / "suites.jsonl")
    assert (row["panel"], row["test"]) == (["canonical_solution", "plus"], INPUTS["suites"][0]["test"])


def test_a_decision_can_be_changed_and_taken_back(visit, disputed, tmp_path):
    page = visit(disputed)
    form = asked(page)("f(-1)")
    value, outside = form.get_by_label("-2 is right"), form.get_by_label("outside the task")
    value.check()
    outside.check()
    expect(value).not_to_be_checked()
    value.check()
    expect(outside).not_to_be_checked()
    form.get_by_label("Another right value").fill("-2")
    [row] = read_rows(downloaded(page, tmp_path))
    assert (row["task_id"], row["decision"], row["values"]) == (str(TASK), "value", ["-2"])
    form.get_by_label("Another right value").clear()
    value.uncheck()
    expect(page.locator("#download")).to_be_disabled()


def test_the_next_download_keeps_the_earlier_decisions(visit, tmp_path):
    earlier = [{"task_id": TASK, "decision": "outside", "input": "f(-1)", "note": "no negatives"}]
    page = visit(keyvet.audit(**INPUTS, decisions=earlier, out=tmp_path / "first").out)
    asked(page)("f(-2)").get_by_label("-4 is right").check()
    decisions = downloaded(page, tmp_path)
    assert [row.get("note") for row in read_rows(decisions)] == ["no negatives", None]
    result = keyvet.audit(**INPUTS, decisions=decisions, out=tmp_path / "second")
    assert [row["input"] for row in read_rows(result.out / "questions.jsonl")] == ["f(-3)"]


def test_suspects_come_first(visit, hardened):
    page = visit(hardened)
    suspects = page.locator("#suspects")
    expect(suspects).to_be_in_viewport()
    expect(suspects.locator("h2")).to_have_text("1 reference is probably wrong")
    expect(suspects.locator("li").first).to_contain_text("wrong: on f(7) it returned 0; it contradicts an example")
    suspects.get_by_role("link", name="Decide on it").click()
    expect(page.locator("#questions-title")).to_be_in_viewport()
    expect(page.locator(".asked .name")).to_have_text(["wrong", str(TASK)])
    expect(page.locator(".asked").first.locator(".tag")).to_have_text("suspect")
    expect(asked(page)("f(7)").get_by_label("14 is right")).to_be_visible()
    page.locator("select[name=having]").select_option("suspect")
    expect(opened(page, "wrong").locator(".warning")).to_contain_text("Its reference is probably wrong on f(7)")


def test_undecided_mutants_can_be_read(visit, hardened):
    mutants = [row for row in read_rows(hardened / "mutants.jsonl") if row["fate"] == "undecided"]
    page = visit(hardened)
    page.locator("#mutants").get_by_role("link", name=str(len(mutants))).click()
    expect(page.locator(".suite")).to_have_count(len({row["task_id"] for row in mutants}))
    fold = opened(page, "size").locator(".more", has_text="undecided mutant")
    fold.locator("summary").click()
    expect(fold.locator(".case > p")).to_have_text([row["program_id"] for row in mutants if row["task_id"] == "size"])
    expect(fold).to_contain_text("x >= 0")


def test_users_markup_in_a_question_stays_text(visit, tmp_path):
    task = {
        "task_id": MARKUP,
        "entry_point": "f",
        "prompt": f"# {MARKUP}\n",
        "canonical_solution": "def f(x): return x",
    }
    inputs = {
        "tasks": [task],
        "suites": [{"task_id": MARKUP, "test": f"assert f('a') == 'a'\nassert f({MARKUP!r}) == {MARKUP!r}\n"}],
        "programs": [
            {"task_id": MARKUP, "program_id": MARKUP, "solution": "def f(x): return x[:9]", "label": "correct"}
        ],
    }
    page = visit(keyvet.audit(**inputs, out=tmp_path / "first").out, viewport={"width": 360, "height": 700})
    form = asked(page)(f"f({MARKUP!r})")
    expect(page.locator(".asked .name")).to_have_text(MARKUP)
    expect(page.locator(".asked pre")).to_contain_text(MARKUP)
    expect(form.get_by_label(MARKUP, exact=True)).to_be_visible()
    form.get_by_label(f"{MARKUP!r} is right").check()
    expect(page.locator("img")).to_have_count(0)
    assert page.title().startswith("keyvet audit")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    result = keyvet.audit(**inputs, decisions=downloaded(page, tmp_path), out=tmp_path / "second")
    assert read_rows(result.out / "suites.jsonl")[0]["test"] == inputs["suites"][0]["test"]
