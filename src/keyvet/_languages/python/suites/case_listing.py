"""What a list of a suite's cases needs from its syntax: where each case is, what it says, and whether all must run.

A case is a step of the suite, or the number of a row in one of its tables.
"""

import ast

from keyvet._languages.python.suites.plan import Plan
from keyvet._languages.python.suites.steps import Step


def line_of_case(plan: Plan, case: Step | int) -> int:
    if isinstance(case, Step):
        return case.node.lineno
    return plan.rows[case].line


def source_of_case(plan: Plan, case: Step | int) -> str:
    if isinstance(case, Step):
        return plan.source.of(case.node)
    items = plan.rows[case].items
    if items:
        return plan.source.of(items[0][0])
    return plan.source.of(plan.steps[case].node)


def may_skip_a_case(plan: Plan) -> bool:
    """Whether a program can pass the suite without running every case, as in a skipped test or an untaken branch."""
    if plan.framework:
        return True
    for case in plan.cases:
        if case.conditional:
            return True
        for outer in case.ancestors():
            if not isinstance(outer.node, ast.For | ast.With) and outer.node not in plan.binding.drivers:
                return True
    return False
