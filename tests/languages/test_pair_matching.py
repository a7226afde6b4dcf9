"""The rules by which pairs are compared: a layout's, those in a task's text, and the field `compare`."""

import json

import pytest

import keyvet
from keyvet._core.limits import scale_for_stated_limit
from keyvet._core.tasks import Pairs
from keyvet._datasets.dataset import read_dataset
from keyvet._datasets.layouts.allowances import allowances_in
from keyvet._guest.values import codec
from keyvet._languages.pairs.comparator import OutputComparator
from keyvet._languages.pairs.conversion import arguments_in, encode_output
from tests.helpers import read_rows
from tests.languages.pairs_helpers import pairs_of

OWN = {"task_id": 1}
APPS = {"problem_id": 1, "question": "", "starter_code": ""}
CONTEST = {"name": "1", "public_tests": {"input": [], "output": []}}
KODCODE = {"question_id": 1, "solution": "pass", "test": ""}
EVALPLUS = {"task_id": 1, "entry_point": "f", "base_input": []}


def rules_of(row):
    [task] = read_dataset([row], None, None, needs_suites=False).tasks
    return task.rules


def by_task(path):
    return {row["task_id"]: row for row in read_rows(path)}


@pytest.mark.parametrize(
    ("row", "key", "right", "wrong"),
    [
        (OWN, "0.333333", ["0.3333333333", "0.33333349"], ["0.333334", "0.3333", "0.3333336", "nan"]),
        (OWN, "-0.6667 0.000000", ["-0.666666 -0.0", "-0.6667 1e-09"], ["0.6667 0", "-0.6667 0.000001"]),
        (OWN, "0.5", ["0.50", ".5"], ["0.54", "0.5001"]),
        (OWN, "2.0 0.125", ["2 0.125"], ["2.04 0.125", "2.0 0.1254"]),
        (OWN, "YES 2", ["YES\n2"], ["Yes 2", "YES 2.0", "YES 02"]),
        (OWN | {"atol": 1e-6}, "2 0", ["2.0 -0.000000", "1.9999999 1e-07"], ["2.00001 0", "02 0"]),
        (OWN | {"compare": "tolerance=1e-6"}, str(10**18 + 1), [f"{10**18 + 1}.0"], [str(10**18), "1e+18"]),
        (OWN | {"compare": "rel=1e-3"}, "1000.0 0.0", ["1000.9 0"], ["1001.1 0", "1000 0.0001"]),
        (OWN | {"compare": "ABS = 0.1, ignore_case"}, "No 1000.0", ["nO 1000.1"], ["No 1000.2"]),
        (OWN | {"compare": "exact", "prompt": "Output in any case: YES"}, "0.333333", [], ["0.3333330"]),
        (OWN | {"compare": ["any_order"]}, "1 10 9 9", ["9 1\n9 10"], ["1 10 10 9", "1 10 9"]),
        (OWN | {"compare": "set"}, "a b", ["b a b"], ["a", "a b c"]),
        (OWN | {"compare": "any_line_order"}, "1 2\n3 4\n", ["3 4\n\n1 2"], ["2 1\n3 4", "1 2 3 4"]),
        (APPS, "0.5 2", ["0.500004 2.0"], ["0.50001 2", "2 0.5"]),
        (APPS, "0.333", ["0.33333"], ["0.334"]),
        (APPS, "1000000 YES", ["1000000.0 YES"], ["1000001 YES", "1000001.0 YES", "1000000 yes"]),
        (APPS | {"compare": "abs=1e-9"}, "0.5", ["0.5000000001"], ["0.500004"]),
        (CONTEST, "YES First 0.5 1", ["yes FIRST 0.500009 1.0"], ["yes First 0.50002 1", "YES First 0.5 01"]),
        (CONTEST, "Given", ["Given"], ["given"]),
        (CONTEST, str(2**53 + 1), [], [str(2**53), f"{2**53}.0"]),
        (CONTEST | {"description": "The relative error must not exceed 10^{-4}."}, "100.0", ["100.009"], ["100.02"]),
        (KODCODE, "0.333333 YES", ["0.333333\nYES"], ["0.3333333 YES", "0.333333 Yes"]),
    ],
)
def test_printed_output_is_compared_by_the_rules_of_its_row(row, key, right, wrong):
    comparator = OutputComparator(Pairs(["given yes"], [key]), rules_of(row), None)
    passes = comparator.judge(0, comparator.expected[0])
    assert [text for text in right + wrong if passes(codec.dump(text))] == right


