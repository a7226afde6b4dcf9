"""Suites of input and output pairs, which programs in any language can be run on.

`plan` reads pairs into cases, `conversion` turns their stored text into values, and `examples` finds pairs in a task's
text. `comparator` judges outputs, by the rules in `matching` or by a task's own checker. `editor` repairs a suite, and
`writer` adds to one.
"""
