"""Hardening, which searches for inputs that tell correct programs from wrong ones, and writes a suite of them.

Each task is audited first. Then:

1. `corpus` pools the inputs of the repaired suites and of the task's examples. `supplied` reads more from `--inputs`.
2. `search` makes new inputs from those, with the parts in `_generation`. `differential` runs the programs on each, and
   `domain` says which are valid and which are risky. The search aims at wrong programs and at the `mutants`.
3. `_generation/selection.py` chooses the cases, and `search` shrinks them.
4. `freezing` writes them as a suite, which the correct programs must pass when run in the ordinary way.
5. Only then are the held-out programs and mutants run, to measure the suite.

`command` is the entry point. It hands each task to a worker, where `batch` takes these steps and `rows` describes the
outcome. `results` gathers the rows into the output files and the summary.
"""
