"""Learning the form of a task's standard input, and making new inputs of that form."""

import math
import re
from itertools import pairwise
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyvet._generation.stable_random import StableRandom
from keyvet._generation.statement.facts import read_statement
from keyvet._generation.stdin.checking import describe, describe_layout, violation
from keyvet._generation.stdin.columns import Dictionary
from keyvet._generation.stdin.generator import Generator
from keyvet._generation.stdin.learning import learn_grammars
from keyvet._generation.stdin.probing import Prober
from keyvet._generation.stdin.recipes import Recipe, Size
from keyvet._generation.stdin.variation import slider_in, vary

SMALL_SIZES = (Size.TINY, Size.SMALL, Size.MEDIUM, Size.LONG)


def generator_for(statement, samples, ctd=(), has_validator=False):
    grammar = next(learn_grammars(samples, [], read_statement(statement), ctd, has_validator))
    return Generator(grammar, Dictionary(), 1 << 22)


def rules_of(generator):
    return dict(describe(generator.grammar))


def kept_inputs(generator, count=80):
    """The inputs that keep to the grammar, from recipes of every small size and from small changes to those."""
    rng = StableRandom("test")
    made = [generator.make(Recipe(seed, SMALL_SIZES[seed % 4])) for seed in range(count)]
    made = [text for text in [*made, *generator.tiniest(30)] if text and not violation(generator.grammar, text)]
    varied = [vary(generator.grammar, text, generator.dictionary, rng) for text in made if len(text) < 600]
    return {*made, *(text for text in varied if not violation(generator.grammar, text))}


def rows(text):
    return [list(map(int, line.split())) for line in text.splitlines()]


def components(vertices, edges):
    part = {vertex: {vertex} for vertex in range(1, vertices + 1)}
    for one, other in edges:
        joined = part[one] | part[other]
        part |= dict.fromkeys(joined, joined)
    return len(set(map(frozenset, part.values())))


def is_list(text):
    [n], values = rows(text)
    return 1 <= n == len(values) <= 10**5 and all(abs(value) <= 10**9 for value in values)


def is_test_cases(text):
    [t], *rest = rows(text)
    sizes = [n for [n] in rest[::2]]
    return len(rest) == 2 * t and sizes == list(map(len, rest[1::2])) and min(sizes) >= 1 and sum(sizes) <= 50


def is_permutation(text):
    [n], values = rows(text)
    return sorted(values) == list(range(1, n + 1))


def is_sorted(text):
    [n], values = rows(text)
    return n == len(values) and all(0 <= one <= other <= 1000 for one, other in pairwise(values))


def is_tree(text):
    [n], *edges = rows(text)
    return len(edges) == n - 1 and components(n, edges) == 1


def is_connected_and_simple(text):
    [n, m], *edges = rows(text)
    pairs = {frozenset(edge[:2]) for edge in edges}
    is_simple = len(pairs) == len(edges) == m and all(len(pair) == 2 for pair in pairs)
    return is_simple and components(n, [edge[:2] for edge in edges]) == 1 and all(1 <= w <= 100 for *_, w in edges)


def is_queries(text):
    [n, q], values, *queries = rows(text)
    return (len(values), len(queries)) == (n, q) and all(1 <= left <= right <= n for left, right in queries)


def is_grid(text):
    head, *grid = text.splitlines()
    height, width = map(int, head.split())
    cells = "".join(grid)
    return list(map(len, grid)) == [width] * height and set(cells) <= set(".#S") and cells.count("S") == 1


def is_word(text):
    return bool(re.fullmatch(r"[a-z]{1,1000}\n", text))


def is_decimals(text):
    head, *lines = text.splitlines()
    return len(lines) == int(head) and all(re.fullmatch(r"\d+\.\d\d", x) and float(x) <= 100 for x in lines)


def is_odd_row(text):
    [n], values = rows(text)
    return len(values) == 2 * n - 1


def is_squares(text):
    n, *squares = text.split()
    return len(squares) == int(n) and all(re.fullmatch("[a-h][1-8]", square) for square in squares)


def is_strictly_sorted(text):
    return is_sorted(text) and len(set(rows(text)[1])) == rows(text)[0][0]


