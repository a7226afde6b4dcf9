"""Mutations and constants of programs in C, C++ and Java, which tree-sitter reads.

`parsing` makes the tree, and `logic` picks out the nodes that can bear on the output. `mutations` lists the mistakes
that any input may show, and `narrowing` those that need a large one. `constants` lists the literals.
"""
