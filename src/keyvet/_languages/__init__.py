"""Programming languages, and the kinds of suite.

To add a language, put a table in `toolchains/shipped.toml`. One that needs code subclasses `Language` from `protocols`,
as `python/` does, and is listed in `registry`. `coverage` is the optional protocol for runs with coverage, and
`traces` reads what a traced program records. `c_family/` mutates C, C++ and Java, and `literals` finds the constants
of any program that writes them as C does. `caching` says where a program's observations are kept.
`replies/` cuts a model's reply into blocks of code.

`pairs/` holds suites of inputs and outputs, and `package_tests/` the tests of a problem package. Both serve every
language. `suite_kinds` chooses among those and suites of Python source.
"""
