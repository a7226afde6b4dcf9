"""What a command writes: its output folder, its rows, its summary, its certificate and its report.

`run_context.py` opens and finishes a run on a data set. `folder.py` writes the output folder, whose files
`manifest.py` lists, and `records.py` keeps small versioned files there.

The results are typed. `rows.py` has the rows that `audit` and `harden` write, and `summary.py` the start of every
summary, which `certified_summaries.py` completes for those two commands. `assessment.py` turns rates into a review
depth, and `certificate.py` records what a run can be checked against.

For a person there are `text_files.py` and the page in `html/`. `text.py` and `templates.py` serve every command.
"""
