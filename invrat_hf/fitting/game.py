"""The invariance game over a frozen encoder (Chang, Zhang, Yu and Jaakkola 2020), each player at its best response.

The predictor has cast its votes, each from a fit that has not seen the row. The aware head then gets a gain on each
vote, by environment and by what the unit is about. The generator picks the subject whose votes predict well and need
no such gain. Every fit is small, so it is solved, and repeated without each fold to judge it on unseen rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot, pad

from .constants import (
    AXIS_GAIN_STD,
    BETTER_SHARE,
    BOOTSTRAPS,
    CLEARLY_BETTER,
    FOLDS,
    GAIN_STD,
    GENERATOR_STD,
    LAG_IN_GAP,
    LEAD_ERRORS,
    MAX_GAME_CLASSES,
    MEAN_SHIFT_STEPS,
    MIN_ENVIRONMENT_ROWS,
    PLAYED_AXES,
    PLAYER_STEPS,
    SHORTFALL_COST,
    SOFT_COUNT,
    STEADIER_BY,
    STEADIER_ERRORS,
    UNDECIDED_ERRORS,
    WHOLE_GAP,
)
from .data import UnitData
from .optimize import minimize_lbfgs


@dataclass
class Outcome:
    """What a game has found."""

    line: Tensor | None  # in the topics' axes; None unless unseen rows bear one out
    share: float  # of the units, that it keeps
    steadier_by: float = 0.0  # in standard errors: the lesser of the gap, and of the subject's lead


@dataclass
class Game:
    """Some texts' units, one after another."""

    topics: Tensor  # (units, axes); white, and blind to the way in which the unit votes
    votes: Tensor  # (units, classes)
    texts: Tensor  # (units,)
    # (texts,), and (texts, classes) for the last
    folds: Tensor
    labels: Tensor
    weights: Tensor
    environments: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, data: UnitData, votes: np.ndarray, topics: Tensor, by_environment: bool) -> "Game":
        """Set up the game of these units. Without `by_environment`, all rows count as one environment."""
        rows = data.rows
        is_large = np.bincount(rows.env)[rows.env] >= MIN_ENVIRONMENT_ROWS
        pooled = np.unique(np.where(is_large & by_environment, rows.env, -1), return_inverse=True)[1]
        votes, labels, offsets = _in_few_classes(votes, rows.y, rows.offset)
        arrays = (votes, data.row, rows.fold, labels, rows.weight.astype(np.float32), pooled, offsets)
        return cls(topics, *map(torch.from_numpy, arrays))

    def by_text(self, values: Tensor) -> Tensor:
        """Sum the units' values."""
        return values.new_zeros(len(self.labels), *values.shape[1:]).index_add(0, self.texts, values)

    def logits(self, mask: Tensor, gains: Tensor | float = 1.0) -> Tensor:
        """Sum each text's kept votes, over the root of their number: (texts, classes)."""
        return self.by_text(self.votes * (mask * gains)[:, None]) / (self.by_text(mask) + SOFT_COUNT).sqrt()[:, None]

    def losses(self, logits: Tensor) -> Tensor:
        return cross_entropy(logits + self.offsets, self.labels, reduction="none") * self.weights

    def calibrated(self, logits: Tensor, point: Tensor | None = None) -> Tensor:
        """Apply a log scale and a bias for each class. Without them, the best are found."""
        if point is None:
            point = minimize_lbfgs(lambda at: self.losses(self.calibrated(logits, at)).sum(), self.no_calibration)
        return logits * point[0].float().exp() + point[1:].float()

    @property
    def no_calibration(self) -> Tensor:
        return torch.zeros(1 + self.votes.shape[1])

    def accuracy(self, mask: Tensor) -> float:
        """Return the weighted accuracy of the kept votes."""
        answers = (self.calibrated(self.logits(mask)) + self.offsets).argmax(1)
        return float(((answers == self.labels) * self.weights).mean())

    def mask(self, scores: Tensor) -> Tensor:
        """Keep the units that score above zero, and each text's best."""
        best = torch.full_like(self.weights, -torch.inf).scatter_reduce(0, self.texts, scores, "amax")
        return ((scores > 0) | (scores == best[self.texts])).float()


