"""The command line. It only parses flags, calls the public API and prints the result.

Each command has a file with its flags, its `run` function and its screen, and `app.py` lists the commands. The rest is
shared: `flags.py` and `proposer_flags.py` have groups of flags, `screen.py` the parts of a screen, `progress.py` the
progress bar, and `exits.py` the exit statuses. `project.py` is `audit` and `harden` for a file of tests.
"""
