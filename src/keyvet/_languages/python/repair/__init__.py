"""Changes to Python suites.

`editor` repairs a suite for the audit, with `rewriting`, `removal`, `tolerance` and `staleness`. `styles` writes new
cases for hardening, in the way that `views`, `leeway` and `demands` read from the task's own suites.
"""
