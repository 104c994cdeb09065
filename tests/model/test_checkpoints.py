import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, TEXTS, close, encode, make_model, make_trainer, snapshot
from safetensors.torch import load_file, save_file
from transformers import AutoModel, pipeline

from invrat_hf import InvRatError

LOAD_AND_RUN = """
import json, sys
import invrat_hf
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, pipeline

texts, report = json.load(sys.stdin), {}
for path in sys.argv[1:]:
    inputs = AutoTokenizer.from_pretrained(path)(texts, padding=True, return_tensors="pt")
    outputs = [auto.from_pretrained(path)(**inputs) for auto in (AutoModel, AutoModelForSequenceClassification)]
    report[path] = {
        "outputs": [{name: value.tolist() for name, value in output.items()} for output in outputs],
        "results": pipeline("rationale-extraction", model=path, device="cpu")(texts),
        "labels": [result["label"] for result in pipeline("text-classification", model=path)(texts[:3])],
    }
print(json.dumps(report))
"""


def test_a_saved_model_gives_the_same_answers_in_a_new_process(tmp_path):
    cases = [
        ("gru", "invrat", {}),
        ("gru", "3player", {"sampler": "penalty"}),
        ("bert", "invrat", {"shared_trunk": False}),
        ("distilbert", "rnp", {"unit": "sentence"}),
        ("roberta", "invrat", {"chunk_length": 3}),
        ("xlm-roberta", "3player", {}),
        ("gru", "fr", {"dropped_cues": {"word": [[9]]}}),
        ("gru", "groupdro", {}),
    ]
    expected = {}
    for number, (encoder, objective, settings) in enumerate(cases):
        model, path = make_model(encoder, **settings), str(tmp_path / str(number))
        make_trainer(path, model, objective=objective).train()
        model.eval().save_pretrained(path)
        output = {name: value.tolist() for name, value in model(**encode(model, TEXTS)).items()}
        results = pipeline("rationale-extraction", model=model, tokenizer=model.tokenizer, device="cpu")(TEXTS)
        expected[path] = {"outputs": [output] * 2, "results": results, "labels": [r["label"] for r in results[:3]]}
        assert {file.suffix for file in Path(path).iterdir()} == {".json", ".safetensors", ".py"}

    command = [sys.executable, "-c", LOAD_AND_RUN, *expected]
    run = subprocess.run(command, input=json.dumps(TEXTS), capture_output=True, text=True, cwd=tmp_path, check=False)

    assert run.returncode == 0, run.stderr
    # Loaded weights lie at other addresses, and on some processors that changes a matrix product's last bit.
    assert close(run.stdout, 2e-6) == expected


KILLED_WHILE_SAVING = """
import os, sys, torch
from helpers import make_trainer

save = torch.save

def save_half_and_die(value, path, **options):
    save(value, path, **options)
    if str(path).endswith(os.path.join("checkpoint-4", "optimizer.pt")):
        os.truncate(path, os.path.getsize(path) // 2)
        os.kill(os.getpid(), 9)

torch.save = save_half_and_die
make_trainer(sys.argv[1], max_steps=6, save_strategy="steps", save_steps=2, save_total_limit=1).train()
"""


def test_training_resumes_from_the_checkpoint_before_the_one_that_a_kill_cut_short(tmp_path, caplog):
    run = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path], cwd=FIXTURES.parent, check=False)
    assert run.returncode == -9
    resumed, unbroken = make_trainer(tmp_path, max_steps=6), make_trainer(tmp_path / "unbroken", max_steps=6)
    with pytest.raises(InvRatError, match="earlier checkpoint"):
        resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-4"))

    unbroken.train()
    resumed.train(resume_from_checkpoint=True)

    assert "Passing over" in caplog.text
    torch.testing.assert_close(snapshot(resumed.model), snapshot(unbroken.model), rtol=0, atol=0)


def test_a_save_that_fails_leaves_the_model_that_was_there(tmp_path, monkeypatch):
    make_model().save_pretrained(tmp_path)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    def full_disk(_, path, **__):
        Path(path).write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr("transformers.modeling_utils.safe_save_file", full_disk)
    with pytest.raises(OSError, match="No space"):
        make_model("bert").save_pretrained(tmp_path)

    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("damage", ["cut short", "a tensor missing"])
def test_damaged_weights_are_refused(damage, tmp_path):
    make_model().save_pretrained(tmp_path)
    path = tmp_path / "model.safetensors"
    if damage == "cut short":
        path.write_bytes(path.read_bytes()[:-100])
    else:
        save_file(
            {name: tensor.clone() for name, tensor in load_file(path).items() if name != "predictor.head.bias"}, path
        )

    with pytest.raises(InvRatError, match="damaged"):
        AutoModel.from_pretrained(tmp_path)
