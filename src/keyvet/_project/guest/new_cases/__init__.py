"""The guest's part in the search for new cases.

`replay.py` runs real tests again with other bodies, whose steps `steps.py` records. `watching.py` traces the mutated
function, `observing.py` and `state.py` read what a test could assert, and `differences.py` narrows down what a mutant
changes in that.

`recording.py` records how the tests call some modules. `evaluation.py` runs candidate cases on a reference or a mutant.
"""
