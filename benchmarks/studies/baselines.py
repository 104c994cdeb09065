"""What a user might try instead. Each chooses its settings by cross-validation on the training rows."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from pandas import DataFrame, read_parquet
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import LinearSVC

from invrat_hf.api.default_encoder import ENGLISH, default_encoder
from invrat_hf.cues.tfidf import LETTERS, SPACELESS, WORDS
from invrat_hf.data.planting import FLIPPED_TEXT
from invrat_hf.evaluation.rationales import flip_rate
from invrat_hf.model.inputs.bans import deleting
from invrat_hf.model.modeling import InvRatModel
from invrat_hf.recipes.vector_cache import CachedTrunk
from invrat_hf.targets.metrics import classification_metrics, worst_group_accuracy

Learner = Callable[[DataFrame, list[str], np.ndarray], np.ndarray]  # from training rows, texts and row weights


def tfidf_answers(train: DataFrame, texts: list[str], weights: np.ndarray) -> np.ndarray:
    """Answer by TF-IDF of words or of letters, whichever validates better."""
    is_spaced = train.text.str.count(" ").sum() * 20 > train.text.str.len().sum()
    fits = []
    for way in (WORDS, LETTERS if is_spaced else SPACELESS):
        features = TfidfVectorizer(sublinear_tf=True, min_df=2, **way)
        learner = LinearSVC(dual=True, tol=0.1, random_state=0)
        fits.append((_tuned(learner, (0.2, 1), features.fit_transform(train.text), train, weights), features))
    best, features = max(fits, key=lambda fit: fit[0].best_score_)
    return best.predict(features.transform(texts))


def whole_text_answers(train: DataFrame, texts: list[str], weights: np.ndarray) -> np.ndarray:
    """The default encoder's vector of the whole text, and logistic regression."""
    model = InvRatModel.from_encoder(**default_encoder(train.text, False), num_labels=2)
    trunk = CachedTrunk(model.predictor.trunk)

    def vectors(some: list[str]) -> np.ndarray:
        ids = [
            row or [model.tokenizer.unk_token_id] for row in model.tokenizer(some, add_special_tokens=False).input_ids
        ]
        numbers = torch.repeat_interleave(torch.tensor([len(row) for row in ids]))
        return trunk.vectors(torch.from_numpy(np.concatenate(ids)), numbers, len(ids))[0].numpy()

    seen = vectors(list(train.text))
    centre, spread = seen.mean(0), np.sqrt(seen.var(0).sum())
    best = _tuned(LogisticRegression(max_iter=300), (1, 10, 100), (seen - centre) / spread, train, weights)
    return best.predict((vectors(texts) - centre) / spread)


def setfit_answers(train: DataFrame, texts: list[str], weights: np.ndarray) -> np.ndarray:
    """The default encoder fine-tuned by SetFit, on ten pairs for each row. It takes no weights."""
    import setfit

    model = setfit.SetFitModel.from_pretrained(ENGLISH.name)
    with tempfile.TemporaryDirectory() as folder:
        args = setfit.TrainingArguments(folder, num_iterations=5, save_strategy="no", report_to="none")
        setfit.Trainer(model, args, train_dataset=Dataset.from_pandas(train[["text", "label"]])).train()
    return model.predict(texts, as_numpy=True)


def _tuned(learner: Any, strengths: tuple[float, ...], features: Any, train: DataFrame, weights: np.ndarray) -> Any:
    search = GridSearchCV(learner, {"C": strengths}, cv=StratifiedKFold(3, shuffle=True, random_state=0))
    return search.fit(features, train.label, sample_weight=weights)


@dataclass(frozen=True)
class Baseline:
    """A `Run`'s learner."""

    answers: Learner
    balanced_by: str | None = None  # a column; each label weighs the same within each of its values
    deleted: tuple[str, ...] = ()  # terms

    @property
    def __name__(self) -> str:
        return f"{self.answers.__name__} {self.balanced_by} {self.deleted}"

    def __call__(self, corpus: Path, scored: str) -> dict[str, float]:
        train, test = (read_parquet(corpus / f"{split}.parquet") for split in ("train", scored))
        texts = [*test.text, *test.get(FLIPPED_TEXT, ())]
        if self.deleted:
            delete = deleting(self.deleted).normalize_str
            train, texts = train.assign(text=train.text.map(delete)), list(map(delete, texts))
        weights = np.ones(len(train))
        if self.balanced_by:
            weights = 1 / train.groupby(["label", self.balanced_by]).text.transform("size").to_numpy()
        answers = self.answers(train, texts, weights / weights.mean()).tolist()
        labels, environments = list(test.label), list(test.env) if "env" in test else None
        scores = classification_metrics(labels, answers[: len(test)], environments)
        if environments:
            scores["worst_group_accuracy"] = worst_group_accuracy(labels, answers[: len(test)], environments)
        if FLIPPED_TEXT in test:
            scores["flip_rate"] = flip_rate(answers[: len(test)], answers[len(test) :])
        return {f"test_{name}": value for name, value in scores.items()}
