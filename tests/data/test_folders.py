"""A folder's splits and classes come from its subfolders, and each command follows any source's splits."""

import json
from pathlib import Path

import pandas
import pytest
from datasets import Dataset, DatasetDict
from helpers import image_model, reviews
from PIL import Image

from invrat_hf import InvRatError, audit, evaluate, explain, inspect, train
from invrat_hf.data import read_rows
from invrat_hf.data.reading import Source


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names):
    """Write each file under `data`. A text holds its own stem."""
    for name in names:
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() in (".png", ".jpg", ".avif"):
            Image.new("RGB", (12, 8)).save(path)
        else:
            path.write_text(path.stem)


def layout():
    """Return each split's rows as `class/stem`."""
    source = Source("data")
    return {
        split: [
            f"{row.get('label') or ''}/{Path(row.get('text') or row['image']).stem}"
            for row in source.split(split).dataset()
        ]
        for split in source.splits
    }


@pytest.mark.parametrize("suffix", [".txt", ".png"])
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a b test train_1 x-val", {"train": ["/a", "/b", "/test", "/train_1", "/x-val"]}),
        ("cat/test dog/a dog/train", {"train": ["cat/test", "dog/a", "dog/train"]}),
        ("bus/a test/b train/c", {"train": ["bus/a", "test/b", "train/c"]}),
        ("test_tubes/a training-day/b", {"train": ["test_tubes/a", "training-day/b"]}),
        ("cat/2023/may/a cat/b dog/2023/c", {"train": ["cat/a", "cat/b", "dog/c"]}),
        ("cat/a loose", {"train": ["cat/a", "/loose"]}),
        ("Training/bus/a Training/train/b val/bus/c", {"train": ["bus/a", "train/b"], "validation": ["bus/c"]}),
        ("train/cat/a test/b", {"train": ["cat/a"], "test": ["/b"]}),
        ("train/cat/a test/cat/b later/c", {"train": ["cat/a"], "test": ["cat/b"], "later": ["/c"]}),
        ("cat/train/a cat/test/b dog/train/c", {"train": ["cat/a", "dog/c"], "test": ["cat/b"]}),
    ],
    ids=str,
)
def test_texts_and_pictures_get_their_splits_and_classes_by_one_rule(names, expected, suffix):
    write(*(name + suffix for name in names.split()))
    assert layout() == expected


def test_a_subfolder_that_could_be_a_split_or_a_class_is_refused():
    write("bus/2023/a.png", "train/2023/b.png")
    with pytest.raises(InvRatError, match="could be a split, or a class as 'bus' is"):
        read_rows("data")


def test_every_file_is_answered_or_counted(caplog):
    write("cat/a.avif", "cat/b.JPG", "cat/c.png", "cat/d.png", "dog/e.HEIC", "dog/f.dng", "cat/a.txt", "test.png")
    write("test.json", ".hidden/g.png")
    Path("data/cat/c.png").rename("data/cat/c")
    Path("data/cat/d.png").rename("data/cat/d\udce9.png")
    Path("data/cat/up").symlink_to("..")

    answered = [Path(result["image"]).name for result in explain(image_model(), "data")]

    assert answered == ["a.avif", "b.JPG", "c", "test.png"]
    assert "Skipped 4 rows of data: no image in a format that is read" in caplog.text
    assert "Skipped 1 row of data: a name that is not UTF-8" in caplog.text


def test_files_outside_the_splits_are_counted(caplog):
    write("train/cat/a.txt", "test/cat/b.txt", "notes.txt")
    assert inspect("data")["skipped"][0]["reason"] == "in no split's folder, such as 'data/notes.txt'"
    Path("tables").mkdir()
    for name in ("may.csv", "june.csv", "covid-test.csv"):
        reviews().to_csv(Path("tables", name))
    read_rows("tables")
    assert "2 files such as tables/june.csv are in no split" in caplog.text


def test_a_folder_with_nothing_to_read_says_what_it_has():
    write("cat/a.HEIC", "dog/b.HEIC")
    with pytest.raises(InvRatError, match=r"2 files such as a\.HEIC.*AVIF"):
        read_rows("data")


def test_a_metadata_file_gives_the_pictures_their_columns():
    write("images/a.png", "images/b.png", "images/test.png")
    Path("data/metadata.csv").write_text("file_name,label,env\nimages/test.png,cat,007\nimages/a.png,dog,NA\n")
    assert layout() == {"train": ["dog/a", "/b", "cat/test"]}
    assert read_rows("data")["env"][:] == ["NA", None, "007"]


def as_files(splits):
    Path("data").mkdir()
    for name, rows in splits.items():
        rows.to_csv(f"data/{name}.csv", index=False)
    return "data"


def as_subfolders(splits):
    for name, rows in splits.items():
        for number, text, label in rows.itertuples():
            Path("data", name, label).mkdir(parents=True, exist_ok=True)
            Path("data", name, label, f"{number}.txt").write_text(text)
    return "data"


def as_json(orient):
    def save(splits):
        parts = {name: rows.to_dict(orient) for name, rows in splits.items()}
        Path("data.json").write_text(json.dumps({"version": 2} | parts))
        return "data.json"

    return save


def as_dataset_dict(splits):
    return DatasetDict({name: Dataset.from_pandas(rows, preserve_index=False) for name, rows in splits.items()})


def as_column(splits):
    return pandas.concat(rows.assign(split=name) for name, rows in splits.items())


@pytest.mark.parametrize(
    "save", [as_column, as_files, as_subfolders, as_json("records"), as_json("list"), as_dataset_dict]
)
def test_each_command_follows_the_splits_however_they_are_given(save):
    rows = reviews(120).to_pandas()[["text", "label"]]
    data = save({"train": rows[:70], "dev": rows[70:100], "test": rows[100:].assign(label="negative")})

    model = train(train_file=data, encoder="ngrams", max_steps=1)
    answers = explain(model, data)

    assert model.config.validation_score[1] == 30
    assert len(answers) == 120
    negative = [answer["label"] == "negative" for answer in answers if answer["split"] == "test"]
    assert model.results["test_accuracy"] == evaluate(model, data)["accuracy"] == sum(negative) / 20
    assert audit(data)["rows"] == 70


def test_splits_with_other_columns_are_explained_under_one_header():
    rows = reviews(40).to_pandas()
    model = train(rows, encoder="ngrams", max_steps=1)
    explain(model, as_files({"train": rows[:30], "test": rows[30:][["env", "text"]]}), output="out.csv")
    written = pandas.read_csv("out.csv").sort_values("split", ascending=False, kind="stable")
    assert written.text.tolist() == rows.text.tolist()
    assert written.input_label.isna().sum() == 10


def test_a_command_does_not_guess_among_splits_that_it_has_no_use_for():
    rows = reviews(40).to_pandas()
    with pytest.raises(InvRatError, match=r"none is train\. Name one, as in 'data::"):
        audit(as_files({"dev": rows, "test": rows}))
    assert len(read_rows("data::dev")) == 40


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"train": [["good", "a"]], "oos_test": [["odd", "b"]]}, [{"1": "good", "2": "a"}]),
        ({"train": ["good"], "test": ["odd"]}, [{"1": "good"}]),
        ({"train": {"7": {"text": "good"}}, "test": {"8": {"text": "odd"}}}, [{"text": "good"}]),
        ({"text": ["good"], "test": [[0, 1]]}, [{"text": "good", "test": [0, 1]}]),
    ],
)
def test_a_json_object_of_splits_is_told_from_one_of_columns(content, expected):
    Path("data.json").write_text(json.dumps(content))
    assert read_rows("data.json").to_list() == expected
