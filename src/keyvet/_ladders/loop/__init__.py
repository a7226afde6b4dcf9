"""`keyvet loop`: ask a proposer for candidates, and feed back why each failed, until one passes a ladder.

`command.py` has the entry point and the loop itself. `prompts.py` has what is said to the models, `judging.py` turns
each reply into a result, and `results.py` writes the rows and the summary. `history.py` decides whether a folder's
last run is resumed or set aside.
"""
