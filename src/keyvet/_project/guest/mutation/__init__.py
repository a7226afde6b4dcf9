"""Trying mutants.

`loop.py` gives each mutant of `edits.py` a fork, and `swapping.py` puts its code into the imported module. In that
fork, `suite_check.py` sees whether a test fails. `warming.py` does beforehand what every fork would do again,
and `cleanup.py` undoes afterwards what one did to files.
"""
