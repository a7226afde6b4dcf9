"""Problem packages in the Kattis format, both the legacy version and the current one.

`reading` makes a task of a package. It has `folder` list and read the files, `settings` read the YAML, `test_data` find
the tests, and `programs` find the submissions, checkers and validators. `writing` writes a package back.
"""
