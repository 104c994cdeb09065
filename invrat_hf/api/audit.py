"""Find the shortcuts in labelled texts or a table, and test whether a model uses them."""

import logging
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from datasets import Dataset
from pandas import DataFrame, crosstab

from ..auditing.columns import ColumnEvidence, column_suspects
from ..auditing.evidence import Evidence, distinct_sample, without_terms
from ..auditing.quick_fit import quick_fit_of_table, quick_fit_of_texts
from ..auditing.repairs import BUILDERS, Repairs
from ..auditing.suspects import conflicting_duplicates, find_suspects, pair_suspects
from ..auditing.trials import Answer, Answerer, try_columns, try_on_model
from ..auditing.wordings import Meanings, Wordings, meanings_by
from ..data.cells import labelled, labels_of, texts_of, with_column
from ..data.columns import ENV, LABEL, LINE, TABLE, TEXT, find_column, require_column
from ..data.inputs import as_pairs
from ..data.layouts import layout_of
from ..data.reading import Source
from ..data.sources import likely_source
from ..data.splits import numbered
from ..data.spooling import DESCRIBED_ROWS, sample_of, values
from ..errors import InvRatError
from ..model.configuration import InvRatConfig
from ..model.encoders.arrays import AdditiveConfig
from ..model.from_encoder import NGRAMS
from ..model.inputs.frames import category_columns
from ..model.inputs.kinds import TABLES, TEXTS
from ..model.inputs.table import BinnedTableProcessor
from ..model.inputs.table_columns import Reader, table_columns
from ..model.modeling import InvRatModel
from ..options import GROUPS, AuditOptions, TrialOptions, joined_keywords
from ..recipes.vector_cache import with_cached_vectors
from ..reporting.audits import Audit, audit_page, title_of
from .audit_advice import with_advice
from .default_encoder import default_encoder
from .keywords import command, grouped
from .labelled_file import columns_of, read_for_training, reading_keywords
from .own_keywords import own_keywords
from .saved_model import answerer_of, ours_loaded
from .shortcuts import banned_terms
from .writing import check_output, open_output

logger = logging.getLogger(__name__)


def read_columns(rows: Dataset, categorical: list[str]) -> BinnedTableProcessor:
    """Return a processor that reads these standard rows as an additive model would."""
    reader = Reader(drops_ids=False, binned=True)
    columns = table_columns(values(sample_of(rows, DESCRIBED_ROWS), TABLE), (), categorical, reader)
    return BinnedTableProcessor(InvRatConfig(encoder_config=AdditiveConfig(features=columns)))


def _audit_table(
    evidence: ColumnEvidence, data: Any, options: Any, named: list[str], model: Any, answerer: Any, max_calls: int
) -> dict[str, Any]:
    """Audit a table that was read from `data`. `named` are the columns whose proxies are wanted."""
    names = evidence.names
    places = [names.index(require_column(names, name, "suspect_column", "the table")) for name in named]
    suspects = column_suspects(evidence, places, options.false_discovery_rate)
    totals = crosstab(evidence.environments, evidence.labels).set_axis(evidence.environment_names)
    found = {
        "compares_environments": len(evidence.environment_names) > 1,
        "rows": len(evidence.labels),
        "totals": totals.set_axis(evidence.classes, axis=1).to_dict("index"),
        "columns_tested": len(evidence.names),
        "false_discovery_rate": options.false_discovery_rate,
    }
    if model is not None:
        tried = [suspect["text"] for suspect in suspects]
        frame = data if isinstance(data, DataFrame) else DataFrame(evidence.loaded)  # a user's own keeps its types
        found |= try_columns(columns_read_by(model, frame, names), tried, answerer, max_calls)
        outcomes, unread = found.pop("outcomes"), {"changed": 0.0, "tests": {}}
        suspects = [suspect | outcomes.get(suspect["text"], unread) for suspect in suspects]
    return found | {"suspects": suspects[: options.top], "other_suspects": suspects[options.top :]}


