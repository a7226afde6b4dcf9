"""`keyvet propose`: ask a model for inputs, rules, assertions or programs, and write rows that `audit` reads.

`command` runs it. `prompts` words the requests. `batch` turns one task's replies into proposals, which `proposal`
defines: `suites` reads inputs and assertions, `rules` runs generators, properties and contracts, and `scripts` tries
the validators and generators that `harden` takes. `examples` finds the inputs that a task has already, and `results`
writes the files and the summary.
"""
