"""A report's figures agree with each other and with the model: plots, tallies, thresholds and sureness."""

import base64
import io
import re

import numpy as np
import pandas
import pytest
from browsing import listed, open_report, saved_rows
from helpers import make_model, ticket_rows
from PIL import Image
from scipy.special import expit, logit

import invrat_hf
from invrat_hf.model.pipeline import RationaleExtractionPipeline

TIERS = [f"a class with a rather long name, which goes on and on, number {at}" for at in range(3)] + [
    "最高级别的客户" * 6
]
TAGS = [f"tag{at}" for at in range(12)]


def numbers(locator):
    return [float(number) for text in locator.all_text_contents() for number in re.findall(r"[+-]\d+\.\d+", text)]


def open_plot(tab, address):
    """Show a plot as a document, in which its texts can be read and measured."""
    tab.goto("about:blank")
    tab.set_content(base64.b64decode(address.partition(",")[2]).decode())


def test_two_columns_that_vote_together_are_plotted_first_with_the_votes_that_the_rows_show(tab, tmp_path):
    random = np.random.default_rng(0)
    rows = pandas.DataFrame({"noise": random.normal(size=1500)})
    rows = rows.assign(shift=random.choice(["day", "night"], 1500), site=random.choice(["north", "south"], 1500))
    rows["label"] = np.where((rows["shift"] == "day") ^ (rows.site == "north") ^ (random.random(1500) < 0.1), "y", "n")
    model = invrat_hf.train(rows)
    open_report(tab, tmp_path, model, rows[:20])

    votes = invrat_hf.votes(model)
    pair = votes["shift"]["together"]["site"]
    together = pandas.DataFrame(pair["votes"]["y"], pair["values"], pair["other_values"])
    assert list(votes)[-1] == "noise"
    assert together.north["night"] == pytest.approx(logit(0.9), abs=0.5)
    for tally, row in zip(tab.locator(".tally").all(), rows.itertuples(), strict=False):
        halves = numbers(tally.locator("tr", has_text=re.compile("with (site|shift)")))
        assert halves == pytest.approx([together[row.site][row.shift] / 2] * 2, abs=0.1)
    first = tab.locator(".plots img").first
    assert first.get_attribute("alt") == "The vote of site and shift, together"
    open_plot(tab, first.get_attribute("src"))
    assert f"{together.north['night']:+.1f}" in tab.locator("text").all_text_contents()


@pytest.fixture(scope="module")
def tiers():
    random = np.random.default_rng(0)
    rows = pandas.DataFrame({"spend": random.normal(size=800), "région " * 9: random.choice(TIERS, 800)})
    rows["label"] = np.array(TIERS)[np.digitize(rows.spend + random.normal(0, 0.4, 800), [-0.7, 0, 0.7])]
    return invrat_hf.train(rows, problem_type="single_label_classification"), rows


def test_with_four_classes_the_tally_ends_in_the_log_odds_of_the_percentage_beside_it(tab, tmp_path, tiers):
    model, rows = tiers
    open_report(tab, tmp_path, model, rows)
    for article, result in zip(tab.locator("article").all(), invrat_hf.explain(model, rows[:25]), strict=True):
        *terms, total = numbers(article.locator(".tally td"))
        assert (sum(terms), total) == pytest.approx((logit(result["score"]),) * 2, abs=0.03)
        assert terms[0] == pytest.approx(result["base"], abs=0.01)
        second = sorted(result["probabilities"], key=result["probabilities"].get)[-2]
        assert f"; next is {second}" in article.locator(".said").text_content()


def test_plots_follow_dark_mode_and_cut_no_text(tab, tmp_path, tiers):
    open_report(tab, tmp_path, *tiers)
    for scheme, is_light in (("light", True), ("dark", False)):
        tab.emulate_media(color_scheme=scheme)
        shot = Image.open(io.BytesIO(tab.locator(".plots img").first.screenshot())).convert("L")
        assert (np.median(shot) > 128) == is_light
    for address in [picture.get_attribute("src") for picture in tab.locator(".plots img").all()]:
        open_plot(tab, address)
        frame = tab.locator("svg").bounding_box()
        for box in (text.bounding_box() for text in tab.locator("text").all()):
            assert frame["x"] <= box["x"] <= box["x"] + box["width"] <= frame["x"] + frame["width"]
            assert box["y"] + box["height"] <= frame["y"] + frame["height"]
        written = "".join(tab.locator("text").all_text_contents()).replace(" ", "")
        assert all(f"for{name}".replace(" ", "") in written for name in TIERS)


