"""Runs suites on programs, and says what the runs mean.

`executor` is the way in. It plans suites, scales time limits and, with `reference`, decides how a suite may be run. It
hands standard inputs to `stdin`, which serves any language, and calls of functions to `python`. Both run suites that
are data with `tables`. `checkers` has the programs that a task brings to judge with. `verdicts`, `sightings` and
`share` read the runs, and `workers/` spreads tasks over processes and machines.
"""
