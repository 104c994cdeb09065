"""Fit the players over a frozen vision transformer: hide plain shortcuts, play the game, and fit the predictor."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d
from tqdm.auto import tqdm

from ..cues.table import LEVEL, CueTable, neg_log_p
from ..data.spooling import sample_mask, subset, values
from ..model.modeling import InvRatModel
from .batching import model_batches, offsets_of, with_offsets
from .confound_search import find_confound
from .feeding import Feed
from .game import play
from .stacking import Ensemble, Examples, logistic_voters, stack_out_of_fold
from .subject import MIN_TEXTS, Topics, game_of, with_level
from .text_fit import standardize_vectors

logger = logging.getLogger(__name__)


PLAYED_PICTURES, COUNTED_PICTURES = 1000, 4000  # the most whose patches are held in memory, and counted
PICTURES_AT_ONCE, PLAYED_PATCHES = 32, 36  # the second is of each picture
LEVELS, MIN_PICTURES = 3, 20  # of each channel, in a colour; and with a colour at one place, to test it


def fit_patches(model: InvRatModel, feed: Feed) -> None:
    """Encode each training picture twice: whole for the generator, and then its kept patches for the predictor."""
    generator, predictor, rows = model.generator, model.predictor, feed.encoded
    generator.visible = _steady_places(model, rows) if feed.plan.drops_cues else torch.ones_like(generator.visible)
    is_played = sample_mask(len(rows), PLAYED_PICTURES)
    played, others = subset(rows, is_played), subset(rows, ~is_played)
    with tqdm(
        total=len(played) + len(rows), desc="Encoding", unit=" pictures", disable=feed.plan.args.disable_tqdm
    ) as bar:

        def pictures(part: Dataset) -> Iterator[Tensor]:
            for inputs in model_batches(model, part, PICTURES_AT_ONCE):
                yield model.processor.flatten(inputs["input_values"])
                bar.update(len(inputs["input_values"]))

        def kept_vectors(pixels: Tensor, scores: Tensor) -> Tensor:
            return predictor.vectors(pixels, model.sampler(scores, torch.ones_like(scores), draw=False).best)

        def whole(pixels: Tensor) -> tuple[Tensor, ...]:
            return tuple(
                states.half() for states in predictor.encoder(pixels, generator.visible.expand(len(pixels), -1))
            )

        scores = _fit_generator(model, feed, played, [whole(pixels) for pixels in pictures(played)])
        vectors = [kept_vectors(*batch) for batch in zip(pictures(played), scores, strict=True)]
        for pixels in pictures(others):
            vectors.append(kept_vectors(pixels, generator.scores(*map(Tensor.float, whole(pixels)), generator.weights)))
    in_order = torch.cat(vectors)[np.argsort(~is_played, kind="stable").argsort()]
    feed.dataset, fits = _fit_head(predictor, in_order, rows, feed)
    predictor.weights = fits[-1].clone()


def _fit_head(head: Any, vectors: Tensor, rows: Dataset, feed: Feed) -> tuple[Dataset, Tensor]:
    """Return the rows, with the offsets of any confound, and the head's weights without each fold and with all."""
    examples = Examples.of(standardize_vectors(head, vectors), rows, feed.plan.config.num_labels)
    if feed.plan.drops_cues and examples.offsets is None:
        environments = np.fromiter(values(rows, "environments"), np.int64)
        if (kinds := find_confound(examples.features, examples.labels, environments, examples.folds)) is not None:
            logger.info(
                "Two kinds of picture have a link to the label that differs between environments. It is ignored."
            )
            rows = with_offsets(rows, kinds, examples.classes)
            examples.offsets = offsets_of(rows)
    voters = logistic_voters(np.eye(examples.features.shape[1], dtype=np.float32))
    (fits,) = stack_out_of_fold([Ensemble(voters, examples, examples.features)], examples)
    return rows, torch.from_numpy(fits).to(vectors.device)


