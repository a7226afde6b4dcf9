"""Hardening of a task whose programs read standard input, in any language: a problem package, or a row of pairs.

`batch` takes these steps for one task, within the time that its `budget` allows:

1. `suites` gathers the task's own vetted tests, which are all kept.
2. `grammars` learns the form of the input, with the parts in `_generation/stdin`.
3. `search` makes inputs of every size, steered by coverage and by the wrong programs that still pass.
4. `gates` lets an input in only if it is valid, and every correct program agrees on it well within the time limit.
   `disputes` says what it means if they do not.
5. `selection` orders the small inputs, so that the most telling go through the gates first.
6. `mutants` adds inputs for the mutants that still pass, and measures the frozen suite on others.

`report` describes the outcome.
"""
