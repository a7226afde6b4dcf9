"""Helpers for the tests of input and output pairs."""


def pairs_of(*pairs, **more):
    """The `input_output` field of a row, from tuples of an input and its output."""
    return {"inputs": [given for given, _ in pairs], "outputs": [wanted for _, wanted in pairs], **more}
