"""Say why a classifier does worse on new rows than on old ones, and try the repairs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow.parquet
from datasets import Dataset
from pandas import DataFrame
from scipy.optimize import linear_sum_assignment

from ..auditing.columns import ColumnEvidence
from ..auditing.trials import Answer, Answerer
from ..data.cells import has_labels, labelled, line_numbers
from ..data.columns import LABEL, TABLE, TEXT, Columns, commonest_spellings, find_column, name_key
from ..data.inputs import as_rows, feature_columns, is_table, standardise
from ..data.labels import class_names
from ..data.reading import Source
from ..data.splits import equal_by_chance, row_keys
from ..data.spooling import sample_of, subset, values
from ..diagnosis.causes import Answered, Finding, find_causes, novelties, rests_on, unlike_rows, worth_labelling
from ..diagnosis.comparison import Comparison, TableComparison, TextComparison
from ..diagnosis.repairs import AS_IT_IS, Repair, repairs_for, try_repairs
from ..errors import InvRatError
from ..evaluation.answer_checks import has_fallen
from ..model.inputs.bans import deleting
from ..model.inputs.frames import category_columns
from ..model.inputs.kinds import TABLES, TEXT_PAIR, InputKind
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..options import GROUPS, ComparisonOptions, ReadOptions, joined_keywords
from ..recipes.base import without_logs
from ..recipes.vector_cache import with_cached_vectors
from ..reporting.diagnoses import Diagnosis, diagnosis_page
from ..reporting.terminal import command_line, training_words
from .audit import columns_read_by, read_columns
from .keywords import command, grouped
from .labelled_file import changed_fields
from .saved_model import answerer_of, ours_loaded
from .train import train
from .writing import check_output, default_output, open_output, replacing, write_csv, write_json_lines

logger = logging.getLogger(__name__)


MIN_ROWS, MOST_OLD, MOST_NEW = 30, 200_000, 20_000
HELD_OUT, MOST_HELD_OUT = 0.2, 2000  # of the old rows
SIGNATURE = b"written by invrat diagnose"
QUICKLY: dict[str, Any] = {"validation_share": 0.0, "save_strategy": "no", "disable_tqdm": True}


@dataclass
class OldAndNew:
    frame: DataFrame  # the inputs and the label under the user's names, the old rows first
    standard: Dataset  # the same rows
    is_new: np.ndarray
    columns: Columns
    names: list[str]  # of the files, as a command gives them
    new_lines: list[int]
    has_new_labels: bool
    keywords: dict[str, Any]  # by which `train` reads the frame
    file_keywords: dict[str, Any]  # by which a command reads the files

    @property
    def kind(self) -> InputKind:
        return self.columns.kind

    @property
    def text_column(self) -> str:
        return self.columns.text

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.frame[self.columns.label].dropna()))

    @cached_property
    def labels(self) -> np.ndarray:
        return pandas.Index(self.classes).get_indexer(self.frame[self.columns.label])

    @cached_property
    def comparison(self) -> Comparison:
        if self.kind.has_tokens:
            return TextComparison(list(self.frame[self.text_column]), self.is_new)
        processor = read_columns(self.standard, self.keywords.get("categorical_columns", []))
        evidence = ColumnEvidence(self.standard, processor, len(self.standard))
        return TableComparison(evidence, self.frame[list(self.columns.features)], self.is_new)

    def inputs(self, places: np.ndarray, model: Any) -> Any:
        """Return these rows' texts, or a frame of the columns that the model reads."""
        rows = self.frame.iloc[places]
        return list(rows[self.text_column]) if self.kind.has_tokens else self.for_model(rows, model)

    def for_model(self, inputs: Any, model: Any) -> Any:
        return inputs if self.kind.has_tokens else columns_read_by(model, inputs, list(self.columns.features))

    def halves(self) -> np.ndarray:
        """(rows,): deal the new rows into two, each with its share of every label."""
        order = np.lexsort((np.random.default_rng(0).random(len(self.labels)), self.labels, self.is_new))
        return np.asarray(order.argsort() % 2 > 0)


