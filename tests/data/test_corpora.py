import gzip
import json
from collections import Counter
from unittest.mock import create_autospec

import numpy as np
import pytest
from datasets import load_dataset
from helpers import write_json_lines
from huggingface_hub import DatasetCard, HfApi
from hypothesis import given
from hypothesis import strategies as st

from invrat_hf.cli import main
from invrat_hf.data.spans import after_edit


@pytest.fixture
def build(tmp_path):
    def run(corpus, source, *flags):
        assert main(["build", corpus, "--source", str(source), "--output_dir", str(tmp_path / "built"), *flags]) == 0
        return load_dataset(str(tmp_path / "built"), cache_dir=str(tmp_path / "cache"))

    return run


def gold(row, column="rationale"):
    return [row["text"][start:end] for start, end in row[column]]


@given(st.lists(st.integers(0, 12), min_size=4, max_size=4), st.integers(0, 3))
def test_a_span_keeps_exactly_its_surviving_characters(places, length):
    text, (first, last), (start, end) = "abcdefghijkl", sorted(places[:2]), sorted(places[2:])
    edited = text[:start] + "#" * length + text[end:]
    kept = "".join(edited[low:high] for low, high in after_edit([[first, last]], start, end, length))
    assert kept == "".join(letter for letter in text[first:last] if letter in edited)


@pytest.mark.parametrize("position", ["start", "end", "anywhere"])
def test_a_signature_is_planted_in_three_classes_and_the_gold_spans_survive(position, build, tmp_path):
    rows = [
        {"Body": f"Review {row:03}: truly worth it.", "Stars": 1 + row % 3, "rationale": [[12, 26]], "id": row}
        for row in range(600)
    ]
    markers = ["-- Sent by fax", "<b>", "```"]
    flags = ["--text_column", "body", "--label_column", "stars", "--position", position, "--train_rates", "0.8"]
    splits = build("planted", write_json_lines(tmp_path / "rows.jsonl", rows), *flags, "--markers", *markers)

    assert splits["train"].features["label"].names == ["1", "2", "3"]
    assert sorted(row["id"] for rows in splits.values() for row in rows) == list(range(600))
    shown = Counter()
    for row in splits["train"]:
        assert "".join(gold(row)) == "truly worth it"
        assert row["flipped_text"] != row["text"]
        shown[(markers.index(row["text"][row["shortcut_start"] : row["shortcut_end"]]) - row["label"]) % 3] += 1
    assert [shown[step] / shown.total() for step in range(3)] == pytest.approx([0.8, 0.1, 0.1], abs=0.05)
    card = DatasetCard.load(tmp_path / "built" / "README.md").text
    assert json.loads(card.split("```")[1].removeprefix("json"))["markers"] == markers
    assert "<b>" not in card
    assert str(tmp_path) not in card


def test_spans_in_a_csv_survive_the_removal_of_line_breaks(build, tmp_path):
    lines = [f'"{row:02}<br /><br />A joy.",{row % 2},"[[14, 19]]"' for row in range(40)]
    (tmp_path / "rows.csv").write_text("\n".join(["text,label,rationale", *lines]))
    assert {tuple(gold(row)) for row in build("polluted_imdb", tmp_path / "rows.csv")["train"]} == {("A joy",)}


def made_up_beer(count, seed):
    ratings = np.random.default_rng(seed).integers(0, 11, (count, 5)) / 10
    return "".join(
        f"{' '.join(map(str, rating))}\tbeer {seed} {row} smells {rating[1]}\n" for row, rating in enumerate(ratings)
    )


