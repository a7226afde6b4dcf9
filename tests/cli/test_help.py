"""What `--help` shows."""

import re

import pytest

from tests.helpers import cli


@pytest.mark.parametrize("command", ["", "audit", "loop", "study run"])
def test_a_switch_is_shown_with_no_value_and_no_flag_shows_a_python_type(command):
    shown = cli(*command.split(), "--help").stdout
    assert re.search(r"--help +Show this message", shown)
    assert not re.search(r"<bool>|BOOLEAN|--\S+ +<list\[", shown)