def _fit_generator(model: InvRatModel, feed: Feed, rows: Dataset, states: list[tuple[Tensor, ...]]) -> list[Tensor]:
    """Fit the patches' votes and the subject. Return each batch's scores, by votes that have not seen its pictures."""
    generator, visible = model.generator, model.generator.visible
    means = torch.cat([patches[:, visible].float().mean(1) for _, patches in states])
    rows, fits = _fit_head(generator, means, rows, feed)
    generator.weights, generator.relevance = fits[-1].clone(), torch.zeros_like(generator.relevance)
    folds = torch.tensor(list(values(rows, "folds")))
    if feed.plan.objective.invariant and len(rows) >= MIN_TEXTS:
        random = torch.Generator().manual_seed(0)
        places = torch.multinomial(
            visible.cpu().float().expand(len(rows), -1), min(PLAYED_PATCHES, int(visible.sum())), generator=random
        )
        drawn = (
            patches[torch.arange(len(own))[:, None], own]
            for (_, patches), own in zip(states, places.split(PICTURES_AT_ONCE), strict=True)
        )
        _play(model, feed, rows, generator.features(torch.cat(list(drawn)).float()).cpu(), fits.cpu()[folds, :-1])
    batches = [(*own, fits[of_rows]) for own, of_rows in zip(states, folds.split(PICTURES_AT_ONCE), strict=True)]
    signs = torch.cat(
        [generator.signs(first.float(), patches.float(), unseen) for first, patches, unseen in batches], 1
    )
    generator.likeness_weight = signs.prod(0).mean().clamp(min=0)  # their correlation
    return [generator.scores(first.float(), patches.float(), unseen) for first, patches, unseen in batches]


def _play(model: InvRatModel, feed: Feed, rows: Dataset, features: Tensor, weights: Tensor) -> None:
    """Set the generator's subject, from (pictures, patches, hidden) features and each picture's unseen weights."""
    generator, flat = model.generator, features.flatten(0, 1)
    pictures = torch.arange(len(features)).repeat_interleave(features.shape[1])
    topics = Topics.of(flat.T @ flat / len(flat), generator.weights[:-1].cpu())
    votes = (features @ weights).flatten(0, 1) / features.shape[1] ** 0.5
    game = replace(game_of(rows, votes, pictures, by_environment=True), topics=flat @ topics.axes)
    if found := play(game, feed.plan.args.gap_weight, model.config.sparsity):
        generator.relevance = with_level(flat, topics.axes @ found[0], found[1]).to(generator.relevance)
        logger.info(f"The rationales keep to the {found[1]:.0%} of the patches that the game finds most to the point.")


def _steady_places(model: InvRatModel, rows: Dataset) -> Tensor:
    """Return False for each patch that often has a colour whose link to the label differs between environments.

    A stamp or a frame that is merely not kept would still sway the generator, which sees the whole picture.
    """
    rows, grid, colours = subset(rows, sample_mask(len(rows), COUNTED_PICTURES)), model.generator.grid, []
    for inputs in model_batches(model, rows, PICTURES_AT_ONCE):
        quarters = adaptive_avg_pool2d(inputs["input_values"].float(), (2 * grid[0], 2 * grid[1])) * LEVELS // 256
        colours.append((quarters.movedim(1, -1) @ quarters.new_tensor([1, LEVELS, LEVELS**2])).flatten(1).int().cpu())
    cells = torch.cat(colours) + LEVELS**3 * torch.arange(4 * grid[0] * grid[1])
    table = CueTable.of(map(Tensor.tolist, cells), MIN_PICTURES)
    counts, totals = table.counts(*(np.fromiter(values(rows, name), np.int64) for name in ("labels", "environments")))
    places, visible = np.array(table.cues, int) // LEVELS**3, torch.ones(grid, dtype=torch.bool)
    found = _unsteady(counts, totals)
    visible[places[found] // (2 * grid[1]) // 2, places[found] % (2 * grid[1]) // 2] = False
    if visible.float().mean() < 0.5:  # a tint of the whole picture is for the confound search
        visible[:] = True
    if not visible.all():
        logger.info(
            f"{int((~visible).sum())} of the {visible.numel()} patches are never read, since the link of their colours "
            "to the label differs between environments."
        )
    return visible.flatten().to(model.device)


def _unsteady(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Say which cues tell the label, and do so differently between environments. A frame makes hundreds of them."""
    if len(counts) == 0:
        return np.zeros(0, bool)
    tells = neg_log_p(counts.sum(1, keepdims=True), totals.sum(0, keepdims=True)) > np.log(len(counts) / LEVEL)
    return tells & (neg_log_p(counts, totals) > np.log(max(tells.sum(), 1) / LEVEL))
