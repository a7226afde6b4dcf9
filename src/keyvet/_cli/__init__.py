"""The command line. It only parses flags, calls the public API and prints the result.

Each command has a file with its flags, its `run` function and its screen, and `app.py` lists the commands. The rest is
shared: `flags.py` and `proposer_flags.py` have groups of flags, `screen.py` the parts of a screen, `progress.py` the
progress bar, and `exits.py` the exit statuses. `run_lines.py` has what all screens for data sets share, and
`data_screens.py` the rest for certified runs. `subjects.py` runs `audit` or `harden` on each thing given, and
`project.py` has their flags for a project. Their screens have files of their own, so that a run imports only the one
that it needs.
"""
