"""A report's rows can be traced to their file: its lines, its names for the columns, and its cells."""

import json

import numpy as np
import openpyxl
import pandas
import pytest
from browsing import links, open_report, saved_rows
from helpers import image_model, make_model, pair_model, table, ticket_rows
from PIL import Image

import invrat_hf

EXPORT = """Customers in March

id,age,income,colour,noise,note,label
c-1,20.0,726470.97,red,0.10,"two
lines",young

c-2,61,$556.10,green,0.2,=1+1,old
c-3,45,100,red,0.3,no label yet,
c-2,70,,Blue ,-0.4,@home,OLD
c-5,20.0,"45,000",red,1e-3,-,young
"""
CLASSES = {0: "negative", 1: "positive"}


@pytest.fixture(scope="module")
def ages():
    return invrat_hf.train(table().remove_columns("env"))


@pytest.fixture
def export(tab, ages, tmp_path):
    (tmp_path / "export.csv").write_text(EXPORT)
    open_report(tab, tmp_path, ages, tmp_path / "export.csv")
    return tab


def test_a_row_has_its_own_line_and_its_id_after_skipped_rows_and_those_are_named(export):
    assert links(export) == ["Line 4", "Line 7", "Line 9", "Line 10"]
    assert "id: c-2" in export.locator("article > p").nth(2).text_content()
    assert "1 skipped: nothing in column 'label' (line 8)." in export.locator("#left-out li").all_text_contents()
    export.get_by_role("link", name="Line 9").click()
    export.reload()
    assert links(export) == ["Line 9"]


def test_cells_are_shown_and_saved_as_written_and_none_can_run_as_a_formula(export):
    saved = saved_rows(export)
    assert [list(line.values())[:8] for line in saved] == [
        ["4", "c-1", "20.0", "726470.97", "red", "0.10", "two\nlines", "young"],
        ["7", "c-2", "61", "$556.10", "green", "0.2", "'=1+1", "old"],
        ["9", "c-2", "70", "", "Blue ", "-0.4", "'@home", "OLD"],
        ["10", "c-5", "20.0", "45,000", "red", "1e-3", "-", "young"],
    ]
    assert list(saved[0])[:8] == ["line", "id", "age", "income", "colour", "noise", "note", "label"]
    assert saved[0]["model rationale"].startswith("age = 20.0")
    assert export.locator(".tally mark").first.text_content() == "age = 20.0"
    export.locator("article summary").nth(1).click()
    assert export.locator(".written td").all_text_contents() == ["c-2", "61", "$556.10", "green", "0.2", "=1+1", "old"]


@pytest.mark.parametrize(
    ("column", "value", "lines"),
    [
        ("age", "20.0", [4, 10]),
        ("age", "20", [4, 10]),
        ("income", "$556.10", [7]),
        ("income", "(empty)", [9]),
        ("id", "c-2", [7, 9]),
        ("note", "@home", [9]),
    ],
)
def test_any_column_is_filtered_and_searched_by_the_files_spelling(export, column, value, lines):
    export.select_option("#column", column)
    export.fill("#value", value)
    assert links(export) == [f"Line {line}" for line in lines]
    if value != "20":
        export.click("#clear")
        export.fill("#search", value)
        assert links(export) == [f"Line {line}" for line in lines]


def test_a_columns_name_cannot_run_and_the_files_names_win_over_ours(tab, tmp_path):
    rows = [{"row": "a", "=SUM(A1)": "-2+3", "model answer": " +cmd", "text": "\t=1"}]
    open_report(tab, tmp_path, make_model(), rows)
    assert list(saved_rows(tab)[0].items())[:5] == [
        ("invrat row", "1"),
        ("row", "a"),
        ("'=SUM(A1)", "'-2+3"),
        ("model answer", "' +cmd"),
        ("text", "'\t=1"),
    ]
    assert saved_rows(tab)[0]["invrat model answer"].startswith("LABEL_")


