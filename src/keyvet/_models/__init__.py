"""Work with language models. A model only proposes; nothing in this package can give a verdict.

`proposers` reaches a model, or anything that stands in for one, and records what it replies. `keyvet loop` and
`keyvet study` use it too. `propose` is the command that asks a proposer for inputs, rules, assertions or programs.
"""
