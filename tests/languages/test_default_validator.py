"""The default output validator of the Kattis format."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyvet._languages.package_tests import default_validator
from keyvet._languages.package_tests.default_validator import first_difference, read_flags


def difference(answer, output, flags=""):
    return first_difference(io.BytesIO(answer), io.BytesIO(output), read_flags(tuple(flags.split())))


@pytest.mark.parametrize(
    ("answer", "output", "flags", "is_right"),
    [
        (b"Yes 1\n", b"\r\n yES\t\x0b1", "", True),
        (b"Yes\n", b"yes\n", "case_sensitive", False),
        ("é\n".encode(), "É\n".encode(), "", False),
        (b"1 2\n", b"1  2\n", "space_change_sensitive", False),
        (b"1 2\n", b"1 2", "space_change_sensitive", False),
        (b"a 2\n", b"A 2\n", "space_change_sensitive", True),
        (b"1\n", b"1.0\n", "", False),
        (b"0.5\n", b"0.50\n", "", False),
        (b"1\n", b"1 1\n", "", False),
        (b"", b" \n", "", True),
        (b"0.0314\n", b"3.14000000E-2\n", "float_tolerance 0 case_sensitive", True),
        (b"100\n", b"100.5\n", "float_relative_tolerance 0.01", True),
        (b"100\n", b"100.5\n", "float_absolute_tolerance 0.01", False),
        (b"0\n", b"-.005\n", "float_absolute_tolerance 0.01", True),
        (b"0\n", b"0.005\n", "float_relative_tolerance 0.01", False),
        (b"0 100\n", b"0.005 100.5\n", "float_tolerance 0.01", True),
        (b"1\n", b"nan\n", "float_tolerance 1e9", False),
        (b"1\n", b"1e999\n", "float_tolerance 1e9", False),
        (b"10\n", b"1_0\n", "float_tolerance 1", False),
        (b"none 1\n", b"NONE 1.\n", "float_tolerance 0.1", True),
    ],
)
def test_it_follows_the_specification(answer, output, flags, is_right):
    assert (difference(answer, output, flags) is None) is is_right


def test_it_says_where_an_output_differs():
    assert difference(b"1 2 3", b"1 5 3") == "token 2 is '5', where the answer has '2'"
    assert difference(b"1 2 3", b"1 2") == "the output ends where the answer has '3'"
    assert difference(b"1", b"1 2") == "the answer ends where the output has '2'"


@pytest.mark.parametrize("flags", ["tolerance 1", "float_tolerance", "float_tolerance 1,5", "float_tolerance -1"])
def test_flags_that_it_does_not_take_are_refused(flags):
    with pytest.raises(ValueError, match=r"has no flag|must be followed by a number"):
        read_flags(tuple(flags.split()))


TEXTS = st.text("ab \n", max_size=12).map(str.encode)


@given(TEXTS, TEXTS, st.integers(1, 5))
def test_the_size_of_a_chunk_does_not_matter(answer, other, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(default_validator, "CHUNK_BYTES", size)
        patch.setattr(default_validator, "TOKENS_AT_ONCE", 2)
        for output in (other, answer.replace(b" ", b"\n "), answer):
            assert (difference(answer, output) is None) is (answer.split() == output.split())
            assert (difference(answer, output, "space_change_sensitive") is None) is (answer == output)