def workbook(path, rows):
    book = openpyxl.Workbook()
    for cells in [["A title"], list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(cells)
    book.save(path)


@pytest.mark.parametrize(
    ("name", "write", "wanted"),
    [
        ("a.jsonl", lambda path, rows: path.write_text("\n\n".join(map(json.dumps, rows))), ["Line 1", "Line 5"]),
        ("a.json", lambda path, rows: path.write_text(json.dumps(rows)), ["Row 1", "Row 3"]),
        (
            "a.parquet",
            lambda path, rows: pandas.DataFrame(rows).astype({"x": "f4"}).to_parquet(path),
            ["Row 1", "Row 3"],
        ),
        ("a.xlsx", workbook, ["Line 3", "Line 5"]),
    ],
)
def test_each_format_keeps_its_numbering_and_its_column_of_splits(tab, tmp_path, name, write, wanted):
    rows = [{"review": f"Soup {at}.", "x": 0.1, "split": split} for at, split in enumerate(["test", "train", "test"])]
    write(tmp_path / name, rows)
    open_report(tab, tmp_path, make_model(), tmp_path / name, text_column="review")
    assert links(tab) == wanted
    assert list(saved_rows(tab)[1].items())[1:4] == [("review", "Soup 2."), ("x", "0.1"), ("split", "test")]
    assert "Only those whose split is test." in tab.locator("#left-out li").all_text_contents()


def test_a_dataframes_index_is_kept(tab, tmp_path):
    rows = pandas.DataFrame({"text": ["Soup.", "Tea."]}, pandas.Index([70, 12], name="ticket"))
    open_report(tab, tmp_path, make_model(), rows)
    assert [line["ticket"] for line in saved_rows(tab)] == ["70", "12"]


def test_a_column_for_each_label_is_saved_as_it_was(tab, tmp_path):
    rows = ticket_rows(100)
    rows = rows[["text"]].assign(**{tag: [int(tag in tags) for tags in rows.tags] for tag in ("billing", "login")})
    open_report(tab, tmp_path, invrat_hf.train(rows, label_column="billing,login"), rows)
    assert [(int(line["billing"]), int(line["login"])) for line in saved_rows(tab)] == list(
        zip(rows.billing, rows.login, strict=True)
    )


@pytest.fixture
def photographs(tmp_path):
    names = [f"{label}/photo {at}.png" for label in ("dark", "lit") for at in range(5)]
    for name in names:
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(0).integers(255, size=(20, 30), dtype=np.uint8)
        Image.fromarray(noise).resize((600, 400), Image.Resampling.BICUBIC).save(tmp_path / "photos" / name)
    (tmp_path / "photos" / "dark" / "broken.png").write_text("no picture")
    return names


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_photograph_has_its_files_name_and_little_weight(tab, tmp_path, photographs, is_listed):
    data, column = tmp_path / "photos", "file_name"
    if is_listed:
        data, column = data / "list.csv", "image"
        pandas.DataFrame({"image": photographs}).to_csv(data, index=False)
    report = open_report(tab, tmp_path, image_model(keep=2), data)
    assert [line[column] for line in saved_rows(tab)] == photographs
    tab.fill("#search", "lit/photo 3")
    assert f"{column}: lit/photo 3.png" in tab.text_content("article")
    assert str(tmp_path) not in report.html
    assert len(tab.get_attribute("article img", "src")) < 10_000


def test_photographs_pass_under_the_pager(tab, tmp_path, photographs):
    tab.set_viewport_size({"width": 360, "height": 500})
    open_report(tab, tmp_path, image_model(keep=2), tmp_path / "photos")
    tab.locator("article .picture").nth(2).evaluate("picture => picture.scrollIntoView()")
    box = tab.locator("#previous").bounding_box()
    assert tab.evaluate("([x, y]) => document.elementFromPoint(x, y).id", [box["x"] + 20, box["y"] + 10]) == "previous"


def test_a_text_in_a_folder_has_its_files_name_and_the_title_names_the_split(tab, tmp_path):
    for name in ("train/positive/a.txt", "test/positive/b.txt", "test/negative/c.txt"):
        (path := tmp_path / "texts" / name).parent.mkdir(parents=True)
        path.write_text("Soup.")
    open_report(tab, tmp_path, make_model(id2label=CLASSES), tmp_path / "texts")
    assert [line["file_name"] for line in saved_rows(tab)] == ["test/negative/c.txt", "test/positive/b.txt"]
    assert tab.title() == "Rationales for texts::test"


def test_a_title_and_its_body_stay_apart_each_with_its_own_highlights(tab, tmp_path):
    rows = ticket_rows(300).rename(columns={"text": "body"})[["title", "body", "label"]]
    rows["title"] = "😀 " + rows.title
    model = invrat_hf.train(rows, text_column="body", feature_columns=["title"], sparsity=0.9)
    open_report(tab, tmp_path, model, rows)
    for row, result in enumerate(invrat_hf.explain(model, rows[:5])):
        article = tab.locator("article").nth(row)
        assert article.locator(".text-name").all_text_contents() == ["title", "body"]
        for name, text in zip(("title", "body"), article.locator(".text").all(), strict=True):
            kept = "".join(span["text"] for span in result["rationale"] if span["column"] == name)
            assert (text.text_content(), "".join(text.locator("mark").all_text_contents())) == (rows[name][row], kept)
    saved = pandas.DataFrame(saved_rows(tab))
    assert saved[["title", "body"]].values.tolist() == rows[["title", "body"]].values.tolist()
    assert saved["model rationale"].str.contains("title: 😀 Furious about order").any()


def test_a_pairs_question_stands_by_the_answer_under_its_own_name(tab, tmp_path):
    rows = [{"review": "The soup was superb. " * 60, "aspect": "the soup"}]
    open_report(tab, tmp_path, pair_model(), rows, text_column="review", text_pair_column="aspect")
    question, said, text = (tab.locator(part).bounding_box() for part in (".question", ".said", ".text"))
    assert tab.text_content(".question") == "aspect: the soup"
    assert said["y"] - 40 < question["y"] < said["y"] < text["y"]
    assert list(saved_rows(tab)[0].items())[1:3] == list(rows[0].items())


def test_repeated_cells_and_vectors_take_little_room(ages, tmp_path):
    rows = table(2000).to_pandas().assign(terms="x" * 500, vector=[[0.123456] * 300] * 2000)
    assert len(invrat_hf.report(ages, rows, output=tmp_path / "page.html").html) < 500_000
