"""The model over a frozen vision transformer."""

import json

import numpy as np
import pytest
import torch
import transformers
from helpers import fitted, images, photograph_model, tiny_vision
from PIL import Image

from invrat_hf import InvRatError, InvRatModel, explain, report, train
from invrat_hf.cli import main
from invrat_hf.model.inputs.image import covered

PICTURES = images()["image"][:6]


@pytest.fixture(scope="module", params=["vit", "dinov2_with_registers"])
def model(request, tmp_path_factory):
    return fitted(photograph_model(request.param), tmp_path_factory.mktemp("photographs"), images(80))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    tiny_vision().save_pretrained(folder := tmp_path_factory.mktemp("vit"))
    return str(folder)


def test_dropped_pixels_do_not_move_the_logits_and_kept_ones_do(model):
    pixels = model.processor(PICTURES)["input_values"]
    output, noise = model(input_values=pixels), torch.randint_like(pixels, 256)
    kept = output.rationale_mask[:, None].bool()
    assert kept.float().mean() == 5 / 16

    def logits(given):
        return model(input_values=given, rationale_mask=output.rationale_mask).logits

    assert torch.equal(logits(pixels.where(kept, noise)), output.logits)
    assert not torch.allclose(logits(noise.where(kept, pixels)), output.logits, atol=1e-2)


def test_with_every_patch_kept_the_encoder_is_the_pretrained_one():
    pixels = torch.rand(2, 3, 16, 16)
    first, patches = photograph_model().predictor.encoder(pixels.flatten(1), torch.ones(2, 16, dtype=torch.bool))
    expected = tiny_vision().eval()(pixels * 2 - 1, interpolate_pos_encoding=True).last_hidden_state
    torch.testing.assert_close(torch.cat([first[:, None], patches], 1), expected, atol=1e-4, rtol=1e-4)


def test_it_finds_the_patch_alone_in_a_batch_and_reloaded(model, tmp_path):
    results = explain(model, PICTURES)
    assert [result["label"] for result in results] == images()["label"][:6]
    assert all(covered(result["rationale"], (12, 8))[4:, 8:].mean() > 0.5 for result in results[::2])
    model.save_pretrained(tmp_path)
    for result, alone in zip(results, explain(tmp_path, PICTURES, batch_size=1), strict=True):
        assert [part["box"] for part in alone["rationale"]] == [part["box"] for part in result["rationale"]]
        assert alone["score"] == pytest.approx(result["score"], abs=1e-4)


def stamped(count, agreement, seed):
    """A faint square tells the label, and so does a red or blue corner, as often as `agreement` says."""
    random = np.random.default_rng(seed)
    labels, pixels = random.integers(2, size=count), random.integers(100, 156, (count, 16, 16, 3))
    pixels[:, 8:, 8:] += 60 * (2 * (labels ^ (random.random(count) < 0.2)) - 1)[:, None, None, None]
    marks = labels ^ (random.random(count) > agreement)
    pixels[:, :4, :4] = np.where(marks[:, None, None, None], [255, 0, 0], [0, 0, 255])
    return [
        {"image": Image.fromarray(own.astype("uint8")), "label": str(label)}
        for own, label in zip(pixels, labels, strict=True)
    ]


@pytest.mark.parametrize(("gap_weight", "least", "most"), [(0, 0.3, 1), (20, 0, 0)])
def test_environments_drop_a_corner_mark_that_comes_back_without_them(encoder, gap_weight, least, most):
    rows = [row | {"env": rate} for seed, rate in enumerate((0.99, 0.75)) for row in stamped(200, rate, seed)]
    model = train(rows, encoder=encoder, image_size=16, gap_weight=gap_weight)
    agreeing, opposed = (np.array([own["label"] for own in explain(model, stamped(100, rate, 9))]) for rate in (1, 0))
    assert least <= (agreeing != opposed).mean() <= most
    assert (agreeing == [row["label"] for row in stamped(100, 1, 9)]).mean() > 0.7


def test_a_folder_trains_and_an_unreadable_file_is_named_and_skipped(encoder, tmp_path, capsys):
    for number, row in enumerate(images()):
        (folder := tmp_path / "photos" / row["label"]).mkdir(parents=True, exist_ok=True)
        row["image"].resize((300, 200)).save(folder / f"{number}.jpg")
    (tmp_path / "photos/lit/cut.jpg").write_bytes((tmp_path / "photos/lit/0.jpg").read_bytes()[:900])
    flags = ["--train_file", str(tmp_path / "photos"), "--output_dir", str(tmp_path / "model"), "--encoder", encoder]
    assert main(["train", *flags]) == 0
    said = capsys.readouterr()
    assert "cut.jpg" in said.err
    assert "Read 40 rows" in said.err
    assert json.loads(said.out)["eval_accuracy"] == 1

    results = explain(tmp_path / "model", tmp_path / "photos", overlays=tmp_path / "overlays")
    assert (len(results), Image.open(results[0]["overlay"]).size) == (40, (300, 200))
    assert all(covered(result["rationale"], (300, 200)).mean() == pytest.approx(1 / 3, abs=0.01) for result in results)
    assert report(tmp_path / "model", tmp_path / "photos", output=tmp_path / "page.html").path.exists()


def test_icons_get_the_cnn_and_photographs_ask_for_the_vision_transformer():
    icons = images(8).remove_columns("env")
    assert train(icons, max_steps=1).results["settings"]["encoder"] == "invrat-cnn"
    with pytest.raises(InvRatError, match="vision transformer"):  # which these tests do not have on disk
        train(icons.map(lambda row: {"image": row["image"].resize((96, 64))}))


def test_a_model_without_plain_patches_is_refused():
    resnet = transformers.ResNetModel(transformers.ResNetConfig(depths=[1], hidden_sizes=[4], embedding_size=4))
    with pytest.raises(InvRatError, match="resnet model cannot be shown only some"):
        InvRatModel.from_encoder(resnet, images=PICTURES, num_labels=2)
