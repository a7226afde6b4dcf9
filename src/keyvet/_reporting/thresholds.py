"""The limits that a user sets on false rejection and catch, each tested on the worse end of its interval."""

from dataclasses import asdict, dataclass

from keyvet._core.errors import InputError
from keyvet._core.tasks import Row


@dataclass(frozen=True)
class Thresholds:
    max_false_rejection: float | None = None
    min_catch: float | None = None

    def __post_init__(self) -> None:
        for name, share in asdict(self).items():
            if share is not None and not 0 <= share <= 1:
                raise InputError(f"{name} must be a share from 0 to 1, such as 0.05 for 5%, not {share}")

    def tested_on(self, rates: Row) -> list[Row]:
        return [
            *_tested("max_false_rejection", self.max_false_rejection, rates["false_rejection"]["high"]),
            *_tested("min_catch", self.min_catch, rates["catch"]["low"]),
        ]


def _tested(name: str, limit: float | None, worse_end: float | None) -> list[Row]:
    """What was not measured has not been shown to meet anything."""
    if limit is None:
        return []
    is_met = worse_end is not None and (worse_end <= limit if name.startswith("max") else worse_end >= limit)
    return [{"name": name, "limit": limit, "worse_end": worse_end, "met": is_met}]
