"""Say why a classifier does worse on new rows than on old ones, and try the repairs."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow.parquet
from pandas import DataFrame
from scipy.optimize import linear_sum_assignment

from ..auditing.trials import Answer, Answerer
from ..data.spelling import name_key
from ..data.standard import as_rows
from ..diagnosis.causes import Answered, Finding, find_causes, unlike_rows
from ..diagnosis.repairs import AS_IT_IS, Repair, repairs_for, try_repairs
from ..diagnosis.unlabelled import novelties, rests_on, worth_labelling
from ..evaluation.checks.answers import has_fallen
from ..model.inputs.bans import deleting
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..options import GROUPS
from ..reporting.diagnoses import Diagnosis, diagnosis_page
from ..reporting.flags import command_line, joined_keywords, training_words
from ..training.vector_cache import cached_vectors
from .answerers import answerer_of, ours_loaded
from .keywords import command, grouped
from .old_and_new import OldAndNew, read_old_and_new
from .train import train
from .writing import check_output, default_output, open_output, replacing, write_csv, write_json_lines

logger = logging.getLogger(__name__)

HELD_OUT, MOST_HELD_OUT = 0.2, 2000  # of the old rows
SIGNATURE = b"written by invrat diagnose"
QUICKLY: dict[str, Any] = {"validation_share": 0.0, "save_strategy": "no", "disable_tqdm": True}


@command(*GROUPS["diagnose"])
def diagnose(old: Any, new: Any, model: Any = None, **keywords: Any) -> Diagnosis:
    """Say how far a classifier falls from old rows to new ones and why, try the repairs, and write the best one's rows.

    Args:
        old: Labelled rows like those that it learned from: a path, a Hub id, a DataFrame or a Dataset.
        new: The same for the rows on which it does worse. Without labels, it says what is new and which to label.
        model: Anything that `audit` takes. Without it, one is trained on the old rows.

    Returns:
        The dict that `invrat diagnose --json` prints: `findings`, `repairs` and `next_command`.
    """
    options, reading = grouped(keywords, *GROUPS["diagnose"])
    for name in (options.output, options.repaired):
        check_output(name, [old, new], [model])
    model = ours_loaded(model)
    rows = read_old_and_new(old, new, options, reading, model)
    training = joined_keywords(rows.keywords, _settings_of(model, options.encoder))
    if rows.has_new_labels:
        found = _with_labels(rows, model, training, options.repaired, [old, new])
    else:
        found = _without_labels(rows, model, training)
    result = Diagnosis(found)
    if options.output:
        with open_output(options.output) as file:
            file.write(diagnosis_page(f"From {Path(rows.names[0]).name} to {Path(rows.names[1]).name}", result))
        logger.info(f"Wrote {options.output}. It quotes the files' rows, so share it as you would them.")
    return result


def _settings_of(model: Any, encoder: str | None) -> dict[str, Any]:
    """Return the keywords with which every repair is trained: what a model of ours was told, it is told again."""
    settings: dict[str, Any] = {"encoder": encoder}
    if isinstance(model, InvRatModel):
        config = model.config
        is_ngrams = config.freeze_encoder and config.encoder_digest is None
        settings = {"encoder": encoder or ("ngrams" if is_ngrams else None), "ban": config.banned_terms}
        settings["about"] = None if encoder else config.about
    return {name: value for name, value in settings.items() if value}


def _with_labels(rows: OldAndNew, model: Any, training: dict[str, Any], file: str | None, read: list[Any]) -> Finding:
    old, new = np.flatnonzero(~rows.is_new), np.flatnonzero(rows.is_new)
    held = np.random.default_rng(0).permutation(old)[: min(round(HELD_OUT * len(old)), MOST_HELD_OUT)]
    seen, asked = rows.frame.iloc[np.setdiff1d(old, held)], np.concatenate([held, new])

    def numbered(answerer: Answerer, given: Any, places: np.ndarray) -> np.ndarray:
        answers = np.full(len(rows.labels), -1)
        answers[places] = _as_classes(answerer(rows.inputs(places, given)), rows, places)
        return answers

    logger.info("Training a model on most of the old rows, to compare with.")
    stand_in = numbered(_trained(Repair(AS_IT_IS, seen), training, rows), None, asked)
    answers = stand_in if model is None else numbered(answerer_of(model, rows.kind), model, asked)
    right, right_here = answers == rows.labels, stand_in == rows.labels
    then = [int(right[held].sum()), len(held)]
    if isinstance(model, InvRatModel) and (validated := model.config.validation_score):
        then = min(then, validated, key=lambda score: score[0] / score[1])  # it may have been trained on these rows
    fell = has_fallen(right[new], then) and has_fallen(right_here[new], [right_here[held].sum(), len(held)])

    everything = Answered(rows.comparison, rows.labels, rows.classes, answers, rows.is_new)
    findings, parts = find_causes(everything, then[0] / then[1], fell)
    found: Finding = {"then": then[0] / then[1], "now": float(right[new].mean()), "rows": [len(old), len(new)]}
    found |= {"fell": fell, "parts": parts, "findings": findings, "repairs": []}
    if model is not None:
        found["stand_in"] = {"then": float(right_here[held].mean()), "now": float(right_here[new].mean())}
    if not (findings or fell):
        return found | {"next_command": command_line(["audit", rows.names[0]], rows.file_keywords)}

    def repairs(findings: Sequence[Finding], old_rows: DataFrame, new_rows: np.ndarray) -> list[Repair]:
        return list(repairs_for(findings, old_rows, rows.frame.iloc[new_rows]))

    def hits(repair: Repair, places: np.ndarray) -> np.ndarray:
        return np.asarray(numbered(_trained(repair, training, rows), None, new[places]) == rows.labels)[new[places]]

    halves, sides = [], rows.halves()
    for side in (False, True):
        causes, _ = find_causes(replace(everything, counted=sides != side), found["then"], fell)
        halves.append((np.flatnonzero(sides[new] == side), repairs(causes, seen, new[sides[new] != side])))
    offered = {repair.name: repair for repair in repairs(findings, rows.frame.iloc[old], new)}
    offered[AS_IT_IS] = Repair(AS_IT_IS, rows.frame.iloc[old])
    found["repairs"] = [own for own in try_repairs(halves, hits, right_here[new]) if own["name"] in offered]
    best = offered[found["repairs"][0]["name"]]
    keywords, path = joined_keywords(training, best.keywords), _write(best, rows, file, read)
    return found | {"repaired": str(path), "next_command": command_line(training_words(str(path)), keywords)}


def _without_labels(rows: OldAndNew, model: Any, training: dict[str, Any]) -> Finding:
    old, new, comparison = np.flatnonzero(~rows.is_new), np.flatnonzero(rows.is_new), rows.comparison
    if model is None:
        logger.info("Training a model on the old rows, to ask.")
        answerer = _trained(Repair(AS_IT_IS, rows.frame.iloc[old]), training, rows)
    else:
        answerer = answerer_of(model, rows.kind)
    answers = answerer(rows.inputs(new, model))
    found = novelties(comparison, answers, lambda edited: answerer(rows.for_model(edited, model)))
    return {
        "rows": [len(old), len(new)],
        "unlike": float(unlike_rows(comparison, rows.is_new)[new].mean()),
        "findings": list(filter(rests_on, found)),
        "harmless": [novelty["rows"] for novelty in found if not rests_on(novelty)],
        "to_label": worth_labelling(comparison, answers, rows.new_lines),
        "repairs": [],
        "next_command": command_line(["diagnose", *rows.names], rows.file_keywords),
    }


def _trained(repair: Repair, training: dict[str, Any], rows: OldAndNew) -> Answerer:
    with _quiet():
        model = train(repair.rows, **joined_keywords(training, repair.keywords), **QUICKLY)
    extract = RationaleExtractionPipeline(model=model, device=model.device, precomputed=cached_vectors(model))
    return answerer_of(extract, rows.kind)  # every trial reads the same rows


@contextmanager
def _quiet() -> Iterator[None]:
    """What a trial would say is about rows that the user has never seen."""
    package = logging.getLogger(__name__.partition(".")[0])
    level = package.level
    package.setLevel(logging.ERROR)
    try:
        yield
    finally:
        package.setLevel(level)


def _as_classes(answers: Sequence[Answer], rows: OldAndNew, places: np.ndarray) -> np.ndarray:
    """Number a model's labels as the files' classes. Where it has other names for them, its answers show which."""
    said, names = pandas.factorize(np.array([label for label, _ in answers], dtype=object))
    known = {name_key(name): place for place, name in enumerate(rows.classes)}
    numbers = np.array([known.get(name_key(name), -1) for name in names])
    if (numbers < 0).all():
        counts = np.zeros((len(names), len(rows.classes)))
        np.add.at(counts, (said, rows.labels[places]), ~rows.is_new[places])
        theirs, ours = linear_sum_assignment(counts, maximize=True)
        numbers[theirs] = ours
        pairs = ", ".join(f"{names[one]!r} as {rows.classes[other]!r}" for one, other in zip(theirs, ours, strict=True))
        logger.warning(f"The model's labels are not the files'. By its answers to the old rows, reading {pairs}.")
    return np.asarray(numbers[said])


def _write(repair: Repair, rows: OldAndNew, name: str | None, read: list[Any]) -> Path:
    """Write the rows so that any trainer gets the repair: without the terms or the columns, or with weights."""
    path = Path(name or default_output(Path("repaired.parquet"), SIGNATURE, "repaired"))
    check_output(path, read)
    frame = repair.rows.copy()
    if terms := repair.keywords.get("ban"):
        frame[rows.text_column] = frame[rows.text_column].fillna("").astype(str).map(deleting(terms).normalize_str)
    frame = frame.drop(columns=repair.keywords.pop("ignore_columns", []))
    table = as_rows(frame, "the repaired rows").data.table
    if path.suffix.lower() == ".parquet":
        with replacing(path) as written:
            pyarrow.parquet.write_table(table.replace_schema_metadata({"origin": SIGNATURE}), written)
    else:
        with open_output(path, is_csv := path.suffix.lower() == ".csv") as file:
            (write_csv if is_csv else write_json_lines)(table.to_pylist(), file)
    logger.info(f"Wrote {path}.")
    return path
