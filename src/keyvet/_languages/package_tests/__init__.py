"""The tests of a problem package: inputs and answers in files, which programs in any language can be run on.

`plan` makes cases of them, and `editor` repairs them. `default_validator` judges the outputs of a package that has no
checker of its own.
"""
