"""The page, in a real browser where Chromium or Chrome is installed."""

import io
import json
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import image_model, make_model, reviews, table, table_model, write_json_lines
from PIL import Image
from playwright.sync_api import sync_playwright
from transformers import pipeline

from invrat_hf.cli import main
from invrat_hf.images import covered
from invrat_hf.reporting.page import favoured_words

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = '😀 </script><img src=x onerror="document.title=1"> <!-- $data \x1b[31m superb, soup.'
CLASSES = {0: "<b>negative</b>", 1: "__proto__"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [row | {"label": CLASSES[row["label"] == "positive"], "rationale": []} for row in reviews(60)]
    rows[0] |= {"text": HOSTILE, "env": "<i>", "rationale": [[2, 11]]}
    results = {}
    for name, unit in (("first", "phrase"), ("second", "word")):
        make_model(unit=unit, sparsity=0.5, id2label=CLASSES).save_pretrained(folder / name)
        results[name] = pipeline("rationale-extraction", model=str(folder / name))([row["text"] for row in rows])
    history = [{"step": step, "predictor_loss": 1 / step} for step in (1, 2, 3)]
    (folder / "first" / "trainer_state.json").write_text(json.dumps({"log_history": history}))
    for name, own in (("both", rows), ("bare", [{"text": row["text"]} for row in rows])):
        command = ["report", str(folder / "first"), write_json_lines(folder / f"{name}.jsonl", own)]
        against = ["--against", str(folder / "second")] * (name == "both")
        assert main([*command, *against, "--output", str(folder / f"{name}.html")]) == 0
    return SimpleNamespace(folder=folder, rows=rows, **results)


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("needs Chromium or Chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=OFFLINE)


@pytest.fixture
def page(browser, made):
    page, trouble, requests = browser.new_page(), [], set()
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: requests.add(request.url.rpartition(".")[2]))
    page.goto((made.folder / "both.html").as_uri())
    yield page
    page.close()
    assert (trouble, requests) == ([], {"html"})


def test_markup_stays_text_and_the_highlights_are_the_pipelines(page, made):
    assert page.title() == "Rationales for both.jsonl"
    assert page.locator("img, i, b b").count() == 0
    for column, results in zip(
        page.locator("article").first.locator(".text").all(), (made.first, made.second), strict=True
    ):
        assert column.text_content() == HOSTILE.replace("\x1b", "\\u001b")
        kept = "".join(span["text"] for span in results[0]["rationale"])
        assert "".join(column.locator("mark").all_text_contents()) == kept.replace("\x1b", "\\u001b")
        assert "".join(column.locator(".gold").all_text_contents()) == "</script>"


def test_the_confusion_matrix_and_the_filters_count_the_right_rows(page, made):
    pairs = [(row["label"], result["label"]) for row, result in zip(made.rows, made.first, strict=True)]
    cells = page.get_by_label("Confusion matrix").first.locator("td").all_text_contents()
    assert cells == [str(pairs.count((label, said))) for label in CLASSES.values() for said in CLASSES.values()]

    page.select_option("#show", "Mistakes of first")
    page.select_option("#environment", "agrees 60%")
    page.select_option("#label", CLASSES[pairs[1][1] == CLASSES[0]])
    page.fill("#search", "THE")

    wanted = [
        f"Row {place}"
        for place, (row, (label, said)) in enumerate(zip(made.rows, pairs, strict=True), start=1)
        if said != label != pairs[1][1] and row["env"] == "agrees 60%" and "the" in row["text"].lower()
    ]
    assert wanted
    assert [own.partition(" · ")[0] for own in page.locator("article > p").all_text_contents()] == wanted


def test_it_works_by_keyboard(page):
    shown = []
    for key in "nnnp/":
        page.keyboard.press(key)
        shown.append(page.text_content("#status"))
    page.keyboard.type("onerror")

    assert shown == ["26 to 50 of 60", "51 to 60 of 60", "51 to 60 of 60", "26 to 50 of 60", "26 to 50 of 60"]
    assert page.text_content("#status") == "1 to 1 of 1"


def test_it_follows_dark_mode_and_draws_the_curves_that_a_model_has(page):
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    assert page.get_by_label("Training loss: 1 to 0.33").count() == page.locator("svg").count() == 1


def test_a_file_without_labels_gets_the_texts_alone(page, made):
    page.goto((made.folder / "bare.html").as_uri())
    assert (page.locator("article").count(), page.locator("table").count()) == (25, 0)
    assert not page.is_visible("#show")


def test_a_tables_kept_cells_are_marked_and_can_be_searched(page, tmp_path):
    rows = [row | {"colour": "<img src=x>", "rationale": ["age"]} for row in table(30)]
    table_model(keep=2).save_pretrained(tmp_path)
    assert (
        main(
            ["report", str(tmp_path), write_json_lines(tmp_path / "rows.jsonl", rows), "--output", f"{tmp_path}/t.html"]
        )
        == 0
    )
    results = pipeline("rationale-extraction", model=str(tmp_path))(rows)
    kept = [[part["feature"] for part in result["rationale"]] for result in results]
    page.goto((tmp_path / "t.html").as_uri())

    first = page.locator("article").first
    assert [own.partition(" = ")[0] for own in first.locator("mark").all_text_contents()] == kept[0]
    assert first.locator(".gold").text_content() == f"age = {rows[0]['age']}"
    assert page.locator("img").count() == 0
    page.check("#inside")
    page.fill("#search", kept[0][0])
    assert page.text_content("#status").endswith(f"of {sum(kept[0][0] in own for own in kept)}")


def test_an_images_kept_pixels_are_tinted(page, tmp_path):
    rows = [{"image": [[0] * 12] * 8}] * 2
    image_model(keep=2).save_pretrained(tmp_path)
    assert (
        main(
            ["report", str(tmp_path), write_json_lines(tmp_path / "rows.jsonl", rows), "--output", f"{tmp_path}/i.html"]
        )
        == 0
    )
    result = pipeline("rationale-extraction", model=str(tmp_path))([rows[0]["image"]])[0]
    page.goto((tmp_path / "i.html").as_uri())

    shot = Image.open(io.BytesIO(page.locator("article .picture").nth(1).screenshot())).convert("RGB")
    is_tinted = np.asarray(shot.resize((12, 8), Image.Resampling.NEAREST))[..., 0] > 70
    assert is_tinted.tolist() == covered(result["rationale"], (12, 8)).tolist()


def test_the_words_that_one_model_relies_on_and_the_other_dropped():
    relies, dropped = Counter(good=9, phone=9), Counter(good=9, soup=9)
    assert favoured_words(relies, dropped) == [("phone", 9, 0)]


def test_models_of_different_classes_are_not_compared(made, capsys):
    make_model().save_pretrained(made.folder / "other")
    paths = [str(made.folder / name) for name in ("first", "both.jsonl", "other")]
    assert main(["report", *paths[:2], "--against", paths[2]]) == 2
    assert "different classes" in capsys.readouterr().err
