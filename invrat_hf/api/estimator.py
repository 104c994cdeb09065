"""`train` and `explain` as a scikit-learn estimator."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas
from datasets import Column
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted, validate_data

from ..data.columns import ENV, LABEL, TEXT, find_column, name_key
from ..data.labels import spelled_set
from ..errors import InvRatError
from ..model.from_encoder import NGRAMS, kind_read_by
from ..model.inputs.frames import from_arrow
from ..model.inputs.kinds import MULTI_LABEL, SINGLE_LABEL, TEXT_PAIR
from ..reporting.model_findings import Explanations, Scores
from ..targets import target_for
from .default_encoder import table_encoder
from .explain import explain
from .keywords import without_library_bars
from .saved_model import load_model
from .train import train

SUSPECT = "invrat suspect"  # a column, as is the next
WEIGHTS = "sample weight"
NO_LABEL = "(none)"
PASSED_ON = ("encoder", "objective", "unit", "sparsity", "keep", "gap_weight", "learning_rate", "num_train_epochs")


class InvRatClassifier(ClassifierMixin, BaseEstimator):
    """Classifies texts or a table's rows, and says which parts each answer was made from.

    `X` is texts if it is one sequence or one column of strings, and otherwise a table. The parameters are keywords of
    `train`, and None leaves its default. Without environments or a suspect, the objective has no invariance.
    With texts, `y` may be a matrix of zeros and ones, with a column for each of several labels, or a list of
    labels for each row. With `feature_columns`
    among the `options`, `X` is a DataFrame that holds them and the `text_column`.

    Args:
        random_state: `train`'s `seed`.
        verbose: Show a progress bar.
        options: Any other keywords of `train`.

    Attributes:
        model_: The `InvRatModel`, with the scores and the verdict in `model_.results`.
    """

    def __init__(
        self,
        *,
        encoder: str | None = None,
        objective: str | None = None,
        unit: str | None = None,
        sparsity: float | None = None,
        keep: int | None = None,
        gap_weight: float | None = None,
        learning_rate: float | None = None,
        num_train_epochs: float | None = None,
        random_state: Any = 42,
        verbose: bool = False,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.encoder, self.objective, self.unit, self.sparsity, self.keep = encoder, objective, unit, sparsity, keep
        self.gap_weight, self.learning_rate, self.num_train_epochs = gap_weight, learning_rate, num_train_epochs
        self.random_state, self.verbose, self.options = random_state, verbose, options

    def fit(self, X: Any, y: Any, environments: Any = None, suspect: Any = None, sample_weight: Any = None) -> Self:
        """Train. `environments`, `sample_weight` and `suspect` have a value a row; `suspect` may be a pattern."""
        for learned in ("model_", "classes_", "feature_names_in_", "n_features_in_"):
            self.__dict__.pop(learned, None)
        X, y, environments, suspect = map(from_arrow, (X, y, environments, suspect))
        keywords = {name: value for name in PASSED_ON if (value := getattr(self, name)) is not None}
        has_columns = TEXT_PAIR in getattr(X, "columns", ()) or bool(
            {"feature_columns", "text_pair_column"} & set(self.options or ())
        )
        if self.encoder is None and not (has_columns or _are_texts(X)):
            keywords["encoder"] = table_encoder(keywords | (self.options or {}))
        kind = kind_read_by(keywords.get("encoder"))
        rows = self._rows(X, kind.has_tokens and not has_columns, reset=True)
        labels: Any
        if kind.has_tokens and (_are_lists(y) or is_multilabel(y)):
            keywords["problem_type"] = MULTI_LABEL
            classes, labels = _label_sets(y)
        else:
            keywords["problem_type"] = SINGLE_LABEL
            classes, labels = self._classes(y)
        check_consistent_length(rows, labels, environments, None if isinstance(suspect, str) else suspect)
        rows[LABEL] = labels
        if environments is not None:
            rows[ENV] = list(environments)
        if sample_weight is not None:
            rows[WEIGHTS], keywords["weight_column"] = _weights(sample_weight, len(rows)), WEIGHTS
            labels = list(rows[LABEL][rows[WEIGHTS] > 0])
        if isinstance(suspect, str):
            keywords["suspect"] = suspect
        elif suspect is not None:
            rows[SUSPECT] = list(suspect)
            keywords["suspect_column"] = SUSPECT
            if kind.has_features:
                keywords["ignore_columns"] = SUSPECT
        keywords |= {"seed": self._seed(), "disable_tqdm": not self.verbose}
        model = train(rows, **keywords | (self.options or {}))
        target = target_for(model.config.problem_type)
        if model.config.num_labels != len({name for label in set(labels) for name in target.members(label)}):
            raise InvRatError("Some classes are empty, or differ only in case or spacing. Spell each in one way.")
        self.model_, self.classes_ = model, classes
        return self

    def _classes(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The distinct ones, and each row's as text."""
        y = column_or_1d(validate_data(self.__class__(), y=y), warn=True)
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InvRatError("y holds one class, and a classifier needs two or more. Add rows of another.")
        return classes, np.array([str(name) for name in classes], dtype=object)[numbers]

    def explain(self, X: Any) -> Explanations:
        """The pipeline's result for each row: its label as a string, the probabilities and the rationale."""
        check_is_fitted(self)
        kind = self.model_.config.inputs
        return explain(
            self.model_, self._rows(from_arrow(X), kind.has_tokens and not kind.has_other_columns, reset=False)
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (rows, classes) probabilities. Among several labels, one that no training row had gets 0."""
        probabilities = np.array([[*result["probabilities"].values(), 0] for result in self.explain(X)], np.float32)
        return probabilities[:, self._places()]

    @available_if(lambda self: self.model_.config.problem_type == MULTI_LABEL)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return how far each of several labels' probabilities is above its threshold."""
        return self.predict_proba(X) - np.array([*self.model_.config.target.thresholds, 0.5])[self._places()]

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        results, places = self.explain(X), self._places()
        target, names = target_for(self.model_.config.problem_type), self.model_.config.id2label
        answers = target.encode(list(map(target.predicted, results)), names, False)
        if answers.ndim == 1:
            return self.classes_[[places.index(own) for own in answers]]
        return np.pad(answers, ((0, 0), (0, 1)))[:, places].astype(int)

    def _places(self) -> list[int]:
        """Return each class's number in the model, or -1."""
        places = {name_key(name): place for place, name in self.model_.config.id2label.items()}
        return [places.get(name_key(str(name)), -1) for name in self.classes_]

    def _rows(self, X: Any, as_texts: bool, reset: bool) -> pandas.DataFrame:
        if as_texts:
            if not _are_texts(X):
                raise InvRatError("This classifier reads texts. Give X as a list or one column of strings.")
            return pandas.DataFrame({TEXT: _cells(X).ravel()})
        is_frame = isinstance(X, pandas.DataFrame)  # whose columns keep their own types
        X = validate_data(self, X, reset=reset, skip_check_array=is_frame, dtype=None, ensure_all_finite="allow-nan")
        names = [str(name) for name in getattr(self, "feature_names_in_", [f"x{at}" for at in range(X.shape[1])])]
        if taken := find_column(names, LABEL) or find_column(names, ENV):
            raise InvRatError(
                f"X has a column {taken!r}, a name that is kept for y or environments. Drop or rename it."
            )
        return pandas.DataFrame(X).set_axis(names, axis=1).reset_index(drop=True).infer_objects()

    def _seed(self) -> int:
        is_number = isinstance(self.random_state, int | np.integer)
        return int(self.random_state if is_number else check_random_state(self.random_state).randint(2**31))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        # With no encoder named, X may be a table, which takes one class a row.
        tags.classifier_tags.multi_label = self.encoder == NGRAMS or bool((self.options or {}).get("freeze_encoder"))
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The model is pickled as a checkpoint's files, which later releases still open."""
        state = dict(super().__getstate__())
        if (model := state.pop("model_", None)) is not None:
            with tempfile.TemporaryDirectory() as folder, without_library_bars():
                model.save_pretrained(folder)
                files = {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.suffix != ".py"}
            state["saved_model"] = files, dict(model.results or {})
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files, results = state.pop("saved_model", (None, None))
        super().__setstate__(state)
        if files is not None:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, without_library_bars():
                for name, content in files.items():
                    Path(folder, name).write_bytes(content)
                self.model_ = load_model(folder)
            self.model_.name_or_path, self.model_.results = "", Scores(results)


def _label_sets(y: Any) -> tuple[np.ndarray, list[str]]:
    """Return the distinct labels, and each row's set. A DataFrame's columns name them, and a matrix's number them."""
    if _are_lists(y):
        lists = MultiLabelBinarizer()
        y = pandas.DataFrame(lists.fit_transform(y), columns=lists.classes_)
    flags = np.asarray(y.toarray() if issparse(y) else y) > 0
    classes = np.asarray(getattr(y, "columns", range(flags.shape[1])))
    stand_in = [NO_LABEL] if flags.any(0).sum() < 2 else []  # a fold may have rows of only one, and a model needs two
    return classes, [spelled_set([*map(str, classes[row])] or stand_in) for row in flags]


def _are_lists(y: Any) -> bool:
    """Say whether each row's labels are listed by name, and not flagged in a matrix."""
    rows = list(y) if isinstance(y, list | tuple | pandas.Series) else []
    if not (rows and all(isinstance(row, list | tuple | set | np.ndarray) for row in rows)):
        return False
    return len(set(map(len, rows))) > 1 or (len(rows[0]) > 1 and not all(set(row) <= {0, 1} for row in rows))


def _weights(given: Any, count: int) -> np.ndarray:
    if (weights := np.asarray(given, dtype=float)).shape != (count,):
        raise InvRatError(f"sample_weight has the shape {weights.shape}. Give one number for each of the {count} rows.")
    return weights


def _cells(X: Any) -> np.ndarray:
    return np.array(X[:] if isinstance(X, Column) else X, dtype=object)


def _are_texts(X: Any) -> bool:
    is_one_column = len(getattr(X, "shape", ())) < 2 or X.shape[1] == 1
    cells = _cells(X) if is_one_column else np.empty(0)
    return cells.ndim > 0 and cells.size == len(cells) and pandas.api.types.infer_dtype(cells.ravel()) == "string"
