"""Try a diagnosis' repairs, and write the rows and the command of each."""

import logging
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame
from tqdm.auto import tqdm

from ..data.columns import ENV, find_column
from ..data.inputs import as_rows
from ..diagnosis.matching import as_classes
from ..diagnosis.repairs import ADAPT, AS_IT_IS, ENVIRONMENTS, TITLES, Repair
from ..errors import InvRatError
from ..model.inputs.bans import deleting
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..options import joined_keywords
from ..recipes.base import without_logs
from ..recipes.vector_cache import with_cached_vectors
from ..reporting.terminal import adapting_words, command_line, free_path, training_words
from .adapt import adapt
from .old_and_new import NAME_OTHER_COLUMNS, OldAndNew, columns_with_a_role
from .saved_model import answerer_of
from .train import train
from .writing import write_rows

logger = logging.getLogger(__name__)

BUILD_ENVIRONMENTS = ("env_bins", "env_min_rows", "env_ratings", "env_target_rating", "infer_environments")
OF_INVARIANCE = ("objective", "invariance", "gap_weight")
# The model's settings that hold with any encoder.
OF_THE_ROWS = (*NAME_OTHER_COLUMNS, *BUILD_ENVIRONMENTS, "ban", "suspect", "detect", "false_positive_rate")


