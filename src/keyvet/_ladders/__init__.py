"""Ladders: ordered checks, called rungs, that decide whether a candidate change is accepted.

`ladder.py` and `rungs.py` define a ladder, and `toml_file.py` reads one from a file. `candidates.py` turns a candidate
into changed files, with the help of `diffs.py`. `workspace.py` puts those into a fresh copy of the source, with the
help of `files.py`. `runner.py` runs the rungs there, and `judgement.py` has the types of their results.

`oracle.py` first tries a ladder on its known candidates, and makes its digest with `fingerprint.py`. `loop/` is the
command that runs a proposer against a ladder. The public names are in `keyvet.ladders`.
"""
