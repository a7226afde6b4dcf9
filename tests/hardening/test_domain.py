"""Which inputs a hardened suite may use, so that it stays fair to correct programs."""

from tests.hardening.helpers import SHIPPING, SHIPPING_TEST, SUMS, SUMS_PAIRS, calls_in
from tests.helpers import passes_plainly, read_rows


def test_every_input_meets_the_contract(harden):
    row = harden(SHIPPING_TEST, SHIPPING, contract="assert 0 < weight < 1000 and weight % 3 != 2")
    made = calls_in(row["test"])
    assert len(made) > 20
    assert all(0 < weight < 1000 and weight % 3 != 2 for (weight,) in made)


def test_with_no_contract_inputs_stay_within_what_the_vetted_ones_show(harden):
    test = "assert f([3, 1], 'ab') == 5\nassert f([2, 9, 9], 'b') == 10\nassert f([7], 'abba') == 11\n"
    row = harden(test, ["def f(xs, s): return max(xs) + len(s)", "def f(xs, s): return len(s) + sorted(xs)[-1]"])
    made = calls_in(row["test"])
    assert len(made) > 20
    assert all(xs and all(type(x) is int and x > 0 for x in xs) and s and set(s) <= set("ab") for xs, s in made)


def test_an_input_that_correct_programs_differ_on_is_left_to_a_person(harden):
    rounding = ["def f(n): return round(n / 2)", "def f(n): return (n + 1) // 2"]
    row = harden("assert f(3) == 2\nassert f(8) == 4\nassert f(20) == 10\n", rounding)
    assert not any(n % 4 == 1 for (n,) in calls_in(row["test"]))
    assert [member["did"] for member in row["disputed"][0]["panel"]] in (
        [f"returned {half}", f"returned {half + 1}"] for half in (0, 2, 4)
    )
    assert row["disputed"][0]["input"] in (row["out"] / "questions.txt").read_text()


def test_a_tie_that_correct_programs_settle_alike_only_by_luck_is_left_out(harden):
    first, least = "def f(xs): return max(xs, key=xs.count)", "def f(xs): return max(sorted(xs), key=xs.count)"
    row = harden("assert f([2, 1, 2]) == 2\nassert f([5]) == 5\nassert f([7, 3, 3, 9]) == 3\n", [first, least])
    assert len(row["cases"]) > 20
    assert passes_plainly("def f(xs): return max(sorted(xs)[::-1], key=xs.count)", row["test"])


def test_the_numbers_in_a_patterned_text_go_no_higher_without_a_reason(harden):
    hours = ["def f(time): return int(time.split(':')[0])", "def f(time): return list(range(100))[int(time[:-3])]"]
    row = harden("assert f('09:15') == 9\nassert f('23:59') == 23\nassert f('00:30') == 0\n", hours)
    assert len(row["cases"]) > 10
    assert passes_plainly("def f(time): return int(time.split(':')[0]) % 24", row["test"])


def test_correct_programs_beyond_the_panel_have_a_say_and_held_out_ones_do_not(harden):
    alike = [f"def f(n): return {body}" for body in ("n * 2", "n + n", "2 * n")]
    dissenters = [f"def f(n): return 0 if n == {n} else 2 * n" for n in range(2, 10)]
    row = harden("".join(f"assert f({n}) == {2 * n}\n" for n in range(1, 11)), alike + dissenters)
    [split] = read_rows(row["out"] / "panels.jsonl")
    build, held_out = ({int(name.rpartition(":")[2]) for name in split[side]} for side in ("build", "held_out"))
    made = {n for (n,) in calls_in(row["test"])}
    assert build and held_out
    assert made.isdisjoint(build) and made >= held_out
    measured = row["summary"]["measured"]["overall"]
    assert measured["hardened"]["false_rejection"]["k"] == len(held_out)


def test_standard_input_keeps_its_format(harden):
    row = harden(SUMS_PAIRS, SUMS, entry_point=None)
    pairs = list(zip(*row["input_output"].values(), strict=True))
    assert row["status"] == "vetted" and len(pairs) > 20
    for given, wanted in pairs:
        count, *numbers = map(int, given.split())
        assert (count, given.count("\n")) == (len(numbers), 2)
        assert int(wanted) == sum(number for number in numbers if number >= 10)
    assert any("10" in given.split()[1:] for given, _ in pairs)


def test_standard_input_with_no_outputs_takes_them_from_the_reference(harden):
    row = harden({"inputs": SUMS_PAIRS["inputs"]}, SUMS, settings={"budget": 0}, entry_point=None)
    assert set(zip(*row["input_output"].values(), strict=True)) == set(zip(*SUMS_PAIRS.values(), strict=True))


def test_a_validator_rules_on_new_standard_input(harden):
    validator = "def validate(text): return all(int(token) <= 50 for token in text.split())"
    row = harden(SUMS_PAIRS, SUMS, entry_point=None, validator=validator)
    assert len(row["cases"]) > 10
    assert max(int(token) for given in row["input_output"]["inputs"] for token in given.split()) == 50
