"""report.html, as a person meets it in a browser."""

import html
import itertools
import re

import pytest
from playwright.sync_api import expect

import keyvet
from keyvet._audit.vetting import Status
from keyvet._core.diagnoses import Diagnosis
from keyvet._core.rates import within_suite
from keyvet._reporting.certified_summaries import AuditSummary, HardenSummary
from keyvet._reporting.html import words
from keyvet._reporting.html.page import render_report
from keyvet._reporting.text import count
from tests.helpers import DOUBLE, cli, read_rows, write_rows
from tests.reporting.pages import MARKUP, compared, exported, opened, rate, rendered, summary_of


@pytest.fixture(scope="module")
def large(demo, tmp_path_factory):
    """The example's suites 300 times over, each copy with a word of its own in its code."""
    rows = [
        row | {"suite_id": f"{row['suite_id']}#{copy}#", "test": f"{row['test']}# only{copy}here\n"}
        for copy in range(300)
        for row in read_rows(demo / "suites.jsonl")
    ]
    summary = summary_of(demo)
    summary["actions"]["dropped"] *= 300
    return rendered(tmp_path_factory.mktemp("large"), summary, suites=rows)


def text_of(folder, selector):
    found = re.search(
        f"<{selector}[^>]*>(.*?)</{selector.split()[0]}>", (folder / "report.html").read_text(), re.DOTALL
    )
    return html.unescape(found[1])


def changed_in(folder):
    return {
        (row["suite_id"], str(case["line"])): case
        for row in read_rows(folder / "suites.jsonl")
        for case in row["cases"]
        if case["action"] in ("dropped", "rewritten")
    }


def test_every_status_and_diagnosis_has_words():
    assert set(Status) <= set(words.STATUSES)
    assert set(Diagnosis) == set(words.DIAGNOSES)


def test_the_report_is_a_function_of_the_folder(demo):
    again = render_report(AuditSummary.from_dict(summary_of(demo)), {path.name: path for path in demo.glob("*.jsonl")})
    assert b"".join(again) == (demo / "report.html").read_bytes()


def test_the_screen_names_the_report_and_it_never_replaces_an_input(tmp_path):
    task = {"task_id": "t", "entry_point": "f", "canonical_solution": DOUBLE[0], "test": "assert f(1) == 2"}
    tasks = write_rows(tmp_path / "tasks.jsonl", [task])
    assert "out/report.html" in cli("audit", tasks, "--out", "out", cwd=tmp_path).stdout
    (tmp_path / "out/report.html").unlink()
    (tmp_path / "out/report.html").hardlink_to(tasks)
    assert "would replace this input" in cli("audit", tasks, "--out", "out", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("statuses", "depth", "accept", "met", "answer"),
    [
        ({"vetted": 5, "weak": 1}, "LIGHT", 0.9, True, "Yes"),
        ({"vetted": 5, "weak": 1}, "LIGHT", 0.9, False, "Not by your standard"),
        ({"vetted": 5, "weak": 1}, "STANDARD", 0.5, True, "In part"),
        ({"vetted": 5, "weak": 1}, "FULL", 0.1, True, "Not yet"),
        ({"vetted": 5, "weak": 1}, "FULL", None, True, "Not shown"),
        ({"vetted": 0, "provisional": 6}, "LIGHT", 0.9, True, "In part"),
        ({"vetted": 0, "consensus": 6}, "LIGHT", 0.9, True, "Not shown"),
        ({"vetted": 0, "weak": 3, "unproven": 3}, "LIGHT", 0.9, True, "No:"),
    ],
)
def test_the_answer_claims_no_more_than_was_shown(demo, tmp_path, statuses, depth, accept, met, answer):
    thresholds = [{"name": "min_catch", "limit": 0.5, "worse_end": 0.6, "met": met}]
    summary = summary_of(demo) | {"statuses": statuses, "thresholds": thresholds}
    summary["certificate"]["review_depth"] = depth
    summary["certificate"]["bounds"]["accept"] = accept
    rendered(tmp_path, summary, suites=[])
    assert text_of(tmp_path, "h1").startswith(answer)
    assert text_of(tmp_path, 'p class="grounds"').startswith("5 of 6 suites" if statuses["vetted"] else "No suite")


