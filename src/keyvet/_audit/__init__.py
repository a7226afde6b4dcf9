"""The audit, which finds the faulty cases of a suite by running trusted programs, and repairs them.

For each task it goes like this:

1. `split` divides the labelled programs into a panel, a build side and those that are held out. If none is trusted,
   `consensus` may form a panel from unlabelled programs that agree.
2. `panel` runs each suite on the members, and `examples` tries them on the examples in the task's text.
3. `diagnosis` says what is wrong with each case. A new diagnosis goes there.
4. Before a test is overruled, `safeguards` looks for a reason why it may be right after all, and `second_witness`
   checks a lone reference against unlabelled attempts.
5. `vetting` removes and rewrites cases until the panel passes the suite, and gives the suite its status.
6. `measurement` rates the suites on the held-out programs, and `rollouts` on the groups of a training run.
7. For a contest, `labels` checks the tests against the validators and every labelled program.

`command` is the entry point. It hands each task to a worker, where `batch` takes these steps and `rows` describes the
outcome. `results` gathers the rows into the output files and the summary.
"""
