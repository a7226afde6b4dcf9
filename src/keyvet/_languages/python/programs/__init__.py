"""Analyse Python programs, and make changed copies of them. Nothing here runs a program.

`fingerprint` tells copies from distinct programs, `static_analysis` says when a process can be reused, and `inspection`
answers small questions about source. The others make copies: `mutations` with a bug, `metering` with a step counter and
coverage, `python2` with Python 2's behaviour, and `reruns` with conditions that show an unstable result.
"""
