from pathlib import Path

import datasets
import diskcache
import pytest
import torch
from helpers import TEXTS, encode, fitted, frozen_model

from invrat_hf.model.networks.frozen_trunks import FrozenTrunk
from invrat_hf.recipes import vector_cache
from invrat_hf.recipes.vector_cache import FOLDER, with_cached_vectors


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
    stored = len(diskcache.Cache(tmp_path / FOLDER))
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
    recalled = with_cached_vectors(model)(**encode(model, TEXTS)).logits
    torch.testing.assert_close(recalled, model(**encode(model, TEXTS)).logits, atol=1e-4, rtol=1e-4)


def test_the_store_keeps_to_its_bound(encoded, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_cache, "MAX_BYTES", 1)
    fitted(frozen_model(), tmp_path)
    assert len(diskcache.Cache(tmp_path / FOLDER)) < sum(encoded) / 10


def test_a_damaged_store_costs_a_warning_and_not_the_run(tmp_path, caplog):
    Path(tmp_path, FOLDER).mkdir()
    Path(tmp_path, FOLDER, "cache.db").write_bytes(b"half a page" * 500)
    assert fitted(frozen_model(), tmp_path).predictor.weights.any()
    assert "If it is damaged, delete it" in caplog.text
