"""Project mode: `audit` and `harden` for a project's own tests, which the real pytest runs in that project.

`command.py` sets a run up and starts the first runs of `subjects.py`, `review.py` takes it through these steps, and
`summary.py` has the types of the result.

- `discovery/` finds the project's root, its files, its settings and its interpreter.
- `running/` runs pytest in sandboxes, learns which tests reach which code, and tells a failure of the set-up from a
  failure of a test.
- `diagnosis/` turns tests that fail, or prove nothing, into the findings of `findings.py`.
- `edits/` mends a test or marks it as expected to fail, and runs each edit before it is offered.
- `change/` runs the tests on old revisions and wrong programs, and reviews a change.
- `mutation/` measures which mutants of the source the tests catch.
- `new_cases/` looks for calls that tell the surviving mutants from the code, and writes them as tests.
- `output/` tells the summary as a page, as Markdown, as annotations and in Stryker's format.

`parsed.py`, `plan.py`, `checks.py` and `assertions.py` read the project's Python for those steps. `guest/` is the part
that runs inside the sandbox, and its subfolders match the steps that they serve.
"""
