"""Programming languages, and the kinds of suite.

To add a language, put a table in `toolchains/shipped.toml`. One that needs code subclasses `Language` from `protocols`,
as `python/` does, and is listed in `registry`. `coverage` is the optional protocol for runs with coverage, and
`caching` says where a program's observations are kept. `replies/` cuts a model's reply into blocks of code.

`pairs/` holds suites of inputs and outputs, and `package_tests/` the tests of a problem package. Both serve every
language. `suite_kinds` chooses among those and suites of Python source.
"""
