"""The generator's response where a few units open most of the gap, as a planted marker does: it drops just those.

Keeping to one subject would be rid of them too, and of most of the evidence with them.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .constants import BETTER_SHARE, CLEARLY_BETTER, FOLDS
from .game import Game, _steadier_by, _unseen_scores, aware_head, nearest_subject

SHARES = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4)  # of the units, that are tried in turn
GAP_LEFT = 1 / 3  # without them. A marker leaves a tenth, and as many remarks on correlated aspects over half
MARGIN = 3  # times as many are dropped: the gap goes with the square of what is left, so a third hides over half
TIE = 1e-3  # of the scores' spread. A marker's copies all have one score, and must fall on one side


@dataclass
class Unsteady:
    """A few units whose link to the label differs between environments."""

    line: Tensor  # in the topics' axes; they are the highest on it
    share: float
    steadier_by: float  # the other units' lead over them on unseen rows, in standard errors


def unsteady_few(game: Game) -> Unsteady | None:
    """Find the fewest units of one topic without which little of the gap is left. Return None if there are none.

    Args:
        game: The units, their votes and their topics, in several environments.
    """
    everyone = game.folds >= 0
    extra, gaps = aware_head(game, everyone)

    def gap_without(line: Tensor, share: float) -> Tensor:
        scores = game.topics @ line
        is_kept = scores < scores.quantile(1 - share) - TIE * scores.std()
        return aware_head(replace(game, votes=game.votes * is_kept[:, None]), everyone)[1].sum()

    for share in SHARES:
        line = _toward_unsteady(game, extra, share)
        if gap_without(line, share) < GAP_LEFT * gaps.sum():
            lines = [_toward_unsteady(game, aware_head(game, game.folds != fold)[0], share) for fold in range(FOLDS)]
            dropped = min(MARGIN * share, 1 - BETTER_SHARE)
            steadier_by = _steadier_by(game, (_unseen_scores(game, lines, dropped) < 0).float())
            return Unsteady(line, dropped, steadier_by) if steadier_by > CLEARLY_BETTER else None
    return None


def _toward_unsteady(game: Game, extra: Tensor, share: float) -> Tensor:
    """Return the line to the topic of the units that get the most `extra` gain from the aware head."""
    unsteadiness = extra.abs().mean(1)
    start = game.topics[unsteadiness >= torch.quantile(unsteadiness, 1 - share)].mean(0)
    return nearest_subject(game.topics, start, share)