def read_old_and_new(old: Any, new: Any, options: ComparisonOptions, reading: ReadOptions, model: Any) -> OldAndNew:
    """Read both sets of rows. In a file with a column `split`, the old are for training and the new for testing."""
    trained = (model.config.columns or {}) if isinstance(model, InvRatModel) else {}
    named = Columns(options.text_column or trained.get(TEXT, TEXT), options.label_column or trained.get(LABEL, LABEL))
    sources = [Source(given, named.expected, reading) for given in (old, new)]
    then, now = (
        sample_of(source.rows_for(splits, named.expected), most)
        for source, splits, most in zip(sources, (["train"], ["test", "validation"]), (MOST_OLD, MOST_NEW), strict=True)
    )
    if find_column(then.column_names, TEXT_PAIR):
        raise InvRatError("Pairs cannot be compared yet. Join each pair in one text, or remove the column text_pair.")
    ignored, columns = options.ignore_columns or (), named
    if is_table(then, named, ignored):
        columns = replace(named, kind=TABLES, features=feature_columns(then, named, ignored, None, sources[0].name))
    has_new_labels = has_labels(now, named.label)
    then = labelled(then, named.label, sources[0].name)
    now = labelled(now, named.label, sources[1].name) if has_new_labels else now
    lines = np.array(list(line_numbers(now)))
    then, now = (
        standardise(rows, columns, source.name, False) for rows, source in zip((then, now), sources, strict=True)
    )
    class_names(list(values(then, LABEL)))

    # A copy is no new evidence, and a copy of an old row would flatter the model.
    keys = np.concatenate([row_keys(then), row_keys(now)])
    is_first = ~pandas.Index(keys).duplicated() | equal_by_chance(then)
    if repeats := (~is_first[len(then) :]).sum():
        logger.info(f"{repeats:,} new rows repeat another row, and are left out.")
    then, now, lines = subset(then, is_first[: len(then)]), subset(now, kept := is_first[len(then) :]), lines[kept]
    for rows, source in zip((then, now), sources, strict=True):
        if len(rows) < MIN_ROWS:
            raise InvRatError(f"{source.name} has {len(rows)} rows of its own. To compare, give {MIN_ROWS} or more.")

    frame = pandas.concat([_as_frame(rows, columns) for rows in (then, now)], ignore_index=True)
    frame[columns.label] = frame[columns.label].map(commonest_spellings(frame[columns.label].dropna()))
    categorical = [*(options.categorical_columns or ()), *category_columns(old)] if columns.kind.has_features else []
    keywords: dict[str, Any] = {f"{role}_column": name for role, name in columns.names.items() if name != role}
    return OldAndNew(
        frame,
        standardise(frame.assign(**{columns.label: frame[columns.label].fillna("")}), columns, "the rows", False),
        np.arange(len(frame)) >= len(then),
        columns,
        [source.name if source.is_named else name for source, name in zip(sources, ("OLD", "NEW"), strict=True)],
        lines.tolist(),
        has_new_labels,
        keywords | ({"categorical_columns": categorical} if categorical else {}),
        keywords
        | changed_fields(reading)
        | {name: own for name in ("ignore_columns", "categorical_columns") if (own := getattr(options, name))},
    )


def _as_frame(rows: Dataset, columns: Columns) -> DataFrame:
    table = rows.with_format("arrow")[:]
    frame = (
        DataFrame(table[TABLE].to_pylist())
        if columns.kind.has_features
        else DataFrame({columns.text: table[TEXT].to_pylist()})
    )
    return frame.assign(**{columns.label: table[LABEL].to_pylist() if LABEL in table.column_names else None})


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
    with without_logs():
        model = train(repair.rows, **joined_keywords(training, repair.keywords), **QUICKLY)
    extract = RationaleExtractionPipeline(model=with_cached_vectors(model), device=model.device)
    return answerer_of(extract, rows.kind)  # every trial reads the same rows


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
