import io
import json

import numpy as np
import pytest
import torch
from helpers import image_model, images
from PIL import Image
from transformers import pipeline

from invrat_hf import Highlight, InvRatError, InvRatModel
from invrat_hf.cli import main
from invrat_hf.data.layouts import png
from invrat_hf.model.inputs.image import covered
from invrat_hf.model.inputs.image_files import open_image

PIXELS = np.arange(64, dtype=np.uint8).reshape(8, 8) * 4


def extractor(model):
    return pipeline("rationale-extraction", model=model, device="cpu")


def test_every_form_of_an_image_gives_the_same_pixels(tmp_path):
    (tmp_path / "a.png").write_bytes(file := png(Image.fromarray(PIXELS)))
    deep = png(Image.fromarray(PIXELS.astype(np.uint16) * 257))
    forms = [file, deep, tmp_path / "a.png", {"bytes": None, "path": f"{tmp_path}/a.png"}, PIXELS.tobytes()]
    for form in [*forms, PIXELS, PIXELS.tolist(), PIXELS / 255, PIXELS[..., None], torch.tensor(PIXELS)[None]]:
        assert np.array_equal(open_image(form), PIXELS)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("missing.png", "No such file"),
        (b"<svg/>", "format is unknown"),
        (png(Image.fromarray(PIXELS))[:49], "Could not read"),
        (png(Image.new("1", (8000, 8000))), "over the limit"),
        (PIXELS * 1.0, "Rescale"),
        (None, "not NoneType"),
    ],
    ids=range(6),
)
def test_a_bad_image_is_refused(given, message):
    with pytest.raises(InvRatError, match=message):
        open_image(given)


@pytest.mark.parametrize(
    ("settings", "pixels"), [({"keep": 2}, 32), ({"unit": "pixel", "sparsity": 0.25}, 24)], ids=str
)
def test_boxes_and_overlays_are_the_models_mask_in_the_callers_image(settings, pixels):
    model, large = image_model(**settings), images()[0]["image"].resize((36, 16)).convert("RGB")
    mask = model(**model.processor([large])).rationale_mask[0]
    result = extractor(model)(large, overlay=True)

    expected = np.kron(mask, np.ones((2, 3))) > 0
    assert mask.sum() == pixels
    assert np.array_equal(covered(result["rationale"], large.size), expected)
    assert np.array_equal(np.diff(np.asarray(result["overlay"]).astype(int))[..., 1] != 0, expected)  # not grey
    assert torch.equal(model.processor.mask(large, result["rationale"]), mask)


def test_a_patch_is_kept_whole_in_all_channels_and_the_edge_has_smaller_ones():
    model = InvRatModel.from_encoder("cnn", images=[Image.new("RGB", (10, 5))], imputer="constant", sparsity=1.0)
    output = model(**model.processor([Image.new("L", (10, 5))]))
    assert output.unit_ids[0, 3:].tolist() == [[0] * 4 + [1] * 4 + [2] * 2, [3] * 4 + [4] * 4 + [5] * 2]
    assert model.processor.unit_of_position.bincount().tolist() == [48, 48, 24, 12, 12, 6]


def test_a_csv_of_paths_becomes_a_model_and_overlays_of_the_patch_that_matters(tmp_path, capsys):
    lines = ["photo,label,rationale"]
    for number, row in enumerate(images()):
        row["image"].save(tmp_path / f"{number}.png")
        lines.append(f'{number}.png,{row["label"]},"[[8, 4, 12, 8]]"')
    (file := tmp_path / "photos.csv").write_text("\n".join(lines))
    flags = "--encoder cnn --image_column photo --objective lex --keep 1 --max_steps 60"
    flags += " --eval_strategy no --save_strategy no"
    assert (
        main(["train", f"--train_file={file}", f"--test_file={file}", f"--output_dir={tmp_path}/m", *flags.split()])
        == 0
    )
    scores = json.loads(capsys.readouterr().out)
    assert (scores["test_accuracy"], scores["test_fdr"]) == (1, 0)

    command = ["explain", f"{tmp_path}/m", str(file), "--overlays", f"{tmp_path}/overlays"]
    assert main(command) == 0
    first = json.loads(capsys.readouterr().out.splitlines()[0])
    assert [item["box"] for item in first["rationale"]] == [[8, 4, 12, 8]]
    assert Image.open(first["overlay"]).size == (12, 8)
    assert main(command) == 2  # it would overwrite them


def test_a_folder_with_a_subfolder_per_class_is_a_dataset(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    for number, row in enumerate(images(8)):
        (folder := tmp_path / "photos" / row["label"]).mkdir(parents=True, exist_ok=True)
        row["image"].save(folder / f"{number}.png")
    flags = [f"--dataset_name={tmp_path}/photos", f"--output_dir={tmp_path}/m", "--encoder=cnn", "--objective=l2x"]
    assert main(["train", *flags, "--max_steps=1"]) == 0
    assert InvRatModel.from_pretrained(tmp_path / "m").config.id2label == {0: "dark", 1: "lit"}


def test_an_image_is_highlighted_in_a_notebook_and_a_terminal(monkeypatch):
    shown = Highlight(PIXELS, {"label": "x", "score": 1, "rationale": [{"box": [0, 0, 4, 4]}]})
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-256color")
    shown.show(terminal := io.StringIO())
    assert terminal.getvalue().count("▀") == 8 * 4
    assert 'src="data:image/png;base64,' in shown._repr_html_()
    assert str(shown) == "x (100%): [0, 0, 4, 4]"