@pytest.mark.parametrize(
    ("row", "keys", "right", "wrong"),
    [
        (OWN, [[1], [2]], [[1], (1,)], [1]),
        (OWN, [0.333333], [1 / 3], [0.333334, "0.333333"]),
        (OWN, [0.1234], [], [0.12341]),
        (OWN | {"compare": "wrapped"}, [[1], [2]], [1, [1]], [2]),
        (OWN | {"compare": "tolerance=1e-6"}, [10**18 + 1], [], [1e18, 10**18, 1 << 100_000]),
        (OWN | {"compare": "tolerance=1e-6"}, [[True, 2]], [[True, 2.0000001]], [[0.9999999, 2]]),
        (OWN | {"compare": "any_order"}, [[[1, 2], "a", None]], [(None, "a", (1, 2))], [[[2, 1], "a", None]]),
        (OWN | {"compare": "truth"}, [True], [1, "no", object()], [0, None, [], b"", 0j]),
        (APPS, [[1], [2]], [1, [1]], [[[1]]]),
        (APPS, [[1], 2], [1], [2]),
        (APPS, [[1], [2, 3]], [[1]], [1]),
        (APPS, [[{"1": 2}]], [{1: 2}], [{2: 2}]),
        (APPS, [0.5], [], [0.500004]),
        (APPS | {"question": "Answers within 10^-5 of the true value are accepted."}, [0.5], [0.500004], [0.5001]),
    ],
    ids=lambda value: "",
)
def test_returned_results_are_compared_by_the_rules_of_their_row(row, keys, right, wrong):
    comparator = OutputComparator(Pairs(["[]"] * len(keys), list(map(json.dumps, keys)), "f"), rules_of(row), None)
    passes = comparator.judge(0, comparator.expected[0])
    verdicts = [passes(codec.dump(tree)) for tree in codec.describe(right + wrong, 1 << 20)]
    assert verdicts == [True] * len(right) + [False] * len(wrong)


def test_evalplus_keeps_the_types_of_the_references_results():
    def passes(expected, result):
        comparator = OutputComparator(Pairs(["[]"], None, "f"), rules_of(EVALPLUS), None)
        return comparator.accepts(0, *map(codec.dump, codec.describe([expected, result], 1 << 20)))

    assert passes((1.0, 1j, {1: {2}}), (1.0000009, 1.0000009j, {1.0: {2}}))
    wrong = [((1,), [1]), ({1}, [1]), ({1: 2}, {"1": 2}), (1.0, 1.000002), (3, 3.0000001), (0.03125, 0.031254)]
    assert [pair for pair in wrong if passes(*pair)] == []


@pytest.mark.parametrize(
    ("text", "allows"),
    [
        ("You can print each letter in any case (upper or lower).", True),
        ('You may output "YES" and\n"NO" in arbitrary case.', True),
        ("Print YES or NO (in any case).", True),
        ("Print Yes or No, in upper or lower case.", True),
        ('Print "YES" or "NO" (case-insensitive).', True),
        ("Print yes or no. The checker is case insensitive.", True),
        ("The output is not case-sensitive.", True),
        ("The letter case of the answer does not matter.", True),
        ("Print Yes or No. Letter case does not matter.", True),
        ("Print First or Second; any letter case is accepted.", True),
        ("The answer can be printed in any register.", True),
        ("In any case, print YES if n is even.", False),
        ("Print NO in any case where n is odd.", False),
        ("The names in the input may be in any case. Print them as they are.", False),
        ("Compare the two words, ignoring case, and print YES if they match.", False),
        ("Print YES if the strings are equal under a case-insensitive comparison.", False),
        ("Print the longest word. When you compare words, case does not matter.", False),
        ("Print the longest word. Case is ignored.", False),
        ("The output is case-sensitive.", False),
    ],
)
def test_a_text_may_allow_any_case(text, allows):
    assert allowances_in(text).any_case is allows


