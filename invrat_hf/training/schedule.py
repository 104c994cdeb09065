"""Whose turn it is."""

import re

from ..errors import InvRatError
from ..model.modeling import PLAYERS

JOINT = "joint"


class Schedule:
    """`joint`, or turns such as `1:3:3`. The turn follows from the step, so it survives resuming."""

    def __init__(self, pattern: str, has_adversary: bool) -> None:
        players = PLAYERS if has_adversary else PLAYERS[:2]
        if pattern == JOINT:
            self._cycle = [frozenset(players)]
        elif re.fullmatch(r"[1-9]\d{0,3}(:[1-9]\d{0,3}){2}", pattern):
            turns = zip(players, map(int, pattern.split(":")), strict=False)
            self._cycle = [frozenset([player]) for player, count in turns for _ in range(count)]
        else:
            raise InvRatError(
                f"Unknown schedule {pattern!r}. Set `schedule` to {JOINT}, or to the turns of generator, predictor "
                "and adversary, such as 1:3:3."
            )

    def movers(self, step: int) -> frozenset[str]:
        return self._cycle[step % len(self._cycle)]
