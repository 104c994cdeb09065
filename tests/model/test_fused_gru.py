import logging
import os
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, TEXTS, encode, make_model, make_trainer
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn

from invrat_hf import InvRatError, InvRatModel
from invrat_hf.model.encoders.gru import PLAIN, kernel_name, multiply, pooled_bigru, usable_kernels
from invrat_hf.model.networks.trunk import max_pool

BUILDS = usable_kernels()[:-1]
needs_kernel = pytest.mark.skipif(not BUILDS, reason="the kernel was not compiled")


def one_sequence_at_a_time(directions, vectors, word_of, lengths, pools, pool_count, keep):
    states = [torch.zeros(0, 2 * directions[0].hidden_size)]
    for inputs in (vectors[word_of] * keep[:, None]).split(lengths.tolist()):
        if len(inputs):
            states.append(torch.cat([directions[0](inputs)[0], directions[1](inputs.flip(0))[0].flip(0)], dim=1))
    states = torch.cat(states)
    pooled = [states[pools == pool] for pool in range(pool_count)]
    return torch.stack([tensor.amax(0) if len(tensor) else states.new_zeros(tensor.shape[1]) for tensor in pooled])


@pytest.mark.skipif(not shutil.which("gcc") or os.name != "posix", reason="there is no compiler")
def test_where_there_is_a_compiler_the_kernel_was_built():
    assert "portable" in BUILDS, "Run scripts/setup, or pip install -e . again."