class Repairing:
    """Makes repaired models from some of the rows, with the model's own settings, and asks them about others."""

    def __init__(self, rows: OldAndNew, model: Any, encoder: str | None, seen: np.ndarray) -> None:
        """`seen` are the places of the old rows that trials may learn from."""
        self.rows, self.seen, own = rows, seen, rows.own_keywords
        self.own_model = model if isinstance(model, InvRatModel) and not model.config.frozen_predictor else None
        if encoder or self.own_model is None:
            own = {name: value for name, value in own.items() if name in OF_THE_ROWS}
        if not find_column(list(rows.frame), own.get("env_column", ENV)):
            own = _without(own, ("env_bins", "env_min_rows"))
            if not own.keys() & {"suspect", "suspect_column", *BUILD_ENVIRONMENTS}:
                own = _without(own, OF_INVARIANCE)  # there is nothing to be invariant to
        self.keywords = own | rows.keywords
        if encoder:
            self.keywords |= {"encoder": encoder} | ({"freeze_encoder": True} if rows.kind.has_pair else {})

    @cached_property
    def stand_in(self) -> InvRatModel:
        """A model of the old rows that has not seen those on which it is scored."""
        logger.info(f"Training a model on {len(self.seen):,} of the old rows.")
        return self._trained(self._frame(self.seen), self.keywords, disable_tqdm=not sys.stderr.isatty())

    def answers(self, model: Any, places: np.ndarray) -> np.ndarray:
        """Return the numbers of the classes that any classifier gives these rows."""
        rows = self.rows
        said = [label for label, _ in self.answerer(model)(rows.inputs(places, model))]
        return as_classes(said, rows.classes, np.where(rows.is_new[places], -1, rows.labels[places]))

    def answerer(self, model: Any) -> Any:
        if isinstance(model, InvRatModel):  # every trial reads the same rows
            model = RationaleExtractionPipeline(model=with_cached_vectors(model), device=model.device)
        return answerer_of(model, self.rows.kind)

    def tried(
        self, halves: Sequence[tuple[np.ndarray, np.ndarray, list[Repair]]], unrepaired: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return each repair's (rows,) answers.

        Args:
            halves: For each, the new rows to learn from, the rows to answer, and the repairs that the first suggest.
            unrepaired: The answers that rows keep where their half has no such repair.
        """
        answers, refused, made = {AS_IT_IS: unrepaired}, set[str](), dict[str, InvRatModel]()
        trials = [(new, asked, repair) for new, asked, repairs in halves for repair in repairs]
        for new, asked, repair in tqdm(trials, desc="Trying repairs", unit=" fits", disable=None, leave=False):
            own = answers.setdefault(repair.name, unrepaired.copy())
            try:
                if repair.name == ADAPT:
                    own[asked] = self._adapted_answers(new, asked)
                    continue
                if repair.name == ENVIRONMENTS or repr(repair) not in made:
                    frame, keywords = self.training_of(repair, self.seen, new)
                    made[repr(repair)] = self._trained(frame, self._depth | keywords, disable_tqdm=True)
                own[asked] = self.answers(made[repr(repair)], asked)
            except InvRatError as error:
                if repair.name not in refused:
                    logger.info(f"It was not possible to {TITLES[repair.name]}: {error}")
                refused.add(repair.name)
        return {name: own for name, own in answers.items() if name not in refused}

    def training_of(self, repair: Repair, old: np.ndarray, new: np.ndarray) -> tuple[DataFrame, dict[str, Any]]:
        """Return the rows and the keywords with which `train` makes a repair from these old and new rows."""
        if repair.name not in (ENVIRONMENTS, ADAPT):
            return self._frame(old), joined_keywords(self.keywords, repair.keywords)
        frame, names = self._frame(np.concatenate([old, new])), list(self.rows.frame)
        periods = np.repeat(["old", "new"], [len(old), len(new)])
        given = find_column(names, self.keywords.get("env_column", ENV))
        if given and not self.keywords.keys() & set(BUILD_ENVIRONMENTS):
            periods = np.where(periods == "old", "old: " + frame[given].fillna(""), "new")
        column = next(
            own for count in range(len(names) + 1) if not find_column(names, own := "new_" * count + "period")
        )
        keywords = _without(self.keywords, (*BUILD_ENVIRONMENTS, *OF_INVARIANCE)) | {"env_column": column}
        if weight := find_column(names, keywords.get("weight_column", "")):
            frame[weight] = frame[weight].fillna(str(frame[weight].astype(float).mean()))
        # In a table, a column that has lost its role would become a feature.
        idle = set(columns_with_a_role(self.keywords, names)) - set(columns_with_a_role(keywords, names))
        return frame.drop(columns=list(idle)).assign(**{column: periods}), keywords

    def _frame(self, places: np.ndarray) -> DataFrame:
        return self.rows.frame.iloc[places].copy()

    def new_frame(self, places: np.ndarray) -> DataFrame:
        """Return these new rows, without the columns of a role that only the old ones have."""
        frame, features = self._frame(places), self.rows.columns.features
        return frame[[name for name in frame if name in features or frame[name].notna().any()]]

    @property
    def column_keywords(self) -> dict[str, Any]:
        return {name: value for name, value in self.rows.keywords.items() if name.endswith("_column")}

    @property
    def _depth(self) -> dict[str, Any]:
        """The depth that the stand-in chose, which saves each trial the choice."""
        depth = (self.stand_in.results or {})["settings"].get("encoder_layers")
        return {"encoder_layers": depth} if depth else {}

    def _adapted_answers(self, new: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """Adapt the model itself for the new rows. For the old ones it is the stand-in, which has not seen them."""
        with without_logs():
            adapted = [
                adapt(model, self.new_frame(new), **self.column_keywords)
                for model in filter(None, (self.stand_in, self.own_model))
            ]
        answers, is_new = np.empty_like(asked), self.rows.is_new[asked]
        answers[~is_new] = self.answers(adapted[0], asked[~is_new])
        answers[is_new] = self.answers(adapted[-1], asked[is_new])
        return answers

    def _trained(self, frame: DataFrame, keywords: dict[str, Any], disable_tqdm: bool) -> InvRatModel:
        quickly: dict[str, Any] = {"validation_share": 0.0, "save_strategy": "no", "disable_tqdm": disable_tqdm}
        with without_logs():
            return train(frame, **_without(keywords, ["false_positive_rate"]) | quickly)


def _without(keywords: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if name not in names}


def write_commands(repairing: Repairing, repairs: Sequence[Repair], beside: Path) -> dict[str, str]:
    """Write what the repairs' commands read into a new folder, and return each command. The best repair is first."""
    rows, folder, commands = repairing.rows, free_path(beside / "repairs"), {}
    try:
        folder.mkdir()
    except OSError as error:
        raise InvRatError(f"Cannot write {folder}: {error.strerror}. Choose another place with `repaired`.") from error
    for repair in repairs:
        output = "model" if repair is repairs[0] else f"model-{repair.name}"
        if repair.name == ADAPT:
            frame, path, keywords = repairing.new_frame(rows.new), folder / "new.parquet", repairing.column_keywords
            words = adapting_words(_saved(repairing.own_model or repairing.stand_in, folder), str(path), output)
        else:
            frame, keywords = repairing.training_of(repair, rows.old, rows.new)
            path = folder / ("old_and_new.parquet" if repair.name == ENVIRONMENTS else "old.parquet")
            words = training_words(str(path), output)
        if not path.exists():
            _write(frame, path)
        commands[repair.name] = command_line(words, keywords)
    logger.info(f"Wrote what the commands read to {folder}.")
    return commands


def _saved(model: InvRatModel, folder: Path) -> str:
    """Return the model's name. One that has none is saved in the folder."""
    if model.name_or_path:
        return str(model.name_or_path)
    model.save_pretrained(folder / "model")
    return str(folder / "model")


def write_repaired(repairing: Repairing, repair: Repair, path: Path) -> None:
    """Write the rows so that any trainer gets the repair: without the terms or the columns, or with the new rows."""
    rows = repairing.rows
    frame, keywords = repairing.training_of(repair, rows.old, rows.new)
    if terms := keywords.get("ban"):
        for name in filter(frame.__contains__, (rows.columns.text, rows.columns.text_pair)):
            frame[name] = frame[name].fillna("").astype(str).map(deleting(terms).normalize_str)
    _write(frame.drop(columns=keywords.get("ignore_columns", [])), path)
    logger.info(f"Wrote {path}.")


def _write(frame: DataFrame, path: Path) -> None:
    write_rows(as_rows(frame, "the repaired rows").data.table, path)
