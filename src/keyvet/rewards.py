"""keyvet's grader as a reward in TRL, verl and verifiers, and as a scorer in Inspect."""

from collections.abc import Awaitable, Callable
from typing import Any

from keyvet._core.errors import InputError
from keyvet._datasets.files.rows import Rows
from keyvet._reporting.options import Options
from keyvet._rewards.grader import Grader
from keyvet._rewards.trl import TrlReward
from keyvet._rewards.verifiers import VerifiersReward
from keyvet._rewards.verl import compute_score

__all__ = ["compute_score", "inspect_scorer", "trl_reward", "verifiers_reward"]


def trl_reward(grader: Grader | None = None) -> Callable[..., list[float | None]]:
    """A function `f(prompts, completions, **columns)` for TRL's `reward_funcs`. It gives None for no verdict."""
    return TrlReward(grader)


def verifiers_reward(
    grader: Grader | None = None, *, fallback_score: float | None = None
) -> Callable[..., Awaitable[float]]:
    """A reward function for `verifiers`. No verdict makes the rollout an error, unless there is a `fallback_score`."""
    return VerifiersReward(grader, fallback_score)


def inspect_scorer(
    tasks: Rows | None = None, *, suites: Rows | None = None, share: bool = False, options: Options | None = None
) -> Any:
    """An Inspect scorer, which leaves a sample unscored on no verdict. The arguments are those of `Grader`."""
    try:
        from keyvet._rewards import inspect
    except ModuleNotFoundError as error:
        if not str(error.name).startswith("inspect_ai"):
            raise
        raise InputError("the scorer needs Inspect; run: pip install inspect-ai") from None
    return inspect.inspect_scorer(tasks=tasks, suites=suites, share=share, options=options)