@pytest.mark.parametrize("build", BUILDS)
@given(
    hidden=st.integers(1, 70),
    size=st.integers(1, 9),
    lengths=st.lists(st.integers(0, 12), max_size=80),
    threads=st.sampled_from([1, 2, 5]),
    wanted=st.sampled_from(["keep", "weights", "both"]),
)
@example(hidden=3, size=2, lengths=[], threads=1, wanted="both")
@example(hidden=16, size=2, lengths=[0, 1, 0], threads=5, wanted="both")
@example(hidden=130, size=4, lengths=[300, 2], threads=2, wanted="both")
@example(hidden=48, size=4, lengths=[3, 1, 7] * 40, threads=1, wanted="both")
def test_values_and_gradients_equal_those_of_nn_gru(build, hidden, size, lengths, threads, wanted):
    directions = (nn.GRU(size, hidden), nn.GRU(size, hidden))
    vectors, word_of, keep = 3 * torch.randn(7, size), torch.randint(7, (sum(lengths),)), torch.rand(sum(lengths))
    keep[::3] = 0
    weights = [vectors, *directions[0].parameters(), *directions[1].parameters()]
    for weight in weights:
        weight.requires_grad_(wanted != "keep")
    keep.requires_grad_(wanted != "weights")
    leaves = [leaf for leaf in (keep, *weights) if leaf.requires_grad]
    # Most tokens are alone in their pool, which shows their states. The others share one, or are in none.
    pools = torch.where(torch.rand(sum(lengths)) < 0.7, torch.arange(sum(lengths)), torch.randint(-1, 3, keep.shape))
    d_states = torch.randn(len(pools) + 3, 2 * hidden)

    inputs = (directions, vectors, word_of, torch.tensor(lengths, dtype=torch.long), pools, len(d_states), keep)

    def run(function):
        states = function(*inputs)
        loss = (states * d_states).sum() + sum(0 * leaf.sum() for leaf in leaves)
        return states, torch.autograd.grad(loss, leaves)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INVRAT_KERNEL", build)
        torch.set_num_threads(threads)
        try:
            states, gradients = run(pooled_bigru)
            with torch.no_grad():  # which stores no states
                assert pooled_bigru(*inputs).equal(states)
        finally:
            torch.set_num_threads(1)
    expected_states, expected_gradients = run(one_sequence_at_a_time)
    torch.testing.assert_close(states, expected_states, rtol=0, atol=1e-5)
    torch.testing.assert_close(gradients, expected_gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("build", BUILDS)
@given(shape=st.tuples(*[st.integers(0, 300)] * 3), transposed=st.booleans())
def test_products_equal_those_of_pytorch(build, shape, transposed):
    rows, depth, columns = shape
    left, right = torch.randn(depth, rows).T if transposed else torch.randn(rows, depth), torch.randn(columns, depth).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INVRAT_KERNEL", build)
        torch.testing.assert_close(multiply(left, right), left @ right, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("build", BUILDS)
def test_values_that_saturate_or_are_not_numbers_behave_as_in_nn_gru(build, monkeypatch):
    monkeypatch.setenv("INVRAT_KERNEL", build)
    directions, vectors = (nn.GRU(1, 16), nn.GRU(1, 16)), torch.tensor([[1e20], [-1e3], [torch.nan], [0.5]])
    inputs = (
        directions,
        vectors,
        torch.tensor([3, 0, 1, 2]),
        torch.tensor([3, 1]),
        torch.tensor([0, 1, 2, 2]),
        3,
        torch.ones(4),
    )
    torch.testing.assert_close(pooled_bigru(*inputs), one_sequence_at_a_time(*inputs), equal_nan=True)


@needs_kernel
@pytest.mark.parametrize(
    "wrong",
    [
        {"word_of": [0, 2]},
        {"word_of": [0, -1]},
        {"lengths": [3]},
        {"lengths": [3, -1]},
        {"pools": [0, 1]},
        {"pools": [0]},
    ],
    ids=str,
)
def test_indices_out_of_range_never_reach_the_kernel(wrong):
    indices = {"word_of": [0, 1], "lengths": [2], "pools": [0, 0]} | wrong
    with pytest.raises((IndexError, ValueError), match="word_of"):
        pooled_bigru((nn.GRU(1, 2), nn.GRU(1, 2)), torch.ones(2, 1), *map(torch.tensor, indices.values()), 1)


@needs_kernel
@pytest.mark.parametrize("unit", ["phrase", "word"])
def test_both_paths_train_the_same_model_and_open_each_others_checkpoints(unit, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "invrat_hf")
    models = {}
    for path in (BUILDS[0], PLAIN):
        monkeypatch.setenv("INVRAT_KERNEL", path)
        models[path] = make_model(unit=unit, window=7)
        make_trainer(tmp_path, models[path], optim="sgd", learning_rate=0.1).train()
    assert f"fused CPU kernel ({BUILDS[0]})" in caplog.text
    assert "nn.GRU (cpu)" in caplog.text
    fused, plain = (model.state_dict() for model in models.values())
    torch.testing.assert_close(fused, plain)

    model = models[PLAIN].eval()
    expected = model(**encode(model, TEXTS))
    model.save_pretrained(tmp_path)
    monkeypatch.setenv("INVRAT_KERNEL", BUILDS[0])
    torch.testing.assert_close(InvRatModel.from_pretrained(tmp_path)(**encode(model, TEXTS)), expected)


def test_an_unknown_kernel_is_explained(monkeypatch):
    monkeypatch.setenv("INVRAT_KERNEL", "fastest")
    with pytest.raises(InvRatError, match=r"INVRAT_KERNEL .* plain"):
        kernel_name()


def test_without_a_compiler_the_package_builds_and_says_which_path_it_takes(tmp_path):
    root, source = ROOT, tmp_path / "source"
    shutil.copytree(root / "invrat_hf", source / "invrat_hf", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in ("setup.py", "setup.cfg", "README.md", "LICENSE"):
        shutil.copy(root / name, source)
    build = [sys.executable, "setup.py", "build", "--build-lib", tmp_path]
    subprocess.run(build, cwd=source, env=os.environ | {"CC": "no-such-compiler"}, check=True, capture_output=True)

    script = "from invrat_hf.model.encoders.gru import *; GRUEncoder(GRUEncoderConfig()).log_path()"
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert "To train several times faster" in run.stderr


def test_max_pooling_by_hand_with_a_tie_an_empty_pool_and_a_row_left_out():
    states = torch.tensor([[9.0, 9.0], [-1.0, 2.0], [-1.0, 3.0], [4.0, -5.0]], requires_grad=True)
    pooled = max_pool(states, torch.tensor([-1, 0, 0, 2]), 3)
    pooled.backward(torch.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]))
    assert pooled.tolist() == [[-1, 3], [0, 0], [4, -5]]
    assert states.grad.tolist() == [[0, 0], [0.5, 0], [0.5, 2], [5, 6]]
