"""Labelled texts that do not come as a table with a header."""

import numpy as np
import pandas
import pytest
from helpers import reviews

from invrat_hf import InvRatError, explain, inspect, train
from invrat_hf.data import read_rows

ROWS = [{"text": "Dreadful, café", "label": "bad"}, {"text": "Superb", "label": "good"}]


@pytest.mark.parametrize("inner", [".", "train"])
def test_a_folder_of_texts_for_each_class(inner, tmp_path):
    files = {"bad/1.txt": "Dreadful, café\r\n".encode("utf-8-sig"), "good/1.TXT": "Superb".encode("utf-16")}
    for name, content in (files | {".ipynb_checkpoints/1.txt": b"x", "good/._1.txt": b"\0"}).items():
        (tmp_path / inner / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / inner / name).write_bytes(content)
    assert read_rows(tmp_path).to_list() == ROWS


def test_fasttexts_lines(tmp_path):
    (path := tmp_path / "rows.txt").write_text("__label__bad Dreadful, café\n\nSuperb __label__good\n", "utf-8")
    assert read_rows(path).to_list() == ROWS
    path.write_text("__label__bad __label__good Mixed\n__label__good Fine\n")
    assert read_rows(path)["label"][:] == ['["bad", "good"]', '["good"]']


def test_a_file_with_no_header_loses_no_row(tmp_path):
    reviews().to_pandas()[["label", "text"]].to_csv(path := tmp_path / "rows.csv", header=False, index=False)
    with pytest.raises(InvRatError, match="header_line=0"):
        inspect(path)
    assert (
        inspect(path, header_line=0, label_column="1", text_column="2")["labels"]
        == reviews().to_pandas().label.value_counts().to_dict()
    )


def test_a_uci_file_trains(tmp_path):
    (path := tmp_path / "iris.data").write_text("5.1, 3.5, setosa\n6.3, ?, virginica\n" * 6)
    model = train(path, encoder="mlp", header_line=0, label_column="3", max_steps=1, validation_share=0)
    assert (list(model.config.id2label.values()), model.processor.unit_count) == (["setosa", "virginica"], 2)


def test_one_hot_labels_and_missing_texts_in_a_frame():
    texts = ["superb", "dreadful", "superb too", "so dreadful", None, np.nan]
    frame = pandas.DataFrame({"text": texts * 5, "label": [[0, 1], [1, 0]] * 15})

    results = explain(train(frame, max_steps=1, validation_share=0), frame[:6])

    assert [result["label"] for result in results[:4]] == ["1", "0", "1", "0"]
    assert [result["rationale"] for result in results[4:]] == [[], []]


def test_a_missing_header_is_named_when_every_text_has_one_comma(tmp_path):
    path = tmp_path / "rows.tsv"
    path.write_text("".join(f"{row % 2}\tthe chair {row} is sturdy, it stands in the hall\n" for row in range(60)))
    with pytest.raises(InvRatError, match="header_line=0"):
        inspect(path)
