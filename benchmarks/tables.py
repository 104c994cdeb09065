"""The additive model on real tables, beside boosting, logistic regression and an EBM; and under shifts."""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas
import shap
from common import processor, saved
from interpret.glassbox import ExplainableBoostingClassifier
from memory import measure
from pandas import DataFrame
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import invrat_hf
from invrat_hf.recipes import columns
from invrat_hf.reporting.card import markdown
from invrat_hf.targets.metrics import probability_metrics

SEEDS, MIN_HELD_OUT = range(3), 100
KNOWN_AT_ARREST = ["sex", "age", "age_cat", "race", "juv_fel_count", "juv_misd_count", "juv_other_count",
                   "priors_count", "c_charge_degree", "c_charge_desc", "days_b_screening_arrest"]  # fmt: skip
# The positive class, and the columns that are left out.
TABLES = {
    "adult": (">50K", []),
    "telco_churn": ("churn", ["customerID"]),
    "compas": ("no_recidivism", []),
    "diabetes_readmission": ("not_readmitted", ["encounter_id", "patient_nbr", "diag_1", "diag_2", "diag_3"]),
    "heart": ("disease", []),
}
SOURCES = {"heart": "hospital", "diabetes_readmission": "admission_source_id"}


def read(data: Path, name: str) -> tuple[DataFrame, np.ndarray, np.ndarray]:
    """The features, the labels as 0 and 1, and which rows train."""
    rows, (positive, ignored) = pandas.read_parquet(data / f"{name}.parquet"), TABLES[name]
    features = rows[KNOWN_AT_ARREST] if name == "compas" else rows.drop(columns=["label", "split", *ignored])
    return features, (rows.label == positive).to_numpy(int), (rows.split == "train").to_numpy()


def with_categories(features: DataFrame) -> DataFrame:
    """Boosting takes up to 255 of them."""
    named = features.select_dtypes(exclude="number")
    common = {name: cells.where(cells.isin(cells.value_counts().index[:250])) for name, cells in named.items()}
    return features.assign(**{str(name): cells.astype("category") for name, cells in common.items()})


def logistic(_: int) -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    others = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=10)
    encoding = make_column_transformer((numbers, make_column_selector(dtype_include="number")), remainder=others)
    return make_pipeline(encoding, LogisticRegression(max_iter=1000))


RIVALS: dict[str, Callable[[int], Any]] = {
    "boosting": lambda seed: HistGradientBoostingClassifier(max_iter=500, early_stopping=True, random_state=seed),
    "logistic": logistic,
    "EBM": lambda seed: ExplainableBoostingClassifier(n_jobs=1, random_state=seed),
}


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    start = process_time()
    return work(*arguments, **keywords), process_time() - start


