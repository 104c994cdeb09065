import gc
import os
from importlib import import_module

import datasets
import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# The tensors are tiny, so threads only get in each other's way. The variable reaches subprocesses.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# At the default, sweeping the libraries' million objects takes a tenth of the suite's time.
gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _libraries_unswept():
    """`Trainer` collects garbage in every run, which takes most of a small one unless the old objects are set aside."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def _a_cache_of_its_own(tmp_path_factory):
    datasets.config.HF_DATASETS_CACHE = os.environ["HF_DATASETS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _no_default_encoder(request, monkeypatch):
    """As in offline mode, since the real one is slow. A test that is marked `pretrained` gets it."""
    if request.node.get_closest_marker("pretrained") is None:
        module = import_module("invrat_hf.api.default_encoder")
        monkeypatch.setattr(module, "_on_disk", lambda _: None)
        monkeypatch.setattr(module, "is_offline_mode", lambda: True)
        monkeypatch.setattr(module, "is_english", lambda _: True)  # which takes a second to load
