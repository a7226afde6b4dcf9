"""Suites of input and output pairs, which programs in any language can be run on.

`plan` reads pairs into cases, with `arguments` for the inputs of calls, and `samples` finds pairs in a task's text.
`comparator` judges outputs, by the rules in `answers` or by a task's own checker. `editor` repairs a suite and `writer`
adds to one, and both write outputs in the style that `key_style` reads from the others.
"""