def test_nearly_all_is_not_all_and_a_bound_is_not_rounded_up(demo, tmp_path):
    summary = summary_of(demo)
    summary["measured"]["overall"]["panel"]["catch"] = rate(99_960, 100_000)
    summary["certificate"]["bounds"] |= {"accept": 0.3999, "catch": 0.9996}
    rendered(tmp_path, summary, suites=[])
    assert "at least 39.9% of correct programs and catch at least 99.9%" in text_of(tmp_path, 'p class="grounds"')
    assert "<b>99.9%</b> <small>99.9\N{EN DASH}99.9%</small>" in text_of(tmp_path, 'tr class="written"')


def test_the_figures_need_no_script(visit, demo):
    page = visit(demo, java_script_enabled=False)
    expect(page.locator("#changed")).to_contain_text("2 cases rewritten")
    expect(page.locator("#treatments .written")).to_contain_text("14 of 16")
    expect(page.locator(".counts tbody tr").last.locator("td a")).to_have_text(["13", "2", "1", "1", "1", "1", "1"])
    expect(page.locator("#unopened")).to_be_visible()


def test_the_chart_puts_each_rate_and_interval_where_its_axes_say(visit, demo):
    page = visit(demo)
    plot = page.locator("#chart").evaluate("chart => ({width: chart.clientWidth, height: chart.clientHeight})")
    expect(page.locator(".tick.across").last).to_have_text("100%")
    expect(page.locator(".tick.down").last).to_have_text("0%")
    for name, rates in summary_of(demo)["measured"]["overall"].items():
        rejection, catch = rates["false_rejection"], rates["catch"]
        ends = "lines => lines.map(line => ['x1', 'y1', 'x2', 'y2'].map(end => line[end].baseVal.value))"
        across, down = page.locator(f".interval.{name} > line").evaluate_all(ends)
        x = {end: plot["width"] * rejection[end] ** 0.5 for end in ("low", "rate", "high")}
        y = {end: plot["height"] * (1 - catch[end]) for end in ("low", "rate", "high")}
        assert across == pytest.approx([x["low"], y["rate"], x["high"], y["rate"]], abs=1)
        assert down == pytest.approx([x["rate"], y["high"], x["rate"], y["low"]], abs=1)


@pytest.mark.parametrize("k", [0, 1, 500, 1000])
def test_labels_of_equal_treatments_do_not_overlap_on_a_phone(visit, demo, tmp_path, k):
    summary = summary_of(demo)
    for rates in summary["measured"]["overall"].values():
        rates |= {"false_rejection": rate(k, 1000), "catch": rate(1000 - k, 1000)}
    page = visit(rendered(tmp_path, summary, suites=[]), viewport={"width": 360, "height": 700})
    boxes = page.locator(".point text").evaluate_all("all => all.map(label => label.getBoundingClientRect().toJSON())")
    assert len(boxes) == 4
    for one, other in itertools.combinations(boxes, 2):
        overlaps = [
            min(one[at] + one[size], other[at] + other[size]) - max(one[at], other[at])
            for at, size in (("x", "width"), ("y", "height"))
        ]
        assert min(overlaps) <= 0


def test_a_suite_opens_to_its_diff_evidence_and_questions(visit, demo):
    page = visit(demo)
    suite = opened(page, "split_bill:suite:0")
    expect(suite.locator(".diff .removed")).to_have_count(2)
    expect(suite.locator(".diff mark")).to_have_text(["15", "14"])
    expect(suite.locator(".case.dropped")).to_contain_text("raised ZeroDivisionError")
    suite.get_by_text("2 kept cases").click()
    expect(suite.locator(".case.kept")).to_have_count(2)
    page.get_by_role("link", name="1 question").click()
    expect(page.locator("#asked .name")).to_have_text(["busiest_hour"])
    assert page.url.endswith("#questions")
    page.locator("select[name=having]").select_option("questions")
    expect(page.locator(".suite .name")).to_have_text(["busiest_hour:suite:0"])
    question = opened(page, "busiest_hour:suite:0").locator(".case.set_aside")
    expect(question.locator("dd")).to_contain_text(["returned 18 canonical_solution", "returned 7 busiest_hour"])


def test_search_and_filters(visit, demo):
    page = visit(demo)
    names = page.locator(".suite .name")
    page.get_by_role("searchbox").fill("MODEL-B speed")
    expect(names).to_have_text(["average_speed:suite:1"])
    page.get_by_role("searchbox").fill("ZeroDivisionError modulo")
    expect(page.locator("#tally")).to_have_text("None of 6 suites")
    page.get_by_label("Search code").check()
    expect(names).to_have_text(["split_bill:suite:0"])
    page.locator(".counts tr", has_text="model-a").get_by_role("link", name="2").click()
    expect(names).to_have_text(["split_bill:suite:0", "average_speed:suite:0"])
    page.get_by_role("button", name="Clear").click()
    expect(names).to_have_count(6)
    page.get_by_label("Status").select_option("weak")
    expect(names).to_have_text(["average_speed:suite:1"])


