"""Runs suites on programs, and says what the runs mean.

`executor` is the way in. It plans suites and sets their time limits, and `reference` decides whether a suite can be
judged with the program in a separate process. Standard inputs then go to `stdin`, which serves any language, and calls
of functions go to `python`. Both use `tables` for suites that are only data. `checkers` runs the Python that a task
brings to judge with, and `judges` runs checkers and validators that are whole programs. `runtimes` chooses what runs
each program, and `time_limits` has a contest's rules for time.

`verdicts` turns a run into a pass or a fail, and `case_results` into a result for each case. `workers/` spreads tasks
over processes and machines.
"""
