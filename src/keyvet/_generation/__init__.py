"""Making new inputs from known ones, and choosing among them. Nothing in this package runs a program.

- `inputs` holds an input as a tuple of plain values, and converts it to and from a call's arguments or standard input.
- `invocations` and `scenario_format` do so for calls on several functions or on an object, and `trees` for trees.
- `dictionary` gathers what the known inputs hold at each place, and the constants of the programs.
- `input_mutator` makes new inputs from that, with `scalar_mutator` for numbers and texts.
- `shrinking` makes simpler ones.
- `features` describes an input or a result as a set of traits, such as "the first argument is an empty list".
- `selection` chooses the few inputs that become cases.
- `statement` reads the bounds in a task's text, as `expressions`. From those and the tests, `stdin` learns the grammar
  of a standard input, and makes inputs of any size that keep to it.
- `argument_rules` reads a function's bounds with the same reader, and `large_inputs` makes inputs that reach them.
- `stable_random` gives the random draws. Their order decides what a seed produces, so a change that adds, removes or
  reorders a draw changes every hardened suite.

`_hardening/search.py` drives these parts for a data set's functions, `_hardening/stdin` for its standard input, and
`_project/new_cases` for a project.
"""
