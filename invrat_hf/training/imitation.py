"""The answers of the classifier that is explained: as labels to learn, and to find out what its classes are called."""

import logging

import numpy as np
import torch
from datasets import Dataset
from scipy.optimize import linear_sum_assignment
from tqdm.auto import tqdm

from ..data.cells import with_column
from ..data.columns import LABEL, input_column
from ..data.labels import class_names
from ..data.spooling import sample_of, tables, values
from ..evaluation.answer_checks import clearly_ahead
from ..model.configuration import has_class_names
from ..model.modeling import InvRatModel
from ..recipes.encoding import is_encoded

logger = logging.getLogger(__name__)

BATCH_ROWS = 16
ROWS_PER_CLASS = 100


@torch.no_grad()
def answered_by_classifier(model: InvRatModel, rows: Dataset, shown: bool = False) -> Dataset:
    """Label standard rows with the classifier's answers. Any labels that they have are not used."""
    if is_encoded(rows):
        return rows
    classifier, names = model.given_classifier, model.config.id2label
    assert classifier is not None
    answers: list[str] = []
    with tqdm(total=len(rows), desc="Asking the classifier", unit=" rows", disable=not shown) as bar:
        for table in tables(rows, input_column(rows.column_names)):
            for start in range(0, len(table), BATCH_ROWS):
                loaded = model.processor.load(table[0][start : start + BATCH_ROWS].to_pylist())
                numbers = classifier.answer(loaded, model.token_flags, model.device)
                answers += [names[number] for number in numbers.tolist()]
                bar.update(len(loaded))
    return with_column(rows, LABEL, answers)


def name_classes(model: InvRatModel, rows: Dataset) -> None:
    """A classifier's LABEL_0 is the label that its answers agree with, which need not come first in the alphabet."""
    config, names = model.config, class_names(list(values(rows, LABEL)))
    if has_class_names(config) or len(names) != config.num_labels or set(names) == set(config.id2label.values()):
        return
    sample = sample_of(rows, ROWS_PER_CLASS * len(names))
    labels = np.array([names.index(label) for label in values(sample, LABEL)])
    answers = np.array(
        [int(name.removeprefix("LABEL_")) for name in values(answered_by_classifier(model, sample), LABEL)]
    )
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (answers, labels), 1 / np.bincount(labels)[labels])
    order = linear_sum_assignment(counts, maximize=True)[1]
    if not clearly_ahead(order[answers] == labels, answers == labels):
        order = np.arange(len(names))
    config.id2label = {number: names[place] for number, place in enumerate(order)}
    logger.warning(
        f"The classifier's classes are unnamed, and are taken to be {list(config.id2label.values())}, by which it is "
        f"right on {(order[answers] == labels).mean():.0%} of {len(sample):,} rows. If they are not, set its id2label."
    )
