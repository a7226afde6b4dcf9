"""Learns the form of a task's standard input, and makes new inputs of that form. Nothing here runs a program.

A `grammar` says how an input is laid out and what bounds its values, and `conditions` say what holds across a list.
`reading` takes a text apart by a grammar, and `checking` says whether it keeps to the grammar's rules.

A grammar is learnt in steps:

1. `ctd` reads the layout from a checktestdata validator, and `inference` finds the layouts that fit the tests.
2. `alignment` gives a layout's fields the statement's names, and `stated` gives them the statement's bounds.
3. `assumed` fills what is still unknown with whatever holds in every test.
4. `probing` asks a validator which of those assumptions are too narrow.

`generator` makes an input from a seeded `recipe`, one of the `tables` and one of its `columns` at a time, with the help
of `numbers`, `words`, `patterns`, `divisibility`, `graphs` and `polygons`. `variation` changes an input slightly.
"""
