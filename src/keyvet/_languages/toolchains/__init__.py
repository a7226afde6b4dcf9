"""The languages whose programs are built and run by commands, such as C++ and Java. Each is only data.

To add one, put a table in `shipped.toml`. A user adds one in a file of the same form, which `definitions` reads.

`language` makes a `Language` of such a table. `installation` finds its tools on this machine, `sources` lays a program
out as files, `building` builds those in the sandbox, `build_cache` keeps the result, and `running` runs it. `tokens`
reads source well enough to tell copies apart and to find a main class. `package_python` chooses between two
Pythons for a package, and `tracing` runs a program with coverage.
"""
