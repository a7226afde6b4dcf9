"""Today's tests against other versions of the source: `--wrong` and `--since`.

`versions.py` says which files differ, and `trial.py` runs the tests there and says what each failure shows. `wrong.py`
turns that into a verdict on a wrong program, and `review.py` into one on a change. For a change, `hunks.py` gives the
mutants, and `test_changes.py` compares the tests themselves, with `test_files.py`, `skips.py` and `loosening.py`.
"""
