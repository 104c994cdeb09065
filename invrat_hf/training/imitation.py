"""For the post-hoc regimes: rows whose labels are the answers of the classifier that is explained."""

from typing import Any

import torch
from datasets import Dataset
from tqdm.auto import tqdm

from ..data.cells import with_column
from ..data.columns import Columns, input_column, label_column
from ..data.spooling import tables
from ..data.standard import as_rows, standardise
from ..errors import InvRatError
from ..modeling import InvRatModel

BATCH_ROWS = 64


@torch.no_grad()
def answered_by_classifier(model: InvRatModel, dataset: Any, columns: Columns, source: str) -> Dataset:
    """Any labels that the rows have are not used."""
    classifier, names = model.given_classifier, model.config.id2label
    assert classifier is not None
    if isinstance(dataset, torch.utils.data.IterableDataset):
        raise InvRatError("The classifier answers all rows before training starts. Leave out --streaming.")
    dataset = as_rows(dataset, source)
    rows = standardise(dataset, columns, source, needs_labels=False)
    answers: list[str] = []
    with tqdm(total=len(rows), desc="Asking the classifier", unit=" rows", disable=None, leave=False) as bar:
        for table in tables(rows, input_column(rows.column_names)):
            for start in range(0, len(table), BATCH_ROWS):
                loaded = model.processor.load(table[0][start : start + BATCH_ROWS].to_pylist())
                answers += [names[own] for own in classifier.answer(loaded, model.token_flags, model.device).tolist()]
                bar.update(len(loaded))
    return with_column(dataset, label_column(dataset.column_names, columns.label) or columns.label, answers)
