"""Mutation testing of the module under test.

`mutants.py` makes the mutants, and `rebinding.py` finds those that only change a constant or a default. `runner.py`
spreads them over the sandboxes. `analysis.py` records which of them, and which wrong programs, the tests catch.
"""
