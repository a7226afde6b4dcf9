"""Chooses between the two kinds of suite, pairs and Python source, so that the audit and hardening need not."""

from collections import Counter

from keyvet._core.observations import StepRun
from keyvet._core.plans import Plan
from keyvet._core.writing import Demands, SuiteEditor
from keyvet._languages.pairs.editor import PairsEditor
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.python.new_cases.strictness import strictness_of_python
from keyvet._languages.python.repair.editor import PythonEditor
from keyvet._languages.python.repair.styles import SuiteStyle, style_of
from keyvet._languages.python.suites.plan import PythonPlan


def editor_for(plan: Plan) -> SuiteEditor:
    if isinstance(plan, PythonPlan):
        return PythonEditor(plan)
    assert isinstance(plan, PairsPlan)
    return PairsEditor(plan)


def demands_of(plan: Plan, passed: list[StepRun], function: str | None) -> Demands:
    """What a suite demands of the results of `function`, going by the steps that a trusted program passed."""
    if isinstance(plan, PythonPlan) and function is not None:
        return strictness_of_python(plan, passed, function)
    return Demands(stated={call.request for step in passed for call in step.calls})


def typical(plans: list[Plan]) -> Plan | None:
    """The first suite of the commonest shape. In a tie, any shape of Python comes before pairs."""
    counts = Counter(map(_shape_rank, plans))
    return min(plans, key=lambda plan: (-counts[_shape_rank(plan)], _shape_rank(plan)), default=None)


def _shape_rank(plan: Plan) -> int:
    return style_of(plan) if isinstance(plan, PythonPlan) else len(SuiteStyle)