@pytest.mark.parametrize(
    ("text", "tolerance"),
    [
        ("It is correct if its absolute or relative error doesn't exceed $$$10^{-6}$$$.", (1e-6, 1e-6)),
        ("The absolute or relative error must be below 10\u2009-\u20099.", (1e-9, 1e-9)),
        ("Your output must have a relative error of at most 10<sup>-4</sup>.", (0, 1e-4)),
        ("Print half of n. An error of 1e-6 is accepted.", (1e-6, 0)),
        ("Print the mean, with a tolerance of 10**-3.", (1e-3, 0)),
        ("The output should not contain an error greater than 0.0001.", (1e-4, 0)),
        ("Answers within 10⁻⁵ of the actual answer will be accepted.", (1e-5, 0)),
        ("Print it with at least 4 digits after the decimal point.", (1e-4, 0)),
        ("Print the answer modulo 10^9+7.", None),
        ("Print the readings whose error exceeds 0.005.", None),
        ("Print the answer if it lies within 10-20.", None),
        ("Each p is at least 0.001. Round the answer to 2 decimal places.", None),
    ],
)
def test_a_text_may_state_a_tolerance(text, tolerance):
    assert allowances_in(text).tolerance == tolerance


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"compare": "ignorecase"}, "unknown word 'ignorecase'; did you mean 'ignore_case'"),
        ({"compare": "fuzzy"}, "it takes exact, ignore_case, .*rel=NUMBER"),
        ({"compare": "abs"}, "such as abs=1e-6"),
        ({"compare": "rel=-1"}, "not negative"),
        ({"compare": "tolerance=nan"}, "not negative"),
        ({"compare": "set any_order"}, "contradicts"),
        ({"compare": {"abs": 1}}, "must be text, such as"),
        ({"time_limit": 0}, "above 0"),
        ({"time_limit": "soon"}, "number of seconds"),
        ({"time_limit": 10**400}, "at most 600"),
    ],
)
def test_a_bad_rule_is_refused(field, message):
    with pytest.raises(keyvet.InputError, match=f"field '{next(iter(field))}' .*{message}"):
        rules_of(OWN | field)


@pytest.mark.parametrize(
    ("row", "stated", "seconds"),
    [
        (OWN, None, 0),
        (OWN, "2.5", 2.5),
        (OWN, "1500 ms", 1.5),
        (CONTEST, {"seconds": 2, "nanos": 500_000_000}, 2.5),
        (CONTEST, "{'seconds': 3, 'nanos': 0}", 3),
        (CONTEST, {"seconds": None, "nanos": None}, 0),
        (APPS, "1 second", 4),
        (APPS, "1 - 6.0 seconds", 6),
        (APPS, "unknown", 4),
    ],
)
def test_a_stated_time_limit_is_read(row, stated, seconds):
    assert rules_of(row | {"time_limit": stated}).time_limit == seconds


def test_a_stated_time_limit_adds_time_unless_the_user_asked_for_less(tmp_path):
    rules = rules_of(OWN | {"time_limit": 4})
    assert [scale_for_stated_limit(rules, keyvet.Limits(cpu_seconds=each)) for each in (0.5, 1, 2, 8)] == [1, 4, 2, 1]
    slow = "import time\nwhile time.process_time() < 1.3: pass\nprint(1)"
    tasks = [{"task_id": 1, "input_output": pairs_of(("", "1")), "time_limit": 3}]
    result = keyvet.grade(tasks, programs=[{"task_id": 1, "solution": slow}], out=tmp_path)
    assert result.summary["verdicts"]["pass"] == 1


