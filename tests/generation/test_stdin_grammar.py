"""The grammar of standard input: inferring it from samples, and parsing and writing with it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyvet._generation.inputs import Origin, StdinFormat
from keyvet._generation.stdin_inference import infer_grammar

GRAMMARS = {
    "a counted line": (["3\n1 2 3\n", "2\n7 9\n"], (0, [4]), "1\n4\n"),
    "two lines of one count": (["2 9\n1 2\n3 4\n", "3 7\n1 1 1\n2 2 2\n"], (0, 5, [1], [6, 7]), "1 5\n1\n6\n"),
    "cases": (["2\n1\n5\n3\n1 2 3\n", "1\n2\n4 4\n"], (9, [(9, [1, 2])]), "1\n2\n1 2\n"),
    "edges": (["3\n1 2\n2 3\n", "4\n1 2\n1 3\n1 4\n"], (0, [(1, 2)]), "2\n1 2\n"),
    "a grid": (["2 3\n.#.\n...\n", "3 1\n#\n.\n#\n"], (0, 0, ["##", "."]), "2 2\n##\n..\n"),
    "rows that count themselves": (["2\n0\n2 5 6\n", "1\n1 4\n"], (0, [[7, 7, 7]]), "1\n3 7 7 7\n"),
    "twice the count": (["1\n5 6\n", "3\n1 2 3 4 5 6\n"], (0, [1, 2, 3, 4, 5]), "2\n1 2 3 4\n"),
    "one more than the count": (["1\n5 6\n", "3\n1 2 3 4\n"], (0, [1, 2, 3]), "2\n1 2 3\n"),
    "a line of any length": (["4 5 6\n", "7\n"], ([1, 2],), "1 2\n"),
    "words and decimals": (["ab 0.5\n", "c 12.25\n"], ("x", 3.0), "x 3.0\n"),
}


@pytest.mark.parametrize(("samples", "changed", "written"), GRAMMARS.values(), ids=GRAMMARS)
def test_a_grammar_reads_its_samples_and_keeps_counts_true(samples, changed, written):
    grammar = infer_grammar(samples)
    assert [grammar.write(grammar.parse(sample)) for sample in samples] == samples
    assert grammar.write(changed) == written


def test_a_length_that_follows_from_a_count_by_an_unknown_rule_gives_no_grammar():
    assert infer_grammar(["2\n1 2 3 4\n", "3\n1 2 3 4 5 6 7 8 9\n", "1\n7\n"]) is None


def test_a_token_holds_no_white_space():
    input_format = StdinFormat(infer_grammar(["ab\n", "c\n"]))
    made = [input_format.from_values((word,), Origin.PROPOSED) for word in ("x", " x", "x\t", "x\n", "")]
    assert [each and each.text for each in made] == ["x\n", None, None, None, None]


@given(
    st.lists(
        st.lists(st.lists(st.sampled_from(["0", "1", "2", "3", "-1", "a", "0.5"]), max_size=3), max_size=5), max_size=3
    )
)
def test_whatever_grammar_is_found_gives_back_the_tokens_of_its_samples(samples):
    texts = ["".join(" ".join(line) + "\n" for line in lines) for lines in samples]
    grammar = infer_grammar(texts)
    for text in (text for text in texts if grammar and text.strip()):
        assert grammar.write(grammar.parse(text)).split() == text.split()
