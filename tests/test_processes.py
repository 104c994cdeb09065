"""Run as a script, this file is what each of the two processes does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import make_model, make_trainer, snapshot
from safetensors.torch import load_file, save_file
from transformers import TrainerCallback

CASES = {
    "identity": ({}, {}),
    "relu": ({}, {"gap_function": "relu"}),
    "words in turns": ({"unit": "word"}, {"gap_function": "relu", "schedule": "1:1:1"}),
    "accumulating": ({}, {"gradient_accumulation_steps": 2}),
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
        gap_floor=0,  # it is taken within each process
        **arguments,
    )
    assert trainer.args.world_size == processes
    gaps = []
    model.register_forward_hook(lambda _, __, terms: gaps.append(terms["predictor_loss"] - terms["aware_loss"]))
    trainer.train()
    return recorder.gradients | snapshot(model) | {"own gaps": torch.stack(gaps)}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    run = subprocess.run([*launch, "--nproc-per-node=2", __file__, folder], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return {case: [load_file(folder / f"{case} {rank}") for rank in range(2)] for case in CASES}


@pytest.mark.parametrize("case", CASES)
def test_two_processes_get_the_gradients_of_one_with_the_doubled_batch(case, results, tmp_path):
    expected = train(case, tmp_path, processes=1)
    del expected["own gaps"]
    first, second = (own.pop("own gaps") for own in results[case])
    assert (first * second < 0).any()  # so that h, applied by each alone, would give other gradients
    for own in results[case]:
        torch.testing.assert_close(own, expected, rtol=1e-3, atol=1e-4)


if __name__ == "__main__":
    for name in CASES:
        save_file(train(name, sys.argv[1], processes=2), Path(sys.argv[1], f"{name} {os.environ['RANK']}"))
