"""Score a model on labelled rows: the metrics, and a verdict in words."""

from typing import Any

import numpy as np

from ..data.spooling import sample_mask
from ..errors import InvRatError
from ..evaluation.answers import Answers
from ..evaluation.scoring import eval_x, faithfulness, score
from ..evaluation.verdict import verdict
from ..options import GROUPS
from ..reporting.model_findings import Scores
from .keywords import command, grouped
from .saved_model import Model, inputs_of, is_plain, load_pipeline, read_for


@command(*GROUPS["evaluate"])
def evaluate(model: Model, data: Any, **keywords: Any) -> Scores:
    """Score a model on labelled rows.

    Args:
        model: The object, a folder or a Hub id. So is `judge`.
        data: A path, a Hub id, a DataFrame or a Dataset.

    Returns:
        The dict that `invrat evaluate` prints: the metrics, and the checks under `verdict`.
    """
    options, reading = grouped(keywords, *GROUPS["evaluate"])
    extract = load_pipeline(model, options, options.classifier)
    judge = options.judge and load_pipeline(options.judge, options).model
    if judge and inputs_of(judge) != inputs_of(extract.model):
        raise InvRatError("The judge reads other inputs. Train one with this model's `encoder` and `ignore_columns`.")
    if options.faithfulness_rows and not extract.model.config.inputs.has_tokens:
        raise InvRatError("`faithfulness_rows` deletes words. For tables and images, use `judge`.")
    if (judge or options.faithfulness_rows) and not is_plain(extract.model):
        raise InvRatError("`judge` and `faithfulness_rows` take a model of one text and one class. Leave them out.")
    answers = Answers.to(extract, *read_for(extract.model, data, options, reading))
    results: dict[str, Any] = score(answers)
    if judge:
        results |= eval_x(judge, answers.inputs, answers.rationales, answers.labels)
    if options.faithfulness_rows:
        rows = np.flatnonzero(sample_mask(len(answers.inputs), options.faithfulness_rows))
        results |= faithfulness(extract, [answers.inputs[row] for row in rows])
    return Scores(results | {"verdict": verdict(answers)})
