"""report.html: what an audit or a hardening found, as one page for a person.

`page.py` fills in `templates/` with the answer from `answer.py`, the layout from `chart.py` and the terms in
`words.py`. The list of suites is built in the browser: `suites.py` gives its data, `packs.py` stores that in the page,
and `scripts/` shows it.
"""
