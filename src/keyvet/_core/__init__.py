"""The types and small services that every other package shares. Nothing here knows a language or starts a process.

What is read: `tasks` has tasks, suites and programs, and `pair_rules` says how input and output pairs are compared.
What is run: `plans` has the steps and cases of a suite, and `limits` and `run_options` have the conditions of a run.
What is found: `observations` has the records of runs, which `cache` stores and `diagnoses` and `rates` sum up.
What is written: `edits` changes text, and `suite_editing` has the protocols for repairing and extending a suite.

`texts` keeps long inputs and outputs by digest, and `toolchains` has the data that describes a language.
`bigint_json` and `versioned_records` read and write JSON. `errors`, `versions` and `process` serve every command.
"""
