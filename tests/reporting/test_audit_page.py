"""An audit's page, and the frame that it shares, in a real browser."""

import re
from importlib import import_module
from xml.etree.ElementTree import Element

import numpy as np
import pytest
from playwright.sync_api import expect

import invrat_hf
from invrat_hf.data.planting import toy_reviews
from invrat_hf.reporting.pages import add, add_command, whole_page

PHONE = {"width": 360, "height": 640}


def by_phone(texts):
    return ["positive" if "phone" in text.lower() else "negative" for text in texts]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Rows with many shortcuts, so that their command is long."""
    rows, random = toy_reviews(500, (0.95,), seed=0).to_pandas()[["text", "label"]], np.random.default_rng(0)
    for name in ("site", "shift"):
        rows[name] = (rows.label == "positive") == (random.random(len(rows)) < 0.8)
    rows.to_csv(file := tmp_path_factory.mktemp("audit") / "rows.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(import_module("invrat_hf.api.audit"), "_meanings", lambda _: None)
        bans = [f"a long banned term {number}" for number in range(30)]
        found = invrat_hf.audit(file, by_phone, ban=bans, output=file.with_name("audit.html"))
    return found, file.with_name("audit.html"), rows


@pytest.fixture
def page(tab, audited):
    tab.goto(audited[1].as_uri())
    return tab


def test_after_back_the_command_is_that_of_the_ticks(page, audited, tmp_path):
    (tmp_path / "other.html").write_text("Elsewhere")
    page.get_by_label("take out the column 'site'").check()
    page.get_by_role("checkbox").first.uncheck()
    ticked = page.text_content("#command")

    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()

    expect(page.get_by_label("take out the column 'site'")).to_be_checked()
    expect(page.locator("#command")).to_have_text(ticked)
    assert ticked.endswith("--suspect_column site")
    assert ticked != audited[0]["next_command"]


def test_in_print_the_whole_command_stands_above_the_findings(page):
    page.emulate_media(media="print")
    page.locator("article").last.scroll_into_view_if_needed()
    command, first = page.locator("#command").bounding_box(), page.locator("article").first.bounding_box()
    assert command["y"] + command["height"] < first["y"]
    assert page.locator("#command").evaluate("code => code.scrollHeight <= code.clientHeight")


def test_on_a_phone_copy_stays_in_sight_and_nothing_with_the_focus_is_covered(page):
    page.set_viewport_size(PHONE)
    is_on_top = """element => {
        const { x, y, width, height } = element.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === element;
    }"""
    for box in reversed(page.get_by_role("checkbox").all()):
        box.focus()
        assert box.evaluate(is_on_top)
        assert page.get_by_role("button", name="Copy").evaluate(is_on_top)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_each_of_several_commands_is_copied_by_its_own_button_which_confirms(tab, tmp_path):
    main, commands = Element("main"), ["invrat train --ban '<b>'", "invrat audit rows.csv"]
    for command in commands:
        add_command(main, "Run:", command)
    add(main, "textarea")
    (tmp_path / "page.html").write_text(whole_page("Commands", main), "utf-8")
    tab.goto((tmp_path / "page.html").as_uri())

    tab.get_by_role("button").last.click()

    assert tab.get_by_role("button").all_text_contents() == ["Copy", "Copied"]
    tab.locator("textarea").press("ControlOrMeta+v")
    assert tab.locator("textarea").input_value() == commands[1]


def test_each_checkbox_names_what_it_takes_out(page):
    labels = page.locator("label").all_text_contents()
    assert len({label.partition(":")[2] for label in labels}) == page.get_by_role("checkbox").count() > 3


def test_each_finding_has_one_figure_in_a_sentence(page, audited):
    rows = audited[2]
    right = (rows.site == (rows.label == "positive")).groupby(rows.label).mean().mean()
    assert [article.locator(".figure").count() for article in page.locator("article").all()] == [1] * page.locator(
        "article"
    ).count()
    assert page.locator("article", has_text="the column 'site'").locator(".figure").text_content() == (
        f"This alone gets the label right in {100 * right:.0f} of 100 cases, where guessing gets 50."
    )
    assert "100 of 100 of the model's answers change, against 0 for" in page.locator(".figure").first.text_content()


def test_what_an_edit_changed_is_marked_and_the_rest_is_the_same(page):
    quotes = (
        page.locator("article")
        .first.locator("bdi")
        .evaluate_all(
            "quotes => quotes.map(quote => [...quote.childNodes].map(part => [part.nodeName, part.textContent]))"
        )
    )
    assert quotes
    for pair in zip(quotes[::2], quotes[1::2], strict=True):
        marked = " ".join(text for side in pair for tag, text in side if tag == "MARK")
        before, after = (re.findall(r"\w+", " ".join(text for tag, text in side if tag != "MARK")) for side in pair)
        shared = min(len(before), len(after)) - 1  # an excerpt may end inside a word
        assert "phone" in marked.lower()
        assert before[:shared] == after[:shared]
