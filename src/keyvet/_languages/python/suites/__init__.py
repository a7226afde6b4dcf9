"""Read the text of a Python suite into a plan: what its cases are, and how to run them. Nothing is run here.

`plan.plan_suite` is the way in. It parses the text and then takes these steps, each of which builds on those before it:

1. `salvage` saves the lines that parse, if the text as a whole does not.
2. `binding` finds how the suite reaches the program, and what must not run, such as a pasted copy of the function.
3. `flow` works out which of the suite's names the program can influence. That tells a result from an expected value.
4. `steps` divides the statements into cases, set-up and blocks. It asks `checks` what each statement demands, and
   `skips` where the program could have a test skipped.
5. `as_data` turns a suite that only compares literal calls with literals into data, which needs no process of its own.
6. `sharing` lists what any other suite shares with the program, and `shared_process` says if that needs one process.
7. `rows` finds the rows of loops and of `parametrize`, which `tables` reads, so that each can be repaired alone.

Two texts are made from a plan when they are needed. `instrument` writes the suite that the sandbox runs, which reports
each step. `without_program` writes the part that runs the same for every program, to show whether the suite itself is
broken.

Some words recur. The *program* is the code under test. A *driver* is a `check` or test function, which keyvet calls if
the suite does not. The *live* nodes of a tree are those outside the statements that must not run. A *flat* suite is
only assertions about calls and literals; most suites are, and they are spared most of the steps, for speed.
"""