@pytest.mark.parametrize(
    ("call", "contract", "stored", "given"),
    [
        ("f((1, 2), [3])", "", [[1, [2]], [3]], [(1, [2]), [3]]),
        ("f([(1, 2)], 3)", "", [[[1], [], 5], 3], [[(1,), (), 5], 3]),
        ("f((1, (2, 3)))", "", [[1, [2, [3]]]], [(1, (2, (3,)))]),
        ("f({'a': (1, 2)})", "", [{"b": [3]}], [{"b": (3,)}]),
        ("f({1: 'a', -2: 'b'})", "", [{"-3": "c"}], [{-3: "c"}]),
        ("f([{1, 2}, {}])", "", [[[3], [], [[1]]]], [[{3}, {}, [[1]]]]),
        ("f(0, 1j)", "", ["2", "(1-1j)"], [2.0, 1 - 1j]),
        ("f(1)", "assert isinstance(x, (int, complex))", ["2j"], [2j]),
        ("f(1)", "", ["2j"], ["2j"]),
        ("f((1, 2))", "assert isinstance(x, (list, tuple))", [[1]], [[1]]),
    ],
)
def test_stored_inputs_get_the_types_of_the_rows_assertions(call, contract, stored, given):
    rules = rules_of(EVALPLUS | {"assertion": f"assert {call} == 0", "contract": contract})
    assert arguments_in(json.dumps(stored), rules.arguments) == given


def mbpp_plus(name, assertion, body, *inputs, **more):
    row = {"task_id": name, "entry_point": "f", "canonical_solution": f"import re\ndef f(x):\n    {body}\n"}
    return row | {"assertion": assertion, "base_input": [[each] for each in inputs], "atol": 0, **more}


MBPP_PLUS = [
    mbpp_plus("tuple", "assert f((1,)) == (1, 0)", "return x + (0,)", [1], [], contract="assert type(x) is tuple"),
    mbpp_plus("set", "assert set(f('ab')) == {'a', 'b'}", "return list({*x})", "ab", "cdefg"),
    mbpp_plus("listed", "assert f('a') == ['a']", "return list(set(x) - {' '})", "a", "cdefg"),
    mbpp_plus("truth", "assert f('a')\nassert not f('b')", "return re.match('a', x)", "a", "b"),
    mbpp_plus("close", "assert math.isclose(f(1), 3.14, rel_tol=0.001)", "return 3.14159 * x", 1, 2),
    mbpp_plus("complex", "assert f({1j}) == 1j", "return 1j * len(x & x)", [1], [1, 2]),
    mbpp_plus("huge", "assert f(1) == 10", "return 10 ** x", 1, 5000, -1, contract="assert x > 0"),
]


def test_mbpp_plus_is_graded_as_its_assertions_show(tmp_path):
    programs = {
        "tuple": ("(*x, 0)", "[*x, 0]"),
        "set": ("sorted(x)[::-1]", "list(x[1:])"),
        "listed": ("sorted(x)", "list(x[:1])"),
        "truth": ("x == 'a'", "iter(x)"),
        "close": ("3.14 * x", "3.1 * x"),
        "complex": ("complex(0, len(x))", "len(x)"),
    }
    rows = [
        {"task_id": name, "solution": f"def f(x): return {each}"} for name, both in programs.items() for each in both
    ]
    keyvet.grade(MBPP_PLUS, programs=rows, out=tmp_path)
    assert [row["verdict"] for row in read_rows(tmp_path / "verdicts.jsonl")] == ["pass", "fail"] * len(programs)


def test_mbpp_plus_is_audited_and_hardened_whole(tmp_path):
    keyvet.audit(MBPP_PLUS, out=tmp_path / "audited")
    *right, huge = MBPP_PLUS
    assert read_rows(tmp_path / "audited/data.jsonl") == [*right, huge | {"base_input": [[1], [5000]]}]
    suites = by_task(tmp_path / "audited/suites.jsonl")
    assert {row["status"] for row in suites.values()} == {"provisional"}
    assert suites["truth"]["input_output"]["outputs"] == [True, False]
    assert suites["huge"]["input_output"] == {"inputs": [[1], [5000]], "fn_name": "f"}

    keyvet.harden(right, out=tmp_path / "hardened", budget=30)
    references = [{"task_id": row["task_id"], "solution": row["canonical_solution"]} for row in right]
    result = keyvet.grade(right, suites=tmp_path / "hardened/suites.jsonl", programs=references, out=tmp_path / "again")
    assert result.summary["verdicts"]["pass"] == len(right)


THIRDS = ["print(int(input()) / 3)", "print('%.6f' % (int(input()) / 3))", "print(f'{int(input()) / 3:.9f}')"]
PARITY = ["print(['Yes', 'No'][int(input()) % 2])", "print('no' if int(input()) & 1 else 'yes')"]
ANY_CASE = "You can print each letter in any case."


