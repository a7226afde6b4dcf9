"""Runs suites on programs, and says what the runs mean.

`executor` is the way in. It plans suites and sets their time limits, and `reference` decides whether a suite can be
judged with the program in a separate process. Standard inputs then go to `stdin`, which serves any language, and calls
of functions go to `python`. Both use `tables` for suites that are only data. `checkers` runs the programs that a task
brings to judge with.

`verdicts` turns a run into a pass or a fail, and `case_results` into a result for each case. `workers/` spreads tasks
over processes and machines.
"""
