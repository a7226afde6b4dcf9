"""The edits that remedy a finding. None of them deletes a test.

`values.py` rewrites an expected value, `marks.py` marks a test as expected to fail, and `imports.py` adds the imports
that an edit needs. `validation.py` runs the edited file and withdraws the edits that do not work.
"""