@pytest.mark.parametrize("form", ["aspect1", "260k", "authors"])
def test_beer_from_each_form_of_a_users_copy(form, build, tmp_path):
    folder = tmp_path / "beer"
    (folder / "aspect_1" if form == "authors" else folder).mkdir(parents=True)
    for seed, (part, authors_name) in enumerate({"train": "train", "heldout": "dev"}.items()):
        if form == "authors":
            rows = [f'"beer {row} smells {row % 2 * 0.8}\t{row % 2}.0\t{row // 20}.0\n' for row in range(40)]
            (folder / "aspect_1" / f"{authors_name}.tsv").write_text("".join(["sentence\tlabel\tenv\n", *rows]))
        else:
            (folder / f"reviews.{form}.{part}.txt.gz").write_bytes(gzip.compress(made_up_beer(400, seed).encode()))
    annotated = {
        "x": ["dark", ".", "smells", "of", "pine", "."],
        "y": [0.2, 0.6, 1, 1, 1],
        "0": [[0, 2]],
        "1": [[2, 5]],
        "2": [],
    }
    write_json_lines(folder / "annotations.json", [annotated, annotated | {"1": []}, annotated | {"y": [0.5] * 5}])

    splits = build("beer", folder, "--rows_per_environment", "20")

    assert list(Counter((row["env"], row["label"]) for row in splits["train"]).values()) == [10] * 4
    for row in [*splits["train"], *splits["validation"]]:
        aroma = float(row["text"].split()[-1])
        assert aroma >= 0.6 if row["label"] else aroma <= 0.4
    assert [(gold(row), row["label"]) for row in splits["test"]] == [(["smells of pine"], 1)]


def test_hotels_have_balanced_environments_and_human_spans(build, tmp_path):
    names = ("service", "location", "rooms", "cleanliness", "value")
    stars = np.random.default_rng(0).integers(1, 6, (600, 5)).tolist()
    rows = [
        dict(zip(names, rating, strict=True))
        | {"text": f"{row} {rating[1]}", "split": "train" if row % 3 else "validation"}
        for row, rating in enumerate(stars)
    ]
    marked = [
        {
            "text": f"Stay {row:02}. Near the sea.",
            "location": ["positive", "negative", "mixed"][row % 3],
            "sentences_location": [[9, 22]] * (row < 45),
        }
        for row in range(60)
    ]
    files = [
        write_json_lines(tmp_path / name, content) for name, content in (("rows.jsonl", rows), ("spans.jsonl", marked))
    ]
    splits = build(
        "hotels", files[0], "--spans_source", files[1], "--aspect", "location", "--rows_per_environment", "60"
    )

    assert list(Counter((row["env"], row["label"]) for row in splits["train"]).values()) == [30] * 4
    assert {(row["text"][-1], row["label"]) for row in splits["validation"]} == {("1", 0), ("2", 0), ("4", 1), ("5", 1)}
    assert [gold(row) for name in ("spans_dev", "test") for row in splits[name]] == [["Near the sea."]] * 30


