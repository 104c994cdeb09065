"""Encoders that are not a plain BERT or ViT either work from start to finish, or are refused at the start."""

import json

import numpy as np
import pandas
import pytest
import torch
import transformers
from helpers import (
    TEXTS,
    close,
    fitted,
    images,
    pair_rows,
    reviews,
    subword_tokenizer,
    ticket_rows,
    tiny_transformer,
    tiny_vision,
    unit_vectors,
)
from torch.nn.functional import normalize

from invrat_hf import InvRatError, InvRatModel, explain, train
from invrat_hf.model.pipeline import RationaleExtractionPipeline

LAYERS = 6
FAMILIES = {  # each has a setting with an entry for every layer
    "modernbert": {"bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2, "local_attention": 8},
    "longformer": {"attention_window": [8] * LAYERS},
}
PAIRS = pair_rows(3)[["text", "text_pair"]].to_dict("records")


@pytest.fixture(scope="module", params=FAMILIES)
def encoder(request, tmp_path_factory):
    torch.manual_seed(0)
    folder, settings = tmp_path_factory.mktemp(request.param), FAMILIES[request.param]
    tiny_transformer(request.param, num_hidden_layers=LAYERS, max_position_embeddings=96, **settings).save_pretrained(
        folder
    )
    subword_tokenizer("bert").save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("settings", "depth"),
    [
        ({}, LAYERS),
        ({"encoder_layers": 2}, 2),
        ({"freeze_encoder": True, "encoder_layers": 4}, 4),
        ({"freeze_encoder": True, "reads_pairs": True}, 5),
    ],
    ids=["fine-tuned", "fine-tuned and cut", "frozen", "pairs"],
)
def test_it_trains_and_answers_alike_when_reloaded_and_alone(encoder, settings, depth, tmp_path):
    rows, inputs = (pair_rows(24), PAIRS) if "reads_pairs" in settings else (reviews(), [*TEXTS, "the soup " * 100])
    model = fitted(InvRatModel.from_encoder(encoder, num_labels=2, **settings), tmp_path, rows, objective="rnp")
    model.save_pretrained(tmp_path)

    assert model.config.encoder_config.num_hidden_layers == depth
    assert explain(tmp_path, inputs, batch_size=1) == close(json.dumps(explain(model, inputs)), 2e-3)


def test_a_frozen_one_chooses_its_depth_in_training(encoder, tmp_path):
    model = train(reviews(120), tmp_path, encoder=encoder, freeze_encoder=True)
    assert explain(tmp_path, TEXTS) == close(json.dumps(explain(model, TEXTS)))


def test_a_sentence_has_the_vector_that_the_encoder_gives_it(encoder):
    model = InvRatModel.from_encoder(encoder, freeze_encoder=True, num_labels=2)
    texts = ["the soup was superb", "we was the soup we was the dreadful soup"]
    theirs = transformers.AutoModel.from_pretrained(encoder).eval()
    ids = [torch.tensor([subword_tokenizer("bert").encode(text)]) for text in texts]
    expected = torch.cat([theirs(own).last_hidden_state.mean(1) for own in ids])

    torch.testing.assert_close(unit_vectors(model, texts), normalize(expected), atol=1e-4, rtol=1e-4)


def test_dinov3_is_refused_before_any_training_with_its_name_and_a_repair(tmp_path):
    tiny_vision("dinov3_vit").save_pretrained(tmp_path)
    with pytest.raises(InvRatError, match=r"dinov3_vit model cannot be shown only some.*DINOv2"):
        InvRatModel.from_encoder(str(tmp_path), images=images()["image"][:2], num_labels=2)


@pytest.mark.parametrize("file", ["preprocessor_config.json", "processor_config.json"])
def test_clip_sees_pixels_as_its_processor_scales_them(file, tmp_path):
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.CLIPConfig(text_config=shape, vision_config=shape | {"patch_size": 4, "image_size": 16})
    clip = transformers.CLIPModel(config).eval()
    clip.save_pretrained(tmp_path)
    scaling = {"image_mean": [0.48, 0.3, 0.1], "image_std": [0.27, 0.2, 0.9]}
    (tmp_path / file).write_text(json.dumps(scaling if file.startswith("pre") else {"image_processor": scaling}))
    InvRatModel.from_encoder(str(tmp_path), images=[], image_size=16, num_labels=2).save_pretrained(tmp_path / "ours")
    pixels = torch.rand(2, 3, 16, 16)
    mean, std = (torch.tensor(values)[:, None, None] for values in scaling.values())

    ours = InvRatModel.from_pretrained(tmp_path / "ours").predictor.encoder
    first, patches = ours(pixels.flatten(1), torch.ones(2, 16, dtype=torch.bool))

    expected = clip.vision_model((pixels - mean) / std).last_hidden_state
    torch.testing.assert_close(torch.cat([first[:, None], patches], 1), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("saved", [transformers.T5Model, transformers.T5EncoderModel])
@pytest.mark.parametrize("settings", [{}, {"freeze_encoder": True}, {"freeze_encoder": True, "reads_pairs": True}])
def test_a_t5_is_refused_for_being_one(saved, settings, tmp_path):
    config = transformers.T5Config(vocab_size=200, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    saved(config).save_pretrained(tmp_path)
    subword_tokenizer("bert").save_pretrained(tmp_path)
    with pytest.raises(InvRatError, match="t5 model, which has an encoder and a decoder"):
        InvRatModel.from_encoder(str(tmp_path), num_labels=2, **settings)


class AppleGpu(torch.overrides.TorchFunctionMode):
    """Leaves on the CPU what is sent to MPS, and notes its type."""

    def __init__(self):
        super().__init__()
        self.types = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def is_mps(given):
            return isinstance(given, str | torch.device) and str(given).startswith("mps")

        kwargs = kwargs or {}
        if not any(map(is_mps, [*args, *kwargs.values()])):
            return function(*args, **kwargs)
        here = {name: "cpu" if is_mps(given) else given for name, given in kwargs.items()}
        result = function(*("cpu" if is_mps(given) else given for given in args), **here)
        self.types.add(getattr(result, "dtype", None))
        return result


@pytest.mark.parametrize(
    "keywords", [{}, {"feature_columns": ["placed"], "encoder": "ngrams"}], ids=["table", "beside"]
)
def test_a_column_that_needs_float64_never_takes_it_to_an_apple_gpu(keywords):
    seconds = np.random.default_rng(0).integers(0, 3600, 400)
    rows = ticket_rows(400).assign(placed=pandas.Timestamp("2024-03-01") + pandas.to_timedelta(seconds, unit="s"))
    rows = rows[["text" if keywords else "days", "placed", "label"]]
    model = train(rows, **keywords)
    assert model.processor(rows[:2])["input_values"].dtype == torch.float64
    extract = RationaleExtractionPipeline(model=model, device="cpu")
    expected = extract(rows[:5])

    extract.device = torch.device("mps")
    with AppleGpu() as gpu:
        assert extract(rows[:5]) == expected

    assert torch.float64 not in gpu.types
