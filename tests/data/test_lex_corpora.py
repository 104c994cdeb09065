import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from PIL import Image
from sklearn.metrics import roc_auc_score

from invrat_hf.cli import main
from invrat_hf.model.inputs.image import covered


@pytest.fixture
def build(tmp_path):
    def built(*arguments):
        assert main(["build", *map(str, arguments), "--output_dir", str(tmp_path / "corpus")]) == 0
        return load_dataset(str(tmp_path / "corpus"), cache_dir=str(tmp_path / "cache"))

    return built


@pytest.mark.parametrize(
    ("name", "best_auroc", "sizes"), [("S1", 0.821, (3, 5)), ("S2", 0.822, (3, 5)), ("S3", 0.903, (5, 5))]
)
def test_the_synthetic_tables_have_the_known_best_score_and_truths(name, best_auroc, sizes, build):
    rows = build("synthetic", "--formulas", name, "--rows", 4000)["train"].to_pandas()
    terms = {
        "A": rows.eval("x1 * x2"),
        "B": rows.eval("x3**2 + x4**2 + x5**2 + x6**2 - 4"),
        "C": rows.eval("-10 * sin(0.2 * x7) + abs(x8) + x9 + exp(-x10) - 2.4"),
    }
    first, second = {"S1": "AB", "S2": "AC", "S3": "BC"}[name]
    assert roc_auc_score(rows["label"], -terms[first].where(rows["x11"] < 0, terms[second])) == pytest.approx(
        best_auroc, abs=0.015
    )
    assert (rows["rationale"].map(len) == np.where(rows["x11"] < 0, *sizes)).all()


def test_the_planted_column_agrees_at_each_environments_rate(build):
    splits = build("planted_table", "--rows", 6000)
    for split, rates in (("train", [0.9, 0.7]), ("test", [0.1, 0.3])):
        rows = splits[split].to_pandas()
        assert ((rows["plant"] == "south") == rows["label"]).groupby(rows["env"]).mean().tolist() == pytest.approx(
            rates, abs=0.03
        )


def flat_pictures(path, first_shade, count=100):
    """Each is one shade, which gives away its class, its split and its source."""
    labels, is_test = np.arange(count) % 10, np.arange(count) >= 0.8 * count
    pixels = [bytes([first_shade + 10 * test + label]) * 784 for label, test in zip(labels, is_test, strict=True)]
    pq.write_table(pa.table({"image": pixels, "label": labels, "split": np.where(is_test, "test", "train")}), path)
    return path


@pytest.mark.parametrize(("target", "shade", "other_shade"), [("digit", 0, 100), ("garment", 100, 0)])
def test_the_true_panel_holds_the_label_on_either_side(target, shade, other_shade, build, tmp_path):
    digits, garments = flat_pictures(tmp_path / "a.parquet", 0), flat_pictures(tmp_path / "b.parquet", 100)
    splits = build("panels", "--source", digits, "--fashion_source", garments, "--target", target)

    assert [len(split) for split in splits.values()] == [64, 16, 20]
    for name, rows in splits.items():
        assert {row["rationale"][0][0] for row in rows} == {0, 28}
        for row in rows:
            pixels, true = (
                np.asarray(row["image"]) - 10 * (name == "test"),
                covered([{"box": row["rationale"][0]}], (56, 28)),
            )
            assert set(pixels[true]) == {shade + row["label"]}
            assert set(pixels[~true] // 10) == {other_shade // 10}


def test_the_bar_follows_the_label_in_training_and_not_at_test(build, tmp_path):
    flags = ["--label_noise", 0, "--train_rates", 1, "--test_rates", 0]
    splits = build("planted_digits", "--source", flat_pictures(tmp_path / "a.parquet", 0), *flags)
    for name in ("train", "test"):
        for row in splits[name]:
            pixels, is_high = np.asarray(row["image"]), row["label"] == "high"
            assert (pixels[9, 9] % 10 >= 5) == is_high
            assert (pixels[3, 0] == 255) == (is_high == (name == "train"))


@pytest.mark.parametrize("form", ["txt", "csv"])
def test_celeba_from_generated_pictures_in_its_layout(form, build, tmp_path, capsys):
    (pictures := tmp_path / "celeba" / "Img" / "img_align_celeba").mkdir(parents=True)
    names = [f"{number:06}.jpg" for number in (1, 2, 3)]
    mouths = [(69, 150, 109, 150), (74, 130, 104, 170), (69, 150, 109, 150)]  # level, and tilted with a width of 50
    for name in names:
        pixels = np.zeros((218, 178, 3), np.uint8)
        pixels[146:155, 85:94] = 255
        Image.fromarray(pixels).save(pictures / name)
    marks = [f"{part}_{axis}" for part in ("nose", "leftmouth", "rightmouth") for axis in "xy"]
    tables = {
        "list_attr_celeba": (["Bald", "Smiling", "Young"], [(-1, 1, -1), (1, -1, 1), (1, 1, 1)]),
        "list_landmarks_align_celeba": (marks, [(0, 0, *mouth) for mouth in mouths]),
        "list_eval_partition": (["partition"], [(0,), (1,), (2,)]),
    }
    for stem, (header, rows) in tables.items():
        top = [["image_id", *header]] if form == "csv" else [[3], header] * ("partition" not in stem)
        lines = [*top, *([name, *row] for name, row in zip(names, rows, strict=True))]
        text = "".join((", " if form == "csv" else "  ").join(map(str, line)) + "\r\n" for line in lines)
        (tmp_path / "celeba" / f"{stem}.{form}").write_text(text)

    level, tilted, _ = (rows[0] for rows in build("celeba", "--source", tmp_path / "celeba").values())

    assert (level["label"], tilted["label"], level["image"].size) == ("smiling", "not smiling", (128, 128))
    assert level["image"].getpixel((64, 105))[0] > 200
    assert level["rationale"] == [[64 - 36, top, 64 + 37, top + 1] for top in range(105 - 20, 105 + 21)]
    mask = covered([{"box": box} for box in tilted["rationale"]], (128, 128))
    assert (mask[105 - 32, 64 - 24], mask[105 - 40, 64 - 30], mask[105 - 12, 64 + 16], mask[105 - 18, 64 + 24]) == (
        True,
        False,
        True,
        False,
    )
    assert main(["build", "celeba", "--source", "x", "--output_dir", "y", "--push_to_hub", "a/b"]) == 2
    assert "does not let it be shared" in capsys.readouterr().err