def columns_read_by(model: Any, frame: DataFrame, features: list[str]) -> DataFrame:
    """Keep the columns that an estimator was fitted on; for any other model, the `features`."""
    names = {str(name): name for name in frame.columns}
    wanted = getattr(getattr(model, "__self__", model), "feature_names_in_", features)
    if missing := [name for name in wanted if name not in names]:
        raise InvRatError(f"The model reads the columns {missing[:10]}. Add them, and do not ignore them.")
    return frame[[names[name] for name in wanted]]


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
    rows = source.rows_for(["train"], [*columns_of(options).expected, *building.suspect_columns])
    rows, of_pairs = _with_pairs_joined(rows, options, source.name, model is not None)
    given, rows = read_for_training(rows, source, options, building, needs_labels=model is None, with_others=True)
    is_labelled, is_table = LABEL in rows.column_names, TEXT not in rows.column_names
    model = ours_loaded(model)
    own = _own_keywords(
        model, [name for name in given.column_names if not find_column([LINE, options.label_column], name)]
    )
    answerer = None if model is None else _Watched(answerer_of(model, TABLES if is_table else TEXTS))
    terms = list(dict.fromkeys([*own.get("ban", ()), *banned_terms(bans)]))  # a model cannot use what it has banned
    if not is_table:
        if answerer and not is_labelled:
            given = rows = _labelled_by(answerer, rows, trying.max_calls // 2)
        found = _audit_texts(rows, options, trying, terms, answerer, calls=0 if is_labelled else len(rows))
        found["other_suspects"] += of_pairs
        fit = quick_fit_of_texts(rows, terms, by_environment=not building.has_suspect)
    elif trying.swap or terms:
        raise InvRatError("`swap` and `ban` edit texts. Leave a table's column out with `ignore_columns`.")
    else:
        categorical = [*(options.categorical_columns or ()), *category_columns(data)]
        evidence = ColumnEvidence(rows, read_columns(rows, categorical))
        found = _audit_table(evidence, data, options, building.suspect_columns, model, answerer, trying.max_calls)
        fit = quick_fit_of_table(evidence)
    if answerer is not None:
        found = _by_effect(found, trying)
        if trying.fail_above is not None:
            found["failed"] = _failed(found, trying.fail_above, answerer.labels)
    groups = (reading, building, bans) if found["compares_environments"] else (reading, bans)
    start = _starting_keywords(own, reading_keywords(options, *groups), is_table)
    repairs = Repairs(fit, start, given, options.text_column if is_labelled else TEXT, list(values(rows, LABEL)))
    result = with_advice(found, repairs, source.name if source.is_named and is_labelled else "FILE")
    if options.output:
        with open_output(options.output) as file:
            file.write(audit_page(f"Audit of {Path(source.name).name}", result))
        logger.info(f"Wrote {options.output}. It quotes the file's rows, so share it as you would them.")
    return result


def _own_keywords(model: Any, names: list[str]) -> dict[str, Any]:
    """Return the keywords that shaped a model of ours, also where it is inside a pipeline or an estimator."""
    owner = getattr(model, "__self__", model)  # of a method such as `predict_proba`
    for candidate in (owner, getattr(owner, "model", None), getattr(owner, "model_", None)):
        if isinstance(candidate, InvRatModel):
            return own_keywords(candidate, names)
    return {}


def _starting_keywords(own: dict[str, Any], typed: dict[str, Any], is_table: bool) -> dict[str, Any]:
    """Return the keywords of every command: a model's `own`, under those that were `typed` for the audit."""
    replaced = {"text_column", "label_column"}  # the audit has read these rows, and knows their columns
    if typed.keys() & {"env_column", "infer_environments", *BUILDERS}:  # only one thing can build the environments
        replaced |= {"infer_environments", "env_target_rating", *BUILDERS}
    if typed.keys() & {"suspect", "suspect_column"}:
        replaced.add("infer_environments")
    start = joined_keywords({name: value for name, value in own.items() if name not in replaced}, typed)
    if is_table:
        return start
    return {name: value for name, value in start.items() if name not in ("ignore_columns", "categorical_columns")}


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
    return layout_of(columns).with_all_wording(rows).remove_columns(columns.text_pair), found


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
    rows: Dataset, options: AuditOptions, trying: TrialOptions, bans: list[str], answerer: Answerer | None, calls: int
) -> dict[str, Any]:
    """Audit standard rows of texts. The model has been asked about `calls` of them already."""
    others = [name for name in rows.column_names if name not in (TEXT, LABEL, ENV)]
    rows = rows.remove_columns([name for name in others if find_column(options.ignore_columns or (), name)])
    evidence = Evidence(without_terms(distinct_sample(rows), bans))
    wordings = Wordings(evidence, _meanings(evidence), options.false_discovery_rate)
    budget: dict[str, Any] = {"swap": trying.swap or (), "max_calls": trying.max_calls - calls}
    top = options.top if trying.fail_above is None else max(options.top, wordings.count_standing_out())
    found = find_suspects(wordings, top, answerer and partial(try_on_model, wordings, answerer=answerer, **budget))
    found["conflicts"] = conflicting_duplicates(rows)
    found["likely_source"] = None
    if not found["compares_environments"]:
        found["likely_source"] = likely_source(rows, list(values(rows, LABEL)), (TEXT, LABEL, ENV), ())
    if answerer:
        found["calls"] += calls
    return found


def _meanings(evidence: Evidence) -> Meanings | None:
    texts = values(evidence.rows.shuffle(0, keep_in_memory=True), TEXT)
    instead = "words are ranked by strength, and not by meaning"
    if not evidence.cues or (encoder := default_encoder(texts, True, instead))["encoder"] == NGRAMS:
        return None
    model = InvRatModel.from_encoder(**encoder, num_labels=2)
    return meanings_by(with_cached_vectors(model))


def _labelled_by(answerer: Answerer, rows: Dataset, most: int) -> Dataset:
    rows = sample_of(rows, max(most, 1))
    logger.warning(
        f"The rows have no labels, so the model's answers to {len(rows):,} of them stand in. In the commands, put "
        "labelled rows in place of FILE."
    )
    labels = [label for label, _ in answerer(list(values(rows, TEXT)))]
    if len(set(labels)) < 2:
        raise InvRatError(f"The model answers {labels[0]!r} to every row. Give rows with labels, or more varied ones.")
    return with_column(rows, LABEL, labels)


def _by_effect(found: dict[str, Any], trying: TrialOptions) -> dict[str, Any]:
    """Put the terms to swap first, and then what stands out, each by the share of answers that it changes."""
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
