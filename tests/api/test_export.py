import json
import subprocess
import sys
from importlib import import_module

import onnxruntime
import pytest
import torch
from helpers import ROOT, TEXTS, encode, fitted, frozen_model, make_model

from invrat_hf import explain
from invrat_hf.cli import main


@pytest.mark.parametrize(
    ("encoder", "settings"),
    [
        ("gru", {"window": 5, "keep": 2}),
        ("gru", {"sampler": "penalty", "introspective": True}),
        ("bert", {"unit": "sentence", "chunk_length": 4, "dropped_cues": {"word": [[9], [40, 41]], "phrase": [[5]]}}),
        ("xlm-roberta", {"chunk_length": 3}),
        ("bert", {"freeze_encoder": True, "banned_terms": ["terrace"], "int8": False}),
    ],
    ids=str,
)
def test_onnxruntime_gives_the_same_labels_and_rationales_at_any_shape(
    encoder, settings, tmp_path, tmp_path_factory, capsys
):
    settings = settings | {"id2label": {0: "negative", 1: "positive"}}
    is_frozen = "freeze_encoder" in settings
    model = fitted(frozen_model(encoder, **settings), tmp_path) if is_frozen else make_model(encoder, **settings)
    model.save_pretrained(tmp_path)

    assert main(["export", str(tmp_path)]) == 0

    session = onnxruntime.InferenceSession(capsys.readouterr().out.splitlines()[-1])
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == ["negative", "positive"]
    for texts in (TEXTS, ["soup"], [""], ["The soup was superb. " * 40, "Dreadful, dreadful, dreadful."]):
        inputs = {name: encode(model, texts)[name].long() for name in ("input_ids", "attention_mask")}
        outputs = session.run(None, {name: values.numpy() for name, values in inputs.items()})
        named = {
            output.name: torch.tensor(values) for output, values in zip(session.get_outputs(), outputs, strict=True)
        }
        torch.testing.assert_close(named, dict(model(**inputs)), rtol=1e-4, atol=1e-4)

    alone = (tmp_path / "model.onnx").rename(tmp_path_factory.mktemp("alone") / "model.onnx")
    texts = [
        *TEXTS,
        "",
        "  Café [SEP] <s> 汤很好。 The terrace soup\u200b was superb!\n",
        "The soup was superb. " * 200,
    ]
    served = subprocess.run([sys.executable, ROOT / "examples/serve_onnx.py", alone, *texts], stdout=subprocess.PIPE)
    expected = [
        {
            "label": result["label"],
            "rationale": [{key: span[key] for key in ("start", "end", "text")} for span in result["rationale"]],
        }
        for result in explain(model, texts)
    ]
    assert list(map(json.loads, served.stdout.splitlines())) == expected


def test_without_the_extra_the_message_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setattr(import_module("invrat_hf.api.export"), "find_spec", lambda _: None)
    assert main(["export", "model"]) == 2
    assert "pip install onnx" in capsys.readouterr().err
