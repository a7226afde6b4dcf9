"""`keyvet grade`: the verdict of every program on every suite, as written.

`batch.py` is a worker's part, which `score` and `verify` use too. `command.py` runs the batches, and writes the
verdicts and the summary.
"""
