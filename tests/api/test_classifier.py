import pickle
import tempfile

import numpy as np
import pandas
import pytest
from helpers import reviews, table
from sklearn.base import clone
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from invrat_hf import InvRatClassifier, InvRatError

TEXTS, LABELS, SITES = (reviews(120)[name][:] for name in ("text", "label", "env"))
QUICK = {"max_steps": 3}


def test_texts_in_a_pipeline_a_search_and_a_pickle_leave_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    steps = make_pipeline(FunctionTransformer(np.char.lower), InvRatClassifier(encoder="gru", options=QUICK))
    search = GridSearchCV(steps, {"invratclassifier__sparsity": [0.2, 0.6]}, cv=2, error_score="raise")
    search.fit(TEXTS, LABELS, invratclassifier__environments=SITES)

    fitted = search.best_estimator_[-1]
    assert fitted.model_.config.sparsity == search.best_params_["invratclassifier__sparsity"]
    assert fitted.model_.results["settings"]["invariance"]
    again = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(again.predict_proba(TEXTS), fitted.predict_proba(TEXTS))
    assert [result["label"] for result in again.explain(TEXTS)] == list(fitted.predict(TEXTS))
    assert not hasattr(clone(fitted), "model_")
    assert [path for path in tmp_path.iterdir() if not path.name.startswith(("torch", "hf_datasets"))] == []


def test_a_table_is_learned_and_labels_keep_their_type():
    frame = table(240).to_pandas()
    y = np.where(frame["label"] == "old", 10, 2)  # which sort the other way as strings
    steps = make_pipeline(StandardScaler(), InvRatClassifier(keep=1, num_train_epochs=40))
    assert cross_val_score(steps, frame[["age", "noise"]], y, cv=2, error_score="raise").min() > 0.85


def test_a_frame_keeps_its_names_and_categories_and_a_suspect_is_no_feature():
    frame = table().to_pandas()
    X = frame[["age", "income", "colour"]]
    fitted = InvRatClassifier(options=QUICK).fit(X, frame["label"], suspect=frame["env"])
    assert fitted.model_.processor.names == list(fitted.feature_names_in_) == list(X)
    with pytest.raises(InvRatError, match="a column 'label'"):
        fitted.fit(frame, frame["label"])


def test_fitting_leaves_the_callers_random_numbers_alone():
    np.random.seed(1)
    expected = np.random.rand()
    np.random.seed(1)
    InvRatClassifier(encoder="gru", options=QUICK).fit(TEXTS, LABELS)
    assert np.random.rand() == expected


@parametrize_with_checks(
    [
        InvRatClassifier(
            sparsity=1.0,
            learning_rate=0.02,
            options={
                "max_steps": 40,
                "hidden_size": 32,
                "imputer": "constant",
                "save_strategy": "no",
                "eval_strategy": "no",
            },
        )
    ],
    # As for scikit-learn's own estimators that draw batches at random.
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": "weights change the batches"},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("present", [1, 2])
def test_a_label_that_no_row_has_keeps_its_column(present):
    flags = np.c_[np.zeros(120), np.array(LABELS) == "positive", ["soup" in text for text in TEXTS]].astype(int)
    flags[:, present + 1 :] = 0
    fitted = InvRatClassifier(encoder="ngrams", options=QUICK).fit(TEXTS, flags)
    assert get_tags(fitted).classifier_tags.multi_label
    assert fitted.predict_proba(TEXTS).any(0).tolist() == flags.any(0).tolist()
    assert (fitted.predict(TEXTS) == flags).mean() > 0.9


def test_two_labels_are_scored_as_two_labels():
    flags = np.c_[np.array(LABELS) == "positive", ["soup" in text for text in TEXTS]].astype(int)
    fitted = InvRatClassifier(encoder="ngrams", options=QUICK).fit(TEXTS, flags)
    assert get_scorer("roc_auc")(fitted, TEXTS, flags) == pytest.approx(
        roc_auc_score(flags, fitted.predict_proba(TEXTS))
    )


def test_classes_may_look_like_lists_and_a_refit_forgets_the_columns():
    frame, classes = table().to_pandas(), ["[0, 5]", "[6, 10]"]
    fitted = InvRatClassifier(options=QUICK).fit(frame[["age"]], np.where(frame["age"] > 48, *classes))
    assert list(fitted.predict(pandas.DataFrame({"age": [70, 20]}))) == classes
    assert not hasattr(fitted.fit(TEXTS, LABELS), "feature_names_in_")
