"""Chooses among pairs, a package's tests and Python source, so that the audit and hardening need not."""

from collections import Counter

from keyvet._core.observations import StepRun
from keyvet._core.plans import Plan
from keyvet._core.suite_editing import Demands, SuiteEditor
from keyvet._languages.package_tests.editor import PackageEditor
from keyvet._languages.package_tests.plan import PackagePlan
from keyvet._languages.pairs.editor import PairsEditor
from keyvet._languages.pairs.plan import PairsPlan
from keyvet._languages.python.new_cases.strictness import strictness_of_python
from keyvet._languages.python.new_cases.writer import SuiteStyle, style_of
from keyvet._languages.python.repair.editor import PythonEditor
from keyvet._languages.python.suites.plan import PythonPlan


def editor_for(plan: Plan) -> SuiteEditor:
    """The editor for a suite of this kind."""
    if isinstance(plan, PythonPlan):
        return PythonEditor(plan)
    if isinstance(plan, PackagePlan):
        return PackageEditor(plan)
    assert isinstance(plan, PairsPlan)
    return PairsEditor(plan)


def strictness_of(plan: Plan, passed: list[StepRun], function: str | None) -> Demands:
    """How strict a suite is about the results of `function`, going by the steps that a trusted program passed."""
    if isinstance(plan, PythonPlan) and function is not None:
        return strictness_of_python(plan, passed, function)
    return Demands(stated={call.request for step in passed for call in step.calls})


def typical_plan(plans: list[Plan]) -> Plan | None:
    """The first suite of the commonest style. In a tie, any style of Python comes before pairs."""
    counts = Counter(map(_style_rank, plans))
    return min(plans, key=lambda plan: (-counts[_style_rank(plan)], _style_rank(plan)), default=None)


def _style_rank(plan: Plan) -> int:
    if isinstance(plan, PythonPlan):
        return style_of(plan)
    return len(SuiteStyle)
