"""Finding what to run.

`files.py` reads and writes the user's Python files, `layout.py` finds the project's root and the module under test,
and `interpreter.py` finds the project's Python.
"""
