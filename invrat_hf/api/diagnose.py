"""Say why a classifier does worse on new rows than on old ones, and try the repairs."""

import io
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.cells import line_numbers
from ..data.spooling import subset
from ..diagnosis.causes import Answered, Finding, find_causes, unlike_rows
from ..diagnosis.novelties import harmless_cues, novelties, rests_on
from ..diagnosis.repairs import AS_IT_IS, Repair, Scoring, ranked, repairs_for
from ..errors import InvRatError
from ..evaluation.answer_checks import has_fallen
from ..model.modeling import InvRatModel
from ..options import GROUPS, DiagnoseOptions
from ..reporting.diagnoses import Diagnosis, diagnosis_page
from ..reporting.terminal import adapting_words, as_positional, command_line, free_path
from .keywords import command, grouped
from .old_and_new import OldAndNew, read_old_and_new
from .repair_trials import Repairing, write_commands, write_repaired
from .saved_model import ours_loaded
from .to_label import check_to_label, rows_to_label, worth_labelling
from .writing import check_output, open_output, write_csv, write_rows

logger = logging.getLogger(__name__)

HELD_OUT = 0.2  # of the old rows,
MOST_HELD_OUT = 2000


@command(*GROUPS["diagnose"])
def diagnose(old: Any, new: Any, model: Any = None, **keywords: Any) -> Diagnosis:
    """Say how far a classifier falls from old rows to new ones and why, try the repairs, and give each its command.

    Args:
        old: Labelled rows like those that it learned from: a path, a Hub id, a DataFrame or a Dataset.
        new: The same for the rows on which it does worse. Without labels, it says what is new and which to label.
        model: Anything that `audit` takes. Without it, one is trained on the old rows.

    Returns:
        The dict that `invrat diagnose --json` prints: `findings`, `repairs` and `next_command`.
    """
    options, reading = grouped(keywords, *GROUPS["diagnose"])
    for name in (options.output, options.repaired, options.to_label):
        check_output(name, [old, new], [model])
        if name and not Path(name).parent.is_dir():
            raise InvRatError(f"There is no folder {Path(name).parent} for {name}. Make it, or choose another place.")
    name = getattr(model, "name_or_path", model)
    options.model = os.fspath(name) if name and isinstance(name, str | os.PathLike) else None
    model = ours_loaded(model)
    rows = read_old_and_new(old, new, options, reading, model)
    sheet = None
    if rows.has_new_labels:
        found = _with_labels(rows, model, options)
    else:
        check_to_label(options.to_label, rows.columns.label, [old, new], [model])
        found, sheet = _without_labels(rows, model, options)
    result = Diagnosis(found)
    if options.output:
        title = f"From {Path(rows.names[0]).name} to {Path(rows.names[1]).name}"
        with open_output(options.output) as file:
            file.write(diagnosis_page(title, result, sheet))
        logger.info(f"Wrote {options.output}. It quotes the files' rows, so share it as you would them.")
    return result


def _with_labels(rows: OldAndNew, model: Any, options: DiagnoseOptions) -> Finding:
    old, new = rows.old, rows.new
    held = np.sort(np.random.default_rng(0).permutation(old)[: min(round(HELD_OUT * len(old)), MOST_HELD_OUT)])
    repairing = Repairing(rows, model, options.encoder, np.setdiff1d(old, held))
    asked = np.concatenate([held, new])
    answers, stand_in = np.full((2, len(rows.labels)), -1)
    if model is not None:  # first, so that a fault in it costs no training
        answers[asked] = repairing.answers(model, asked)
    stand_in[asked] = repairing.answers(repairing.stand_in, asked)
    if model is None:
        answers = stand_in

    right, right_here = answers == rows.labels, stand_in == rows.labels
    then = [int(right[held].sum()), len(held)]
    if isinstance(model, InvRatModel) and (validated := model.config.validation_score):
        then = min(then, validated, key=lambda score: score[0] / score[1])  # it may have been trained on these rows
    fell = has_fallen(right[new], then) and has_fallen(right_here[new], [right_here[held].sum(), len(held)])
    everything = Answered(rows.comparison, rows.labels, rows.classes, answers, rows.is_new)
    rows.comparison.overlook(harmless_cues(everything, _asking(repairing, model)))
    findings, parts = find_causes(everything, then[0] / then[1], fell)
    found: Finding = {"then": then[0] / then[1], "now": float(right[new].mean()), "rows": [len(old), len(new)]}
    found |= {"fell": fell, "parts": parts, "findings": findings, "repairs": []} | _asked_model(model, options)
    if model is not None:
        found["stand_in"] = {"then": float(right_here[held].mean()), "now": float(right_here[new].mean())}
    if not (findings or fell):
        return found | {"next_command": command_line(["audit", as_positional(rows.names[0])], _again(rows, options))}

    offered = {repair.name: repair for repair in (Repair(AS_IT_IS), *repairs_for(findings))}
    halves, sides = [], rows.halves()
    for side in (False, True):
        causes, _ = find_causes(replace(everything, counted=sides != side), found["then"], fell)
        repairs = [repair for repair in repairs_for(causes) if repair.name in offered]
        halves.append((new[sides[new] != side], asked[sides[asked] == side], repairs))
    scoring = Scoring(rows.labels, {"old": held, "new": new})
    found["repairs"] = ranked(repairing.tried(halves, stand_in), scoring)
    found["baselines"] = {"commonest": scoring.scores(scoring.commonest())}
    if model is not None:
        found["baselines"]["model"] = scoring.scores(answers)
    return found | _written(repairing, found["repairs"], offered, options)


