"""The quick way to write a verdict's row gives the same bytes as the usual way."""

from hypothesis import given
from hypothesis import strategies as st

from keyvet._execution.verdicts import Reason, Verdict
from keyvet._grading.batch import VerdictRow, _json_line
from keyvet._reporting.rows import json_lines

TEXTS = st.text(st.characters(max_codepoint=127)) | st.text() | st.sampled_from(["\ud800", "\u2028"])
IDS = TEXTS | st.integers() | st.sampled_from([30, 5000]).map(lambda digits: 10**digits)
CASES = st.none() | st.dictionaries(st.sampled_from(["line", "got"]), st.none() | st.integers() | TEXTS)


@given(IDS, st.sampled_from([None, *Reason]), st.none() | TEXTS, CASES, st.booleans())
def test_a_row_is_written_as_any_other_row_is(name, reason, detail, case, is_shared):
    row = VerdictRow(name, "suite", 1, Verdict.FAIL, reason, detail, case, is_shared)
    assert _json_line(row) == json_lines([row])
