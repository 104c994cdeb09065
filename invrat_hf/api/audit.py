"""Find the shortcuts in labelled texts or a table, and test whether a model uses them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from tqdm.auto import tqdm

from ..auditing.evidence import Evidence, distinct_sample, without_terms
from ..auditing.meanings import Meanings, meanings_by
from ..auditing.model_audit import try_on_model
from ..auditing.suspects import conflicting_duplicates, find_suspects
from ..auditing.trials import BATCH, Answerer
from ..auditing.wordings import Wordings
from ..data.cells import with_column
from ..data.columns import LABEL, TEXT
from ..data.reading import ReadOptions, Source
from ..data.spooling import values
from ..errors import InvRatError, option, require_at_least
from ..model.from_encoder import NGRAMS
from ..model.modeling import InvRatModel
from ..reporting.audit_page import audit_page
from ..reporting.audits import Audit
from ..training.vector_cache import recalling
from .answerers import answerer_of
from .audit_advice import with_advice
from .bans import BanOptions
from .default_encoder import default_encoder
from .environment_options import EnvironmentOptions
from .keywords import command, grouped
from .labelled_file import FileOptions, read_for_training, reading_keywords
from .table_audit import audit_table
from .writing import open_output

logger = logging.getLogger(__name__)


@dataclass
class AuditOptions(FileOptions):
    top: int = option(10, "How many to list at most.")
    false_discovery_rate: float = option(0.05, "The share of the candidates that may be due to chance.")
    output: str | None = option(None, "Also write the findings to this HTML page.")

    def __post_init__(self) -> None:
        require_at_least("top", self.top, 1)
        if not 0 < self.false_discovery_rate < 1:
            raise InvRatError(f"`false_discovery_rate` must be between 0 and 1, not {self.false_discovery_rate}.")


@dataclass
class TrialOptions:
    model: str | None = option(None, "Test the suspects on this classifier: a Hub id or a folder, ours or not.")
    swap: list[str] | None = option(None, "Terms that should not change its answer when exchanged for each other.")
    max_calls: int = option(4000, "The most texts that the model is asked about.")
    fail_above: float | None = option(
        None, "Fail if a swap, or a finding that stands out, changes more than this share of its answers."
    )

    def __post_init__(self) -> None:
        if self.model is None and (self.swap or self.fail_above is not None):
            raise InvRatError("`swap` and `fail_above` test a model. Name one with `model`.")
        if self.swap is not None:
            self.swap = list({term.strip().casefold(): term.strip() for term in self.swap if term.strip()}.values())
            if len(self.swap) < 2:
                raise InvRatError("`swap` exchanges terms for each other. Give two or more that differ.")
        if self.fail_above is not None and not 0 <= self.fail_above <= 1:
            raise InvRatError(f"`fail_above` is a share from 0 to 1, such as 0.05, not {self.fail_above}.")


GROUPS = (AuditOptions, TrialOptions, BanOptions, ReadOptions, EnvironmentOptions)


@command(*GROUPS)
def audit(data: Any, model: Any = None, **keywords: Any) -> Audit:
    """Find the wordings, formats and columns that go with the label and do not look like its causes.

    Args:
        data: A path, a Hub id, a DataFrame or a Dataset. Where it has no labels, the model's answers stand in.
        model: A classifier to test them on: a Hub id, a folder, a model, a pipeline, or a function of a list of texts
            or of a table's DataFrame, such as `predict_proba`.

    Returns:
        The dict that `invrat audit --json` prints. Its `suspects` come worst first.
    """
    options, trying, bans, reading, building = grouped(keywords | {"model": model}, *GROUPS)
    source = Source(data, options.columns.expected, reading)
    _, rows = read_for_training(source, options, building, needs_labels=model is None, with_others=True)
    if TEXT in rows.column_names:
        found = _audit_texts(rows, options, trying, bans)
    elif trying.swap or bans.terms():
        raise InvRatError("`swap` and `ban` edit texts. Leave a table's column out with `ignore_columns`.")
    else:
        found = audit_table(rows, data, options, building.suspect_column, model, trying.max_calls)
    if model is not None:
        found = _by_effect(found, trying)
    groups = (reading, building, bans) if found["compares_environments"] else (reading, bans)
    result = with_advice(found, source.name if source.is_named else "FILE", reading_keywords(options, *groups))
    if options.output:
        with open_output(options.output, data, for_spreadsheet=False) as file:
            file.write(audit_page(f"Audit of {Path(source.name).name}", result))
        logger.info(f"Wrote {options.output}. It quotes the file's rows, so share it as you would them.")
    return result


def _audit_texts(rows: Dataset, options: AuditOptions, trying: TrialOptions, bans: BanOptions) -> dict[str, Any]:
    answerer, calls = None if trying.model is None else answerer_of(trying.model), 0
    if answerer and LABEL not in rows.column_names:
        rows = _labelled_by(answerer, rows, trying.max_calls // 2)
        calls = len(rows)
    evidence = Evidence(without_terms(distinct_sample(rows), bans.terms()))
    with _meanings(evidence) as meanings:
        wordings = Wordings(evidence, meanings, options.false_discovery_rate)
    budget: dict[str, Any] = {"swap": trying.swap or (), "max_calls": trying.max_calls - calls}
    found = find_suspects(
        wordings, options.top, answerer and partial(try_on_model, wordings, answerer=answerer, **budget)
    )
    found["conflicts"] = conflicting_duplicates(rows)
    return found | ({"calls": found["calls"] + calls} if answerer else {})


@contextmanager
def _meanings(evidence: Evidence) -> Iterator[Meanings | None]:
    texts = values(evidence.rows.shuffle(0, keep_in_memory=True), TEXT)
    instead = "words are ranked by strength, and not by meaning"
    if not evidence.cues or (encoder := default_encoder(texts, True, instead))["encoder"] == NGRAMS:
        yield None
        return
    model = InvRatModel.from_encoder(**encoder, num_labels=2)
    with recalling(model):
        yield meanings_by(model)


def _labelled_by(answerer: Answerer, rows: Dataset, most: int) -> Dataset:
    rows = rows.select(np.sort(np.random.default_rng(0).permutation(len(rows))[: max(most, 1)]))
    logger.warning(f"The rows have no labels, so the model's answers to {len(rows):,} of them stand in.")
    texts: Sequence[str] = list(values(rows, TEXT))
    starts = tqdm(range(0, len(texts), BATCH), desc="Asking the model", unit_scale=BATCH, unit=" texts", leave=False)
    labels = [label for start in starts for label, _ in answerer(list(texts[start : start + BATCH]))]
    if len(set(labels)) < 2:
        raise InvRatError(f"The model answers {labels[0]!r} to every row. Give rows with labels, or more varied ones.")
    return with_column(rows, LABEL, labels)


def _by_effect(found: dict[str, Any], trying: TrialOptions) -> dict[str, Any]:
    """The terms to swap come first, then those that stand out, each by the share of answers that it changes."""
    suspects = sorted(found["suspects"], key=lambda suspect: (not suspect["stands_out"], -suspect["changed"]))
    if (swapping := found.pop("swap", None)) and trying.swap:
        named = {"text": trying.swap[0], "kind": "swap", "related": trying.swap[1:], "stands_out": True}
        suspects.insert(0, named | swapping | {"repair": {"ban": trying.swap}})
    found["suspects"] = suspects
    if trying.fail_above is not None:
        tried = [suspect for suspect in suspects + found["other_suspects"] if suspect["stands_out"]]
        found["failed"] = [suspect["text"] for suspect in tried if suspect.get("changed", 0) > trying.fail_above]
    return found
