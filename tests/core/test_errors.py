"""The message for input that cannot be read."""

import pytest

from keyvet._core.errors import InputError, reading


def test_a_failure_to_read_names_the_file_the_cause_and_any_remedy(tmp_path):
    with pytest.raises(InputError, match=r"absent: cannot be read: No such file or directory$"), reading():
        (tmp_path / "absent").read_text()
    with pytest.raises(InputError) as raised, reading(tmp_path, "give a file"):
        raise OSError("it is not seekable")
    assert str(raised.value) == f"{tmp_path}: cannot be read: it is not seekable; give a file"
