import gzip
import json
import logging

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, DatasetDict
from hypothesis import given
from hypothesis import strategies as st

from invrat_hf import InvRatError
from invrat_hf.data import read_rows
from invrat_hf.data.columns import Columns
from invrat_hf.data.inputs import standardise
from invrat_hf.data.reading import ReadOptions, Source, json_rows
from invrat_hf.data.reading.request import MAX_ROW_CHARACTERS

ROWS = {"text": ["null", '"Café" good, really'], "label": ["1.0", "0"], "env": ["NA", "007"]}
RECORDS = [dict(zip(ROWS, row, strict=True)) for row in zip(*ROWS.values(), strict=True)]
CSV = 'text,label,env\nnull,1.0,NA\n"""Café"" good, really",0,007\n'
TSV = 'text\tlabel\tenv\nnull\t1.0\tNA\n"Café" good, really\t0\t007\n'
FILES = {
    "plain.csv": CSV,
    "windows.CSV": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac.csv": CSV.replace("\n", "\r"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf32.csv": CSV.encode("utf-32"),
    "big endian.csv": f"\ufeff{CSV}".encode("utf-16-be"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "hint.csv": 'sep=;\n Text ;LABEL;env\nnull;1.0 ;NA\n\n;;\n"""Café"" good, really";0;007',
    "titled.csv": f'"Reviews; May, June\nExported by,us,today,at noon\n\n{CSV}',
    "spaced.csv": 'text, label, env\nnull, 1.0, NA\n"""Café"" good, really", 0, "007"\n',
    "indexed.csv": ',text,label,env,\n0,null,1.0,NA,\n1,"""Café"" good, really",0,007\n',
    "joined.csv": CSV.replace("NA\n", "NA\n\ufefftext,label,env\n"),
    "unquoted.tsv": TSV,
    "unicode text.txt": TSV.encode("utf-16"),
    "piped.txt": TSV.replace("\t", "|"),
    "rows.jsonl": '{"text": "null", "label": 1.0, "env": "NA"}\n\n' + json.dumps(RECORDS[1] | {"label": 0}),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 2, "data": RECORDS}),
    "split.json": json.dumps({"columns": list(ROWS), "index": [0, 1], "data": [list(row.values()) for row in RECORDS]}),
    "index.json": json.dumps(dict(enumerate(RECORDS))),
    "columns.json": json.dumps({name: dict(enumerate(column)) for name, column in ROWS.items()}),
}


def save(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path, **options):
    return standardise(Source(path, options=ReadOptions(**options)).dataset(), Columns(), "the file").to_dict()


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, tmp_path):
    assert read(save(tmp_path / name, FILES[name])) == ROWS


