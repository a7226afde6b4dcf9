"""The part of project mode that runs inside the sandbox, in the project's own interpreter.

It must work on Python 3.8 and pytest 7, with only the standard library. It is copied into the sandbox under another
name, so its imports of itself are relative.

`main.py` reads one job (`job.py`) and hands it to `running/`, `mutation/` or `new_cases/`. They share the rest:
`forks.py` runs work that may crash or hang, `session.py` drives pytest, `overrides.py` imports a given text in place of
a file, `coverage.py` and `tracing.py` see which lines run, `clock.py` moves the date, and `values.py` writes values as
text.

`session.py` imports pytest, and the project may be one that pytest needs. So it is imported only inside
functions, once the overrides are in place.
"""
