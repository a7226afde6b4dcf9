"""Reads what a task's statement says of its input: the names of the values, their bounds, and their alphabets.

`markup` makes LaTeX, Markdown, HTML and plain text alike, and finds the part about the input. `sentences` picks the
mathematics out of that, and `facts` says what it means. Nothing here knows how the input is laid out.
"""
