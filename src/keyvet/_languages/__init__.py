"""Programming languages, and the two kinds of suite.

To add a language, subclass `Language` from `protocols` in a package of its own, and list it in `registry`. `python/`
is the example to follow. `pairs/` holds suites of inputs and outputs, which serve every language, and `suite_kinds`
chooses between those and suites of Python source. `coverage` is the protocol for runs with coverage, and `caching` says
where a program's observations are kept. The other files find the code in a model's reply.
"""