def is_prime(number):
    return number > 1 and all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def is_balanced(word):
    shorter = word.replace("()", "").replace("[]", "")
    return not word or (shorter != word and is_balanced(shorter))


def of_numbers(test):
    return lambda text: test(*rows(text)[0])


def is_product(text):
    [[n, m]] = rows(text)
    return n >= 1 and m >= 1 and n * m <= 10**6


class Problem(NamedTuple):
    """`is_valid` is written from the statement, and knows nothing of the grammar."""

    statement: str
    samples: list
    is_valid: object


PROBLEMS = {
    "a list": Problem(
        r"\section*{Input} The first line has an integer $n$ ($1 \le n \le 10^5$). The second line has $n$ integers"
        r" $a_1, \ldots, a_n$ ($|a_i| \le 10^9$).",
        ["3\n5 -1 4\n", "1\n7\n"],
        is_list,
    ),
    "a sum over test cases": Problem(
        "-----Input-----\nThe first line has an integer $t$ ($1 \\le t \\le 20$), the number of test cases. Each starts"
        " with an integer $n$ ($1 \\le n \\le 50$). Its second line has $n$ integers $a_i$ ($1 \\le a_i \\le 9$).\n\n"
        "The sum of $n$ over all test cases does not exceed $50$.",
        ["3\n2\n1 1\n4\n3 9 3 2\n1\n5\n"],
        is_test_cases,
    ),
    "a permutation": Problem(
        "Input\nThe first line has an integer n (1 <= n <= 1000). The second has n distinct integers p_i"
        " (1 <= p_i <= n).",
        ["4\n2 4 1 3\n", "2\n2 1\n"],
        is_permutation,
    ),
    "a sorted list": Problem(
        "## Input\nThe first line has an integer `n` (2 ≤ n ≤ 500). The second has `n` integers `x_i`"
        " (0 ≤ x_i ≤ 1000), in non-decreasing order.",
        ["5\n1 3 3 8 20\n", "3\n0 4 9\n"],
        is_sorted,
    ),
    "a tree": Problem(
        "Input\nThe first line has an integer $n$ ($2 \\le n \\le 1000$). Each of the next $n - 1$ lines has two"
        " integers $u$ and $v$ ($1 \\le u, v \\le n$). These edges form a tree.",
        ["4\n1 2\n3 2\n2 4\n", "2\n1 2\n"],
        is_tree,
    ),
    "a graph": Problem(
        "Input\nThe first line has two integers $n$ and $m$ ($2 \\le n \\le 100$, $1 \\le m \\le 500$). Each of the"
        " next $m$ lines has three integers $a$, $b$ and $w$ ($1 \\le a, b \\le n$, $a \\ne b$, $1 \\le w \\le 100$)."
        " There is at most one road between two towns. The graph is connected.",
        ["4 5\n1 2 7\n3 2 1\n2 4 50\n1 4 7\n3 4 2\n", "2 1\n1 2 3\n"],
        is_connected_and_simple,
    ),
    "indices in range": Problem(
        "Input\nThe first line has two integers $n$ and $q$ ($1 \\le n, q \\le 300$). The next line has $n$ integers"
        " $a_i$ ($0 \\le a_i \\le 99$). Each of the next $q$ lines has two integers $l$ and $r$"
        " ($1 \\le l \\le r \\le n$).",
        ["5 3\n1 9 9 4 0\n1 3\n2 2\n1 3\n"],
        is_queries,
    ),
    "a grid": Problem(
        "Input\nThe first line has two integers $h$ and $w$ ($1 \\le h, w \\le 50$). Each of the next $h$ lines has"
        " $w$ characters, each ``.'', ``#'' or ``S''. There is exactly one ``S''.",
        ["2 3\n.#S\n#..\n", "3 4\n#...\n.S.#\n....\n"],
        is_grid,
    ),
    "a word": Problem("Input\nOne line with a string of at most 1000 lowercase letters.", ["hello\n", "ab\n"], is_word),
    "fixed decimals": Problem(
        "Input\nThe first line has an integer $n$ ($1 \\le n \\le 40$). Each of the next $n$ lines has a number $p$"
        " ($0 \\le p \\le 100$), with exactly two digits after the decimal point.",
        ["2\n1.50\n20.25\n", "3\n0.10\n3.00\n3.00\n"],
        is_decimals,
    ),
    "a count that is worked out": Problem(
        "Input\nThe first line has an integer $n$ ($1 \\le n \\le 99$). The next has $2n - 1$ integers $a_i$"
        " ($0 \\le a_i \\le 99$), which are not necessarily distinct.",
        ["3\n1 7 2 4 9\n", "1\n5\n"],
        is_odd_row,
    ),
    "words that end in a number": Problem(
        "Input\nThe first line has the length $n$ of a tour ($1 \\le n \\le 99$). The next has its $n$ squares.",
        ["3\na1 h8 a1\n", "2\nc4 d5\n"],
        is_squares,
    ),
    "a strict order in symbols": Problem(
        "Input\nAn integer n (2 ≤ n ≤ 500), and a line of n integers (0 ≤ x_1 < x_2 < ... < x_n ≤ 1000).",
        ["3\n1 3 20\n", "2\n0 4\n"],
        is_strictly_sorted,
    ),
    "a strict order in words": Problem(
        "Input\nAn integer n (2 ≤ n ≤ 500), and a line of n integers x_i (0 ≤ x_i ≤ 1000). It is strictly increasing.",
        ["3\n1 3 20\n", "2\n0 4\n"],
        is_strictly_sorted,
    ),
    "a prime": Problem(
        "Input\nAn integer a and a prime p (1 ≤ a < p ≤ 10^9).",
        ["4 7\n", "3 11\n"],
        of_numbers(lambda a, p: a < p and is_prime(p)),
    ),
    "a divisor": Problem(
        "Input\nTwo integers n and k (1 ≤ n, k ≤ 10^9, k divides n).",
        ["6 3\n", "10 2\n"],
        of_numbers(lambda n, k: n % k == 0),
    ),
    "a multiple": Problem(
        "Input\nTwo integers k and n (1 ≤ k, n ≤ 10^9). It is guaranteed that n is divisible by k.",
        ["3 6\n", "2 10\n"],
        of_numbers(lambda k, n: n % k == 0),
    ),
    "coprime numbers": Problem(
        "Input\nTwo coprime integers a and b (2 ≤ a, b ≤ 10^9).",
        ["3 8\n", "5 2\n"],
        of_numbers(lambda a, b: math.gcd(a, b) == 1),
    ),
    "a power of two": Problem(
        "Input\nTwo integers n and k (1 ≤ n, k ≤ 10^9, n is a power of two).",
        ["4 3\n", "2 7\n"],
        of_numbers(lambda n, k: n.bit_count() == 1),
    ),
    "a square": Problem(
        "Input\nTwo integers n and k (1 ≤ n, k ≤ 10^9, n is a perfect square).",
        ["4 3\n", "25 7\n"],
        of_numbers(lambda n, k: math.isqrt(n) ** 2 == n),
    ),
    "brackets": Problem(
        "Input\nOne line with a regular bracket sequence s (1 ≤ |s| ≤ 99).",
        ["(())\n", "()[]\n"],
        lambda text: len(text) <= 100 and is_balanced(text.strip()),
    ),
    "brackets of a given length": Problem(
        "Input\nAn integer n (2 ≤ n ≤ 200), and a line with a string of length n. It is guaranteed to be balanced.",
        ["4\n(())\n", "6\n()[]()\n"],
        lambda text: int(text.split()[0]) == len(text.split()[1]) and is_balanced(text.split()[1]),
    ),
    "a palindrome": Problem(
        "Input\nA string s of at most 99 lowercase letters, which is a palindrome.",
        ["abba\n", "kayak\n"],
        lambda text: text.strip() == text.strip()[::-1],
    ),
    "relations in a list": Problem(
        "Input\nThree integers a, b and c (1 ≤ a, b, c ≤ 100, a + b > c, a ≠ b).",
        ["6 3 4\n", "10 2 5\n"],
        of_numbers(lambda a, b, c: a + b > c and a != b),
    ),
    "a product": Problem(
        "Input\nTwo integers $n$ and $m$ ($1 \\le n, m \\le 10^6$, $n \\cdot m \\le 10^6$).",
        ["3 4\n", "10 2\n"],
        is_product,
    ),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_new_inputs_keep_the_structure_that_the_statement_gives(name):
    statement, samples, is_valid = PROBLEMS[name]
    inputs = kept_inputs(generator_for(statement, samples))
    assert len(inputs) > 50
    assert [text for text in inputs if not is_valid(text)] == []


@pytest.mark.parametrize(
    "bound",
    [
        r"$n$ ($1 \le n \le 2 \cdot 10^5$)",
        r"$n$ ($1 \leq n \leq 200\,000$)",
        r"$n$ ($1 \leqslant n \leqslant 2 \times 10^{5}$)",
        "$$$n$$$ ($$$0 < n \\le 200000$$$)",
        "`n` (1 ≤ n ≤ 2·10^5)",
        "*n* (1 <= n <= 200,000)",
        "n (1 ≤ n ≤ 2·10<sup>5</sup>)",
        "n, which is between 1 and 200000",
        "n, the positive number of cats. Ann doesn't have more than 200000 cats",
    ],
)
def test_a_bound_is_read_in_any_notation(bound):
    generator = generator_for(f"Input\nOne integer {bound}.\n\nOutput\nA number below 7.", ["12\n"])
    assert rules_of(generator) == {"1 <= n <= 200000": "statement"}


def test_a_bound_with_too_many_digits_to_print_still_allows_long_numbers():
    generator = generator_for("Input\nOne integer $n$ ($1 \\le n \\le 10^{100000}$).", ["12\n"])
    assert max(map(len, kept_inputs(generator))) > 3000


def test_brackets_that_need_not_be_balanced_are_made_both_ways():
    generator = generator_for("Input\nA string s (1 ≤ |s| ≤ 99) of ``('' and ``)''.", ["(()\n", "()\n"])
    assert {is_balanced(text.strip()) for text in kept_inputs(generator) if len(text) > 20} == {True, False}


def test_a_bound_on_a_number_within_a_word_is_not_taken_for_its_length():
    statement = "Input\nAn integer k (1 ≤ k ≤ 5), and k words of the form d$x$ ($2 \\le x \\le 10$)."
    generator = generator_for(statement, ["3 d4 d6 d2\n", "1 d8\n", "2 d3 d3\n"], has_validator=True)
    assert [rule for rule, source in rules_of(generator).items() if source == "statement"] == ["1 <= k <= 5"]


def test_a_bound_that_a_sample_breaks_is_not_taken():
    generator = generator_for("Input\nOne integer n (1 <= n <= 5).", ["12\n", "3\n"])
    assert set(rules_of(generator).values()) == {"tests"}
    assert max(map(int, kept_inputs(generator))) == 12


@pytest.mark.parametrize(
    "demand", ["a well-formed formula s (1 ≤ |s| ≤ 99)", "a string s (1 ≤ |s| ≤ 99) whose length is a prime"]
)
def test_a_demand_is_shown_even_if_its_sentence_gave_other_rules(demand):
    [sentence] = generator_for(f"Input\nOne line with {demand}.", ["((a))\n", "(b)\n"]).grammar.unread
    assert sentence.startswith("One line with")


def test_what_small_samples_have_by_chance_is_not_kept():
    statement = "Input\nTwo integers n and m (2 ≤ n, m ≤ 50), and n lines of m characters. There is exactly one 'S'."
    rules = rules_of(generator_for(statement, ["2 3\nS.#\n...\n", "3 2\n..\n#.\nS.\n"]))
    assert [rule[-14:] for rule in rules if "once" in rule] == ["S exactly once"]
    statement = "Input\nAn integer N (2 ≤ N ≤ 50), and a line of N - 1 integers P_i (1 ≤ P_i < i)."
    rules = rules_of(generator_for(statement, ["3\n1 2\n", "10\n1 2 3 4 5 6 7 8 9\n"]))
    assert list(rules) == ["2 <= N <= 50", "1 <= P_i <= i"]


def test_with_no_statement_inputs_stay_within_the_tests():
    generator = generator_for("", ["3\n5 1 5\n", "2\n20 4\n", "4\n9 2 9 7\n"])
    assert set(rules_of(generator).values()) == {"tests"}
    lists = [rows(text)[1] for text in kept_inputs(generator)]
    assert {len(values) for values in lists} == {2, 3, 4}
    assert (min(map(min, lists)), max(map(max, lists))) == (1, 20)


def test_the_largest_inputs_reach_the_bounds_in_several_shapes():
    generator = generator_for(*PROBLEMS["a list"][:2])
    choices = {"count": "most", "values": "wide", "order": "ascending"}
    [n], values = rows(generator.make(Recipe(1, Size.LARGEST, choices, is_uniform=True)))
    assert n == 10**5 and values == sorted(values) and values[0] < -9 * 10**8 and values[-1] > 9 * 10**8
    generator = generator_for(*PROBLEMS["a tree"][:2])
    for shape, degree in (("path", 2), ("star", 999)):
        text = generator.make(Recipe(1, Size.LARGEST, {"count": "most", "graph": shape}, is_uniform=True))
        ends = [end for edge in rows(text)[1:] for end in edge]
        assert is_tree(text) and max(map(ends.count, range(1, 1001))) == degree


def test_a_list_that_may_have_repeats_is_also_made_without_any():
    generator = generator_for("Input\nAn integer n (1 ≤ n ≤ 900), and n integers a_i (1 ≤ a_i ≤ 900).", ["3\n5 1 5\n"])
    choices = {"count": "most", "values": "all distinct", "order": "random"}
    _, values = rows(generator.make(Recipe(1, Size.LARGEST, choices, is_uniform=True)))
    assert values != sorted(values) == list(range(1, 901))


def test_an_input_over_the_limit_of_bytes_is_not_made():
    generator = generator_for(*PROBLEMS["a list"][:2])
    generator.max_bytes = 5000
    assert generator.make(Recipe(1, Size.LARGEST, {"count": "most", "values": "wide"}, is_uniform=True)) is None
    assert generator.was_too_large


def test_a_recipe_makes_the_same_input_again():
    recipe = Recipe(7, Size.LONG)
    first = generator_for(*PROBLEMS["a graph"][:2]).make(recipe)
    assert first and generator_for(*PROBLEMS["a graph"][:2]).make(recipe) == first


def test_all_the_tiniest_inputs_are_made():
    generator = generator_for("Input\nTwo integers a and b (1 <= a <= b <= 3).", ["1 3\n"])
    assert sorted(generator.tiniest(30)) == ["1 1\n", "1 2\n", "1 3\n", "2 2\n", "2 3\n", "3 3\n"]


def test_values_lie_at_the_bounds_and_where_types_overflow():
    generator = generator_for("Input\nOne integer n (0 <= n <= 10^18).", ["12\n"])
    made = {int(generator.make(Recipe(seed, Size.SMALL, {"values": "special"}, True))) for seed in range(600)}
    assert {0, 10**18, 2**31 - 1, 2**31, 2**53 + 1} <= made


def test_a_checktestdata_validator_is_read_as_a_grammar():
    source = 'INT(2, 300, n) NEWLINE\nREPI(i, n) INT(-5, 10^4, x[i]) SPACE REGEX("[a-c]{1,4}") NEWLINE END\n'
    generator = generator_for("", ["2\n1 ab\n7 c\n"], [source + "ASSERT(UNIQUE(x))\nEOF"], has_validator=True)
    assert describe_layout(generator.grammar.parts).startswith("n / n lines of (x")
    assert {"2 <= n <= 300", "-5 <= x <= 10000"} <= {r for r, by in rules_of(generator).items() if by == "validator"}
    for text in kept_inputs(generator):
        numbers, words = zip(*map(str.split, text.splitlines()[1:]), strict=True)
        assert len(set(numbers)) == len(numbers) and all(re.fullmatch("[a-c]{1,4}", word) for word in words)


def test_any_other_validator_is_asked_for_its_bounds():
    def accepts(text):
        [n], values = rows(text)
        return 1 <= n == len(set(values)) <= 750 and all(-3 <= value <= 10**12 for value in values)

    samples = ["3\n15 41 99\n", "2\n20 34\n"]
    generator = generator_for("", samples, has_validator=True)
    Prober(generator, [(text, None) for text in samples], accepts).probe()
    rules = [re.sub(r"integer_\d", "x", rule) for rule in rules_of(generator)]
    assert rules == ["1 <= x <= 750", "-3 <= x <= 10^12", "no x occurs twice"]
    assert all(map(accepts, kept_inputs(generator)))


@pytest.mark.parametrize("key", [frozenset, tuple, id], ids=["simple", "both directions", "repeated edges"])
def test_a_validator_is_asked_whether_an_edge_may_come_twice(key):
    def is_distinct(text, key):
        edges = rows(text)[1:]
        return len(set(map(key, edges))) == len(edges)

    statement = "Input\nTwo integers n and m (2 ≤ n, m ≤ 99), and m lines of two integers a and b (1 ≤ a, b ≤ n)."
    samples = ["4 3\n1 2\n3 2\n1 3\n", "5 2\n1 2\n4 1\n"]
    generator = generator_for(statement, samples, has_validator=True)
    Prober(generator, [(text, None) for text in samples], lambda text: is_distinct(text, key)).probe()
    inputs = kept_inputs(generator)
    kept = [all(is_distinct(text, each) for text in inputs) for each in (frozenset, tuple)]
    assert kept == [key is frozenset, key is not id]


def test_the_number_that_ends_a_word_grows_until_the_validator_refuses():
    def accepts(text):
        return bool(re.fullmatch(r"[1-4]\n(d([2-9]|1[0-2])[ \n])+", text))

    samples = ["2\nd6 d4\n", "3\nd3 d3 d5\n"]
    statement = "Input\nAn integer k (1 <= k <= 4), and a line of k words."
    generator = generator_for(statement, samples, has_validator=True)
    Prober(generator, [(text, None) for text in samples], accepts).probe()
    recipe = Recipe(1, Size.LARGEST, {"count": "most", "letters": "one letter"}, is_uniform=True)
    assert generator.make(recipe) == "4\nd12 d12 d12 d12\n"


def test_a_line_of_words_grows_by_more_words_and_not_by_longer_ones():
    def accepts(text):
        return bool(re.fullmatch(r"[a-z]{1,8}( [a-z]{1,8})*\n", text)) and len(text) <= 501

    samples = ["the cat sat\n", "a dog\n"]
    generator = generator_for("Input\nOne line of words.", samples, has_validator=True)
    Prober(generator, [(text, None) for text in samples], accepts).probe()
    inputs = kept_inputs(generator)
    assert max(map(len, inputs)) > 200 and sum(map(accepts, inputs)) > 0.9 * len(inputs)


def test_a_change_that_leaves_another_number_no_value_is_harmless():
    generator = generator_for("Input\nTwo integers a and b (1 <= a < b <= 3).", ["1 3\n"])
    rng = StableRandom("test")
    assert len({vary(generator.grammar, "3 3\n", generator.dictionary, rng) for _ in range(100)}) > 1


FRAGMENTS = (
    "Input\n|the first line has|two integers|n|m|a_i|and|,|.|$|(|)|1|0|10^9|10^{400}|\\le|<|=|>=|-|/|2n|lines|integers"
    "|distinct|sum of|at most|between|characters|lowercase|``a''|tree|even|digits after the point|{|}|\\frac"
)
fragments = st.sampled_from(FRAGMENTS.split("|"))
tokens = st.sampled_from(["0", "1", "2", "3", "-1", "1.5", "ab", "#.", "007", "9" * 25])
samples = st.lists(st.lists(tokens, min_size=1, max_size=3).map(" ".join), min_size=1, max_size=4)


@given(st.lists(fragments, max_size=40).map(" ".join), st.lists(samples, min_size=1, max_size=2))
def test_any_statement_and_samples_give_a_grammar_that_the_samples_keep_to(statement, lines):
    texts = ["\n".join(each) + "\n" for each in lines]
    grammar = next(learn_grammars(texts, [], read_statement(statement), (), False), None)
    if grammar:
        assert [violation(grammar, text) for text in texts] == [None] * len(texts)
        for text in kept_inputs(Generator(grammar, Dictionary(), 1 << 16), count=6):
            slider = slider_in(grammar, text, StableRandom("test"))
            assert slider is None or slider.low <= slider.value <= slider.high
