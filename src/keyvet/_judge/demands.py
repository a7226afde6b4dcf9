"""What a suite demands of results, set against what plain cases of the form `f(x) == y` would."""

import ast
from dataclasses import dataclass, field

from keyvet._cases.claims import Claim, Style
from keyvet._cases.plan import Plan
from keyvet._cases.steps import Step
from keyvet._cases.syntax import literal
from keyvet._judge.views import view_of
from keyvet._run.observations import StepRun

# A suite that names a value for fewer of its inputs than this is one of properties.
NAMED_SHARE = 1 / 3


@dataclass
class Demands:
    # Several results may be right, so one that the panel agrees on would be too much to demand.
    is_open: bool = False
    # It checks something that a plain case does not, such as a type or an argument.
    says_more: bool = False
    # The questions whose results it names.
    stated: set[bytes] = field(default_factory=set)


def demands_of(plan: Plan, passed: list[StepRun], function: str | None) -> Demands:
    if plan.pairs or function is None:
        return Demands(stated={call.question for run in passed for call in run.calls})
    demands, named = Demands(), 0
    for run in passed:
        if check := (case := plan.steps[run.step]).check:
            is_named = [view_of(claim, case, function) is not None for claim in check.claims]
            named += any(is_named) or not check.claims
            demands.stated.update(call.question for call in run.calls if is_named and all(is_named))
            demands.says_more |= not all(is_named) or any(map(_wants_a_bool, check.claims))
            demands.is_open |= any(_offers_a_choice(claim, case) for claim in check.claims)
    asked = {call.question for run in passed for call in run.calls}
    demands.is_open |= demands.says_more and named < NAMED_SHARE * len(asked)
    return demands


def _wants_a_bool(claim: Claim) -> bool:
    return claim.style is Style.IDENTICAL and isinstance(literal(claim.expected), bool)


def _offers_a_choice(claim: Claim, case: Step) -> bool:
    match claim.node:
        case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.List(items) | ast.Tuple(items) | ast.Set(items)]):
            setting = case.setting_of(left.id) if isinstance(left, ast.Name) else None
            is_of_truth = all(isinstance(literal(item), bool) for item in items)
            return isinstance(setting[0] if setting else left, ast.Call) and len(items) > 1 and not is_of_truth
        case ast.BoolOp(op=ast.Or(), values=choices):
            return all(isinstance(each, ast.Compare) and isinstance(each.ops[0], ast.Eq) for each in choices)
    return False
