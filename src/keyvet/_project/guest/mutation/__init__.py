"""Trying mutants.

`loop.py` gives each mutant a fork, and `swapping.py` puts its code into the imported module. In that fork,
`suite_check.py` sees whether a test fails.
"""
