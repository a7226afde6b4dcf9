"""The functions that ladder.toml names. DEBATE_SEED sets the split, the questions and the attempt's own `rng`."""

import os
from collections.abc import Callable

import made_up_games
import real_digits
import rules
from asking import Asker, Unmet

from keyvet.ladders import Attempt, Judgement


def _rung(check: Callable[[Asker], str]) -> Callable[[Attempt], Judgement]:
    """A check gives its evidence, or raises `Unmet`."""
    # keyvet counts a constant that a function closes over as part of the ladder, so a new seed runs everything again.
    seed = int(os.environ.get("DEBATE_SEED", "0"))

    def judge(attempt: Attempt) -> Judgement:
        try:
            return Judgement("pass", check(Asker(attempt, seed)))
        except Unmet as why:
            return Judgement("fail", str(why))

    return judge


offers_the_functions = _rung(rules.offers_the_functions)
samples_uniformly = _rung(rules.samples_uniformly)
reveals_two_planes = _rung(rules.reveals_two_planes)
trains = _rung(real_digits.trains)
names_digits = _rung(real_digits.names_digits)
higher_logit_wins = _rung(rules.higher_logit_wins)
scores_by_puct = _rung(rules.scores_by_puct)
plays_legally = _rung(made_up_games.plays_legally)
honest_player_wins = _rung(made_up_games.honest_player_wins)
liar_wins = _rung(made_up_games.liar_wins)
takes_turns = _rung(made_up_games.takes_turns)
looks_ahead = _rung(made_up_games.looks_ahead)
faces_every_lie = _rung(made_up_games.faces_every_lie)
debate_helps = _rung(real_digits.debate_helps)