def _written(
    repairing: Repairing, scored: list[dict[str, Any]], offered: dict[str, Repair], options: DiagnoseOptions
) -> Finding:
    """Write the best repair's rows, and give each of the `scored` its command."""
    repairs = [offered[own["name"]] for own in scored]
    path = Path(options.repaired) if options.repaired else free_path(Path("repaired.parquet"))
    write_repaired(repairing, repairs[0], path)
    commands = write_commands(repairing, repairs, path.parent)
    for own, repair in zip(scored, repairs, strict=True):
        own |= {"keywords": repair.keywords, "command": commands[repair.name]}
    return {"repaired": str(path), "next_command": scored[0]["command"]}


def _without_labels(rows: OldAndNew, model: Any, options: DiagnoseOptions) -> tuple[Finding, str]:
    """Return what is new, and the rows to label as the text of a CSV file."""
    repairing, comparison = Repairing(rows, model, options.encoder, rows.old), rows.comparison
    ask = _asking(repairing, model)
    answers = ask(rows.inputs(rows.new, None))
    novel = novelties(comparison, answers, ask)

    places = worth_labelling(answers, subset(rows.standard, rows.is_new))
    table = rows_to_label(rows.new_as_given, places, rows.columns)
    path = Path(options.to_label) if options.to_label else free_path(Path("to_label.csv"))
    write_rows(table, path)
    write_csv(table.to_pylist(), sheet := io.StringIO(newline=""))
    lines = list(line_numbers(rows.new_as_given))
    found = {
        "rows": [len(rows.old), len(rows.new)],
        "unlike": float(unlike_rows(comparison, rows.is_new)[rows.new].mean()),
        "findings": list(filter(rests_on, novel)),
        "harmless": [novelty["rows"] for novelty in novel if not rests_on(novelty)],
        "to_label": [
            {"row": lines[row], "answer": answers[row][0], "score": answers[row][1]}
            | comparison.example(rows.new[row], None)
            for row in places.tolist()
        ],
        "to_label_file": str(path),
        "repairs": [],
        "next_command": command_line(["diagnose", *map(as_positional, rows.names)], _again(rows, options, "encoder")),
    }
    if repairing.own_model is not None and options.model:
        found["adapt_command"] = command_line(adapting_words(options.model, str(path)), repairing.column_keywords)
    return found | _asked_model(model, options), sheet.getvalue()


def _asking(repairing: Repairing, model: Any) -> Any:
    """Return a function that gives the answers of the model, or of its stand-in, to edited inputs."""
    model = repairing.stand_in if model is None else model
    answerer = repairing.answerer(model)
    return lambda inputs: answerer(repairing.rows.for_model(inputs, model))


def _asked_model(model: Any, options: DiagnoseOptions) -> Finding:
    return {"model": None if model is None else options.model or "the model"}


def _again(rows: OldAndNew, options: DiagnoseOptions, *others: str) -> dict[str, Any]:
    """Return the keywords by which another command reads the same files, and asks the same model."""
    return rows.file_keywords | {name: getattr(options, name) for name in ("model", *others)}
