"""Settle which subject the generator over a frozen encoder keeps: as the user says or shows, and as the game finds."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

import numpy as np
import torch
from datasets import Dataset
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn.functional import normalize

from ..data.columns import TEXT
from ..data.spans import RATIONALE
from ..data.splits import numbered
from ..data.spooling import subset, values
from ..errors import InvRatError
from ..model.configuration import size_setting
from ..model.modeling import InvRatModel
from ..model.networks.outputs import margin, no_and_yes
from .batching import FOLDS, offsets_of, token_sample, within_tokens
from .features import encode_rows
from .feeding import Feed
from .game import HALF, Game, nearest_subject, play
from .text_fit import batches_of_units, encode_ahead

logger = logging.getLogger(__name__)


SNIPPETS = 256
AXES = 64
RIDGE = 0.1  # of the first variance, added to each: the faint axes tell single wordings apart, and not subjects
LEAST_SHARE = 1 / 6  # of the units, that a subject holds; of short texts it holds one unit each
MIN_TEXTS, MIN_UNITS_PER_TEXT, MIN_ENVIRONMENT_ROWS = 200, 1.5, 50
EVEN_MARKS = 30  # marked rows, that weigh as much as what all the texts show of the subject


@dataclass
class Marks:
    """The units of the marked rows."""

    features: Tensor  # (units, hidden)
    margin: Tensor  # (units,)
    rows: Tensor  # (units,)
    is_marked: Tensor  # (units,)


def described(model: InvRatModel, encoded: Dataset) -> Tensor:
    """(hidden,): how `config.about` differs from as many tokens taken anywhere in the texts.

    Beside whole sentences, any few words would mostly be about being short.
    """
    about = torch.tensor(model.processor.bare_ids([model.config.about])[0])
    if len(about) == 0:
        raise InvRatError(
            "`about` has no word that the model reads. Describe the subject in words that are not banned."
        )
    batches = islice(batches_of_units(model, encoded.shuffle(0, keep_in_memory=True)), 16)
    tokens = torch.cat([units.inside(units.present)[0] for units in batches])
    starts = torch.linspace(0, len(tokens) - 1, SNIPPETS).long()
    phrases = torch.cat([about[None], tokens[(starts[:, None] + torch.arange(len(about))) % len(tokens)]])
    numbers = torch.arange(len(phrases), device=model.device).repeat_interleave(len(about))
    vectors = model.predictor.vectors(phrases.flatten().to(model.device), numbers, len(phrases))[0].cpu()
    return vectors[0] - vectors[1:].mean(0)


def marked_units(model: InvRatModel, feed: Feed) -> Marks | None:
    """Read the standard rows whose spans touch some units and not others. None if there is no such row."""
    if (train := feed.rows.train) is None or RATIONALE not in train.column_names:
        return None
    rows = subset(train, np.array([spans is not None for spans in values(train, RATIONALE)]))
    if len(rows) == 0:
        return None
    encoded = encode_rows(rows, model.processor, model.config)
    affordable = token_sample(encoded, feed.plan.encoded_tokens)
    rows, encoded = subset(rows, affordable), subset(encoded, affordable)
    each_row, parts, start = zip(values(rows, TEXT), values(rows, RATIONALE), strict=True), [], 0
    for units in batches_of_units(model, encoded, model.device, feed.precomputed):
        touched = torch.zeros(units.index.shape)
        for row, (text, spans) in enumerate(islice(each_row, len(touched))):
            offsets = model.tokenizer(text, return_offsets_mapping=True, verbose=False)["offset_mapping"]
            starts, ends = torch.tensor(offsets).view(-1, 2).T
            for first, last in spans:
                touched[row, : len(starts)] += (starts < last) & (ends > first)
        index, cast = units.index.cpu(), model.predictor.unit_votes(units)
        counts = torch.zeros(units.sizes.shape).scatter_add(1, index.clamp(min=0), touched * (index >= 0))
        parts.append((cast.features, margin(cast.votes), cast.cells[:, 0] + start, counts[units.present.cpu()] > 0))
        start += len(touched)
    features, margins, numbers, is_marked = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
    marked = numbers.bincount(is_marked.float())
    is_mixed = ((marked > 0) & (marked < numbers.bincount()))[numbers]
    return Marks(*(part[is_mixed] for part in (features, margins, numbers, is_marked))) if is_mixed.any() else None


@dataclass
class Topics:
    """The main axes of the units' vectors, once the ways in which they vote are taken out."""

    axes: Tensor  # (hidden, axes); they whiten the vectors
    variances: Tensor  # (axes,)

    @classmethod
    def of(cls, covariance: Tensor, vote_weights: Tensor) -> "Topics":
        along = covariance @ vote_weights
        blind = torch.eye(len(along)) - vote_weights @ (vote_weights.T @ along).pinverse(1e-4) @ along.T
        variances, axes = (part.flip(-1)[..., :AXES] for part in torch.linalg.eigh(blind.T @ covariance @ blind))
        variances = variances + RIDGE * variances[0] + 1e-9
        return cls(blind @ axes / variances.sqrt(), variances)

    def toward(self, difference: Tensor) -> Tensor:
        """Return the line that measures nearness to a difference of vectors."""
        return normalize(difference @ self.axes * self.variances, dim=0)


def choose_subject(model: InvRatModel, feed: Feed) -> None:
    """Set `generator.relevance`, with a line for each label where a row has several. Zeros keep every unit."""
    config, has_several = model.config, model.config.target.has_several
    lines = torch.zeros(config.num_labels if has_several else 1, config.feature_size + 1)
    config.relevance_per_label, config.keeps_subject = has_several, False
    for label, line, is_one_subject in _subjects(model, feed):
        lines[label], config.keeps_subject = line, is_one_subject and not has_several
    model.generator.relevance = (lines if has_several else lines[0]).to(model.generator.relevance)


