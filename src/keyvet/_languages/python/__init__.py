"""The Python language: its programs, its suites, and how both are run and changed.

`language` is its `Language`, and the way in for code that serves every language. `programs/` analyses and changes
programs, `replies/` finds them in a model's reply, `suites/` reads a suite into a plan, `repair/` edits a suite,
`new_cases/` adds to one, and `runner/` talks to the sandbox.

Of the other files, `prompt`, `examples`, `annotations`, `entry_point`, `libraries` and `asserted_types` read what a
task says, and `parsing`, `syntax` and `values` are tools for all. Only this package and project mode handle syntax
trees.
"""
