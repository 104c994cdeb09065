"""Find the shortcuts in labelled texts or a table, and test whether a model uses them."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from datasets import Dataset

from ..auditing.evidence import Evidence, distinct_sample, without_terms
from ..auditing.meanings import Meanings, meanings_by
from ..auditing.model_audit import try_on_model
from ..auditing.suspects import conflicting_duplicates, find_suspects
from ..auditing.traits import pair_suspects
from ..auditing.trials import Answer, Answerer
from ..auditing.wordings import Wordings
from ..data.cells import has_labels, labelled, labels_of, texts_of, with_column
from ..data.columns import LABEL, TEXT
from ..data.environments.suspects import can_be_taken_out, suspect_values, together
from ..data.inputs import as_pairs, with_both_sides
from ..data.reading import Source
from ..data.split_column import rows_for
from ..data.splits import numbered
from ..data.spooling import sample_of, values
from ..errors import InvRatError
from ..model.from_encoder import NGRAMS
from ..model.inputs.kinds import TABLES, TEXTS
from ..model.modeling import InvRatModel
from ..options import GROUPS, AuditOptions, BanOptions, TrialOptions
from ..reporting.audit_page import audit_page
from ..reporting.audits import Audit, in_order, title_of
from ..training.vector_cache import cached_vectors
from .answerers import answerer_of
from .audit_advice import with_advice
from .bans import banned_terms
from .default_encoder import default_encoder
from .keywords import command, grouped
from .labelled_file import columns_of, read_for_training, reading_keywords
from .table_audit import audit_table
from .writing import check_output, open_output

logger = logging.getLogger(__name__)

NEEDS_ROWS = (
    "Alone or with the suspects above, it hardly ever disagrees with the label, so no training can undo it. Add rows "
    "in which it does."
)


@command(*GROUPS["audit"])
def audit(data: Any, model: Any = None, **keywords: Any) -> Audit:
    """Find the wordings, formats and columns that go with the label and do not look like its causes.

    Args:
        data: A path, a Hub id, a DataFrame or a Dataset. Where it has no labels, the model's answers stand in.
        model: A classifier to test them on: a Hub id, a folder, a model, a pipeline, or a function of a list of texts
            or of a table's DataFrame, such as `predict_proba`.

    Returns:
        The dict that `invrat audit --json` prints. Its `suspects` come worst first.
    """
    options, trying, bans, reading, building = grouped(keywords | {"model": model}, *GROUPS["audit"])
    check_output(options.output, [data, bans.ban_file], [model])
    source = Source(data, columns_of(options).expected, reading)
    rows = rows_for(
        ["train"], source.dataset(), source.name, [*columns_of(options).expected, *building.suspect_columns]
    )
    rows, of_pairs = _with_pairs_joined(rows, options, source.name, model is not None)
    given, rows = read_for_training(rows, source, options, building, needs_labels=model is None, with_others=True)
    answerer = None if model is None else _Watched(answerer_of(model, TEXTS if TEXT in rows.column_names else TABLES))
    if TEXT in rows.column_names:
        found = _audit_texts(rows, options, trying, bans, answerer)
        found["other_suspects"] += of_pairs
    elif trying.swap or banned_terms(bans):
        raise InvRatError("`swap` and `ban` edit texts. Leave a table's column out with `ignore_columns`.")
    else:
        found = audit_table(rows, data, options, building.suspect_columns, model, answerer, trying.max_calls)
    if answerer is not None:
        found = _by_effect(found, trying)
        if trying.fail_above is not None:
            found["failed"] = _failed(found, trying.fail_above, answerer.labels)
    groups = (reading, building, bans) if found["compares_environments"] else (reading, bans)
    _keep_repairs_that_combine(found, given, options)
    result = with_advice(found, source.name if source.is_named else "FILE", reading_keywords(options, *groups))
    if options.output:
        with open_output(options.output) as file:
            file.write(audit_page(f"Audit of {Path(source.name).name}", result))
        logger.info(f"Wrote {options.output}. It quotes the file's rows, so share it as you would them.")
    return result


def _with_pairs_joined(rows: Dataset, options: AuditOptions, source: str, has_model: bool) -> tuple[Dataset, list[Any]]:
    """Return pairs as single texts, so that wordings are sought on both sides; and what each side tells alone."""
    columns = as_pairs(columns_of(options), rows.column_names, options.text_pair_column, source)
    if not columns.kind.has_pair:
        return rows, []
    if has_model:
        raise InvRatError("A model is tried on single texts only. Leave out `model`, or remove the pair's column.")
    rows = labelled(rows, columns.label, source)
    sides = (list(texts_of(rows, name)) for name in (columns.text, columns.text_pair))
    found = pair_suspects(next(sides), next(sides), numbered(labels_of(rows, columns.label)))
    return with_both_sides(rows, columns).remove_columns(columns.text_pair), found


@dataclass
class _Watched:
    """An answerer that notes which `labels` it has given."""

    answerer: Answerer
    labels: set[str] = field(default_factory=set)

    def __call__(self, inputs: Any) -> list[Answer]:
        answers = self.answerer(inputs)
        self.labels.update(label for label, _ in answers)
        return answers


def _audit_texts(
    rows: Dataset, options: AuditOptions, trying: TrialOptions, bans: BanOptions, answerer: Answerer | None
) -> dict[str, Any]:
    calls = 0
    if answerer and LABEL not in rows.column_names:
        rows = _labelled_by(answerer, rows, trying.max_calls // 2)
        calls = len(rows)
    evidence = Evidence(without_terms(distinct_sample(rows), banned_terms(bans)))
    wordings = Wordings(evidence, _meanings(evidence), options.false_discovery_rate)
    budget: dict[str, Any] = {"swap": trying.swap or (), "max_calls": trying.max_calls - calls}
    top = options.top if trying.fail_above is None else max(options.top, wordings.count_standing_out())
    found = find_suspects(wordings, top, answerer and partial(try_on_model, wordings, answerer=answerer, **budget))
    found["conflicts"] = conflicting_duplicates(rows)
    return found | ({"calls": found["calls"] + calls} if answerer else {})


def _meanings(evidence: Evidence) -> Meanings | None:
    texts = values(evidence.rows.shuffle(0, keep_in_memory=True), TEXT)
    instead = "words are ranked by strength, and not by meaning"
    if not evidence.cues or (encoder := default_encoder(texts, True, instead))["encoder"] == NGRAMS:
        return None
    model = InvRatModel.from_encoder(**encoder, num_labels=2)
    return meanings_by(model, cached_vectors(model))


def _keep_repairs_that_combine(found: dict[str, Any], rows: Dataset, options: AuditOptions) -> None:
    """Suspects that together settle the label leave nothing to learn, so the later ones are offered no repair."""
    if not has_labels(rows, options.label_column):
        return
    labels, taken = numbered(labels_of(rows, options.label_column)), list[list[str]]()
    for suspect in in_order(found):
        pattern, column = (suspect["repair"].get(name) for name in ("suspect", "suspect_column"))
        if pattern or column:
            with suppress(InvRatError):
                own = suspect_values(rows, pattern, column, options.text_column)
                if can_be_taken_out(together([*taken, own]), labels):
                    taken.append(own)
                    continue
            suspect |= {"repair": {}, "note": NEEDS_ROWS}


def _labelled_by(answerer: Answerer, rows: Dataset, most: int) -> Dataset:
    rows = sample_of(rows, max(most, 1))
    logger.warning(f"The rows have no labels, so the model's answers to {len(rows):,} of them stand in.")
    labels = [label for label, _ in answerer(list(values(rows, TEXT)))]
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
    return found


def _failed(found: dict[str, Any], fail_above: float, labels_given: set[str]) -> list[str]:
    """Return what changes too many answers. A gate that could not have failed is refused."""
    leads = [suspect for suspect in found["suspects"] + found["other_suspects"] if suspect["stands_out"]]
    if failed := [lead["text"] for lead in leads if lead.get("changed", 0) > fail_above]:
        return failed
    if untried := [lead for lead in leads if lead["kind"] == "swap" and not lead.get("tests")]:
        raise InvRatError(f"`fail_above` cannot pass this model: no row could be edited to try {title_of(untried[0])}.")
    is_table = "columns_tested" in found  # there a column has no trial if the model is not even given it
    if not any(lead.get("tests") or (is_table and lead["kind"] != "order") for lead in leads):
        repair = "Leave" if is_table else "Name terms to exchange with `swap`, or leave"
        raise InvRatError(
            f"Nothing that can be tried stands out, so the model was not tested. {repair} out `fail_above`."
        )
    if len(labels_given) < 2:
        raise InvRatError(
            f"The model answers {min(labels_given)!r} to every row, so `fail_above` could not fail. Give rows that it "
            "tells apart, or a function that turns its scores into the label that you act on."
        )
    return []