def test_the_keyboard_is_enough(visit, demo):
    page = visit(demo)
    page.keyboard.press("/")
    page.keyboard.type("busiest model-a")
    expect(page.locator(".suite")).to_have_count(1)
    for key in ["Enter", *["Tab"] * 6]:
        page.keyboard.press(key)
    expect(page.locator(".suite > summary")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Questions for a person")).to_be_visible()


@pytest.mark.parametrize(("width", "scheme"), [(320, "light"), (768, "dark"), (1440, "dark")])
def test_the_page_fits_its_window_and_follows_its_scheme(visit, demo, width, scheme):
    page = visit(demo, viewport={"width": width, "height": 800}, color_scheme=scheme)
    for fold in page.locator(".more > summary").all():
        fold.click()
    opened(page, "split_bill:suite:0")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")


def test_a_long_list_is_built_only_as_it_is_read(visit, large):
    assert (large / "report.html").stat().st_size < (large / "suites.jsonl").stat().st_size / 10
    page = visit(large)
    assert page.locator("script[id^=pack]").count() > 5
    expect(page.locator(".suite")).to_have_count(20)
    page.get_by_role("button", name="Show more (1,780 left)").click()
    expect(page.locator(".suite")).to_have_count(120)
    expect(page.locator(".detail")).to_have_count(0)
    page.get_by_label("Search code").check()
    page.get_by_role("searchbox").fill("only299here")
    expect(page.locator("#tally")).to_have_text("6 of 1,800 suites")
    suite = opened(page, "average_speed:suite:1#299#")
    suite.get_by_text("The written suite").click()
    expect(suite.locator(".more pre")).to_contain_text("only299here")


def test_the_sample_is_seeded_and_blind(visit, large):
    page, changed = visit(large), changed_in(large)
    sample = exported(page, 40, 7)
    assert len({(row["suite_id"], row["line"]) for row in sample}) == 40
    assert all(row["source"] == changed[row["suite_id"], row["line"]]["source"] for row in sample)
    telling = {case[name] for case in changed.values() for name in ("diagnosis", "why")} | {"returned", "raised"}
    assert [word for word in telling if word in str(sample)] == []
    assert exported(visit(large), 10, 7) == sample[:10]
    assert exported(page, 10, 8) != sample[:10]
    assert len({row["case"] for row in exported(page, 1800, 0)}) == len(changed) == 1800


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_judged_sample_is_compared_with_the_audit(visit, large, delimiter):
    page, changed = visit(large), changed_in(large)
    sample = exported(page, 30, 1)
    for row in sample:
        row["your_diagnosis"] = changed[row["suite_id"], row["line"]]["diagnosis"].replace("_", " ").title()
    for row, said in zip(sample, ["sound", "sound", "flaky", "faulty", ""], strict=False):
        row["your_diagnosis"] = said
    result = compared(page, sample[::-1], delimiter)
    rates = [words.k_of_n(within_suite(27, 29)), words.k_of_n(within_suite(25, 28))]
    expect(result.locator(".ledger dd")).to_have_text(rates)
    expect(result.locator(".case b")).to_have_text([row["suite_id"] for row in sample[2::-1]])


def test_a_file_that_cannot_be_compared_is_refused(visit, demo, large):
    page = visit(demo)
    [row] = exported(page, 1, 0)
    expect(compared(page, [row])).to_contain_text("No row has anything")
    expect(compared(page, [row | {"your_diagnosis": MARKUP}])).to_contain_text(f"{MARKUP}” is not a diagnosis")
    expect(compared(page, [{"name": "x"}])).to_contain_text("This is not a sample")
    expect(compared(visit(large), [row | {"your_diagnosis": "sound"}])).to_contain_text("not a case of this report")


def test_users_text_stays_text(visit, tmp_path):
    test = f"assert f(1) == 2\nassert f(2) == {MARKUP!r}  # \u202e\x1b\n=1+1 )\n"
    author = f"{MARKUP}\0\r\ud800{'w' * 300}"
    keyvet.audit(
        [{"task_id": "@SUM(1)", "entry_point": "f", "canonical_solution": DOUBLE[0]}],
        suites=[
            {"task_id": "@SUM(1)", "suite_id": MARKUP, "model": author, "test": test},
            {"task_id": "@SUM(1)", "suite_id": "-2+3", "test": "assert f(1) == 2\nassert True"},
        ],
        programs=[{"task_id": "@SUM(1)", "program_id": MARKUP, "solution": DOUBLE[1], "label": "correct"}],
        out=tmp_path,
        options=keyvet.Options(fields={"author": "model"}),
    )
    page = visit(tmp_path, viewport={"width": 360, "height": 700})
    page.locator(".counts tr", has_text=MARKUP).get_by_role("link").first.click()
    expect(page.locator(".suite .name")).to_have_text([MARKUP])
    expect(opened(page, MARKUP).locator(".diff")).to_contain_text(r"# \u202e\u001b")
    expect(page.locator("img")).to_have_count(0)
    assert page.title().startswith("keyvet audit")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    cells = {
        cell for row in exported(page, page.get_by_label("Cases", exact=True).input_value(), 0) for cell in row.values()
    }
    assert {"'@SUM(1)", "'-2+3"} <= cells
    assert [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))] == []