def test_beside_a_text_a_vote_has_one_sign_in_the_plot_and_in_the_rows_of_either_answer(tab, tmp_path):
    rows = ticket_rows(300)
    model = invrat_hf.train(rows, feature_columns=["title", "days"])
    open_report(tab, tmp_path, model, rows)
    days = invrat_hf.votes(model)["days"]
    starts, answers = list(map(float, days["values"])), set()
    for article, result in zip(tab.locator("article").all(), invrat_hf.explain(model, rows[:25]), strict=True):
        *terms, total = numbers(article.locator(".tally td"))
        assert (sum(terms), expit(total)) == pytest.approx((total, result["probabilities"]["urgent"]), abs=0.02)
        for shown in numbers(article.locator("tr", has_text=f"days = {result['days']}")):
            plotted = days["votes"]["urgent"][np.searchsorted(starts, result["days"], "right") - 1]
            assert shown == pytest.approx(plotted, abs=0.01)
            answers.add(result["label"])
    assert answers == {"urgent", "routine"}
    assert tab.text_content("#keys mark") == "+ speaks for urgent"


@pytest.fixture(scope="module")
def tagged():
    random = np.random.default_rng(0)
    tags = [[tag for tag in TAGS if random.random() < 0.1] for _ in range(400)]
    texts = [" ".join([f"Note {random.integers(40)}.", *(f"It is about {tag}." for tag in own)]) for own in tags]
    rows = pandas.DataFrame({"text": texts, "label": [own if random.random() < 0.9 else ["tag0"] for own in tags]})
    return invrat_hf.train(rows), rows


def test_a_row_with_no_label_is_unsure_where_any_label_is_near_its_threshold(tab, tmp_path, tagged, monkeypatch):
    model, rows = tagged
    results = invrat_hf.explain(model, rows[:60])
    row = next(at for at, result in enumerate(results) if not result["labels"])
    thresholds = [results[row]["probabilities"]["tag0"] * 1.001, *model.config.thresholds[1:]]
    monkeypatch.setattr(model.config, "thresholds", thresholds)
    open_report(tab, tmp_path, model, rows[["text"]][:60])

    chances = np.array([list(result["probabilities"].values()) for result in invrat_hf.explain(model, rows[:60])])
    distances = abs(logit(chances) - logit(thresholds)).min(1)
    for order, sign in (("Surest first", -1), ("Least sure first", 1)):
        tab.select_option("#order", order)
        assert sign * distances[listed(tab)] == pytest.approx(np.sort(sign * distances)[:25], abs=2e-3)
    nearest = tab.locator("article").nth(listed(tab).index(row)).text_content()
    own, threshold = re.search(r"Nearest miss: tag0 \(([\d.]+)%, under its threshold of ([\d.]+)%", nearest).groups()
    assert float(own) < float(threshold)


def test_each_label_is_marked_right_or_wrong_and_has_its_base_and_its_words(tab, tmp_path, tagged):
    model, rows = tagged
    rows = pandas.concat([pandas.DataFrame({"text": ["It is about tag1. It is about tag2."]}), rows], ignore_index=True)
    rows.at[0, "label"] = ["tag1", "tag3"]
    open_report(tab, tmp_path, model, rows)

    first = tab.locator("article").first
    headings = [text.partition(" (")[0] for text in first.locator(".label").all_text_contents()]
    assert sorted(headings) == ["Missed: tag3", "Right: tag1", "Wrongly given: tag2"]
    by_label = RationaleExtractionPipeline(model)(rows.text[0], all_labels=True)["by_label"]
    for heading, line in zip(headings, first.locator(".sum").all(), strict=True):
        answer = by_label[heading.rpartition(" ")[2]]
        base, highlights, total = numbers(line)
        assert (base, expit(base + highlights)) == pytest.approx((answer["base"], answer["score"]), abs=0.01)
        assert base + highlights == pytest.approx(total, abs=0.02)
    assert saved_rows(tab)[0]["model wrongly given"] == "tag2"
    words = {
        line.locator("b").text_content(): line.locator("bdi").all_text_contents()
        for line in tab.locator(".words").all()
    }
    assert all(tag in words[tag] for tag in TAGS)


