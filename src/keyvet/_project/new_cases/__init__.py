"""The calls that tell surviving mutants from the code, and the cases that `harden` makes of them.

`hardening.py` is the way in. It has two sources of calls:

- `replay.py` runs real tests again and compares what they do not check. `scenarios.py` reads a test as steps.
  `variations.py` and `nearby.py` vary it, with what `clues.py` reads in the mutated code and `usage.py` in the other
  tests. `mutant_search.py` chooses what each mutant meets next. `calls.py` makes calls of the differences, and
  `shortening.py` drops the steps that they do not need.
- `search.py` runs made-up calls whose arguments are all literals, which `candidates.py` makes from recorded ones.

`writer.py` and `names.py` turn calls into tests, and `validation.py` keeps those that work under pytest.
"""