def test_the_policy_stops_markup_that_did_get_in(browser, demo, tmp_path):
    (tmp_path / "other.js").write_text("document.title = 'ran'")
    added = "<script>document.title = 'ran'</script><script src='other.js'></script></main>"
    (tmp_path / "report.html").write_text((demo / "report.html").read_text().replace("</main>", added))
    with browser.new_page(offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator(".suite")).to_have_count(6)
        assert page.title() != "ran"
    assert html.unescape((demo / "report.html").read_text()).count("default-src 'none'") == 1


def test_a_run_with_nothing_to_show_says_so(visit, tmp_path):
    keyvet.audit([{"task_id": 1, "entry_point": "f", "test": "assert f(1) == 2"}], out=tmp_path)
    page = visit(tmp_path)
    expect(page.locator("h1")).to_have_text("No: no suite could be vetted.")
    expect(page.locator(".figure")).to_have_text(["not measured", "not measured", "0 of 1"])
    expect(page.locator(".empty:visible")).to_contain_text(["no chart", "No input case", "nothing to sample"])
    expect(opened(page, "1").locator(".detail")).to_contain_text("No trusted program could be run")


def test_rows_of_a_table_and_long_pairs_are_shown(visit, tmp_path):
    table = "for x, y in [\n    (1, 2),\n    (2, 5),\n    (3, 7),\n]:\n    assert f(x) == y\n"
    pairs = {"fn_name": "f", "inputs": [["a" * 50_000], [2]], "outputs": ["a" * 100_000, 5]}
    suites = [{"suite_id": "table", "test": table}, {"suite_id": "pairs", "input_output": pairs}]
    task = {"task_id": "t", "entry_point": "f", "canonical_solution": DOUBLE[0]}
    keyvet.audit([task], suites=[{"task_id": "t", **suite} for suite in suites], out=tmp_path, trust_reference=True)
    page = visit(tmp_path)
    expect(opened(page, "table").locator(".case .case")).to_contain_text(["returned 4", "returned 6"])
    suite = opened(page, "pairs")
    expect(suite.locator(".case.rewritten")).to_contain_text("returned 4")
    suite.get_by_text("The written suite").click()
    expect(suite.locator(".more pre")).to_contain_text("aaa…")


def test_the_report_of_a_real_hardening(visit, demo, tmp_path):
    inputs = {kind: demo / f"inputs/{kind}.jsonl" for kind in ("tasks", "suites", "programs")}
    summary = keyvet.harden(**inputs, out=tmp_path, budget=100, max_cases=2).summary
    on_mutants = HardenSummary.from_dict(summary).measured.mutants["hardened"].catch
    page = visit(tmp_path)
    expect(page.locator("#treatments tbody tr")).to_have_count(5)
    expect(page.locator("#mutants")).to_contain_text(words.k_of_n(on_mutants))
    expect(page.locator("#left")).to_contain_text(count(sum(summary["survivors"].values()), "survivor"))
    page.get_by_label("Kind").select_option("hardened")
    expect(page.locator(".suite")).to_have_count(3)
    for row in read_rows(tmp_path / "suites.jsonl"):
        suite = opened(page, row["suite_id"])
        expect(suite.locator(".case.dropped")).to_have_count(len(row["survivors"]))
        suite.get_by_text("The written suite").click()
        expect(suite.locator(".more pre")).to_have_text(row["test"])


