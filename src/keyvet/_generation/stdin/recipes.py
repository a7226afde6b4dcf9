"""A recipe: the few choices from which an input of any size can be made again.

Each choice has a name, such as `order`, and holds for all fields. One such as `order 3` overrides it for the third
field. A choice that a recipe lacks is made when it is first needed, and is then added to it.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

from keyvet._generation.stable_random import StableRandom

# The option by which a field follows the choice for all fields, and how often it does.
SHARED = "shared"
SHARED_ODDS = 2.0

# Each option with its weight.
Options = Mapping[str, float]


class Size(IntEnum):
    """About the most that any count in an input may be, where the bounds allow more."""

    TINY = 3
    SMALL = 8
    MEDIUM = 30
    LONG = 200
    # Large enough to show how the work grows, and still quick to run.
    TRIAL = 1500
    LARGEST = 10**7


@dataclass
class Recipe:
    """With `is_uniform`, no field gains choices of its own. `scale` shrinks an input that has proved too large."""

    seed: int
    size: Size
    choices: dict[str, str] = field(default_factory=dict)
    is_uniform: bool = False
    scale: float = 1.0

    def resized(self, size: Size, scale: float = 1.0) -> Self:
        return replace(self, size=size, scale=scale, choices=dict(self.choices))

    def varied(self, seed: int, rng: StableRandom) -> Self:
        """A recipe with another seed, which leaves one of the choices to be made again."""
        choices = dict(self.choices)
        if choices:
            del choices[rng.choice(sorted(choices))]
        return replace(self, seed=seed, choices=choices)

    def __str__(self) -> str:
        size = self.size.name.lower() + (f" at {self.scale:.0%}" if self.scale < 1 else "")
        shown = (f"{name}: {option}" for name, option in self.choices.items() if option != SHARED)
        return ", ".join((size, f"seed {self.seed}", *shown))


class Chooser:
    """Makes the choices that recipes lack. It comes to favour the options whose inputs turn out to be valid."""

    def __init__(self) -> None:
        self._tried = Counter[tuple[str, str]]()
        self._valid = Counter[tuple[str, str]]()

    def choose(self, recipe: Recipe, name: str, options: Options, of_field: int | None = None) -> str:
        if of_field is not None and (not recipe.is_uniform or f"{name} {of_field}" in recipe.choices):
            own = self.choose(recipe, f"{name} {of_field}", {**options, SHARED: SHARED_ODDS * sum(options.values())})
            if own != SHARED:
                return own
        if name not in recipe.choices:
            weights = {option: weight * self._validity(name, option) ** 2 for option, weight in options.items()}
            point = StableRandom(f"{recipe.seed} {name}").uniform(0, sum(weights.values()))
            for option, weight in weights.items():
                recipe.choices[name] = option
                point -= weight
                if point < 0:
                    break
        return recipe.choices[name]

    def note(self, recipe: Recipe, is_valid: bool) -> None:
        self._tried.update(recipe.choices.items())
        if is_valid:
            self._valid.update(recipe.choices.items())

    def _validity(self, name: str, option: str) -> float:
        return (self._valid[name, option] + 1) / (self._tried[name, option] + 1)
