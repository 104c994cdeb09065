import json
import re
import runpy
import subprocess
import sys
from importlib import import_module

import onnxruntime
import pytest
import torch
from helpers import (
    ROOT,
    TEXTS,
    close,
    encode,
    fitted,
    frozen_model,
    make_model,
    reviews,
    subword_tokenizer,
    table,
    ticket_rows,
    tiny_transformer,
)

from invrat_hf import InvRatError, InvRatModel, explain, export, train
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
        torch.testing.assert_close(named, dict(model(**inputs, output_details=True)), rtol=1e-4, atol=1e-4)

    alone = (tmp_path / "model.onnx").rename(tmp_path_factory.mktemp("alone") / "model.onnx")
    texts = [
        *TEXTS,
        "",
        "  Café [SEP] <s> 汤很好。 The terrace soup\u200b was superb!\n",
        "The soup was superb. " * 200,
    ]
    served = subprocess.run([sys.executable, ROOT / "examples/serve_onnx.py", alone, *texts], stdout=subprocess.PIPE)
    assert list(map(json.loads, served.stdout.splitlines())) == as_the_example_gives(explain(model, texts))


def as_the_example_gives(results):
    def trimmed(answer):
        kept = {name: answer[name] for name in ("label", "labels", "score", "probabilities") if name in answer}
        if "by_label" in answer:
            return kept | {"by_label": {name: trimmed(own) for name, own in answer["by_label"].items()}}
        return kept | {
            "rationale": [{key: span[key] for key in ("start", "end", "text")} for span in answer["rationale"]]
        }

    return close(json.dumps(list(map(trimmed, results))))


def example_server(model, folder):
    return runpy.run_path(ROOT / "examples/serve_onnx.py")["Server"](export(model, output=folder / "model.onnx"))


def test_a_threshold_a_soft_maximum_and_a_cut_encoder_hold_in_the_graph(tmp_path):
    encoder = tiny_transformer("bert", num_hidden_layers=3)
    start = {"tokenizer": subword_tokenizer("bert"), "freeze_encoder": True, "int8": False, "encoder_layers": 2}
    model = InvRatModel.from_encoder(encoder, num_labels=2, **start)
    fitted(model, tmp_path, reviews(300), detect="negative", false_positive_rate=0.05)
    assert (model.config.detected, any(model.config.decision_shift)) == ([0], True)
    texts = [*reviews(60)["text"], *TEXTS]
    trusting = explain(model, texts)
    model.config.doubts_disagreement = True
    results = explain(model, texts)

    assert list(map(example_server(model, tmp_path), texts)) == as_the_example_gives(results)
    assert any(result["score"] < 0.5 for result in results)  # the threshold has decided some
    assert [result["score"] for result in results] != [result["score"] for result in trusting]
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()


def test_the_example_gives_several_labels_of_which_one_is_detected(tmp_path, caplog):
    rows = ticket_rows(300)
    model = train(rows[["text", "tags"]], label_column="tags", encoder="ngrams", detect="billing")
    texts = [*rows.text[:20], ""]
    with caplog.at_level("INFO", "invrat_hf"):
        assert list(map(example_server(model, tmp_path), texts)) == as_the_example_gives(explain(model, texts))
    assert re.findall(r"(\w+) the graph", caplog.text) == ["Tracing", "Translating", "Writing", "Checking"]


def test_a_graph_that_disagrees_with_the_model_is_not_kept(tmp_path, monkeypatch):
    model = train(table().remove_columns("env"))
    translations = import_module("invrat_hf.api.onnx_ops").TRANSLATIONS
    search = translations[torch.ops.aten.searchsorted.Tensor]
    monkeypatch.setitem(translations, torch.ops.aten.searchsorted.Tensor, lambda edges, values: search(edges, -values))
    with pytest.raises(InvRatError, match="disagrees"):
        export(model, output=tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


def test_without_the_extra_the_message_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setattr(import_module("invrat_hf.api.export"), "find_spec", lambda _: None)
    assert main(["export", "model"]) == 2
    assert "pip install onnx" in capsys.readouterr().err
