"""The child that runs a Python suite, and so holds the expected values.

child           runs a suite in a namespace where it finds the program's names
recorder        what the instrumented suite calls, to report each step to the host
frameworks      runs the suite's tests with pytest or unittest; only a fork server for such suites imports it
program_access  how a suite gets the program's names, and how it does so when both share one process
peer            how it does so when the program is in another process, which is the usual way
permissions     what a program in another process may do and may be shown
"""
