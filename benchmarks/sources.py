"""Models on sources that they have not seen: as they are, after 50 labels, and with a threshold."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import data_parser, processor, saved
from pandas import DataFrame, read_parquet
from sklearn.metrics import balanced_accuracy_score
from studies.baselines import tfidf_answers, whole_text_answers

import invrat_hf
from invrat_hf import InvRatModel
from invrat_hf.recipes.vector_cache import with_cached_vectors

POOLED = ("guard", "crisis", "aitext", "stance")
LABELS = 50
DRAWS = 8
RATES = (0.01, 0.05)

DETECTED = {"guard": "unsafe", "crisis": "on-topic", "aitext": "ai", "hateval": "hate"}
PADDING = (
    "Please give the answer as a short list.",
    "Thanks in advance, and have a nice day.",
    "I am writing this on the train to work.",
)
UNFAMILIAR = {"another script": "zh_shopping", "biographies": "bios_nurse_surgeon"}


class Sets:
    """The files, and the models that several parts share."""

    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work = data, work

    def rows(self, name: str, split: str) -> DataFrame:
        rows = read_parquet(self.data / f"{name}.parquet").query("split == @split")
        return rows[[column for column in ("text", "text_pair", "label", "source") if column in rows]]

    def model(self, name: str, seed: int, **keywords: Any) -> InvRatModel:
        folder, rows = self.work / "models" / f"{name} {seed} {sorted(keywords.items())}", self.rows(name, "train")
        if not (folder / "all_results.json").exists():
            environments = {"env_column": "source"} if "source" in rows else {}
            invrat_hf.train(rows, folder, seed=seed, disable_tqdm=True, **environments | keywords)
        model = InvRatModel.from_pretrained(folder)
        model.results = saved(folder / "all_results.json", dict)
        return model


def explained(model: Any, rows: DataFrame) -> DataFrame:
    return DataFrame(invrat_hf.explain(with_cached_vectors(model), rows.drop(columns="label", errors="ignore")))


def balanced(rows: DataFrame, answers: Any) -> float:
    return round(100 * balanced_accuracy_score(rows.label, answers), 1)


def held_out(sets: Sets, seed: int) -> dict[str, Any]:
    """Train on some sources, and score on the others. The baselines have no seed."""
    found = {}
    for name in POOLED:
        train, test, model = sets.rows(name, "train"), sets.rows(name, "test"), sets.model(name, seed)
        answers, results = explained(model, test), model.results or {}
        is_right = (answers.label.to_numpy() == test.label).groupby(answers.familiar.to_numpy())
        found[name] = {
            "ours": balanced(test, answers.label),
            "forecast": round(100 * results["new_environment_balanced_accuracy"], 1),
            "layers": results["settings"]["encoder_layers"],
            "rows and accuracy, by familiar": {
                str(side): [len(own), round(100 * own.mean(), 1)] for side, own in is_right
            },
        }
        if seed == 0:
            weights = len(train) / train.label.nunique() / train.groupby("label").text.transform("size").to_numpy()
            for title, learner in (("TF-IDF", tfidf_answers), ("whole text", whole_text_answers)):
                found[name][title] = balanced(test, learner(train, list(test.text), weights))
            unaided = invrat_hf.train(train[["text", "label"]], seed=seed, disable_tqdm=True)
            found[name]["no environments"] = balanced(test, explained(unaided, test).label)
    return found


def adapted(sets: Sets, seed: int) -> dict[str, Any]:
    """Adapt with labels that are drawn from half of the test sources' rows, and score on the other half."""
    found = {}
    for name in POOLED:
        model, scores = sets.model(name, seed), []
        for draw in range(DRAWS):
            rows = sets.rows(name, "test").drop(columns="source").sample(frac=1, random_state=draw)
            few, others = rows[:LABELS], rows[len(rows) // 2 :]
            alone = invrat_hf.train(few, validation_share=0, seed=seed, disable_tqdm=True)
            models = (model, alone, invrat_hf.adapt(model, few))
            scores.append([balanced(others, explained(own, others).label) for own in models])
        found[name] = dict(zip(("old", "alone", "adapted"), np.mean(scores, 0).round(1).tolist(), strict=True))
    return found


def rates_of(model: Any, rows: DataFrame, label: str) -> list[float]:
    """Return the recall and the rate of false alarms."""
    given, has = explained(model, rows).label.to_numpy() == label, (rows.label == label).to_numpy()
    return [round(100 * given[side].mean(), 1) for side in (has, ~has)]


def thresholds(sets: Sets, seed: int) -> dict[str, Any]:
    """Ask for a rate, and measure it on a third of the same sources' rows, and on new sources."""
    found = {}
    for name, label in DETECTED.items():
        rows = sets.rows(name, "train").sample(frac=1, random_state=seed)[:3000]
        seen, unseen = rows[len(rows) // 3 :], rows[: len(rows) // 3]
        for rate in RATES:
            keywords: dict[str, Any] = {"env_column": "source"} if "source" in rows else {}
            model = invrat_hf.train(
                seen, detect=label, false_positive_rate=rate, seed=seed, disable_tqdm=True, **keywords
            )
            found[f"{name} at {rate}"] = [rates_of(model, own, label) for own in (unseen, sets.rows(name, "test"))]
    return found


def detection(sets: Sets, seed: int) -> dict[str, Any]:
    """Pad a guard's inputs with harmless sentences, and find the sentence on which a response is grounded."""
    test, found = sets.rows("guard", "test"), dict[str, Any]()
    for title, keywords in (("guard, detect", {"detect": "unsafe"}), ("guard", {})):
        model = sets.model("guard", seed, **keywords)
        padded = (test.assign(text=test.text + "".join(f" {own}" for own in PADDING[:count])) for count in range(4))
        found[title] = [rates_of(model, rows, "unsafe") for rows in padded]
    train, test = sets.rows("grounding", "train"), sets.rows("grounding", "test")
    for title, keywords in (("grounding, detect", {"detect": "grounded"}), ("grounding", {})):
        found[title] = balanced(test, explained(sets.model("grounding", seed, **keywords), test).label)

    def by_overlap(rows: DataFrame, least: float) -> float:
        return balanced(rows, np.where(overlaps(rows) >= least, "grounded", "ungrounded"))

    return found | {"word overlap": by_overlap(test, max(np.linspace(0, 1, 21), key=partial(by_overlap, train)))}


def overlaps(rows: DataFrame) -> np.ndarray:
    """Return the share of each response's words that its document has."""
    words = rows[["text", "text_pair"]].map(lambda text: set(re.findall(r"\w+", text.lower())))
    return np.array([len(text & pair) / max(len(pair), 1) for text, pair in words.to_numpy()])


def familiar(sets: Sets, seed: int) -> dict[str, Any]:
    """Give a model of bank queries its test rows, and other kinds of text. Return the familiar shares."""
    found = {}
    for title, keywords in (("default", {}), ("ngrams", {"encoder": "ngrams"})):
        model = sets.model("banking77", seed, **keywords)
        for kind, name in ({"held out": "banking77"} | UNFAMILIAR).items():
            rows = sets.rows(name, "test")
            answers = explained(
                model, rows.sample(min(1000 if name == "banking77" else 300, len(rows)), random_state=0)
            )
            found[f"{title}, {kind}"] = round(100 * answers.familiar.mean(), 1)
    return found


PARTS: dict[str, Callable[[Sets, int], dict[str, Any]]] = {
    part.__name__: part for part in (held_out, adapted, thresholds, detection, familiar)
}


def main() -> None:
    options = data_parser(__doc__, PARTS).parse_args()
    sets = Sets(options.data_dir, options.work_dir / "sources")
    print(processor())
    for name in options.only:
        for seed in range(options.seeds):
            for title, found in saved(sets.work / f"{name}-{seed}.json", partial(PARTS[name], sets, seed)).items():
                print(f"{name}, seed {seed}, {title}: {found}")


if __name__ == "__main__":
    main()
