"""Write the cases that hardening finds as a Python suite.

`writer` writes them in the style of the task's own suites. `comparison` reads from those suites how results are to be
compared, and `strictness` says whether new cases can replace a suite or would demand more than it does.
"""
