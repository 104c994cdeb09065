"""Score a model on labelled rows: the metrics, and a verdict in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.reading import ReadOptions
from ..data.spooling import sample_mask
from ..errors import InvRatError, option, require_at_least
from ..evaluation.answers import Answers
from ..evaluation.faithfulness import faithfulness
from ..evaluation.judges import eval_x
from ..evaluation.scoring import score
from ..evaluation.verdict import verdict
from ..reporting.model_findings import Scores
from .keywords import command, grouped
from .saved_model import Model, ScoringOptions, inputs_of, load_pipeline, read_for


@dataclass
class EvaluateOptions(ScoringOptions):
    faithfulness_rows: int = option(0, "Measure comprehensiveness and sufficiency on this many rows, drawn at random.")
    judge: str | None = option(None, "A model trained with `objective='evalx'`, to score the rationales independently.")
    classifier: str | None = option(None, "The classifier that a surrogate explains, to measure agreement with it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least("faithfulness_rows", self.faithfulness_rows, 0)


GROUPS = (EvaluateOptions, ReadOptions)


@command(*GROUPS)
def evaluate(model: Model, data: Any, **keywords: Any) -> Scores:
    """Score a model on labelled rows.

    Args:
        model: The object, a folder or a Hub id. So is `judge`.
        data: A path, a Hub id, a DataFrame or a Dataset.

    Returns:
        The dict that `invrat evaluate` prints: the metrics, and the checks under `verdict`.
    """
    options, reading = grouped(keywords, *GROUPS)
    extract = load_pipeline(model, options, options.classifier)
    judge = options.judge and load_pipeline(options.judge, options).model
    if judge and inputs_of(judge) != inputs_of(extract.model):
        raise InvRatError("The judge reads other inputs. Train one with this model's `encoder` and `ignore_columns`.")
    if options.faithfulness_rows and not extract.model.config.inputs.has_tokens:
        raise InvRatError("`faithfulness_rows` deletes words. For tables and images, use `judge`.")
    is_plain = not (extract.model.config.target.has_several or extract.model.config.inputs.has_other_columns)
    if (judge or options.faithfulness_rows) and not is_plain:
        raise InvRatError("`judge` and `faithfulness_rows` take a model of one text and one class. Leave them out.")
    answers = Answers.to(extract, *read_for(extract.model, data, options, reading))
    results: dict[str, Any] = score(answers)
    if judge:
        results |= eval_x(judge, answers.inputs, answers.rationales, answers.labels)
    if options.faithfulness_rows:
        rows = np.flatnonzero(sample_mask(len(answers.inputs), options.faithfulness_rows))
        results |= faithfulness(extract, [answers.inputs[row] for row in rows])
    return Scores(results | {"verdict": verdict(answers)})
