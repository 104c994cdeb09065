"""The speed of the default encoder and of n-grams, as ratios in one run. Leave the machine idle meanwhile."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import datasets
import setfit
import torch
from common import processor
from pandas import DataFrame, read_parquet
from sentence_transformers import SentenceTransformer
from studies.real_rows import other_domains

import invrat_hf
from invrat_hf.api.default_encoder import ENGLISH
from invrat_hf.model.networks.voting import FrozenTrunk
from invrat_hf.reporting.card import markdown

SETFIT_STEPS, SETFIT_ITERATIONS, SETFIT_BATCH = 10, 20, 16


def seconds(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def setfit_seconds(rows: DataFrame) -> float:
    """Of its paper's 20 iterations, from the time of a few steps. All of them would take hours."""
    with tempfile.TemporaryDirectory() as folder:
        args = setfit.TrainingArguments(
            folder, SETFIT_BATCH, num_iterations=1, max_steps=SETFIT_STEPS, report_to="none"
        )
        trainer = setfit.Trainer(setfit.SetFitModel.from_pretrained(ENGLISH.name), args)
        taken = seconds(partial(trainer.train_embeddings, list(rows.text), list(rows.label)))
    return taken / SETFIT_STEPS * 2 * SETFIT_ITERATIONS * len(rows) / SETFIT_BATCH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("multi_domain", type=Path, help="a Parquet file of text, label and domain")
    reviews = read_parquet(parser.parse_args().multi_domain)
    train, test = (rows[["text", "label"]] for rows in other_domains(reviews, 2500))
    plain = partial(SentenceTransformer(ENGLISH.name, device="cpu").encode, prompt="query: ")
    plain(list(test.text[:64]))

    with tempfile.TemporaryDirectory() as folder, patch.object(datasets.config, "HF_DATASETS_CACHE", folder):
        first = seconds(partial(invrat_hf.train, train, f"{folder}/model", use_cpu=True))
        encoding = seconds(partial(plain, list(train.text)))
        with patch.object(FrozenTrunk, "encode", autospec=True, side_effect=FrozenTrunk.encode) as calls:
            second = seconds(partial(invrat_hf.train, train, use_cpu=True))
        model = invrat_hf.InvRatModel.from_pretrained(f"{folder}/model")
        explaining = seconds(partial(invrat_hf.explain, model, test, device="cpu"))
        reading = seconds(partial(plain, list(test.text)))
        small = [invrat_hf.train(train, encoder=name, max_steps=100, use_cpu=True) for name in ("ngrams", "gru")]
    ngrams, gru = (seconds(partial(invrat_hf.explain, each, list(train.text) * 4, device="cpu")) for each in small)

    pairs = {
        f"Training on {len(train):,} reviews, beside encoding them": (first, encoding),
        "The same, beside SetFit (extrapolated)": (first, setfit_seconds(train)),
        f"A second run, with {calls.call_count} calls of the encoder, beside the first": (second, first),
        f"Explaining {len(test):,} reviews, beside encoding them": (explaining, reading),
        f"Explaining {4 * len(train):,} with n-grams, beside the GRU": (ngrams, gru),
    }
    table = [[name, f"{ours:.1f}", f"{other:.1f}", f"{ours / other:.2g}"] for name, (ours, other) in pairs.items()]
    print(f"{processor()}, {torch.get_num_threads()} threads\n")
    print(markdown(["Work", "Seconds", "Beside", "Ratio"], table))


if __name__ == "__main__":
    main()
