"""Finding what is wrong with a project's tests.

`audit.py` runs the file on every reference and collects the findings. `diagnoser.py` diagnoses each test that fails,
and asks `independence.py` whether two references count as two.

`proving_nothing.py` finds the tests that pass and prove nothing. It reads each through `outline.py`, and asks
`vacuous.py`, `never_calls.py`, `never_checks.py`, `weak.py` and `shadowed.py`.
"""
