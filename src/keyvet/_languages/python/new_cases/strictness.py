"""How strict a Python suite is about results, compared with plain cases of the form `f(x) == y`.

A suite may check more than such cases would, and then they cannot replace it. It may also allow several results for one
input, and then they would demand more than it does.
"""

import ast

from keyvet._core.observations import StepRun
from keyvet._core.plans import ClaimStyle
from keyvet._core.suite_editing import Demands
from keyvet._languages.python.new_cases.comparison import normalizer_of, resolved
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import called_name, last_part, literal

# A suite that names a value for fewer of its inputs than this is one of properties.
MIN_NAMED_SHARE = 1 / 3


def strictness_of_python(plan: PythonPlan, passed: list[StepRun], function: str) -> Demands:
    """How strict a suite is about the results of `function`, going by the steps that a trusted program passed."""
    strictness = Demands()
    named_count = 0
    for run in passed:
        case = plan.steps[run.step]
        check = case.check
        if not check:
            continue
        names_result = [normalizer_of(claim, case, function) is not None for claim in check.claims]
        if not names_result:
            # A check with no claim expects an exception, or else is a method such as `assertIsInstance`.
            names_result = [check.raises is not None]
        if any(names_result):
            named_count += 1
        if all(names_result):
            strictness.stated.update(call.request for call in run.calls)
        if not all(names_result) or any(map(_requires_bool_type, check.claims)):
            strictness.says_more = True
        if _offers_a_choice(case):
            strictness.is_open = True
    requests = {call.request for run in passed for call in run.calls}
    if strictness.says_more and named_count < MIN_NAMED_SHARE * len(requests):
        strictness.is_open = True
    return strictness


def _requires_bool_type(claim: PythonClaim) -> bool:
    return claim.style is ClaimStyle.IDENTICAL and isinstance(literal(claim.expected), bool)


def _offers_a_choice(case: PythonStep) -> bool:
    """Whether a case accepts any of several results, as `assert f(x) in (1, 2)` does."""
    match case.node:
        case ast.Assert(test=ast.Compare(left=actual, ops=[ast.In()], comparators=[choices])):
            return _is_a_choice(actual, choices, case)
        case ast.Expr(value=ast.Call(args=[actual, choices, *_])) if last_part(called_name(case.node)) == "assertIn":
            return _is_a_choice(actual, choices, case)
        case ast.Assert(test=ast.BoolOp(op=ast.Or(), values=tests)):
            return all(isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq) for test in tests)
    return False


def _is_a_choice(actual: ast.expr, choices: ast.expr, case: PythonStep) -> bool:
    if not isinstance(choices, ast.List | ast.Tuple | ast.Set) or len(choices.elts) < 2:
        return False
    only_checks_type = all(isinstance(literal(item), bool) for item in choices.elts)
    return isinstance(resolved(actual, case), ast.Call) and not only_checks_type
