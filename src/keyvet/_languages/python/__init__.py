"""The Python language: its programs, its suites, and how both are run and repaired.

`language` is its `Language`, and the way in for whatever serves every language. `programs/` analyses and changes
programs, `replies/` finds them in a model's reply, `suites/` reads a suite into a plan, `repair/` edits and writes
suites, and `runner/` talks to the sandbox. Only this package and project mode handle syntax trees.
"""
