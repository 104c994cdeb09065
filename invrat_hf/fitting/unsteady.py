"""The generator's response where a few units open most of the gap, as a planted marker does: it drops just those.

Keeping to one subject would be rid of them too, and of most of the evidence with them.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .constants import BETTER_SHARE, CLEARLY_BETTER, FOLDS
from .game import Game, aware_head, nearest_subject, steadiness_lead, unseen_scores

SHARES = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4)  # of the units, that are tried in turn
GAP_LEFT = 1 / 3  # without them. A marker leaves a tenth, and as many remarks on correlated aspects over half
MARGIN = 2  # times as many units are dropped as the gap calls for, since it hardly shows the last few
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
    for share in SHARES:
        line = _toward_unsteady(game, extra, share)
        scores = game.topics @ line
        is_kept = scores < scores.quantile(1 - share) - TIE * scores.std()
        left = aware_head(replace(game, votes=game.votes * is_kept[:, None]), everyone)[1].sum()
        if left.relu() < GAP_LEFT * gaps.sum():
            found = 1 - (left.relu() / gaps.sum()).sqrt()  # of the unsteady units: a gap goes with their square
            return _tested(game, line, share, float(MARGIN * (~is_kept).float().mean() / found))
    return None


def _tested(game: Game, line: Tensor, share: float, dropped: float) -> Unsteady | None:
    """Find the line again without each fold. Keep it if the other units are clearly steadier on the unseen rows."""
    dropped = min(dropped, 1 - BETTER_SHARE)
    lines = [_toward_unsteady(game, aware_head(game, game.folds != fold)[0], share) for fold in range(FOLDS)]
    steadier_by = steadiness_lead(game, (unseen_scores(game, lines, dropped) < 0).float())
    return Unsteady(line, dropped, steadier_by) if steadier_by > CLEARLY_BETTER else None


def _toward_unsteady(game: Game, extra: Tensor, share: float) -> Tensor:
    """Return the line to the topic of the units that get the most `extra` gain from the aware head."""
    unsteadiness = extra.abs().mean(1)
    start = game.topics[unsteadiness >= torch.quantile(unsteadiness, 1 - share)].mean(0)
    return nearest_subject(game.topics, start, share)
