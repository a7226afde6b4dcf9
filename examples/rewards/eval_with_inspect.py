"""An Inspect eval that keyvet scores. The last sample's key does not parse, so it is left unscored.

pip install inspect-ai && inspect eval examples/rewards/eval_with_inspect.py --model PROVIDER/MODEL
"""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate

from keyvet.rewards import inspect_scorer


@task
def small_functions() -> Task:
    samples = [
        Sample("Write a Python function add(a, b) that returns their sum.", target="assert add(1, 2) == 3"),
        Sample(
            "Write a Python program that reads a number and prints twice it.",
            metadata={"input_output": {"inputs": ["2\n", "5\n"], "outputs": ["4\n", "10\n"]}},
        ),
        Sample("Write a Python function neg(x) that returns minus x.", metadata={"test": "assert neg(1) =="}),
    ]
    return Task(samples, solver=generate(), scorer=inspect_scorer())
