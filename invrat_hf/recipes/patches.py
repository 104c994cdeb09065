"""Train the players over a frozen vision transformer: hide plain shortcuts, and fit the generator and the predictor."""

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
from ..data.spooling import sample_mask, subset
from ..fitting.confounds import find_confound
from ..fitting.data import RowData, UnitData
from ..fitting.stacking import Fit, fit_votes
from ..model.modeling import InvRatModel
from .base import SolvedRecipe, calibrate, expect_bias, validation_score
from .batching import model_batches
from .familiarity import usual_vectors
from .job import Job, column_of
from .own_terms import OwnTerm, picture_term
from .unit_data import features_of, standardize

logger = logging.getLogger(__name__)

# The most pictures, for the sake of time and memory.
HELD_PICTURES = 1000  # whose patches the generator is fitted on
COUNTED_PICTURES = 4000
TRIED_PICTURES = 300  # that are encoded again without each source
VALIDATED_PICTURES = 10_000
PICTURES_AT_ONCE = 32
LEVELS = 3  # of each channel, in a colour
MIN_PICTURES = 20  # with a colour at one place, to test it


class PatchRecipe(SolvedRecipe):
    """Encodes each training picture twice: whole for the generator, and then its kept patches for the predictor."""

    def validated(self, encoded: Dataset, args: Any) -> np.ndarray:
        return sample_mask(len(encoded), VALIDATED_PICTURES)

    def tried(self, job: Job) -> np.ndarray:
        return sample_mask(len(job.train), TRIED_PICTURES)

    @torch.no_grad()
    def fit(self, model: InvRatModel, job: Job) -> None:
        generator, predictor = model.eval().generator, model.predictor
        generator.visible = _steady_places(model, job.encoded) if job.drops_cues else torch.ones_like(generator.visible)
        data, fit = _fit_head(predictor, _kept_vectors(model, job), job.folded_rows, job)
        usual_vectors(data).give_to(model)
        expect_bias(model, data.rows)
        logits = fit.unseen_votes(data).astype(float)
        calibrate(model, job, [data.rows], lambda _: logits)
        model.config.validation_score = validation_score(model, job)

    def own_terms(self, model: InvRatModel, job: Job) -> list[OwnTerm]:
        return [picture_term(model, job, PICTURES_AT_ONCE)]


def _kept_vectors(model: InvRatModel, job: Job) -> Tensor:
    """Fit the generator on some pictures, and return the predictor's vector of every picture's kept patches."""
    generator, predictor = model.generator, model.predictor
    is_held = sample_mask(len(job.train), HELD_PICTURES)
    held, others = subset(job.encoded, is_held), subset(job.encoded, ~is_held)
    with tqdm(total=len(held) + len(is_held), desc="Encoding", unit=" pictures", disable=not job.shows_progress) as bar:

        def pictures(part: Dataset) -> Iterator[Tensor]:
            for inputs in model_batches(model, part, PICTURES_AT_ONCE):
                yield model.processor.flatten(inputs["input_values"])
                bar.update(len(inputs["input_values"]))

        def kept(pixels: Tensor, scores: Tensor) -> Tensor:
            return predictor.vectors(pixels, model.sampler(scores, torch.ones_like(scores), draw=False).best)

        states = []
        for pixels in pictures(held):
            first, patches = predictor.encoder(pixels, generator.visible.expand(len(pixels), -1))
            states.append((first.half(), patches.half()))
        scores = _fit_generator(generator, states, job.folded_rows.take(is_held), job)
        vectors = [kept(*batch) for batch in zip(pictures(held), scores, strict=True)]
        for pixels in pictures(others):
            whole = predictor.encoder(pixels, generator.visible.expand(len(pixels), -1))
            vectors.append(kept(pixels, generator.scores(*whole, generator.weights)))
    return torch.cat(vectors)[np.argsort(~is_held, kind="stable").argsort()]


def _fit_head(head: Any, vectors: Tensor, rows: RowData, job: Job) -> tuple[UnitData, Fit]:
    """Fit a head to one vector a picture, with any confound taken out."""
    standardize(head, vectors)
    features = features_of(head, vectors)
    if job.drops_cues and rows.confound is None and (kinds := find_confound(features, rows)) is not None:
        logger.info("Two kinds of picture have a link to the label that differs between environments. It is ignored.")
        rows = replace(rows, confound=kinds)
    data = UnitData(rows, np.arange(len(rows)), np.ones(len(rows)), vectors=features)
    fit = fit_votes(data)
    head.weights = torch.tensor(fit.weights["vectors"][-1], device=vectors.device)
    return data, fit


def _fit_generator(generator: Any, states: list[tuple[Tensor, Tensor]], rows: RowData, job: Job) -> list[Tensor]:
    """Fit the patches' votes. Return each batch's scores, by votes that have not seen its pictures."""
    means = torch.cat([patches[:, generator.visible].float().mean(1) for _, patches in states])
    fits = torch.from_numpy(_fit_head(generator, means, rows, job)[1].weights["vectors"]).to(means.device)
    unseen = [fits[folds] for folds in torch.from_numpy(rows.fold).split(PICTURES_AT_ONCE)]
    batches = list(zip(states, unseen, strict=True))
    signs = torch.cat([generator.signs(first.float(), patches.float(), own) for (first, patches), own in batches], 1)
    generator.likeness_weight = signs.prod(0).mean().clamp(min=0)  # their correlation
    return [generator.scores(first.float(), patches.float(), own) for (first, patches), own in batches]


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
    counts, totals = table.counts(*(column_of(rows, name) for name in ("labels", "environments")))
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
