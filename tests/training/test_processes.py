"""Run as a script, this file is what each of the two processes does."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import datasets
import pytest
import torch
from helpers import ROOT, fitted, frozen_model, make_model, make_trainer, snapshot
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback

from invrat_hf.model.networks.voting import FrozenTrunk

GRADIENT_GAME = {"shared_trunk": False}  # phrases over one encoder would alternate, with no gap in their steps
CASES = {
    "identity": (GRADIENT_GAME, {}),
    "relu": (GRADIENT_GAME, {"gap_function": "relu"}),
    "words in turns": ({"unit": "word"}, {"gap_function": "relu", "schedule": "1:1:1"}),
    "accumulating": (GRADIENT_GAME, {"gradient_accumulation_steps": 2}),
    "alternating": ({}, {}),
}
BATCH, STEPS = 8, 6


class Recorder(TrainerCallback):
    def __init__(self):
        self.gradients = {}

    def on_pre_optimizer_step(self, args, state, control, model, **_):
        for name, weight in model.named_parameters():
            if weight.grad is not None:
                self.gradients[f"{name} at step {state.global_step}"] = weight.grad.clone()


def train(case, folder, processes):
    """The gradients of every step and the last weights, and the gap that each pass found in its own rows."""
    settings, arguments = CASES[case]
    model, recorder = make_model(num_environments=2, dropout=0.0, sample_masks=False, **settings), Recorder()
    model.aware_head.weight.data.normal_()
    trainer = make_trainer(
        folder,
        model,
        trainer_options={"callbacks": [recorder]},
        per_device_train_batch_size=BATCH // processes,
        train_sampling_strategy="sequential",
        optim="sgd",
        learning_rate=0.01,
        max_steps=STEPS,
        **arguments,
    )
    assert trainer.args.world_size == processes
    gaps = []
    model.register_forward_hook(lambda _, __, terms: gaps.append(terms.get("gap", torch.zeros(())).detach()))
    trainer.train()
    return recorder.gradients | snapshot(model) | {"own gaps": torch.stack(gaps)}


def train_frozen(folder):
    """The votes that were fitted, and how many units this process encoded."""
    with (
        patch.object(datasets.config, "HF_DATASETS_CACHE", f"{folder}/cache"),
        patch.object(FrozenTrunk, "encode", autospec=True, side_effect=FrozenTrunk.encode) as encode,
    ):
        votes = fitted(frozen_model(), folder).predictor.weights
    return {"votes": votes, "encoded": torch.tensor(sum(call.args[-1] for call in encode.call_args_list))}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # The manual's command. With `--cpu` in place of `--multi_gpu`, Accelerate would start only one.
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    command = [*launch, "--main_process_ip=127.0.0.1", f"--main_process_port={port}", __file__, folder]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "tests"]))}
    run = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return {case: [load_file(folder / f"{case} {rank}") for rank in range(2)] for case in (*CASES, "frozen")}


@pytest.mark.parametrize("case", CASES)
def test_two_processes_get_the_gradients_of_one_with_the_doubled_batch(case, results, tmp_path):
    expected = train(case, tmp_path, processes=1)
    del expected["own gaps"]
    first, second = (process.pop("own gaps") for process in results[case])
    if case != "alternating":
        assert (first * second < 0).any()  # so that h, applied by each alone, would give other gradients
    for process in results[case]:
        torch.testing.assert_close(process, expected, rtol=1e-3, atol=1e-4)


def test_two_processes_share_the_encoding_and_fit_the_votes_of_one(results, tmp_path):
    alone, shares = train_frozen(tmp_path), [process["encoded"] for process in results["frozen"]]
    assert sum(shares) == alone["encoded"]
    assert abs(shares[0] - shares[1]) <= 1
    for process in results["frozen"]:
        torch.testing.assert_close(process["votes"], alone["votes"], rtol=0.01, atol=0.01)


if __name__ == "__main__":
    save_file(train_frozen(sys.argv[1]), Path(sys.argv[1], f"frozen {os.environ['RANK']}"))
    for name in CASES:
        save_file(train(name, sys.argv[1], processes=2), Path(sys.argv[1], f"{name} {os.environ['RANK']}"))
