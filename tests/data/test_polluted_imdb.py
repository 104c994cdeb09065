import pytest
from datasets import Dataset, DatasetDict
from helpers import write_json_lines

from invrat_hf import InvRatError
from invrat_hf.data import PollutedImdb


def rows(count, text="A film.<br />Quite a", numbered=True):
    return [{"text": text + f" {row}" * numbered, "label": row % 2} for row in range(count)]


def build(source, folder, **settings):
    builder = PollutedImdb(source=source, cache_dir=str(folder / "cache"), **settings)
    builder.download_and_prepare()
    return builder.as_dataset()


def test_the_papers_marker_and_rates(tmp_path):
    source = [row | {"split": split} for split in ("train", "validation", "test") for row in rows(4000, numbered=False)]
    splits = build(write_json_lines(tmp_path / "imdb.jsonl", source), tmp_path)

    agreements = {}
    for split in splits.values():
        assert len(split) == 4000
        assert set(split["text"][:]) == {", A film. Quite a", ". A film. Quite a"}
        for row in split:
            agreements.setdefault(row["env"], []).append(row["text"][0] == ".,"[row["label"]])
    rates = {env: sum(agreed) / len(agreed) for env, agreed in agreements.items()}
    expected = {"train_0": 0.9, "train_1": 0.7, "validation_0": 0.5, "test_0": 0.1, "test_1": 0.3}
    assert rates == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("position", "places"), [("start", {0}), ("end", {5}), ("anywhere", {0, 1, 2, 3, 4})])
def test_another_marker_elsewhere(position, places, tmp_path):
    source = write_json_lines(tmp_path / "imdb.jsonl", rows(100))
    splits = build(source, tmp_path, markers=("monday", "red"), position=position, train_rates=(1.0,))

    assert [len(split) for split in splits.values()] == [82, 8, 10]
    seen = set()
    for row in splits["train"]:
        marker, other = ("red", "monday") if row["label"] else ("monday", "red")
        assert row["text"][row["shortcut_start"] : row["shortcut_end"]] == marker
        assert row["flipped_text"] == row["text"].replace(marker, other)
        seen.add(row["text"].split().index(marker))
    assert seen == places


def test_a_dataset_laid_out_as_on_the_hub(tmp_path):
    (tmp_path / "imdb").mkdir()
    for name, split in DatasetDict(train=Dataset.from_list(rows(50)), test=Dataset.from_list(rows(20))).items():
        split.class_encode_column("label").to_parquet(tmp_path / "imdb" / f"{name}.parquet")
    assert build(tmp_path / "imdb", tmp_path).num_rows == {"train": 46, "validation": 4, "test": 20}


def test_a_changed_file_is_not_served_from_the_cache(tmp_path):
    for text in ("old", "new"):
        splits = build(write_json_lines(tmp_path / "imdb.jsonl", rows(20, text)), tmp_path)
        assert splits["train"][0]["text"].split()[1] == text


@pytest.mark.parametrize("settings", [{"position": "middle"}, {"markers": ("a", "a")}, {"test_rates": (10,)}])
def test_bad_settings_are_refused(settings, tmp_path):
    with pytest.raises(InvRatError):
        build(write_json_lines(tmp_path / "imdb.jsonl", rows(20)), tmp_path, **settings)