def hardening_of(demo, **changes):
    """A hardening's summary and row with figures that the example does not give, around the example's audit."""
    summary = summary_of(demo)
    audited = summary["measured"]["overall"]
    hardened = audited["panel"] | {"catch": rate(39, 40)}
    treatments = {"repaired": audited["panel"], "pooled": audited["panel"], "hardened": hardened}
    summary |= {
        "command": "harden",
        "statuses": {"vetted": 0, "consensus": 1},
        "cases": {"example": 0, "proposed": 1},
        "mutants": {"made": 30, "build": 15, "held_out": 15, "caught": 11, "survived": 1, "undecided": 3},
        "gain": {"baseline": 0.7, "apparent": 0.2, "audited": -0.05, "gone": 1.25},
        "settings": {"consensus": True, "seed": 0, "budget": 100, "max_cases": 10, "trust_reference": False},
        "inputs": {"tried": 100, "disputed": 1},
        "supplied": {},
        "survivors": {"program": 0, "mutant": 1},
        "measured": {
            "overall": {"as_written": audited["as_written"], "one_reference": audited["one_reference"], **treatments},
            "by_program_author": {"model-a": treatments},
            "mutants": {"pooled": {"catch": rate(6, 12)}, "hardened": {"catch": rate(11, 12)}},
        },
    }
    case = {"line": 1, "source": "assert f(0) == 0", "diagnosis": "sound", "action": "kept", "why": "they agree"}
    evidence = {"input": "f(0)", "expected": "0", "panel": [{"program_id": 1, "did": "returned 0"}]}
    survivor = {"program_id": "m3", "kind": "mutant", "side": "held_out", "diff": "-    if x < 9:\n+    if x <= 9:\n"}
    row = {
        "task_id": "t",
        "suite_id": "t:hardened",
        "status": "consensus",
        "why": "they agree",
        "panel": [1, 2],
        "test": case["source"],
        "cases": [case | {"origin": "proposed", "exposes": 4, "evidence": evidence}],
        "measured": {"hardened": hardened, "mutants": {"catch": rate(11, 12)}},
        "survivors": [survivor | {"input": "f(9)", "expected": "18", "got": "0"}],
        "disputed": [{"input": "f(-1)", "panel": [{"program_id": n, "did": f"returned {-n}"} for n in (1, 2)]}],
    }
    return summary | changes, row


def test_a_hardening_shows_a_lost_gain_a_consensus_and_its_input_suites(visit, demo, tmp_path):
    summary, row = hardening_of(demo)
    page = visit(rendered(tmp_path, summary, suites=[row], audited=read_rows(demo / "suites.jsonl")))
    expect(page.locator("h1")).to_contain_text("untrusted programs")
    expect(page.locator(".point")).to_have_count(5)
    gain = ["70.0%", "+20.0 points", "\N{MINUS SIGN}5.0 points", "125.0%"]
    expect(page.locator("#gain dd")).to_have_text(gain)
    expect(page.locator(".suite")).to_have_count(7)
    page.get_by_role("link", name="1 survivor").click()
    expect(page.locator(".suite > summary .tag")).to_have_text(["consensus"])
    suite = opened(page, "t:hardened")
    expect(suite.locator(".case.dropped dd")).to_have_text(["f(9)", "18", "0"])
    expect(suite.locator(".diff .added")).to_contain_text("x <= 9")
    expect(suite.locator(".case.set_aside dd")).to_contain_text(["f(-1)", "returned -1", "returned -2"])
    assert len(exported(page, 4, 0)) == 4


def test_a_hardening_with_only_mutants_to_measure_on(visit, demo, tmp_path):
    summary, row = hardening_of(demo, actions={}, gain=dict.fromkeys(["baseline", "apparent", "audited", "gone"]))
    for rates in summary["measured"]["overall"].values():
        rates["catch"] = rate(0, 0)
    summary["certificate"]["bounds"]["catch_on"] = "mutants"
    page = visit(rendered(tmp_path, summary, suites=[row], audited=[]))
    expect(page.locator(".grounds")).to_contain_text("of mutants")
    expect(page.locator(".card", has_text="Mutants caught")).to_contain_text("11 of 12")
    expect(page.locator("#gain dd")).to_have_text(["not measured"] * 4)
