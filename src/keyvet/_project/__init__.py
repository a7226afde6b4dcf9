"""Project mode: `audit` and `harden` for one file of tests, which the real pytest runs in the user's own project.

`command.py` takes a file through these steps, and `summary.py` puts the result together.

- `discovery/` reads the files, and finds the module under test and the project's interpreter.
- `running/` runs pytest in sandboxes, and tells a failure of the set-up from a failure of a test.
- `diagnosis/` turns tests that fail, or cannot fail, into the findings of `findings.py`.
- `edits/` mends a test or marks it as expected to fail, and runs each edit before it is offered.
- `mutation/` measures which mutants of the module the tests catch.
- `new_cases/` looks for cases that catch the rest, and writes them. Only `harden` uses it.

`plan.py` and `assertions.py` read the source of the tests for those steps. `guest/` is the part that runs inside the
sandbox, and its subfolders match the steps that they serve.
"""
