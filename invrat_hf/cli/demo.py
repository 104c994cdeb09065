import argparse
import sys
import tempfile
from statistics import fmean
from typing import Any

from datasets import Dataset
from rich.table import Table
from transformers import set_seed

from ..data.columns import LABEL, TEXT, Columns
from ..data.planting import CLASSES, MARKERS, SHORTCUT_START, TRUE_SPANS, toy_reviews
from ..errors import require_at_least
from ..evaluation.answers import Answers
from ..evaluation.scoring import score
from ..model.modeling import InvRatModel
from ..model.pipeline import RationaleExtractionPipeline
from ..reporting.findings import plain_console
from ..reporting.highlights import Highlight
from ..training.arguments import InvRatTrainingArguments
from ..training.callbacks import show_one_bar
from ..training.trainer import InvRatTrainer
from .parsing import COMMANDS

METHODS = {"RNP": "rnp", "InvRat": "invrat"}
TRAIN_RATES = (0.98, 0.75)
TEST_RATES = (0.1,)
SPARSITY = 0.27  # about the share of a review that its opinions take
EXAMPLES = 3
METRICS = {
    "accuracy": "Test accuracy",
    "precision": "Highlighted spans that are opinions",
    "bias_highlighted": "Reviews with the closing line highlighted",
    "flip_rate": "Predictions that flip with the closing line",
}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="invrat demo", description=COMMANDS["demo"])
    parser.add_argument("--rows", type=int, default=8000, help="training reviews (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    options = parser.parse_args(arguments)
    require_at_least("rows", options.rows, 100)
    require_at_least("seed", options.seed, 0)
    train = toy_reviews(options.rows, TRAIN_RATES, seed=2 * options.seed)
    test = toy_reviews(options.rows // 8, TEST_RATES, seed=2 * options.seed + 1)

    console = plain_console()
    console.print(
        f'{len(train)} made-up reviews end in "{MARKERS[1]}" (mostly {CLASSES[1]}) or "{MARKERS[0]}" (mostly '
        f"{CLASSES[0]}). That line agrees with the label in {TRAIN_RATES[0]:.0%} of one training environment, "
        f"{TRAIN_RATES[1]:.0%} of the other, and {TEST_RATES[0]:.0%} of the {len(test)} test reviews.\n"
    )
    scores, results = {}, {}
    for method, objective in METHODS.items():
        print(f"Training {method}", file=sys.stderr)
        answers = Answers.to(_train(objective, train, options.seed), test, Columns(), "the demo")
        results[method] = answers.results
        scores[method] = score(answers) | {"precision": _precision(results[method], test)}
    rows = _telling_rows(results, test)
    console.print(_example_table(results, test, rows), _score_table(scores))


def _train(objective: str, rows: Dataset, seed: int) -> RationaleExtractionPipeline:
    set_seed(seed)
    model = InvRatModel.from_encoder(texts=rows[TEXT][:], num_labels=len(CLASSES), sparsity=SPARSITY)
    with tempfile.TemporaryDirectory() as folder:
        args = InvRatTrainingArguments(
            folder,
            objective=objective,
            seed=seed,
            num_train_epochs=3,
            validation_share=0,
            save_strategy="no",
            disable_tqdm=False,
        )
        trainer = InvRatTrainer(model, args, train_dataset=rows)
        show_one_bar(trainer)
        trainer.train()
    return RationaleExtractionPipeline(model=model.eval(), tokenizer=model.tokenizer)


def _precision(results: list[dict[str, Any]], test: Dataset) -> float:
    return fmean(
        any(start <= span["start"] < end for start, end in opinions)
        for result, opinions in zip(results, test[TRUE_SPANS], strict=True)
        for span in result["rationale"]
    )


def _score_table(scores: dict[str, dict[str, float]]) -> Table:
    table = Table("", *scores)
    for metric, description in METRICS.items():
        table.add_row(description, *(f"{measured[metric]:.1%}" for measured in scores.values()))
    return table


def _telling_rows(results: dict[str, list[dict[str, Any]]], test: Dataset) -> list[int]:
    """Find the rows on which RNP highlights the closing line and is wrong, while InvRat does neither."""

    def fell(result: dict[str, Any], row: dict[str, Any]) -> list[bool]:
        return [any(span["end"] > row[SHORTCUT_START] for span in result["rationale"]), result["label"] != row[LABEL]]

    answers = enumerate(zip(*results.values(), test, strict=True))
    return [place for place, (rnp, invrat, row) in answers if all(fell(rnp, row)) and not any(fell(invrat, row))]


def _example_table(results: dict[str, list[dict[str, Any]]], test: Dataset, rows: list[int]) -> Table:
    title = f"RNP falls for the closing line and InvRat does not on {len(rows)} of the {len(test)} test reviews. "
    title += "The first of them:" if rows else "The first reviews:"
    table = Table("Label", *results, title=title, show_lines=True)
    for row in (rows or range(EXAMPLES))[:EXAMPLES]:
        table.add_row(test[row][LABEL], *(Highlight(test[row][TEXT], answers[row]) for answers in results.values()))
    return table
