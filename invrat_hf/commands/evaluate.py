"""Score a saved model on a labelled file: the metrics as JSON, and a verdict in words."""

import json
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.columns import TEXT
from ..data.reading import ReadOptions
from ..errors import InvRatError, option, require_at_least
from ..evaluation.answers import Answers
from ..evaluation.faithfulness import faithfulness
from ..evaluation.scoring import score
from ..evaluation.second_opinions import eval_x
from ..evaluation.verdict import in_words, verdict
from .parsing import Parser
from .saved_model import ScoringOptions, inputs_of, load_pipeline, read_for

logger = logging.getLogger(__name__)


@dataclass
class EvaluateOptions(ScoringOptions):
    faithfulness_rows: int = option(0, "Measure comprehensiveness and sufficiency on this many rows, drawn at random.")
    judge: str | None = option(None, "A model trained with --objective evalx, to score the rationales independently.")
    classifier: str | None = option(None, "The classifier that a surrogate explains, to measure agreement with it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least("faithfulness_rows", self.faithfulness_rows, 0)


def main(arguments: list[str]) -> None:
    parser = Parser("evaluate", EvaluateOptions, ReadOptions, positionals=("model", "file"), description=__doc__)
    options, reading, names = parser.parse(arguments)
    extract = load_pipeline(names.model, options, options.classifier)
    judge = options.judge and load_pipeline(options.judge, options).model
    if judge and inputs_of(judge) != inputs_of(extract.model):
        raise InvRatError("The judge reads other inputs. Train one with this model's --encoder and --ignore_columns.")
    if options.faithfulness_rows and extract.model.config.kind != TEXT:
        raise InvRatError("--faithfulness_rows deletes words. For tables and images, use --judge.")
    answers = Answers.to(extract, *read_for(extract.model, names.file, options, reading), names.file)
    results: dict[str, Any] = score(answers)
    if judge:
        results |= eval_x(judge, answers.inputs, answers.rationales, answers.labels)
    if options.faithfulness_rows:
        rows = np.random.default_rng(0).permutation(len(answers.inputs))[: options.faithfulness_rows]
        results |= faithfulness(extract, [answers.inputs[row] for row in rows])
    results["verdict"] = verdict(answers)
    print(json.dumps(results, indent=2))
    log_verdict(results["verdict"], names.file)


def log_verdict(checks: dict[str, Any], rows: str) -> None:
    logger.info("\n  ".join([f"The verdict on {rows}:", *in_words(checks)]))
