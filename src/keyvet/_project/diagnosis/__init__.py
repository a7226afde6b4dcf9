"""Finding what is wrong with a project's tests.

`audit.py` runs the file on every reference and collects the findings. `diagnoser.py` diagnoses each test that fails,
and asks `independence.py` whether two references count as two. `vacuous.py` finds the checks that cannot fail.
"""
