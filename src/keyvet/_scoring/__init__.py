"""`keyvet score`: count the requirements that each attempt meets, so that partial progress shows.

`command.py` is the entry point, and takes one of two ways. With a ladder, `attempts.py` reads the attempts and
`by_rung.py` scores them, with each rung as a requirement. With the folder of a `keyvet grade` run, `grade_folder.py`
reads its verdicts and `by_case.py` scores its programs, with each test case as a requirement.

Both give the rows of `rows.py`. `results.py` adds those up into the summary, and `report.py` makes the HTML page.
"""
