"""The guest's part in the search for new cases.

`recording.py` records how the tests call the module. `evaluation.py` runs candidate cases on a reference or a mutant.
"""
