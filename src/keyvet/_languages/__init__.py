"""Programming languages, and the two kinds of suite.

To add a language, subclass `Language` from `protocols` in a package of its own, and list it in `registry`. `python/`
is the example to follow. `coverage` is the optional protocol for runs with coverage, and `caching` says where a
program's observations are kept. `replies/` cuts a model's reply into blocks of code.

`pairs/` holds suites of inputs and outputs, which serve every language, and `suite_kinds` chooses between those and
suites of Python source.
"""