def _subjects(model: InvRatModel, feed: Feed) -> Iterator[tuple[int, Tensor, bool]]:
    """Give each label that needs one its (hidden + 1,) line, and say whether that holds a single subject."""
    config, plan, has_several = model.config, feed.plan, model.config.target.has_several
    given_share = config.sparsity if size_setting(config) == "sparsity" else None
    if model.predictor.trunk is None or given_share == 1:
        return
    about = None if config.about is None else described(model, feed.dataset)
    marks = marked_units(model, feed)
    # With several labels the game is played once for each, which only environments repay.
    plays = len(feed.sample) >= MIN_TEXTS and (plan.objective.invariant or not has_several)
    if not (plays or marks or about is not None):
        return
    features, whole = _encoded_game(model, feed, feed.dataset)
    has_more = len(feed.fitted) > len(feed.sample) and plan.most_encoded_tokens > plan.encoded_tokens
    more = cache(partial(_larger_game, model, feed))  # all labels share it
    units_per_text = max(len(features) / len(whole.labels), 1)
    plays &= units_per_text >= MIN_UNITS_PER_TEXT
    share = given_share or min(max(1 / units_per_text, LEAST_SHARE), HALF)
    covariance, weights = features.T @ features / max(len(features), 1), model.predictor.weights[:-1].float().cpu()
    for label in range(config.num_labels if has_several else 1):
        topics = Topics.of(covariance, weights[:, label, None] if has_several else weights)
        game_in = partial(_with_topics, topics, label if has_several else None)
        game = game_in(features, whole)
        larger = (lambda game_in=game_in: game_in(*more())) if has_more else None
        gap_weight = plan.args.gap_weight if game.environments.any() else 0.0
        found = play(game, gap_weight, share, config.reads_pairs, larger) if plays else None
        start = torch.zeros(len(topics.variances)) if found is None else normalize(found[0], dim=0)
        start, kept = start if about is None else start + topics.toward(about), share
        if marks and _marks_name_a_subject(features, game, topics, marks, share):
            line = _marked_line(features, game, topics, start, marks, marks.rows >= 0, share)
        elif about is not None:
            line = with_level(features, topics.axes @ nearest_subject(game.topics, start, share), share)
        elif found is not None:
            line, kept = with_level(features, topics.axes @ found[0], found[1]), found[1]
        else:
            continue
        _report(game, features @ line[:-1] + line[-1], f" of {config.id2label[label]!r}" if has_several else "")
        yield label, line, kept == share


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
    by_subject, by_votes = (roc_auc_score(marks.is_marked, each) for each in (scores, marks.margin))
    logger.info(
        f"In {len(marks.rows.unique()):,} marked rows, their subject finds the marked units with an AUC of "
        f"{by_subject:.2f}, and the loudest votes with {by_votes:.2f}. The better of the two chooses the rationales."
    )
    return bool(by_subject > by_votes)


def _encoded_game(model: InvRatModel, feed: Feed, rows: Dataset) -> tuple[Tensor, Game]:
    """Return the units' vectors, and the game without its topics."""
    parts, start = [], 0
    for units in batches_of_units(model, rows, model.device, feed.precomputed):
        cast = model.predictor.unit_votes(units)
        parts.append((cast.features, cast.votes, cast.cells[:, 0] + start))
        start += len(units.inputs)
    features, votes, texts = (torch.cat(part).cpu() for part in zip(*parts, strict=True))
    return features, game_of(rows, votes, texts, feed.plan.objective.invariant)


def _larger_game(model: InvRatModel, feed: Feed) -> tuple[Tensor, Game]:
    rows = within_tokens(feed.fitted, feed.plan.most_encoded_tokens)
    logger.info(f"{len(feed.sample):,} rows leave the game undecided, so it is played again on {len(rows):,}.")
    encode_ahead(model, feed, rows)
    return _encoded_game(model, feed, rows)


def game_of(rows: Dataset, votes: Tensor, texts: Tensor, by_environment: bool) -> Game:
    """Return the game of these encoded rows' units, with no topics yet."""
    labels, weights, folds = (torch.tensor(list(values(rows, name))) for name in ("labels", "weights", "folds"))
    environments = numbered(values(rows, "environments")) * by_environment
    environments[np.bincount(environments)[environments] < MIN_ENVIRONMENT_ROWS] = -1  # the small ones are pooled
    given = offsets_of(rows)
    offsets = torch.zeros(len(rows), votes.shape[1]) if given is None else torch.from_numpy(given)
    numbers = torch.from_numpy(numbered(environments))
    return Game(torch.empty(0), votes, texts, folds, labels, weights / weights.mean(), numbers, offsets)


def _with_topics(topics: Topics, label: int | None, features: Tensor, game: Game) -> Game:
    """Return the game with its units' topics; where a row has several labels, the game of this one."""
    if label is not None:
        votes, offsets = (no_and_yes(values[:, label]) for values in (game.votes, game.offsets))
        game = replace(game, votes=votes, labels=game.labels[:, label], offsets=offsets)
    return replace(game, topics=features @ topics.axes)


def _report(game: Game, scores: Tensor, whose: str) -> None:
    mask = game.mask(scores)
    kept, whole = (
        (((game.calibrated(game.logits(each)) + game.offsets).argmax(1) == game.labels) * game.weights).mean()
        for each in (mask, torch.ones_like(mask))
    )
    logger.info(
        f"The rationales{whose} keep to the {mask.mean():.0%} of the units that are most on the subject. With the "
        f"classes weighted as in training, those are {kept:.1%} accurate on the training rows, and the whole texts, "
        f"with any shortcuts in them, {whole:.1%}."
    )
