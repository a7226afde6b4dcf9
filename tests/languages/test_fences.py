"""Finding the fenced blocks of a reply."""

import pytest

from keyvet._languages.replies.fences import FencedBlock, fenced_blocks, without_margin


def texts(reply, **options):
    return [block.text for block in fenced_blocks(reply, **options)]


@pytest.mark.parametrize("lenient", [False, True])
def test_a_block_has_its_label_and_the_line_before_it(lenient):
    reply = "Sure.\nFirst:\n\n```C src/a.c\nint a;\n\n```\n~~~\nb\n~~~\nLast:\n``` input \n7"
    blocks = list(fenced_blocks(reply, lenient=lenient))
    assert blocks == [
        FencedBlock("C src/a.c", "int a;\n\n", closed=True, intro="First:"),
        FencedBlock("", "b\n", closed=True, intro=""),
        FencedBlock("input", "7\n", closed=False, intro="Last:"),
    ]
    assert [block.language for block in blocks] == ["c", "", "input"]


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("", []),
        ("Put it between ``` and ``` as usual.", []),
        ("```x```", []),
        ("```\n```", [""]),
        ("````md\n```\na\n```\n````", ["```\na\n```\n"]),
        ("```\n~~~\n`````", ["~~~\n"]),
        ("1. So:\n   ```\n   if a:\n       b\n   ```", ["if a:\n    b\n"]),
    ],
)
def test_fences_are_paired(reply, expected, lenient):
    assert texts(reply, lenient=lenient) == expected


@pytest.mark.parametrize(
    ("reply", "strict", "lenient"),
    [
        ("```diff\n-a\n ```\n+b\n```", ["-a\n ```\n+b\n"], ["-a\n", ""]),
        ("```json\n[[1]]```", ["[[1]]```\n"], ["[[1]]\n"]),
        ("Here: ```json\n[[1]]```", [], ["[[1]]\n"]),
    ],
)
def test_only_a_lenient_reading_takes_a_misplaced_fence(reply, strict, lenient):
    assert texts(reply) == strict
    assert texts(reply, lenient=True) == lenient


def test_prose_on_the_line_of_a_fence_introduces_its_block():
    assert [block.intro for block in fenced_blocks("Output: ```\n1\n```", lenient=True)] == ["Output: "]


def test_a_margin_is_taken_off_only_if_the_block_has_it_too():
    assert without_margin("> a\n>\n>  b", "> ") == "a\n\n b"
    assert without_margin("a\n  b", "  ") == "a\n  b"
    assert without_margin("So: a", "So: ") == "So: a"
