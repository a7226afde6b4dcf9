"""Studies of feedback: whether an author writes better tests when it is told what its earlier ones caught.

`procedure` runs the arms and compares them. `folds` tries and scores the tests of one task.
"""
