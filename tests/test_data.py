import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset

from invrat_hf import InvRatError
from invrat_hf.data.columns import Columns, standardise
from invrat_hf.data.labels import class_names, label_numbers
from invrat_hf.data.reading import read_file

ROWS = {"text": ["null", '"Café" good, really'], "label": ["1.0", "0"], "env": ["NA", "007"]}
CSV = 'text,label,env\nnull,1.0,NA\n"""Café"" good, really",0,007\n'
FILES = {
    "plain.csv": CSV.encode(),
    "windows.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "hint.csv": 'sep=;\n text ;label;env\nnull;1.0 ;NA\n\n;;\n"""Café"" good, really";0;007'.encode(),
    "unquoted.tsv": 'text\tlabel\tenv\nnull\t1.0\tNA\n"Café" good, really\t0\t007\n'.encode(),
    "rows.jsonl": rb'{"text": "null", "label": 1.0, "env": "NA"}' b"\n\n"
    rb'{"env": "007", "label": 0, "text": "\"Caf\u00e9\" good, really"}',
}  # fmt: skip


def read(path):
    return standardise(read_file(path), Columns(), "the file").to_dict()


@pytest.mark.parametrize("name", FILES)
def test_every_value_stays_as_it_was_spelled(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    assert read(tmp_path / name) == ROWS


def test_parquet_with_a_categorical_column(tmp_path):
    pq.write_table(pa.table(ROWS | {"env": pa.array(ROWS["env"]).dictionary_encode()}), tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.parquet") == ROWS


def test_stray_quotation_marks_in_a_tsv_swallow_no_rows(tmp_path):
    (tmp_path / "rows.tsv").write_text('text\tlabel\n"one\ta\ntwo\tb\nthree"\ta\n')
    assert read(tmp_path / "rows.tsv")["text"] == ['"one', "two", 'three"']


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"text,label\ngood,1\nbad, really,0\n", "line 3 .* 3 fields where the header has 2"),
        ("a.csv", b'text,label\n"good,1\nbad,0\n', "line 2 "),
        ("a.csv", "text,label\ncafé,1\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", b"text,label,label\na,1,2\n", "two columns named 'label'"),
        ("a.csv", b"text,label\ngood,1\nbad,\n", "nothing in column 'label', the first being row 2"),
        ("a.csv", b"text,label\n", "no rows"),
        ("a.csv", b"", "no rows"),
        ("a.jsonl", b'{"text": "a", "label": 1}\n{"text": ', "Line 2 "),
        ("a.parquet", b"text,label\n", "Could not read"),
        ("a.doc", b"", "Cannot tell the format"),
    ],
)
def test_a_bad_file_is_explained(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvRatError, match=message):
        read(tmp_path / name)


def test_class_label_columns_give_their_names():
    rows = Dataset.from_dict({"text": ["a", "b"], "label": [1, 0]}).cast_column(
        "label", ClassLabel(names=["no", "yes"])
    )
    assert standardise(rows, Columns(), "the data")["label"][:] == ["yes", "no"]


@pytest.mark.parametrize(
    "names", [["1", "2", "10"], ["0.5", "1.0", "1.5"], [str(n) for n in range(77)], ["Arts, crafts", "Books"]]
)
def test_these_are_classes(names):
    assert class_names(names[::-1] * 3) == names


def test_labels_find_their_class_by_name_or_by_value():
    assert label_numbers(["5", "1.0"], {0: "1", 1: "5"}) == [1, 0]
    assert label_numbers(["pos", "0"], {0: "neg", 1: "pos"}) == [1, 0]
    with pytest.raises(InvRatError, match="Row 2 has the label '0'"):
        label_numbers(["5", "0"], {0: "1", 1: "5"})
