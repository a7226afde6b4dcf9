"""A reward function for TRL's GRPOTrainer."""

from collections.abc import Sequence
from typing import Any

from keyvet._rewards.grader import Grader, Reply
from keyvet._rewards.messages import text_of


class TrlReward:
    """With a grader that was given tasks, the column `task_id` names each one. Otherwise the columns are its row."""

    def __init__(self, grader: Grader | None = None) -> None:
        self.__name__ = "keyvet"  # what TRL calls it in its logs
        self._grader = grader or Grader()

    def __call__(self, prompts: Sequence[Any], completions: Sequence[Reply], **columns: Any) -> list[float | None]:
        count, log_metric = len(completions), columns.get("log_metric")
        # TRL passes things of its own among the columns, such as its state.
        columns = {name: column for name, column in columns.items() if _is_column(column, count)}
        rows = [{name: column[at] for name, column in columns.items()} for at in range(count)]
        for row, prompt in zip(rows, prompts or (), strict=False):
            row.setdefault("prompt", text_of(prompt, "user"))
        rewards = [grade.reward for grade in self._grader.grade(rows, completions)]
        if callable(log_metric) and rewards:
            log_metric("keyvet/no_verdict", rewards.count(None) / count)
        return rewards


def _is_column(value: Any, count: int) -> bool:
    return (isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0) and len(value) == count
