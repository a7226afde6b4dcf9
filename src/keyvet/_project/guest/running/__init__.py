"""Running the whole file of tests once.

`tests.py` runs them and reports each. `failures.py` describes the exceptions. A plain run also keeps the log of
`access_log.py`, and a watched run records the values in assertions with `watching.py`.
"""
