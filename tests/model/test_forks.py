"""A model answers in forked workers and in many threads, within a container's cores, and without CTranslate2."""

import multiprocessing
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from unittest.mock import patch

import pytest
import torch
from helpers import (
    TEXTS,
    fitted,
    frozen_model,
    image_model,
    images,
    make_model,
    pair_model,
    pair_rows,
    photograph_model,
    table,
    table_model,
    unit_vectors,
)

from invrat_hf import InvRatModel
from invrat_hf.model.encoders import cpu
from invrat_hf.model.pipeline import RationaleExtractionPipeline

FORKS = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
KINDS = {
    "integers": lambda folder: (fitted(frozen_model(), folder), TEXTS),
    "floats": lambda folder: (fitted(frozen_model(int8=False), folder), TEXTS),
    "pairs": lambda folder: (
        fitted(pair_model(), folder, pair_rows(30), objective="rnp"),
        pair_rows(4).to_dict("records"),
    ),
    "gru": lambda _: (make_model(), TEXTS),
    "additive": lambda folder: (
        fitted(InvRatModel.from_encoder("additive", rows=table(), num_labels=2), folder, table()),
        table().to_list(),
    ),
    "mlp": lambda _: (table_model(), table().to_list()),
    "cnn": lambda _: (image_model(), images()["image"][:4]),
    "photographs": lambda folder: (fitted(photograph_model(), folder, images()), images()["image"][:4]),
}


@pytest.fixture
def _two_threads():
    """With one thread there is no pool for a child to wait for."""
    torch.set_num_threads(2)
    torch.ones(2**20).exp()
    yield
    torch.set_num_threads(1)


def in_a_fork(work):
    """Return what a forked child makes of the work. One that hangs fails the test."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(work()))
    child.start()
    try:
        assert ours.poll(60), "the child hangs"
        child.join(60)
        assert child.exitcode == 0
        return ours.recv()
    finally:
        child.kill()


def scores_of(extract, inputs):
    return [result["score"] for result in extract(inputs)]


@FORKS
@pytest.mark.usefixtures("_two_threads")
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_has_answered_gives_the_same_answers_in_a_forked_worker(kind, tmp_path):
    model, inputs = KINDS[kind](tmp_path)
    extract = RationaleExtractionPipeline(model=model, device="cpu")
    before = scores_of(extract, inputs)

    def work():
        torch.ones(2**20).exp()  # as large as a real model's tensors, which are shared out among threads
        with ThreadPoolExecutor(1) as pool:  # as a threaded worker does
            return scores_of(extract, inputs), pool.submit(scores_of, extract, inputs).result()

    assert in_a_fork(work) == (pytest.approx(before, abs=1e-5),) * 2
    assert (scores_of(extract, inputs), torch.get_num_threads()) == (before, 2)


@FORKS
def test_a_fork_while_another_thread_converts_an_encoder_does_not_wait_for_it():
    model = frozen_model()
    with cpu._converting:
        forked = in_a_fork(lambda: unit_vectors(model, TEXTS).tolist())
    assert forked == unit_vectors(model, TEXTS).tolist()


def test_threads_that_arrive_together_convert_once_and_get_their_own_answers(tmp_path):
    fitted(frozen_model(), tmp_path).save_pretrained(tmp_path)
    extract = RationaleExtractionPipeline(model=InvRatModel.from_pretrained(tmp_path), device="cpu")
    start, convert = threading.Barrier(len(TEXTS)), cpu._convert

    def slowly(encoder):
        time.sleep(0.2)
        return convert(encoder)

    def ask(text):
        start.wait()
        return extract(text)

    with patch.object(cpu, "_convert", side_effect=slowly) as converted, ThreadPoolExecutor(len(TEXTS)) as pool:
        results = list(pool.map(ask, TEXTS))

    assert converted.call_count == 1
    assert results == list(map(extract, TEXTS))


def test_an_encoder_is_converted_again_once_a_weight_has_changed():
    model, other = frozen_model(), frozen_model()
    before = unit_vectors(model, TEXTS)
    with torch.no_grad():
        for changed in (model, other):
            changed.predictor.trunk.encoder.encoder.layer[0].output.dense.weight.neg_()
    assert not torch.allclose(unit_vectors(model, TEXTS), before)
    assert torch.equal(unit_vectors(model, TEXTS), unit_vectors(other, TEXTS))


def test_the_runtime_starts_no_more_threads_than_a_container_allows():
    with (
        patch("os.cpu_count", return_value=64),
        patch("os.sched_getaffinity", return_value=set(range(64)), create=True),
        patch("joblib.externals.loky.backend.context._cpu_count_cgroup", return_value=3),
    ):
        assert cpu._runtime_of(frozen_model().predictor.trunk.encoder).num_encoders == 3


@pytest.mark.parametrize("stand_in", [None, ModuleType("ctranslate2")], ids=["not importable", "no extension"])
def test_without_ctranslate2_the_encoder_runs_in_floats_and_says_so_once(stand_in, monkeypatch, caplog, request):
    request.addfinalizer(cpu._ctranslate2.cache_clear)
    cpu._ctranslate2.cache_clear()
    monkeypatch.setitem(sys.modules, "ctranslate2", stand_in)

    assert torch.equal(unit_vectors(frozen_model(), TEXTS), unit_vectors(frozen_model(int8=False), TEXTS))
    assert caplog.text.count("runs in floats") == 1


def test_in_integers_a_sentence_of_any_length_has_one_vector_whatever_shares_its_call():
    model = frozen_model()
    texts = [" ".join(["soup"] * words) for words in range(1, 30)]  # up to and past the encoder's window
    assert torch.equal(unit_vectors(model, texts), torch.cat([unit_vectors(model, [text]) for text in texts]))
    in_floats = unit_vectors(frozen_model(int8=False), texts)
    assert (unit_vectors(model, texts) * in_floats).sum(1).min() > 0.97
