"""A scorer for Inspect. Importing this module registers it there."""

from collections.abc import Callable

from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, scorer, stderr
from inspect_ai.solver import TaskState

from keyvet._core.limits import Limits
from keyvet._core.tasks import Row
from keyvet._datasets.files.rows import Rows
from keyvet._datasets.keys import SUITE_FIELDS
from keyvet._reporting.options import Options
from keyvet._rewards.grader import Grader
from keyvet._rewards.grades import Grade


def _inspect_scorer(
    tasks: Rows | None = None, suites: Rows | None = None, share: bool = False, options: Options | Row | None = None
) -> Scorer:
    if isinstance(options, dict):  # as Inspect's command line gives it
        settings: Row = options | {"limits": Limits(**options.get("limits", {}))}
        options = Options(**settings)
    grader = Grader(tasks, suites=suites, share=share, options=options)
    has_own_suites = tasks is not None or bool(options and options.fields)

    async def score(state: TaskState, target: Target) -> Score:
        row = {"task_id": state.sample_id, "prompt": state.input_text, **state.metadata}
        # With no other source of tests, the sample's target holds them.
        if not has_own_suites and row.keys().isdisjoint(SUITE_FIELDS) and target.text.strip():
            row["test_list"] = list(target)
        [grade] = await grader.grade_async(row, [state.output.completion])
        return _as_score(grade, share)

    return score


def _as_score(grade: Grade, share: bool) -> Score:
    explanation = ": ".join(filter(None, (grade.reason or grade.verdict, grade.detail)))
    metadata = {"verdict": grade.verdict, "reason": grade.reason, "case": grade.case}
    if grade.reward is None:
        return Score.unscored(explanation=explanation, metadata=metadata)
    if share:
        return Score(value=grade.reward, explanation=explanation, metadata=metadata)
    value = CORRECT if grade.reward else INCORRECT
    return Score(value=value, explanation=explanation, metadata=metadata)


inspect_scorer: Callable[..., Scorer] = scorer([accuracy(), stderr()], name="inspect_scorer")(_inspect_scorer)
