"""The page, in a real browser where Chromium or Chrome is installed."""

import io
import json
import re
import shlex
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from browsing import listed, saved_rows
from helpers import image_model, make_model, reviews, table, table_model, ticket_rows, write_json_lines
from PIL import Image
from transformers import pipeline

import invrat_hf
from invrat_hf.cli import main
from invrat_hf.data.planting import toy_reviews
from invrat_hf.model.inputs.image import covered
from invrat_hf.reporting.page_words import Part, Said, weighty_words

HOSTILE = '😀 </script><img src=x onerror="document.title=1"> <!-- $data \x1b[31m superb, soup.'
CLASSES = {0: "<b>negative</b>", 1: "__proto__"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [row | {"label": CLASSES[row["label"] == "positive"], "rationale": []} for row in reviews(60)]
    rows[0] |= {"text": HOSTILE, "env": "<i>", "rationale": [[2, 11]]}
    rows[1] |= {"text": '=1+1, "quoted"\nsoup'}
    results = {}
    for name, unit in (("first", "phrase"), ("second", "word")):
        make_model(unit=unit, sparsity=0.5, id2label=CLASSES).save_pretrained(folder / name)
        results[name] = pipeline("rationale-extraction", model=str(folder / name))([row["text"] for row in rows])
    history = [{"step": step, "predictor_loss": 1 / step} for step in (1, 2, 3)]
    (folder / "first" / "trainer_state.json").write_text(json.dumps({"log_history": history, "best_global_step": 2}))
    (folder / "first" / "all_results.json").write_text('{"chosen_by": "invariant_score"}')
    steeper = [{"step": step, "predictor_loss": 2 / step} for step in (1, 2, 6)]
    (folder / "second" / "trainer_state.json").write_text(json.dumps({"log_history": steeper, "global_step": 6}))
    for name, content in (("both", rows), ("bare", [{"text": row["text"]} for row in rows])):
        command = ["report", str(folder / "first"), write_json_lines(folder / f"{name}.jsonl", content)]
        against = ["--against", str(folder / "second")] * (name == "both")
        assert main([*command, *against, "--output", str(folder / f"{name}.html")]) == 0
    return SimpleNamespace(folder=folder, rows=rows, **results)


@pytest.fixture
def page(tab, made):
    tab.goto((made.folder / "both.html").as_uri())
    return tab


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
    missed = next(label for label, said in pairs if label != said)
    page.select_option("#label", missed)
    page.fill("#search", "THE")

    wanted = [
        f"Row {place}"
        for place, (row, (label, said)) in enumerate(zip(made.rows, pairs, strict=True), start=1)
        if said != label == missed and row["env"] == "agrees 60%" and "the" in row["text"].lower()
    ]
    assert wanted
    assert [line.partition(" · ")[0] for line in page.locator("article > p").all_text_contents()] == wanted


def test_it_works_by_keyboard(page):
    shown = []
    for key in "nnnp/":
        page.keyboard.press(key)
        shown.append(page.text_content("#status"))
    page.keyboard.type("onerror")

    assert shown == ["26 to 50 of 60", "51 to 60 of 60", "51 to 60 of 60", "26 to 50 of 60", "26 to 50 of 60"]
    assert page.text_content("#status") == "1 to 1 of 1"


def test_going_to_the_rows_takes_the_focus_along(page):
    page.get_by_role("button", name="Go to the rows").press("Enter")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "search"


def test_it_follows_dark_mode_and_draws_the_curves_that_a_model_has(page):
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    assert page.locator("svg").count() == 1
    first = page.get_by_label("Training loss of first: 1 to 0.33, kept at step 2").locator("polyline")
    second = page.get_by_label("Training loss of second: 2 to 0.33, kept at step 6").locator("polyline")
    heights = [[pair.split(",")[1] for pair in line.get_attribute("points").split()] for line in (first, second)]
    assert heights[0][0] == heights[1][1]  # a loss of 1 in both
    assert page.locator("circle").first.get_attribute("cx") == first.get_attribute("points").split()[1].split(",")[0]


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
    assert [mark.partition(" = ")[0] for mark in first.locator("mark").all_text_contents()] == kept[0]
    assert first.locator(".gold").text_content() == f"age = {rows[0]['age']}"
    assert page.locator("img").count() == 0
    page.check("#inside")
    page.fill("#search", kept[0][0])
    assert page.text_content("#status").endswith(f"of {sum(kept[0][0] in words for words in kept)}")


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    random = np.random.default_rng(0)
    rows = pandas.DataFrame({"customer": [f"c-{at}" for at in range(400)], "tenure": random.integers(20, size=400)})
    rows["sex"] = random.choice(["Male", "Female"], 400)
    rows["label"] = np.where(random.random(400) < 0.9 - rows.tenure / 20, "leaves", "stays")
    model = invrat_hf.train(rows, ignore_columns=["customer"])
    report = invrat_hf.report(model, rows, output=tmp_path_factory.mktemp("customers") / "t.html")
    return SimpleNamespace(rows=rows, results=invrat_hf.explain(model, rows), report=report, uri=report.path.as_uri())


def test_a_rows_base_and_votes_add_up_to_its_log_odds_with_one_meaning_for_a_sign(page, customers):
    page.goto(customers.uri)
    assert {result["label"] for result in customers.results[:25]} == {"leaves", "stays"}
    for tally, result in zip(page.locator(".tally").all(), customers.results, strict=False):
        base, *votes, total = map(float, tally.locator("td").all_text_contents())
        chance = result["probabilities"]["stays"]
        assert (
            base + sum(votes)
            == pytest.approx(total, abs=0.02)
            == pytest.approx(np.log(chance / (1 - chance)), abs=0.02)
        )
        assert votes == sorted(votes, key=abs, reverse=True)
    assert page.text_content("#keys mark") == "+ speaks for stays"
    assert {"AUC", "Recall of leaves"} <= set(page.get_by_label("Scores").locator("th").all_text_contents())
    assert page.get_by_alt_text("The vote of tenure").evaluate("picture => picture.naturalWidth") == 300


def test_a_table_is_filtered_by_whole_values_and_a_row_is_found_by_its_id_and_linked_to(page, customers):
    rows = customers.rows
    page.goto(customers.uri)
    for query, wanted in (("tenure = 1", rows.tenure == 1), ("male", rows.sex == "Male"), ("c-7", rows.index == 7)):
        page.fill("#search", query)
        assert listed(page) == list(rows.index[wanted][:25])
    assert saved_rows(page)[0]["customer"] == "c-7"
    page.click("article a")
    assert page.url.endswith("#row=8")
    page.reload()
    assert listed(page) == [7]
    page.select_option("#column", "tenure")
    page.fill("#value", "2")
    assert listed(page) == list(rows.index[rows.tenure == 2][:25])


def test_rows_are_ordered_by_confidence_and_the_filter_is_named_in_the_address_and_in_print(page, customers):
    page.goto(customers.uri)
    scores = np.array([result["score"] for result in customers.results])
    for order, sign in (("Least sure first", 1), ("Surest first", -1)):
        page.select_option("#order", order)
        assert sign * scores[listed(page)] == pytest.approx(np.sort(sign * scores)[:25], abs=1e-3)
    page.select_option("#label", "leaves")
    page.emulate_media(media="print")
    assert "label=leaves" in page.url
    assert page.locator("#filter").is_visible()
    assert page.text_content("#filter") == "Showing: label leaves; surest first."


def test_a_notebooks_frame_can_save_the_rows(page, customers, tmp_path):
    (notebook := tmp_path / "notebook.html").write_text(customers.report._repr_html_(), "utf-8")
    page.goto(notebook.as_uri())
    with page.expect_download() as saving:
        page.frame_locator("iframe").locator("#download").click()
    assert len(pandas.read_csv(saving.value.path())) == 400


def test_menus_keep_their_keys_and_no_table_hides_rows(page):
    page.focus("#show")
    page.keyboard.press("n")
    assert page.text_content("#status").startswith("1 to")
    page.evaluate(
        "document.querySelector('tbody').append(...Array.from({length: 80}, () => html('tr', {}, html('td', {}, 'x'))))"
    )
    assert page.locator(".scroll").first.evaluate("box => box.scrollHeight === box.clientHeight")


def test_validation_accuracy_has_one_value_and_one_point_is_no_chart(page, tmp_path):
    model = make_model(id2label={0: "negative", 1: "positive"}, validation_score=[3, 4])
    model.save_pretrained(tmp_path)
    history = [{"step": 1, "eval_accuracy": 0.5}, {"step": 2, "eval_accuracy": 0.6, "predictor_loss": 1}]
    (tmp_path / "trainer_state.json").write_text(json.dumps({"log_history": history, "global_step": 2}))
    page.goto(invrat_hf.report(tmp_path, reviews(), output=tmp_path / "page.html").path.as_uri())
    assert page.locator("figcaption").all_text_contents() == ["Validation accuracy"]
    assert "0.5 to 0.75" in page.locator("svg g").get_attribute("aria-label")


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


def test_words_that_weigh_alike_for_both_classes_are_filler():
    answers = ["good", "bad"] * 9
    parts = [[Part("the", 2.0, [0, 3]), Part("yum" if answer == "good" else "ugh", 1.0, [4, 7])] for answer in answers]
    own = list(map(Said, range(18), answers, parts))
    bad, good = weighty_words(
        own, [said._replace(parts=said.parts[: 1 + (said.row < 4)]) for said in own], drops_filler=True
    )
    assert good == {
        "label": "good",
        "words": [{"word": "yum", "rows": {row: [[4, 7]] for row in range(0, 18, 2)}, "also": 2, "isClear": True}],
    }
    assert [word["word"] for word in bad["words"]] == ["ugh"]


def test_a_label_of_one_row_has_its_words_listed_as_doubtful():
    said = [Said(0, "rare", [Part("wow", 1.0, [0, 3])]), Said(1, "usual", [])]
    rare, usual = weighty_words(said, None, drops_filler=True)
    assert ([(word["word"], word["isClear"]) for word in rare["words"]], usual["words"]) == ([("wow", False)], [])


def test_several_labels_each_have_a_highlight_a_line_of_scores_and_a_filter(page, tmp_path):
    rows = ticket_rows(200)
    model = invrat_hf.train(rows, label_column="tags", max_steps=1)
    at, other = (
        next(row for row, tags in enumerate(rows.tags) if tags == wanted) for wanted in (["billing"], ["login"])
    )
    rows.at[at, "tags"], rows.at[other, "tags"] = ["billing", "login"], []
    page.goto(invrat_hf.report(model, rows, output=tmp_path / "tags.html").path.as_uri())
    holders = [row for row, tags in enumerate(rows.tags) if "login" in tags]

    line = page.get_by_role("table", name="Each label").get_by_role("row").last
    assert line.locator("td").first.text_content() == str(len(holders))
    line.get_by_role("button", name="login").click()
    assert listed(page) == holders[:25]
    results = invrat_hf.explain(model, rows)
    shown = sum(len({*results[row]["labels"], *rows.tags[row]}) for row in holders[:25])
    assert page.locator("article .text").count() == shown

    given = ["login" in result["labels"] for result in results]
    page.click("#clear")
    page.select_option("#show", "Wrongly given: login")
    assert listed(page) == [row for row in range(200) if given[row] and row not in holders] != []
    page.select_option("#show", "Missed: login")
    assert listed(page) == [row for row in holders if not given[row]] == [at]
    assert "Missed: login (" in page.text_content("article")
    assert re.fullmatch(r"login: 0[.\d]* \(threshold 0\.\d+\) \w.*", saved_rows(page)[0]["model missed"])


def test_a_phones_first_screen_has_both_conclusions_and_the_pager_is_one_line(page):
    page.set_viewport_size({"width": 360, "height": 740})
    lines = page.locator("#conclusion .verdict")
    comparison, *verdicts = lines.all_text_contents()
    assert "They disagree on" in comparison
    assert [(text.split(":")[0], "Next, " in text) for text in verdicts] == [("first", True), ("second", True)]
    assert lines.last.bounding_box()["y"] < 600
    assert "first is gru; it reads each text and keeps phrases" in page.text_content("#conclusion")
    assert {"Gap", "Cue"} <= set(page.locator("dt").all_text_contents())
    assert page.locator(".pager").bounding_box()["height"] < 60
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_cell_of_label_by_environment_has_that_groups_accuracy_and_lists_its_rows(page, made):
    rows = [at for at, row in enumerate(made.rows) if (row["env"], row["label"]) == ("agrees 60%", CLASSES[1])]
    right = sum(made.first[at]["label"] == CLASSES[1] for at in rows)
    cell = page.get_by_label("label by environment").first.locator("tr", has_text="agrees 60%").locator("button").last
    assert cell.text_content() == f"{right / len(rows):.1%} of {len(rows)}"
    cell.click()
    assert listed(page) == rows


def test_a_words_button_lists_just_the_rows_that_it_counts_with_the_word_marked(page, tmp_path):
    rows = [{"text": text} for text in ["Best ever.", "I never liked it.", "Every day, never."] * 7]
    model = invrat_hf.train(
        [row | {"label": "ab"[at % 3 > 0]} for at, row in enumerate(rows)], encoder="ngrams", validation_share=0
    )
    page.goto(invrat_hf.report(model, rows, output=tmp_path / "words.html").path.as_uri())
    page.fill("#search", "an old filter")
    page.get_by_role("button", name=re.compile("^ever 7$")).click()
    assert listed(page) == list(range(0, 21, 3))
    assert page.locator(".found").all_text_contents() == ["ever"] * 7


def test_the_address_holds_the_filters_through_reload_and_back_and_they_can_be_cleared(page):
    def seen():
        return page.input_value("#search"), page.input_value("#show"), page.text_content("#status"), listed(page)

    start = seen()
    page.fill("#search", "e")
    page.click("#next")
    searched = seen()
    assert searched[2].startswith("26 to")
    page.select_option("#show", "Disagreements")
    narrowed = seen()
    page.reload()
    assert seen() == narrowed != searched
    page.go_back()
    assert seen() == searched
    page.click("#clear")
    assert seen() == start


@pytest.mark.parametrize("leaving", ["Enter", "Escape"])
def test_after_a_search_n_turns_the_page(leaving, page):
    for key in ("/", "e", leaving, "n"):
        page.keyboard.press(key)
    assert (page.input_value("#search"), page.input_value("#label")) == ("e", "All")
    assert page.text_content("#status").startswith("26 to")


def test_the_filtered_rows_are_saved_as_csv_in_which_text_stays_text(page, made):
    page.fill("#search", "soup")
    saved = saved_rows(page)
    assert [int(line["row"]) - 1 for line in saved] == [at for at, row in enumerate(made.rows) if "soup" in row["text"]]
    assert [line["text"] for line in saved[:2]] == [HOSTILE, "'" + made.rows[1]["text"]]
    assert saved[0]["second answer"] == made.second[0]["label"]


def test_printing_has_every_row_and_its_highlights(page):
    page.evaluate(
        "addEventListener('beforeprint', () => { window.printed = document.querySelectorAll('article').length })"
    )
    page.pdf()
    assert (page.evaluate("printed"), len(listed(page))) == (60, 25)
    page.emulate_media(media="print")
    style = "mark => [getComputedStyle(mark).printColorAdjust, getComputedStyle(mark).borderBottomWidth]"
    assert page.locator("article mark").first.evaluate(style) == ["exact", "2px"]


def test_an_audits_page_opens_with_its_conclusion_and_markup_stays_text(page, tmp_path):
    rows = [
        row | {"text": row["text"].replace("Posted", "<img src=x> Posted"), "<i>": row["label"]}
        for row in reviews(200).remove_columns("env")
    ]
    found = invrat_hf.audit(rows, output=tmp_path / "audit.html")
    page.goto((tmp_path / "audit.html").as_uri())
    assert page.locator("#conclusion p").first.text_content() == found["conclusion"]
    assert page.locator("#command").text_content() == found["next_command"]
    assert "the column '<i>'" in " ".join(page.locator("h3").all_text_contents())
    assert "<img src=x>" in " ".join(page.locator("blockquote").all_text_contents())
    assert page.locator("img, i, main script").count() == 0


def test_an_audits_findings_are_marked_in_examples_of_both_labels_and_ticked_into_one_command_that_runs(
    page, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rows, random = reviews(600).to_pandas().drop(columns="env"), np.random.default_rng(0)
    first, second, third = ((rows.label == "positive") == (random.random(600) < 0.8) for _ in range(3))
    rows = rows.assign(text=rows.text.where(first, rows.text.str.upper()), site=second, shift=third)
    rows.to_csv("rows.csv", index=False)
    found = invrat_hf.audit("rows.csv", output="audit.html")
    page.goto((tmp_path / "audit.html").as_uri())

    wording, finding = found["suspects"][0], page.locator("article", has_text=found["suspects"][0]["text"]).first
    assert {text.lower() for text in finding.locator("blockquote mark").all_text_contents()} == {wording["text"]}
    assert set(finding.locator("blockquote b").all_text_contents()) == {"positive: ", "negative: "}
    assert re.search(r"in \d+\.\d% of '\w+' texts and \d+\.\d% of '\w+' ones", finding.text_content())
    for box in page.get_by_role("checkbox").all():
        box.check()
    page.get_by_role("button").click()
    command = page.evaluate("getSelection().toString()")
    assert (command.count("--suspect_column "), "--suspect " in command, "--ban " in command) == (2, True, True)
    assert main([*shlex.split(command)[1:], "--encoder", "ngrams"]) == 0


def test_a_diagnosis_opens_with_the_fall_and_marks_the_wording(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new = (
        toy_reviews(200, (rate,), seed=seed).to_pandas()[["text", "label"]] for seed, rate in enumerate((0.95, 0.2))
    )
    old, new = (rows.assign(text=rows.text.str.replace("Posted", "<img src=x> Posted")) for rows in (old, new))
    found = invrat_hf.diagnose(old, new, encoder="ngrams", output="diagnosis.html")
    page.goto((tmp_path / "diagnosis.html").as_uri())
    assert page.locator("#conclusion p").first.text_content() == found["conclusion"]
    assert page.text_content("#command") == found["next_command"]
    assert found["findings"][0]["examples"][0]["spans"]
    assert page.locator("article mark").first.text_content().lower() in found["findings"][0]["text"]
    names = page.locator("tr > :first-child").all_text_contents()
    assert [name.removesuffix(" (tied)") for name in names[1:-1]] == [repair["text"] for repair in found["repairs"]]
    assert "commonest" in names[-1]  # beside which the repairs are scored
    assert page.locator("img").count() == 0


def test_models_of_different_classes_are_not_compared(made, capsys):
    make_model().save_pretrained(made.folder / "other")
    paths = [str(made.folder / name) for name in ("first", "both.jsonl", "other")]
    assert main(["report", *paths[:2], "--against", paths[2]]) == 2
    assert "different classes" in capsys.readouterr().err
