"""The children that run a Python program. None of them is ever given an expected value.

functions     loads a program as a module, and answers requests to call its functions
peer          that child's end of the conversation with a suite
script        runs a program once, on standard input and output
coverage_run  runs a metered program on many inputs, for the search for new tests
meter         what metered code calls as it runs
loading       sets a process up for a program and loads it, for all of these and for a suite's child
"""