def scores(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    found = probability_metrics(
        labels, (probabilities > 0.5).astype(int), np.c_[1 - probabilities, probabilities], ["0", "1"]
    )
    return {
        "auc": roc_auc_score(labels, probabilities),
        "accuracy": float(np.mean((probabilities > 0.5) == labels)),
        "calibration_error": found["calibration_error"],
    }


def ours(features: DataFrame, labels: np.ndarray, train: np.ndarray, seed: int, **keywords: Any) -> dict[str, float]:
    fit, fitting = columns.fit_additive, []

    def timed_fit(*arguments: Any) -> Any:
        found, seconds = timed(fit, *arguments)
        fitting.append(seconds)
        return found

    with patch.object(columns, "fit_additive", timed_fit):
        rows = features.assign(label=labels)[train]
        model, whole = timed(invrat_hf.train, rows, seed=seed, disable_tqdm=True, **keywords)
    results, explaining = timed(invrat_hf.explain, model, features[~train])
    return scores(labels[~train], np.array([result["probabilities"]["1"] for result in results])) | {
        "shown": float(np.mean([len(result["rationale"]) for result in results])),
        "fit": fitting[0],
        "train": whole,
        "explain": explaining / len(results),
        "damped": model.config.encoder_config.damped,
    }


def rival(name: str, features: DataFrame, labels: np.ndarray, train: np.ndarray, seed: int) -> dict[str, float]:
    features = with_categories(features)
    learner, seconds = timed(RIVALS[name](seed).fit, features[train], labels[train])
    return scores(labels[~train], learner.predict_proba(features[~train])[:, 1]) | {"fit": seconds}


def shap_seconds(features: DataFrame, labels: np.ndarray, train: np.ndarray) -> float:
    """Per row. It takes categories as their codes."""
    codes = with_categories(features).apply(lambda cells: cells.cat.codes if cells.dtype == "category" else cells)
    explainer = shap.TreeExplainer(RIVALS["boosting"](0).fit(codes[train], labels[train]))
    return timed(explainer.shap_values, codes[~train])[1] / (~train).sum()


def accuracy_and_speed(data: Path, work: Path, ebm_seeds: int) -> Iterator[str]:
    aucs, times = [], []
    for name in list(TABLES)[:-1]:
        rows = read(data, name)
        runs = {"ours": [saved(work / f"{name} ours {seed}.json", partial(ours, *rows, seed)) for seed in SEEDS]}
        for other in RIVALS:
            seeds = SEEDS[: {"logistic": 1, "EBM": ebm_seeds}.get(other)]
            runs[other] = [saved(work / f"{name} {other} {s}.json", partial(rival, other, *rows, s)) for s in seeds]
        mean = {key: np.mean([run[key] for run in runs["ours"]]) for key in runs["ours"][0] if key != "damped"}
        each = (", ".join(f"{100 * run['auc']:.1f}" for run in by_seed) for by_seed in runs.values())
        aucs.append([name, *each, f"{mean['shown']:.1f}", f"{100 * mean['calibration_error']:.1f}"])
        fits = (np.mean([run["fit"] for run in runs[other]]) for other in ("ours", "boosting", "EBM"))
        per_row = (mean["explain"], saved(work / f"{name} shap.json", partial(shap_seconds, *rows)))
        times.append([name, *(f"{fit:.2f}" for fit in (mean["train"], *fits)), *(f"{1e6 * s:.0f}" for s in per_row)])
    yield markdown(["AUC", "Additive", *RIVALS, "Columns shown", "Calibration error"], aucs)
    yield markdown(["", "train(), s", "Its fit", "Boosting's", "The EBM's", "explain(), µs a row", "SHAP's"], times)


def under_shifts(data: Path, work: Path) -> Iterator[str]:
    """Each source is left out in turn. No learner has it as a feature."""
    table = []
    for name, column in SOURCES.items():
        features, labels, _ = read(data, name)
        sources, plain = features[column].astype(str), features.drop(columns=column)
        for source in sources.value_counts().loc[lambda counts: counts >= MIN_HELD_OUT].index:
            train = (sources != source).to_numpy()
            ways = {
                "invariant": partial(ours, plain.assign(env=sources), labels, train, 0),
                "plain": partial(ours, plain, labels, train, 0),
                **{other: partial(rival, other, plain, labels, train, 0) for other in ("boosting", "logistic")},
            }
            runs = [saved(work / f"{name} without {source} {way}.json", run) for way, run in ways.items()]
            cells = (f"{100 * run['auc']:.1f} / {100 * run['accuracy']:.1f}" for run in runs)
            table.append([f"{name}, {source}", f"{(~train).sum():,}", *cells, ", ".join(runs[0]["damped"])])
    yield markdown(["AUC / accuracy on", "Rows", *ways, "Damped"], table)


def a_million_rows(data: Path) -> tuple[float, float]:
    """Train on rows of `adult`, drawn again and again, each with a weight of its own."""
    features, labels, _ = read(data, "adult")
    rows = features.assign(label=labels).sample(1_000_000, replace=True, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        rows.assign(fnlwgt=rows.fnlwgt + np.random.default_rng(0).random(len(rows))).to_csv(
            f"{folder}/rows.csv", index=False
        )
        return measure(Path(folder), ["train", f"--train_file={folder}/rows.csv", f"--output_dir={folder}/model"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, default=Path("data"), help="holds the sources in docs/results.md")
    parser.add_argument("--work_dir", type=Path, default=Path("runs"), help="delete it to measure afresh")
    parser.add_argument("--ebm_seeds", type=int, default=len(SEEDS), help="it takes minutes for each")
    options = parser.parse_args()
    data, work = options.data_dir, options.work_dir / "tables"
    warnings.simplefilter("ignore")
    print(f"{processor()}; set OMP_NUM_THREADS=1, since times are those of the processor\n")
    for table in (*under_shifts(data, work), *accuracy_and_speed(data, work, options.ebm_seeds)):
        print(table)
    peak, seconds = saved(work / "million.json", partial(a_million_rows, data))
    print(f"`invrat train` on a CSV of a million rows: {peak:.0f} MiB, {seconds:.0f} s")


if __name__ == "__main__":
    main()