def test_parquet_with_a_categorical_column_and_types_that_datasets_lacks(tmp_path):
    odd = {
        "id": pa.array([b"a" * 16, None], pa.uuid()),
        "tags": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(ROWS | odd | {"env": pa.array(ROWS["env"]).dictionary_encode()}), tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.parquet") == ROWS


def test_a_workbooks_table_is_found_among_notes_and_two_tables_are_not_guessed_between(tmp_path):
    table = [["Reviews"], [], [None, *ROWS], [None, "null", "1.0", "NA"], [None, ROWS["text"][1], 0, "007"]]
    assert read(workbook(tmp_path / "a.xlsx", Notes=[["Made", "in May"]], Data=table)) == ROWS

    path = workbook(tmp_path / "b.xlsx", May=table[:4], June=table)
    with pytest.raises(InvRatError, match=r"b\.xlsx::May"):
        read(path)
    assert read(f"{path}::June") == ROWS


def test_dataset_folders_give_their_splits_and_class_names(tmp_path):
    rows = Dataset.from_dict(ROWS | {"label": [1, 0]}).cast_column("label", ClassLabel(names=["0", "1.0"]))
    DatasetDict(train=rows, test=rows.select([0])).save_to_disk(tmp_path / "splits")
    rows.save_to_disk(tmp_path / "one")
    rows.to_parquet(tmp_path / "classes.parquet")
    (tmp_path / "files").mkdir()
    save(tmp_path / "files" / "train.csv", CSV)

    assert all(read(tmp_path / name) == ROWS for name in ("splits", "one", "classes.parquet", "files"))
    assert len(read_rows(f"{tmp_path}/splits::test")) == 1
    with pytest.raises(InvRatError, match="no split 'dev'"):
        read_rows(f"{tmp_path}/splits::dev")


def test_a_hub_id_goes_to_the_datasets_library(monkeypatch):
    asked = []
    splits = DatasetDict(test=Dataset.from_dict(ROWS))
    monkeypatch.setattr(
        "invrat_hf.data.reading.other_formats.load_dataset", lambda name, *_, **__: asked.append(name) or splits
    )
    assert (read("owner/reviews::test"), asked) == (ROWS, ["owner/reviews"])


@pytest.mark.parametrize(
    ("content", "options", "texts"),
    [
        ('text\tlabel\n"one\ta\ntwo\tb\nthree"\ta\n', {}, ['"one', "two", 'three"']),
        ('text\tlabel\n"one\ta\ntwo\tb\nthree"\ta\n', {"quoting": "csv"}, ["one\ta\ntwo\tb\nthree"]),
        ('text\tlabel\r\n"one\r\n\r\n""two"""\ta\r\n', {}, ['one\n\n"two"']),
        ('text\nGood, really; yes\n""\n"Bad, sadly"\n', {}, ["Good, really; yes", "", "Bad, sadly"]),
        ("text,label\n  indented\u2028still,a\n", {}, ["  indented\u2028still"]),
        ('text\tlabel\n"Price\t5\nSoup"\ta\n"A ""joy"""\tb\n', {}, ["Price\t5\nSoup", 'A "joy"']),
        ("text:label\na,b:c\n", {"delimiter": ":"}, ["a,b"]),
        ("text,label\nold,a\ntext,label\nnew,b\n", {"header_line": 3}, ["new"]),
        ("text,label\nХорошо,a\n".encode("cp1251"), {"encoding": "cp1251"}, ["Хорошо"]),
    ],
)
def test_texts_come_out_whole(content, options, texts, tmp_path):
    assert read_rows(save(tmp_path / "rows.txt", content), **options)["text"][:] == texts


def test_a_file_of_one_row_that_holds_a_list_of_objects_is_one_row(tmp_path):
    row = {"text": "The soup", "entities": [{"text": "soup"}]}
    assert read_rows(save(tmp_path / "one.jsonl", json.dumps(row))).to_list() == [row]


def test_json_is_read_in_chunks_and_keeps_the_types_of_its_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(json_rows, "_CHUNK", 7)
    rows = [
        {"text": "é😀" * (row % 9), "id": row, "ok": True, "spans": [[0, row]] * (row > 1500)} for row in range(2100)
    ]
    rows[-1] |= {"late": 1.5, "text": "cut \ud83d"}
    dataset = read_rows(save(tmp_path / "rows.json", json.dumps(rows, indent=1)))
    assert dataset.to_list() == [row | {"late": None} for row in rows[:-1]] + [rows[-1] | {"text": "cut \ufffd"}]


def test_skipped_rows_are_counted_with_their_reasons_and_lines(tmp_path, caplog):
    content = 'Title\ntext,label\n"two\nlines",1\n\nno label,\nb,0\nlost,#N/A\n,\nc,\nTotal,1\n'
    with caplog.at_level(logging.WARNING):
        assert read(save(tmp_path / "a.csv", content))["label"] == ["1", "0"]
    assert [message.partition(": ")[2] for message in caplog.messages] == [
        "above the header (line 1).",
        "empty (lines 5, 9).",
        "a total (line 11).",
        "nothing in column 'label' (lines 6, 10).",
        "'#N/A' in column 'label' (line 8).",
    ]


def test_a_changed_file_is_read_afresh(tmp_path):
    for text in ("old", "new"):
        assert read_rows(save(tmp_path / "a.csv", f"text\n{text}\n"))["text"][:] == [text]


LONG = "a" * (MAX_ROW_CHARACTERS + 5)
BAD_FILES = [
    ("a.csv", "text,label\ngood,1\nbad, really,0\n", "line 3 .* 3 fields where the header has 2"),
    ("a.csv", "text,label,env\ngood,1,a\nbad,0", "line 3 .* 2 fields"),
    ("a.csv", 'text,label\n"good,1\nbad,0\n', "line 2 .*`quoting`"),
    ("a.csv", ("text,label\n" + "Очень хороший суп и быстрое обслуживание,1\n" * 5).encode("cp1251"), "`encoding`"),
    ("a.csv", "text,label,label\na,1,2\n", "two columns named 'label'"),
    ("a.csv", "id,message,type\n1,hello,image\n2,soup,text\n3,bread,text\n", r"only \['id', 'message', 'type'\]"),
    ("a.json", json.dumps({"may": RECORDS, "june": RECORDS}), "several lists"),
    ("a.csv", "Text,TEXT,label\na,b,2\n", "could each be 'text'"),
    ("a.csv", "text,label\ngood,\n", "No row .* column 'label'"),
    ("a.csv", "text,label\n", "no rows"),
    ("a.csv", "", "no rows"),
    ("a.csv", f"text,label\na,1\n{LONG},0\n", "line 3 .* limit of 1,000,000"),
    ("a.csv", 'text,label\n"' + "open,1\n" * 200_000, "line 2 .* unclosed"),
    ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-12], "Check that it is whole"),
    ("a.jsonl", '{"text": "a", "label": 1}\n{"text": ', "Line 2 "),
    ("a.jsonl", '{"text": "a", "label": 1}\n"text"', "Line 2 "),
    ("a.jsonl", f'{{"text": "{LONG}", "label": 1}}', "line 1 .* limit"),
    ("a.jsonl", '{"text": ' + "[" * 100_000, "Line 1 "),
    ("a.json", '[{"text": "a", "label": 1},\n', "closing ]"),
    ("a.parquet", "text,label\n", "Could not read"),
    ("a.xlsx", "text,label\n", "Could not read"),
    ("a.doc", "", "Cannot tell the format"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD_FILES, ids=[case[2] for case in BAD_FILES])
