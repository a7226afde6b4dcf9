"""Finding what to run.

`layout.py` finds the project's root and its packages, `contents.py` lists its files, and `files.py` reads and writes
one of them. `git.py` reads other revisions, `interpreter.py` finds the project's Python, and `settings.py` joins the
user's arguments with those in pyproject.toml. `folders.py` tells a project's folder from a data set's.
"""
