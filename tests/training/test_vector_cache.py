import sqlite3
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from helpers import TEXTS, encode, fitted, frozen_model

from invrat_hf.model.networks.frozen_trunk import FrozenTrunk
from invrat_hf.training import vector_cache
from invrat_hf.training.vector_cache import FILE, VectorStore, recalling


@pytest.fixture(autouse=True)
def _an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", str(tmp_path))


@pytest.fixture
def encoded(monkeypatch):
    """The number of units in each call of an encoder."""
    counts, real = [], FrozenTrunk.encode
    monkeypatch.setattr(FrozenTrunk, "encode", lambda *given: counts.append(given[-1]) or real(*given))
    return counts


def test_no_unit_is_encoded_twice_and_a_second_run_encodes_nothing(encoded, tmp_path):
    first = fitted(frozen_model(), tmp_path)
    ((stored,),) = sqlite3.connect(tmp_path / FILE).execute("SELECT count(*) FROM vectors")
    assert sum(encoded) == stored > 0

    second = fitted(frozen_model(), tmp_path)

    assert sum(encoded) == stored
    torch.testing.assert_close(first.state_dict(), second.state_dict())


def test_an_encoder_with_other_weights_shares_no_vectors(encoded, tmp_path):
    fitted(frozen_model(), tmp_path)
    alone = sum(encoded)
    fitted(frozen_model("distilbert"), tmp_path)
    assert sum(encoded) == 2 * alone


def test_recalled_vectors_give_the_same_answers(tmp_path):
    model = fitted(frozen_model(), tmp_path)
    with recalling(model):
        recalled = model(**encode(model, TEXTS)).logits
    torch.testing.assert_close(recalled, model(**encode(model, TEXTS)).logits, atol=1e-4, rtol=1e-4)


def test_the_store_keeps_to_its_bound_and_forgets_the_oldest(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_cache, "MAX_BYTES", 200_000)
    store = VectorStore()
    for batch in range(60):
        store.put({bytes([batch, unit]): np.full(400, batch, np.float32) for unit in range(10)})

    assert (tmp_path / FILE).stat().st_size < 250_000
    assert {key: vector[0] for key, vector in store.get([bytes([0, 0]), bytes([59, 0])]).items()} == {b";\0": 59}


def test_a_damaged_store_costs_a_warning_and_not_the_run(tmp_path, caplog):
    Path(tmp_path, FILE).write_bytes(b"half a page" * 500)
    assert fitted(frozen_model(), tmp_path).predictor.weights.any()
    assert "If it is damaged, delete it" in caplog.text
