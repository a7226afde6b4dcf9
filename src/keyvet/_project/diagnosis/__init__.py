"""Finding what is wrong with a project's tests.

`suite.py` goes through a whole run, and has `variation.py` try other orders, seeds and dates. For a file with a
failure, `audit.py` runs it on every reference. `diagnoser.py` then diagnoses each test that fails, and asks
`independence.py` whether two references count as two.

`proving_nothing.py` finds the tests that pass and prove nothing, from what `evidence.py` saw of them. It reads each
through `outline.py`, and asks `vacuous.py`, `never_calls.py`, `never_checks.py`, `weak.py` and `shadowed.py`.
"""
