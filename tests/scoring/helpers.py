"""A short form of the scores, for tests to compare."""

from tests.helpers import read_rows


def marks(result):
    """Each attempt's outcomes as one string, such as "+x.", by its id."""
    letters = {"met": "+", "failed": "x", "inconclusive": "?", "not_reached": "."}
    rows = read_rows(result.out / "scores.jsonl")
    return {row["attempt_id"]: "".join(letters[each["outcome"]] for each in row["requirements"]) for row in rows}