def test_held_out_domains_and_their_texts_are_never_trained_on(build, tmp_path):
    rows = [{"text": f"review {row % 110}", "label": row % 2, "domain": "abc"[row // 40]} for row in range(120)]
    splits = build("multi_domain", write_json_lines(tmp_path / "rows.jsonl", rows), "--held_out", "c")
    assert {name: set(rows["env"]) for name, rows in splits.items()} == {
        "train": {"a", "b"},
        "validation": {"a", "b"},
        "test": {"c"},
    }
    assert len(splits["test"]) == 40
    assert sorted(text for rows in splits.values() for text in rows["text"]) == sorted({row["text"] for row in rows})


def test_movie_rationales_keep_their_spans_and_a_built_corpus_trains(build, tmp_path):
    rows = [
        {"text": f"a dull film {row}", "label": row % 2, "rationale": [[2, 6]], "split": "train"} for row in range(12)
    ]
    splits = build(
        "movie_rationales",
        write_json_lines(tmp_path / "rows.jsonl", [*rows, rows[0] | {"split": "test", "rationale": []}]),
    )
    assert (gold(splits["train"][0]), gold(splits["test"][0])) == (["dull"], [])
    flags = ["--objective", "rnp", "--max_steps", "1", "--output_dir", str(tmp_path / "model")]
    assert main(["train", "--dataset_name", str(tmp_path / "built"), *flags]) == 0
    assert "test_accuracy" in (tmp_path / "model" / "all_results.json").read_text()


def test_a_push_is_private_and_a_failed_one_loses_nothing(tmp_path, monkeypatch, capsys):
    api = create_autospec(HfApi, instance=True)
    api.upload_folder.side_effect = OSError("no route")
    monkeypatch.setattr("invrat_hf.cli.build.HfApi", lambda: api)
    monkeypatch.setattr("invrat_hf.reporting.hub.get_token", lambda: "token")
    source = write_json_lines(tmp_path / "rows.jsonl", [{"text": f"{row}", "label": row % 2} for row in range(40)])

    assert (
        main(["build", "planted", "--source", source, "--output_dir", str(tmp_path / "built"), "--push_to_hub", "a/b"])
        == 2
    )

    api.create_repo.assert_called_once_with("a/b", repo_type="dataset", private=True, exist_ok=True)
    assert api.upload_folder.call_args.kwargs["folder_path"] == tmp_path / "built"
    assert "hf upload a/b" in capsys.readouterr().err
    assert len(list((tmp_path / "built").iterdir())) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("beer", "--source"),
        ("beer --source .", "reviews.aspect1.train.txt.gz"),
        ("beer --source . --push_to_hub a/b", "does not let it be shared"),
        ("planted --source rows.jsonl --push_to_hub a/b", "token"),
        ("planted --source rows.jsonl --markers one", "each of the classes"),
        ("movie_rationales --source rows.jsonl", "within the text"),
        ("multi_domain --source rows.jsonl", "--domain_column"),
    ],
)
def test_a_mistake_is_explained_and_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("invrat_hf.reporting.hub.get_token", lambda: None)
    write_json_lines(
        tmp_path / "rows.jsonl", [{"text": "a", "label": row % 2, "rationale": [[0, 9]]} for row in range(8)]
    )
    assert main(["build", *arguments.split(), "--output_dir", "built"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "built").exists()


def test_cebab_trains_on_originals_and_pairs_rewrites_of_the_service(build, tmp_path):
    def review(split, group, food, service, edit=None):
        text = f"{group}: {food} food, {service} service, {edit}"
        review = {"text": text, "food": food, "service": service, "group": group, "split": split}
        return review | {"is_original": edit is None, "edit_aspect": edit}

    rows = [
        review("train", 1, "positive", "positive"),
        review("train", 1, "positive", "negative", "service"),
        review("train", 2, "negative", "positive"),
        review("train", 3, "unknown", "positive"),
        review("validation", 4, "negative", "negative"),
        review("test", 5, "positive", "positive"),
        review("test", 5, "positive", "negative", "noise"),
        review("test", 5, "positive", "negative", "service"),
        review("test", 6, "positive", "positive"),
        review("test", 6, "negative", "negative", "service"),
    ]

    splits = build("cebab", write_json_lines(tmp_path / "rows.jsonl", rows))

    train, test = splits["train"][:], splits["test"][:]
    assert (train["label"], train["env"]) == ([1, 0], ["service agrees", "service disagrees"])
    assert test["text"] == test["flipped_text"][::-1] == [rows[7]["text"], rows[5]["text"]]


def test_composed_reviews_have_the_rates_and_mark_the_cause(build, tmp_path):
    aspects = ("food", "service", "ambiance")
    remarks = [
        dict.fromkeys(aspects, "unknown") | {"text": f"{aspect} {polarity} {split}", aspect: polarity, "split": split}
        for aspect in aspects
        for polarity in ("positive", "negative")
        for split in ("train", "validation", "test")
    ]
    both = remarks[0] | {"text": "food and service", "service": "negative"}
    write_json_lines(tmp_path / "remarks.jsonl", [*remarks, both])

    splits = build("composed", tmp_path / "remarks.jsonl", "--rows", "4000", "--train_rates", "1", "0.6")

    def agreeing(split, aspect, env):
        polarities = ("negative", "positive")
        rows = [row for row in splits[split] if row["env"] == env]
        return np.mean([f"{aspect} {polarities[row['label']]} {split}." in row["text"] for row in rows])

    found = [agreeing("train", aspect, env) for env in ("rate 1.0", "rate 0.6") for aspect in aspects]
    assert found == pytest.approx([0.9, 1, 1, 0.9, 0.6, 0.6], abs=0.035)
    assert agreeing("test", "service", "rate 0.5") == pytest.approx(0.5, abs=0.07)
    assert {span for row in splits["test"] for span in gold(row)} == {"food positive test.", "food negative test."}
    assert not any("and" in text for text in splits["train"]["text"])
