"""Find the subject that rationales keep to: as the game finds it, and as a description or marked rows show it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from .constants import AS_TELLING, EVEN_MARKS, FEW_USES, FOLDS, GENERAL_WORD, TOPIC_AXES, TOPIC_RIDGE
from .game import Game, Outcome, nearest_subject

logger = logging.getLogger(__name__)


@dataclass
class Topics:
    """The main axes of the units' vectors, once the ways in which they vote are taken out."""

    axes: Tensor  # (hidden, axes); they whiten the vectors
    variances: Tensor  # (axes,)

    @classmethod
    def of(cls, covariance: Tensor, vote_weights: Tensor) -> "Topics":
        """Find them from the vectors' covariance, and the (hidden, classes) weights that turn a vector into a vote."""
        along = covariance @ vote_weights
        blind = torch.eye(len(along)) - vote_weights @ (vote_weights.T @ along).pinverse(1e-4) @ along.T
        variances, axes = (part.flip(-1)[..., :TOPIC_AXES] for part in torch.linalg.eigh(blind.T @ covariance @ blind))
        variances = variances + TOPIC_RIDGE * variances[0] + 1e-9
        return cls(blind @ axes / variances.sqrt(), variances)

    def toward(self, difference: Tensor) -> Tensor:
        """Return the line in the axes that measures nearness to a difference of vectors."""
        return normalize(difference @ self.axes * self.variances, dim=0)


@dataclass
class Marks:
    """The units of the rows in which a user has marked some."""

    features: Tensor  # (units, hidden)
    loudness: Tensor  # (units,)
    rows: Tensor  # (units,)
    is_marked: Tensor  # (units,)


@dataclass
class Description:
    """What a user says that the label is about."""

    holds: Tensor  # (units, words); 1 where a unit has that word of it
    vector_of: Callable[
        [Tensor], Tensor
    ]  # gives (hidden,); how the words at which a mask is true differ from any words
    alone: Tensor  # (words, hidden); how each word alone differs from the mean of the `common` ones
    common: Tensor  # (common words, hidden); the same for the texts' commonest words
    domain: Tensor  # (hidden,); how the texts differ from everyday sentences

    def line(self, game: Game, topics: Topics, share: float) -> Tensor:
        """Return the line in the topics' axes, by what the words mean and by the uses that agree with that.

        A word for the whole domain, such as "hotel", is in the general remarks, which would draw any line to them. So
        it is left out, if another word says as much.
        """
        counts = self.holds.sum(0)
        uses = self.holds.T @ game.topics / (counts[:, None] + FEW_USES)  # (words, axes)
        names_domain = self.common[(self.common @ topics.axes @ topics.toward(self.domain)).argmax()]
        is_general, strengths = cosine_similarity(self.alone, names_domain[None]) > GENERAL_WORD, uses.norm(dim=1)
        is_telling = (strengths >= AS_TELLING * (strengths * is_general).max()) | (counts < FEW_USES)
        kept = ~is_general if (is_telling & ~is_general).any() else torch.ones_like(is_general)
        meaning, directions = topics.toward(self.vector_of(kept)), normalize(uses[kept])
        return normalize(meaning + (directions @ meaning).relu() @ directions, dim=0)


@dataclass
class Subject:
    line: Tensor  # (hidden + 1,); the units above zero on it are kept
    is_single: bool  # it is one subject, and not just the better half of the units


def find_subject(
    features: Tensor,
    topics: Topics,
    game: Game,
    share: float,
    outcome: Outcome | None = None,
    about: Description | None = None,
    marks: Marks | None = None,
) -> Subject | None:
    """Join all that points to a subject. Return None if nothing does.

    Args:
        features: (units, hidden); of the game's units.
        share: Of the units, that a subject holds.
        outcome: Of the game, if it was played.
        about: What the user says.
        marks: What marked rows show.
    """
    found = None if outcome is None else outcome.line
    start = torch.zeros(len(topics.variances)) if found is None else normalize(found, dim=0)
    if about is not None:
        start = start + about.line(game, topics, share)
    if marks is not None and _marks_name_a_subject(features, game, topics, marks, share):
        return Subject(_marked_line(features, game, topics, start, marks, marks.rows >= 0, share), True)
    if about is not None:
        return Subject(with_level(features, topics.axes @ nearest_subject(game.topics, start, share), share), True)
    if outcome is None or found is None:
        return None
    return Subject(with_level(features, topics.axes @ found, outcome.share), outcome.share == share)


def with_level(features: Tensor, direction: Tensor, share: float) -> Tensor:
    """Return a (hidden + 1,) line: the direction, and a last number that puts `share` of the units above zero."""
    direction = _standard(features, direction)
    return torch.cat([direction, -(features @ direction).quantile(1 - share)[None]])


def _standard(features: Tensor, direction: Tensor) -> Tensor:
    return direction / (features @ direction).std().clamp(min=1e-9)


def _marked_line(
    features: Tensor, game: Game, topics: Topics, start: Tensor, marks: Marks, seen: Tensor, share: float
) -> Tensor:
    """Return the line that the `seen` marks give. A few only point at a subject, and many draw its border."""
    own, is_marked = marks.features[seen], marks.is_marked[seen]
    difference = own[is_marked].mean(0) - own[~is_marked].mean(0)
    trust = (count := len(marks.rows[seen].unique())) / (count + EVEN_MARKS)
    subject = topics.axes @ nearest_subject(game.topics, start + topics.toward(difference), share)
    border = torch.tensor(LogisticRegression(C=10, tol=1e-3).fit(own, is_marked).coef_[0], dtype=torch.float32)
    line = _standard(features, subject).lerp(_standard(features, border), trust**2)
    level = (own @ line).quantile(1 - is_marked.float().mean())
    return torch.cat([line, -(features @ line).quantile(1 - share).lerp(level, trust**0.5)[None]])


def _marks_name_a_subject(features: Tensor, game: Game, topics: Topics, marks: Marks, share: float) -> bool:
    """Marks may also show the strongest words on any subject. Those the votes find better, on unseen marked rows."""
    if len(marks.rows.unique()) < FOLDS:
        return True  # too few to judge
    folds, scores = marks.rows.unique(return_inverse=True)[1] % FOLDS, torch.zeros(len(marks.rows))
    for fold in range(FOLDS):
        line = _marked_line(features, game, topics, torch.zeros(len(topics.variances)), marks, folds != fold, share)
        scores[folds == fold] = marks.features[folds == fold] @ line[:-1] + line[-1]
    by_subject, by_votes = (roc_auc_score(marks.is_marked, each) for each in (scores, marks.loudness))
    logger.info(
        f"In {len(marks.rows.unique()):,} marked rows, their subject finds the marked units with an AUC of "
        f"{by_subject:.2f}, and the loudest votes with {by_votes:.2f}. The better of the two chooses the rationales."
    )
    return bool(by_subject > by_votes)