def test_a_repair_is_written_as_the_key_is(tmp_path):
    def calls(*pairs):
        return pairs_of(*(([given], wanted) for given, wanted in pairs), fn_name="f")

    thirds = ["def f(x): return x / 3", "def f(x): return x * (1 / 3)"]
    tops = ["def f(d): return max(d)", "def f(d): return sorted(d)[-1]"]
    cases = {  # the last output of each is wrong
        "places": ({}, THIRDS, pairs_of(("1", "0.333333"), ("3", "1.000000"), ("2", "9.000000")), "0.666667\n"),
        "few places": (
            {},
            [THIRDS[0], "n = float(input())\nprint(n / 3)"],
            pairs_of(("3", "1.0"), ("6", "2.0"), ("1", "9.0")),
            f"{1 / 3}\n",
        ),
        "trimmed": ({}, THIRDS, pairs_of(("1", "0.333333"), ("3", "1.0"), ("2", "9.0")), "0.666667\n"),
        "whole": ({"atol": 1e-6}, THIRDS, pairs_of(("3", "1"), ("6", "2"), ("9", "4")), "3\n"),
        "spelling": ({"prompt": ANY_CASE}, PARITY, pairs_of(("2", "YES"), ("3", "NO"), ("4", "NO")), "YES\n"),
        "case": ({"compare": "ignore_case"}, PARITY, pairs_of(("2", "YES"), ("4", "YES"), ("3", "YES")), "NO\n"),
        "rounded": ({}, thirds, calls((1, 0.333333), (3, 1.0), (2, 9.0)), 0.666667),
        "apps": (APPS, tops, calls(({"9": 0, "10": 0}, [10]), ({"1": 0}, [1]), ({"2": 0, "11": 0}, [2])), [11]),
    }
    tasks = [row | {"task_id": name, "input_output": pairs} for name, (row, _, pairs, _) in cases.items()]
    programs = [
        {"task_id": name, "solution": source + "\npass" * at, "label": "correct"}
        for name, (_, sources, _, _) in cases.items()
        for at, source in enumerate(sources)
    ]
    keyvet.audit(tasks, programs=programs, out=tmp_path)
    written = {name: row["input_output"]["outputs"] for name, row in by_task(tmp_path / "data.jsonl").items()}
    assert written == {name: [*pairs["outputs"][:-1], new] for name, (_, _, pairs, new) in cases.items()}


def test_a_key_that_one_program_passes_is_never_rewritten_to_suit_another():
    comparator = OutputComparator(Pairs([""], ["2"]), rules_of(OWN), None)
    outputs = [encode_output(comparator.suite, text) for text in ("2", "2.0")]
    assert comparator.are_alike(*outputs)
    assert not comparator.agree(0, outputs, exactly=False)


def test_consensus_and_hardening_compare_as_grading_does(tmp_path):
    tasks = [
        {
            "task_id": "places",
            "prompt": "The input is one integer n (1 <= n <= 9).",
            "input_output": pairs_of(("1\n", "0.333333\n"), ("2\n", "0.666667\n"), ("3\n", "1.000000\n")),
        },
        {
            "task_id": "case",
            "prompt": ANY_CASE,
            "input_output": pairs_of(("1\n", "NO\n"), ("2\n", "YES\n"), ("3\n", "NO\n")),
        },
    ]
    sources = {"places": THIRDS, "case": [*PARITY, "print('NO' if input()[-1] in '13579' else 'YES')"]}
    programs = [{"task_id": name, "solution": source} for name, each in sources.items() for source in each]
    keyvet.harden(tasks, programs=programs, out=tmp_path, consensus=True, budget=100)
    places, case = suites = read_rows(tmp_path / "suites.jsonl")
    assert [(row["status"], row["disputed"]) for row in suites] == [("consensus", [])] * 2
    assert len(places["input_output"]["inputs"]) > 3
    assert places["input_output"]["outputs"] == [f"{int(n) / 3:.6f}\n" for n in places["input_output"]["inputs"]]
    assert set(case["input_output"]["outputs"]) == {"YES\n", "NO\n"}
