"""Find the shortcuts in labelled texts or a table, and test whether a model uses them."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from datasets import Dataset
from pandas import DataFrame, crosstab

from ..auditing.columns import ColumnEvidence, column_suspects
from ..auditing.evidence import Evidence, distinct_sample, without_terms
from ..auditing.suspects import conflicting_duplicates, find_suspects, pair_suspects
from ..auditing.trials import Answer, Answerer, try_columns, try_on_model
from ..auditing.wordings import Meanings, Wordings, meanings_by
from ..data.cells import has_labels, labelled, labels_of, texts_of, with_column
from ..data.columns import LABEL, TABLE, TEXT, require_column
from ..data.inputs import as_pairs, with_both_sides
from ..data.reading import Source
from ..data.splits import numbered
from ..data.spooling import DESCRIBED_ROWS, sample_of, values
from ..data.suspects import can_be_taken_out, suspect_values, together
from ..errors import InvRatError
from ..model.configuration import InvRatConfig
from ..model.encoders.arrays import AdditiveConfig
from ..model.from_encoder import NGRAMS
from ..model.inputs.frames import category_columns
from ..model.inputs.kinds import TABLES, TEXTS
from ..model.inputs.table import BinnedTableProcessor
from ..model.inputs.table_columns import Reader, table_columns
from ..model.modeling import InvRatModel
from ..options import GROUPS, AuditOptions, BanOptions, TrialOptions, joined_keywords
from ..recipes.vector_cache import with_cached_vectors
from ..reporting.audits import Audit, audit_page, in_order, title_of
from ..reporting.terminal import as_flags, command_line, training_words
from .default_encoder import default_encoder
from .keywords import command, grouped
from .labelled_file import columns_of, read_for_training, reading_keywords
from .saved_model import answerer_of, ours_loaded
from .shortcuts import banned_terms
from .writing import check_output, open_output

logger = logging.getLogger(__name__)


JUDGE = "Each finding is a lead for a person to judge: counts alone cannot tell cause from shortcut."
BY_STRENGTH = "Without an encoder the words are ranked by strength, so the first may well be true causes."
DIFFERS = "The link of the suspects to the label differs between environments, so training with those pushes them out."
NO_DIFFERENCE = "No cue's link to the label differs between environments by more than chance."
USED = 0.02  # of the answers, beyond twice the control's share
NEEDS_ROWS = (
    "Alone or with the suspects above, it hardly ever disagrees with the label, so no training can undo it. Add rows "
    "in which it does."
)


def with_advice(found: dict[str, Any], file: str, reading: dict[str, Any]) -> Audit:
    """Add the conclusion and the next command. `reading` has the keywords by which `train` reads the rows."""
    start = training_words(file)
    suspects = found["suspects"] + found["other_suspects"]
    for suspect in suspects:
        suspect["command"] = (
            command_line(start, joined_keywords(reading, suspect["repair"])) if suspect["repair"] else None
        )
    if "control" in found:
        bar = USED + 2 * found["control"]["changed"]
        for suspect in suspects:
            if suspect["kind"] == "swap":  # the user has said that it should change nothing
                suspect["is_used"] = suspect["changed"] > 0
            elif "changed" in suspect:
                suspect["is_used"] = suspect["changed"] > bar
    leads = [suspect for suspect in suspects if suspect["stands_out"] and suspect.get("is_used", True)]
    left = [lead for lead in leads if lead["repair"] and not _is_left_to_environments(lead, found)]
    taken = left[:1] + [lead for lead in left[1:] if _is_repaired_with(left[0], lead)]
    training = joined_keywords(reading, *(lead["repair"] for lead in taken))
    for suspect in suspects:
        suspect["is_in_next_command"] = any(suspect is lead for lead in taken)
    conclusion = _conclusion(found, leads)
    notes = []
    if "cues_tested" in found:
        if found["compares_environments"]:
            notes.append(DIFFERS if found["suspects"] else NO_DIFFERENCE)
        if found["suspects"] and not found["weighs_meanings"]:
            notes.append(BY_STRENGTH)
    if suspects:
        notes.append(JUDGE)
    found |= {"conclusion": conclusion, "advice": as_flags(" ".join([conclusion, *notes]))}
    found["plain_command"] = command_line(start, reading)
    found["next_command"] = command_line(start, training)
    call = "".join(f", {name}={value!r}" for name, value in training.items())
    return Audit(found, [conclusion, *notes], next_call=f"invrat_hf.train(data{call})")


def _is_repaired_with(first: dict[str, Any], lead: dict[str, Any]) -> bool:
    """Say whether a repair needs this lead too: any leaking column gives the label away, as "she" does without "he"."""
    wordings = {lead["text"], *lead.get("related", ())}
    return "ignore_columns" in lead["repair"] or bool(wordings & set(first.get("opposites", ())))


def _is_left_to_environments(lead: dict[str, Any], found: dict[str, Any]) -> bool:
    is_disputed = "q_value" in lead and any(lead is other for other in found["suspects"])
    return found["compares_environments"] and (is_disputed or lead["kind"] in ("shift", "gaps"))


def _conclusion(found: dict[str, Any], leads: list[dict[str, Any]]) -> str:
    if not leads:
        if "control" in found and any(lead["stands_out"] and lead["kind"] != "swap" for lead in found["suspects"]):
            return "The rows have likely shortcuts, but the model's answers do not clearly change with those tested."
        return "Nothing stands out as a shortcut, though one that is faint or spread widely would not."
    first = leads[0]
    more = f", and {len(leads) - 1} more" if len(leads) > 1 else ""
    if "changed" in first:
        return (
            f"The model seems to use a shortcut: {title_of(first)} changes {first['changed']:.1%} of its answers{more}."
        )
    return f"There seems to be a shortcut: {title_of(first)}{more}."


def read_columns(rows: Dataset, categorical: list[str]) -> BinnedTableProcessor:
    """Return a processor that reads these standard rows as an additive model would."""
    reader = Reader(drops_ids=False, binned=True)
    columns = table_columns(values(sample_of(rows, DESCRIBED_ROWS), TABLE), (), categorical, reader)
    return BinnedTableProcessor(InvRatConfig(encoder_config=AdditiveConfig(features=columns)))


def audit_table(
    rows: Dataset, data: Any, options: Any, named: list[str], model: Any, answerer: Any, max_calls: int
) -> dict[str, Any]:
    """Audit a table's standard rows, read from `data`. `named` are the columns whose proxies are wanted."""
    categorical = [*(options.categorical_columns or ()), *category_columns(data)]
    evidence = ColumnEvidence(rows, read_columns(rows, categorical))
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
    """An estimator gets the columns that it was fitted on."""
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
    model = ours_loaded(model)
    if earlier := _banned_by(model):  # it cannot use them, and a model that replaces it must not
        bans.ban = list(dict.fromkeys([*earlier, *(bans.ban or ())]))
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


def _banned_by(model: Any) -> list[str]:
    """Return the banned terms of a model of ours, also where it is inside a pipeline or an estimator."""
    owner = getattr(model, "__self__", model)  # of a method such as `predict_proba`
    for candidate in (owner, getattr(owner, "model", None), getattr(owner, "model_", None)):
        if isinstance(candidate, InvRatModel):
            return candidate.config.banned_terms or []
    return []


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
    return meanings_by(with_cached_vectors(model))


def _keep_repairs_that_combine(found: dict[str, Any], rows: Dataset, options: AuditOptions) -> None:
    """Take the repair from later suspects if, with the earlier ones, they would leave nothing to learn."""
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
