"""Mutation testing of a project's source.

`mutants.py` makes the mutants of a file, without those that `noise.py` leaves out, and `selection.py` chooses among
them. `planning.py` says which tests each must meet, and `rebinding.py` finds those that only change a constant or a
default. `runner.py` spreads them over the sandboxes, and `reuse.py` keeps their results. `baseline.py` has the
survivors that the user has accepted.
"""