def _in_few_classes(votes: np.ndarray, labels: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Join many classes into groups, since a game's time grows with them. A unit gives a group its best vote in it."""
    classes = votes.shape[1]
    if classes <= MAX_GAME_CLASSES:
        return votes, labels, offsets
    starts = np.arange(MAX_GAME_CLASSES) * classes // MAX_GAME_CLASSES
    best = np.maximum.reduceat(votes, starts, axis=1)
    groups = np.searchsorted(starts, labels, side="right") - 1
    return best - best.mean(1, keepdims=True), groups, np.logaddexp.reduceat(offsets, starts, axis=1)


def aware_head(game: Game, seen: Tensor) -> tuple[Tensor, Tensor]:
    """Minimise L_e. Return each unit's extra gain in each environment, and each text's L_i - L_e.

    The head reads the whole text. Shown the rationale alone, it would blame a cause for standing in for the
    correlated remarks that were dropped, which it does more in one environment than in another.

    Args:
        game: The units and their votes.
        seen: (texts,); True at those that it is fitted on.
    """
    axes, everything = pad(game.topics[:, :PLAYED_AXES], (1, 0), value=1.0), torch.ones(len(game.texts))
    count, classes, own = int(game.environments.max()) + 1, game.votes.shape[1], game.environments[game.texts, None]
    stds = pad(torch.full((axes.shape[1] - 1,), AXIS_GAIN_STD), (1, classes), value=GAIN_STD)  # gains, then biases

    def terms(point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gains, biases = point.float().view(1 + count, -1).split([axes.shape[1], classes], 1)
        return axes @ gains[0], axes @ (gains[1:] - gains[1:].mean(0)).T, biases[1:][game.environments]

    def aware_losses(shared: Tensor, extra: Tensor, biases: Tensor) -> Tensor:
        return game.losses(game.logits(everything, shared + extra.gather(1, own)[:, 0]) + biases)

    def loss(point: Tensor) -> Tensor:
        return aware_losses(*terms(point))[seen].sum() + (point.view(1 + count, -1) / stds).square().sum() / 2

    shared, extra, biases = terms(minimize_lbfgs(loss, torch.zeros((1 + count) * len(stds)), steps=PLAYER_STEPS))
    return extra, aware_losses(shared, 0 * extra, biases) - aware_losses(shared, extra, biases)


def generator(game: Game, seen: Tensor, extra: Tensor, gap_weight: float, share: float) -> Tensor:
    """Minimise L_i + lambda * h(L_i - L_e) (the paper's eq. 8), keeping at least `share`. Return a line in the topics.

    Each unit's part in the gap is the size of its `extra` gain, and the mask pays the mean of those that it keeps.
    It also pays for how far the rationale's own loss lags in the worst environment. That tells a faint cause from the
    general remarks, which predict better and are nearly as steady.
    Args:
        game: The units and their votes.
        seen: (texts,); True at those that it is fitted on.
        extra: (units, environments); from `aware_head`.
        gap_weight: Lambda.
        share: The least share of the units to keep.
    """
    axes, unsteadiness = pad(game.topics[:, :PLAYED_AXES], (1, 0), value=1.0), extra.abs().mean(1)
    gaps = WHOLE_GAP * unsteadiness / unsteadiness.mean().clamp(min=1e-9)
    is_worst = game.environments == _worst_environment(game)
    worst, others = (seen * side / (game.weights * seen * side).sum().clamp(min=1e-9) for side in (is_worst, ~is_worst))
    lagging = worst - others

    def loss(point: Tensor) -> Tensor:
        line, calibration = point.float().split([axes.shape[1], len(game.no_calibration)])
        mask = (axes @ line).sigmoid()
        losses = game.losses(game.calibrated(game.logits(mask), calibration))
        agnostic_loss = losses[seen].mean()  # L_i
        gap, too_few = mask @ gaps / mask.sum() + LAG_IN_GAP * (losses @ lagging).abs(), (share - mask.mean()).relu()
        prior = (line[1:] / GENERATOR_STD).square().sum() / 2 / seen.sum()
        return agnostic_loss + gap_weight * gap + SHORTFALL_COST * too_few.square() + prior

    line = minimize_lbfgs(loss, torch.zeros(axes.shape[1] + len(game.no_calibration)), steps=PLAYER_STEPS)[
        1 : axes.shape[1]
    ]
    return pad(line.float(), (0, game.topics.shape[1] - len(line)))


def nearest_subject(topics: Tensor, line: Tensor, share: float) -> Tensor:
    """Turn a line toward the mean of the units that it ranks first, as mean shift does.

    A few thousand labels give a rough line, but all the texts show where the subjects lie. This stands in for the
    paper's continuity term: the rationale should be of one piece.
    """
    for _ in range(MEAN_SHIFT_STEPS):
        scores = topics @ line
        line = topics[scores >= scores.quantile(1 - share)].mean(0)
    return line


def play(
    game: Game, gap_weight: float, share: float, has_subject: bool = False, larger: Callable[[], Game] | None = None
) -> Outcome:
    """Let the aware head and the generator respond to the votes, and test what they find on unseen rows.

    One subject is kept if its link to the label is the steadier. Failing that, the better half of the units are, if
    they predict better than all.

    Args:
        game: The units, their votes and their topics.
        gap_weight: Lambda. At 0 there is no aware head.
        share: Of the units, that a subject holds.
        has_subject: Each row names its own, as a pair does, so a line is always kept.
        larger: Gives a game of more rows, which is played instead where these leave the first question undecided.
    """
    lines, gaps = [], torch.zeros_like(game.weights)
    for fold in range(FOLDS + 1):  # the last leaves nothing out
        seen, extra = game.folds != fold, torch.zeros(len(game.texts), 1)
        if gap_weight:
            extra, each = aware_head(game, seen)
            gaps = torch.where(seen, gaps, each)
        lines.append(generator(game, seen, extra, gap_weight, share))
    subjects = [nearest_subject(game.topics, line, share) for line in lines]
    if has_subject:
        return Outcome(subjects[-1], share)
    # Both must show on unseen rows: that knowing the environment helps, and that this subject is spared.
    of_gap = float(gaps.mean() / gaps.std().clamp(min=1e-12) * len(gaps) ** 0.5)
    of_subject = steadiness_lead(game, (unseen_scores(game, subjects, share) > 0).float()) if of_gap > 0 else 0.0
    steadier_by = max(min(of_gap, of_subject), 0.0)
    if larger and of_subject > UNDECIDED_ERRORS and (steadier_by <= STEADIER_ERRORS or of_subject < CLEARLY_BETTER):
        return play(larger(), gap_weight, share)
    if steadier_by > STEADIER_ERRORS:
        return Outcome(subjects[-1], share, steadier_by)
    is_better = _lead(game, game.mask(unseen_scores(game, lines, BETTER_SHARE))) > LEAD_ERRORS
    return Outcome(lines[-1] if is_better else None, BETTER_SHARE, steadier_by)


def unseen_scores(game: Game, lines: list[Tensor], share: float) -> Tensor:
    """Score each unit by the line of its fold, so that `share` of them are above zero."""
    scores = game.topics @ torch.stack(lines).T
    return (scores - scores.quantile(1 - share, dim=0)).gather(1, game.folds[game.texts, None])[:, 0]


def _worst_environment(game: Game) -> Tensor:
    losses = game.losses(game.calibrated(game.logits(torch.ones(len(game.texts)))))
    return (game.environments.bincount(losses) / game.environments.bincount(game.weights)).argmax()


def _lead(game: Game, mask: Tensor) -> float:
    """Return the rationale's lead over the whole text in the worst environment (Theorem 1), in standard errors."""
    whole, kept = (game.losses(game.calibrated(game.logits(each))) for each in (torch.ones_like(mask), mask))
    gains = (whole - kept)[game.environments == _worst_environment(game)]
    return float(gains.mean() / gains.std() * len(gains) ** 0.5)


def steadiness_lead(game: Game, mask: Tensor) -> float:
    """Return how much better than the others the kept votes follow the label in the worst environment, in errors.

    Each kind is set against itself in the other environments, so one that is harder throughout shows nothing. Every
    unit counts, where the loss would hear only of the few rows that are hard to answer.
    """
    is_worst, random = game.environments == _worst_environment(game), torch.Generator().manual_seed(0)
    labels = one_hot(game.labels, game.votes.shape[1]).float()
    kinds = [(game.by_text(game.votes * each[:, None]), game.by_text(each)) for each in (mask, 1 - mask)]

    def slope(votes: Tensor, counts: Tensor, draws: Tensor) -> Tensor:
        """Regress a unit's vote on its text's label. Each text is taken as often as `draws` says."""
        centred = labels - (counts * draws) @ labels / (counts @ draws)
        return draws @ (votes * centred).sum(1) / ((counts * draws) @ centred.square().sum(1))

    def advantage(draws: Tensor) -> Tensor:
        kept, dropped = (slope(*kind, draws * is_worst) / slope(*kind, draws * ~is_worst) for kind in kinds)
        return kept - dropped

    once = torch.ones_like(game.weights)
    error = torch.stack([advantage(torch.poisson(once, random)) for _ in range(BOOTSTRAPS)]).std()
    return float(advantage(once) / error.clamp(min=STEADIER_BY / CLEARLY_BETTER))
