"""The server's page, in a real browser."""

from helpers import image_model, images, make_model, table_model
from loopback_server import serving

from invrat_hf.data.layouts import png


def submitted(page):
    page.click("button")
    return page.wait_for_selector("#answer:not(:empty)").inner_text()


def test_it_highlights_what_is_typed_and_keeps_markup_as_text(browser):
    text, page = '😀 <img src=x onerror="document.title=1">\nThe soup was superb, and we adored it.', browser.new_page()
    with serving(make_model(id2label={0: "<i>bad</i>", 1: "<i>good</i>"}, unit="word")) as (port, extract):
        page.goto(f"http://127.0.0.1:{port}/")
        page.fill("textarea", text)
        assert text in submitted(page)
        assert page.locator("mark").all_inner_texts() == [span["text"] for span in extract(text)["rationale"]]
        assert page.locator("img, i").count() == 0


def test_a_table_has_a_field_for_each_column_and_a_mistake_is_shown(browser):
    page = browser.new_page()
    with serving(table_model()) as (port, _):
        page.goto(f"http://127.0.0.1:{port}/")
        assert page.locator("label").all_text_contents() == ["age", "income", "colour", "noise"]
        page.get_by_label("age").fill("old")
        assert "'age' has 'old'" in submitted(page)


def test_an_image_is_chosen_as_a_file_and_shown_with_its_rationale(browser):
    page, picture = browser.new_page(), png(images()[0]["image"])
    with serving(image_model()) as (port, extract):
        page.goto(f"http://127.0.0.1:{port}/")
        page.set_input_files("input", {"name": "a.png", "mimeType": "image/png", "buffer": picture})
        assert submitted(page).startswith(extract(picture)["label"])
        page.wait_for_selector("#answer img")
