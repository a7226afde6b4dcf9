"""Repair a Python suite, with the smallest edits to its text that will do.

`editor` is the way in. `rewriting` replaces a wrong expected value, at the literal that `tracing` finds for it.
`removal` takes cases out, `exact_floats` gives a tolerance to a float that is compared exactly, and `stale_text` finds
the names and comments that still mention an old value.
"""