def test_a_bad_file_is_explained(name, content, message, tmp_path):
    with pytest.raises(InvRatError, match=message):
        read(save(tmp_path / name, content))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Zupa była świetna"),
        ("cp1254", "Çorba soğuktu ve ışık azdı"),
        ("cp1252", "Crème brûlée für 5 €"),
        ("shift_jis", "とても美味しい"),
        ("utf-16-le", "plain"),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
def test_another_encoding_is_refused_however_late_it_shows_and_is_read_once_named(name, encoding, text, tmp_path):
    texts = ["plain"] * 3000 + [text]
    lines = [f'{{"text": "{own}"}}' for own in texts] if name == "a.jsonl" else ["text", *texts]
    path = save(tmp_path / name, "\n".join(lines).encode(encoding))
    with pytest.raises(InvRatError, match=r"not UTF-8 text.*`encoding`.*(cp1252|utf-16-le)"):
        read_rows(path)
    assert read_rows(path, encoding=encoding)["text"][:] == texts


def test_a_byte_order_mark_outranks_the_encoding_that_is_named_for_all_files(tmp_path):
    assert read(save(tmp_path / "a.csv", CSV.encode("utf-8-sig")), encoding="cp1252") == ROWS


@given(st.text(st.characters(codec="utf-8", exclude_characters='\0\r\n"'), min_size=1))
def test_utf8_is_read_as_such_however_odd(tmp_path_factory, text):
    path = save(tmp_path_factory.mktemp("odd") / "a.csv", f'text,label\n"x{text}x",1\n'.encode())
    assert read_rows(path)["text"][:] == [f"x{text}x"]
