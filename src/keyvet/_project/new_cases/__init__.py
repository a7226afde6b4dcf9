"""The cases that `harden` adds to a file of tests.

`candidates.py` varies the calls that the tests make. `search.py` runs those candidates, and picks a few that expose
what the tests miss. `writer.py` turns them into tests, and `hardening.py` keeps those that work under pytest.
"""
