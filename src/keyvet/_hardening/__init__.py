"""Hardening, which searches for inputs that tell correct programs from wrong ones, and writes a suite of them.

Each task is audited first. Then:

1. `corpus` pools the inputs of the repaired suites and of the task's examples, or `scenarios` does if they are more
   than plain calls. `supplied` reads more from `--inputs`.
2. `search` makes new inputs from those, with the parts in `_generation`. `differential` runs the programs on each, and
   `domain` says which are valid and which are risky. The search aims at wrong programs, at the `witnesses` and at the
   `mutants`. `suspects` weighs the evidence against the reference.
3. `choosing` drives that, has `_generation/selection.py` choose the cases, and adds a few large ones.
4. `freezing` writes them as a suite, which the correct programs must pass when run in the ordinary way.
5. Only then are the held-out programs and mutants run, to measure the suite.

`command` is the entry point. It hands each task to a worker, where `batch` takes these steps and `rows` describes the
outcome. `results` gathers the rows into the output files and the summary.
"""
