"""What a suite demands of results, set against what plain cases of the form `f(x) == y` would."""

import ast

from keyvet._core.observations import StepRun
from keyvet._core.plans import ClaimStyle
from keyvet._core.writing import Demands
from keyvet._languages.python.repair.views import normalizer_of
from keyvet._languages.python.suites.claims import PythonClaim
from keyvet._languages.python.suites.plan import PythonPlan
from keyvet._languages.python.suites.steps import PythonStep
from keyvet._languages.python.syntax import called, last_part, literal

# A suite that names a value for fewer of its inputs than this is one of properties.
NAMED_SHARE = 1 / 3


def strictness_of_python(plan: PythonPlan, passed: list[StepRun], function: str) -> Demands:
    demands, named = Demands(), 0
    for run in passed:
        if check := (case := plan.steps[run.step]).check:
            is_named = [normalizer_of(claim, case, function) is not None for claim in check.claims]
            # One with no claim expects an exception, or else is a method such as `assertIsInstance`.
            is_named = is_named or [check.raises is not None]
            named += any(is_named)
            demands.stated.update(call.request for call in run.calls if all(is_named))
            demands.says_more |= not all(is_named) or any(map(_wants_a_bool, check.claims))
            demands.is_open |= _offers_a_choice(case)
    asked = {call.request for run in passed for call in run.calls}
    demands.is_open |= demands.says_more and named < NAMED_SHARE * len(asked)
    return demands


def _wants_a_bool(claim: PythonClaim) -> bool:
    return claim.style is ClaimStyle.IDENTICAL and isinstance(literal(claim.expected), bool)


def _offers_a_choice(case: PythonStep) -> bool:
    match case.node:
        case ast.Assert(test=ast.Compare(left=actual, ops=[ast.In()], comparators=[choices])):
            return _is_a_choice(actual, choices, case)
        case ast.Expr(value=ast.Call(args=[actual, choices, *_])) if last_part(called(case.node)) == "assertIn":
            return _is_a_choice(actual, choices, case)
        case ast.Assert(test=ast.BoolOp(op=ast.Or(), values=tests)):
            return all(isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq) for test in tests)
    return False


def _is_a_choice(actual: ast.expr, choices: ast.expr, case: PythonStep) -> bool:
    setting = case.setting_of(actual.id) if isinstance(actual, ast.Name) else None
    items = choices.elts if isinstance(choices, ast.List | ast.Tuple | ast.Set) else []
    is_of_truth = all(isinstance(literal(item), bool) for item in items)
    return isinstance(setting[0] if setting else actual, ast.Call) and len(items) > 1 and not is_of_truth
