"""How replies and diffs become the files that a candidate changes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keyvet._ladders.candidates import EditableFiles
from keyvet._ladders.diffs import UnusableCandidate, apply_diff
from keyvet._reporting.diffs import unified_diff
from tests.ladders.helpers import write_files


@pytest.mark.parametrize(
    ("patterns", "reply", "changes"),
    [
        (
            ["a.c"],
            "Fixed:\n```c\nint a;\nint b;\n```\nRun:\n```sh\ncc a.c -o a -Wall\n```",
            {"a.c": b"int a;\nint b;\n"},
        ),
        (["a.c"], "<think>\n```c\nint wrong;\n```\n</think>\n1. So:\n   ```\n   x\n   ```", {"a.c": b"x\n"}),
        (["a.c"], "```diff\n@@ -90,2 +90,2 @@\n two\n-one\n+1\n```", {"a.c": b"one\r\ntwo\r\n1\r\n"}),
        (["in"], "a\r\0</b> ", {"in": b"a\r\0</b> "}),
        (["in"], "```hex\n00 ff\n```", {"in": b"\0\xff"}),
        (["in"], "```base64\nAP8=\n```", {"in": b"\0\xff"}),
        (["**/*.c"], "**b.c**\n```c\nb\n```\n```c d/e.c\ne\n```", {"b.c": b"b\n", "d/e.c": b"e\n"}),
        (["*.c"], "--- /dev/null\n+++ b/n.c\n@@ -0,0 +1 @@\n+n\n", {"n.c": b"n\n"}),
        (["*.c"], "```c\nb\n```", "does not say which file"),
        (["*.c"], "--- a/d/e.c\n+++ b/d/e.c\n@@ -0,0 +1 @@\n+n\n", "only \\*.c may be changed"),
        (["a.c"], "@@ -1 +1 @@\n-three\n+3\n", "does not apply"),
        (["in"], "```hex\nxyz\n```", "not valid hex"),
    ],
)
def test_a_reply_becomes_files(tmp_path, patterns, reply, changes):
    (tmp_path / "a.c").write_bytes(b"one\r\ntwo\r\none\r\n")
    if isinstance(changes, dict):
        assert EditableFiles(patterns, tmp_path).changes_in(reply) == changes
    else:
        with pytest.raises(UnusableCandidate, match=changes):
            EditableFiles(patterns, tmp_path).changes_in(reply)


@pytest.mark.parametrize(
    ("patterns", "reply", "changes"),
    [
        (["src/a.c"], "--- a/a.c\n+++ b/a.c\n@@ -1 +1 @@\n-one\n+1\n", {"src/a.c": b"1\ntwo\n"}),
        (["src/a.c"], "```diff\n@@ ... @@\n-one\n+1\n```", {"src/a.c": b"1\ntwo\n"}),
        (["src/a.c"], "Was:\n```c\none\ntwo\n```\nNow:\n```c\n1\n```", {"src/a.c": b"1\n"}),
        (["src/a.c"], "**a.c**\n```c\n1\n```\n### test.c\n```c\na longer test\n```", {"src/a.c": b"1\n"}),
        (["a.sh"], "```sh\necho hi\n```\nIt prints:\n```\nhi\n```", {"a.sh": b"echo hi\n"}),
        (["src/*"], "```c\n// a.c\n```\nsrc/b.sh\n```sh\nb\n```", {"src/a.c": b"// a.c\n", "src/b.sh": b"b\n"}),
        (["src/*"], "src/a.c:\n```c\n1\n```\nTo build src/a.c:\n```sh\ncc a.c\n```", {"src/a.c": b"1\n"}),
        (
            ["src/*"],
            "```diff\n--- a/src/a.c\n+++ b/src/a.c\n@@\n-one\n+1\n```\nFile: `src/b.h`\n```c\nb\n```",
            {"src/a.c": b"1\ntwo\n", "src/b.h": b"b\n"},
        ),
    ],
)
def test_untidy_replies_are_read_as_their_authors_meant(tmp_path, patterns, reply, changes):
    assert EditableFiles(patterns, write_files(tmp_path, {"src/a.c": "one\ntwo\n"})).changes_in(reply) == changes


TEXTS = st.lists(st.sampled_from(["a", "b", "", "-- c", "++ d", "@@", " "]), max_size=14).map("\n".join)


@given(TEXTS, TEXTS)
def test_a_true_diff_applies_exactly(before, after):
    diff = unified_diff("f", before, after)
    assert apply_diff(diff, str, lambda _: before.encode()).get("b/f", before.encode()) == after.encode()
