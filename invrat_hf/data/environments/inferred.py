"""Environments with no hint, from where a deliberately lazy model is right and wrong."""

import logging

import numpy as np
from datasets import Dataset

from ...errors import InvRatError
from ..cells import labelled, labels_of, texts_of
from ..columns import ENV, LABEL, TEXT
from ..splits import numbered
from .suspects import MIN_VALUE_ROWS, set_against_labels

logger = logging.getLogger(__name__)

CANDIDATES, MAX_LEAVES = 300, 16
LAZINESS = 1 / 3  # a cue is used only if it gains this share of what the best one does


def infer_environments(
    dataset: Dataset, *, text_column: str = TEXT, label_column: str = LABEL, env_column: str = ENV, seed: int = 0
) -> Dataset:
    """Treat the easiest cues as the suspect, whether they are a shortcut or not. The log names them.

    As in EIIL (Creager, Jacobsen and Zemel 2021), a reference model's errors set the environments apart. Here it
    is a decision tree of a few leaves, since a model that also learnt the causes would put them under suspicion.
    """
    rows = labelled(dataset, label_column, "the data")
    return set_against_labels(rows, reference_leaves(rows, text_column, label_column), label_column, env_column, seed)


def reference_leaves(rows: Dataset, text_column: str, label_column: str) -> list[int]:
    # Imported here, or whatever reads a file would wait for scikit-learn.
    from sklearn.feature_selection import chi2
    from sklearn.tree import DecisionTreeClassifier

    from ...cues.ngrams import find_cues

    labels = numbered(labels_of(rows, label_column))
    table = find_cues(texts_of(rows, text_column), max(MIN_VALUE_ROWS, len(rows) // 200))
    if not table.cues:
        raise InvRatError("No word is common enough to infer environments from. Add rows, or use `objective='rnp'`.")
    strongest = np.argsort(-np.nan_to_num(chi2(table.holds, labels)[0]), kind="stable")[:CANDIDATES]
    features = table.holds[:, strongest].toarray()

    def grow(leaves: int, least_gain: float) -> DecisionTreeClassifier:
        settings = {"min_samples_leaf": MIN_VALUE_ROWS, "class_weight": "balanced", "random_state": 0}
        return DecisionTreeClassifier(max_leaf_nodes=leaves, min_impurity_decrease=least_gain, **settings).fit(
            features, labels
        )

    best_gain = grow(2, 0).tree_.compute_feature_importances(normalize=False).sum()
    tree = grow(MAX_LEAVES, LAZINESS * best_gain)
    used = [table.cues[strongest[feature]] for feature in dict.fromkeys(tree.tree_.feature) if feature >= 0]
    if not used:
        raise InvRatError("No word predicts the label, so no environments can be inferred. Use `objective='rnp'`.")
    logger.warning(
        f"Inferring environments from the easiest cues, right in {tree.score(features, labels):.0%} of the rows: "
        f"{', '.join(f'the {cue.kind} {cue.text!r}' for cue in used)}. The model will learn to ignore them, so "
        "check that they are not what you want it to read."
    )
    return tree.apply(features).tolist()
