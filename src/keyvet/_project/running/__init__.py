"""Running a project's tests in sandboxes.

`pytest_runner.py` sends `requests.py`'s requests to the guest, and `reports.py` has the types of what comes back, which
`cache.py` keeps. `copies.py` lays out another revision to run on, `claims.py` lets sandboxes share a list of mutants,
and `coverage.py` says which tests ran which statements, by the numbers of `slots.py`.
`set_up.py` and `denials.py` recognise the failures that come from the set-up or the sandbox, so that no test is blamed
for them.
"""
