"""Today's tests against other versions of the source: `--wrong` and `--since`.

`versions.py` says which files differ, and `trial.py` runs the tests there and says what each failure shows. `wrong.py`
turns that into a verdict on a wrong program, and `review.py` into one on a change, by the rules of `proof.py`.

`moves.py` follows functions from one version to the other. With that, `old_code.py` puts the old code under today's
names, `refactoring.py` recognises a change that only moves code, and `hunks.py` gives the mutants of a change.
`test_changes.py` compares the tests themselves, with `test_files.py`, `skips.py` and `loosening.py`.
"""
