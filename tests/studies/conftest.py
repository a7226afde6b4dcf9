"""The fixture for tests that need a study on disk."""

import pytest

import keyvet
from tests.helpers import code
from tests.studies.helpers import STUDY


@pytest.fixture
def study(tmp_path):
    """Writes `STUDY` with its files, and gives a function that takes an action on it and returns the summary."""
    (tmp_path / "prompt.txt").write_text("Test sign.")
    (tmp_path / "sign.py").write_text("def sign(x): return (x > 0) - (x < 0)")
    (tmp_path / "study.toml").write_text(code(STUDY))

    def act(action, **given):
        return keyvet.study(
            action, tmp_path / "study.toml", out=tmp_path / "out", isolation="landlock", **given
        ).summary

    return act