def test_on_a_phone_the_labels_names_stay_in_sight(tab, tmp_path, tagged):
    tab.set_viewport_size({"width": 360, "height": 740})
    open_report(tab, tmp_path, *tagged)
    table = tab.get_by_role("table", name="Each label")
    assert (
        table.evaluate("table => { table.parentElement.scrollLeft = 999; return table.parentElement.scrollLeft }") > 99
    )
    name, last = table.locator("tbody th").first.bounding_box(), table.locator("td").last.bounding_box()
    assert 0 <= name["x"] < name["x"] + name["width"] < last["x"] < 360
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_many_classes_get_a_line_each_that_opens_their_commonest_mistake(tab, tmp_path):
    texts = [f"Note {at} is about {tag}." for at, tag in enumerate(TAGS * 6)]
    rows = pandas.DataFrame({"text": texts, "label": TAGS * 6})
    model = invrat_hf.train(rows, validation_share=0)
    rows.loc[[1, 13], "label"] = "tag0"
    open_report(tab, tmp_path, model, rows)
    line = tab.get_by_role("table", name="Each label").locator("tbody tr").first
    assert line.locator("td").all_text_contents() == ["8", "100.0%", "75.0%", "85.7%", "2", "0", "tag1 (2)"]
    line.get_by_role("button", name="tag1 (2)").click()
    assert listed(tab) == [1, 13]


@pytest.mark.parametrize("classes", [2, 3])
def test_an_answer_under_a_half_is_shown_beside_the_threshold_that_it_passed(tab, tmp_path, classes):
    rows = ticket_rows(600)[["text", "label"]]
    if classes == 3:
        rows.loc[rows.text.str.contains("password|locked"), "label"] = "login"
    model = invrat_hf.train(rows, detect="urgent", false_positive_rate=0.6)
    results = invrat_hf.explain(model, rows)
    open_report(tab, tmp_path, model, rows)
    assert "one sentence can be enough for urgent" in tab.text_content("#conclusion")
    assert "false-positive rate of 60%" in tab.text_content("#conclusion")

    for line, result in zip(saved_rows(tab), results, strict=True):
        is_over = result["probabilities"]["urgent"] - float(line["model threshold of urgent"])
        assert abs(is_over) < 1e-4 or (is_over > 0) == (result["label"] == "urgent")
    tab.select_option("#order", "Least sure first")
    tab.select_option("#answer", "urgent")
    result = results[listed(tab)[0]]
    own, threshold = re.search(
        r"says urgent \(([\d.]+)%, over its threshold of ([\d.]+)%", tab.text_content(".said")
    ).groups()
    assert float(threshold) < float(own) == pytest.approx(100 * result["score"], abs=0.1)
    assert result["score"] < 0.5
    *terms, total = numbers(tab.locator(".sum").first)
    assert (sum(terms), total) == pytest.approx((logit(result["score"]),) * 2, abs=0.02)


def test_unfamiliar_rows_are_counted_marked_filtered_and_saved(tab, tmp_path, monkeypatch):
    rows = [{"text": text, "label": "a"} for text in ("Soup.", "Tea?", "Cake!", "Rice?")]
    postprocess = RationaleExtractionPipeline.postprocess

    def with_familiar(self, output, loaded, **options):
        familiar = {".": True, "?": False}.get(loaded.text[-1])
        return postprocess(self, output, loaded, **options) | {"familiar": familiar}

    monkeypatch.setattr(RationaleExtractionPipeline, "postprocess", with_familiar)
    open_report(tab, tmp_path, make_model(id2label={0: "a", 1: "b"}), rows)
    assert [line["model familiar"] for line in saved_rows(tab)] == ["true", "false", "", "false"]
    tab.get_by_role("button", name="2 of 4 rows").click()
    assert (listed(tab), tab.locator(".unfamiliar").count()) == ([1, 3], 2)
    tab.select_option("#familiar", "Familiar")
    assert listed(tab) == [0]
