import base64
import datetime
import json
from xml.etree.ElementTree import fromstring

import numpy as np
import onnxruntime
import pandas
import pytest
import torch
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import invrat_hf
from invrat_hf import InvRatError, InvRatModel
from invrat_hf.cli import main

MARKUP = "<b>shop</b> & co"


def customers(count, seed=0):
    """And each row's true probability. The plan and the region act together."""
    random = np.random.default_rng(seed)
    age, day = random.integers(18, 80, count), random.integers(700, size=count)
    plan, region, has_income = random.integers(2, size=(3, count))
    truth = expit((age - 49) / 15 + (day - 350) / 250 + 2 * (plan ^ region) - 1 + has_income - 0.5)
    rows = {
        "age": age,
        "joined": [(datetime.date(2021, 1, 1) + datetime.timedelta(int(days))).strftime("%d/%m/%Y") for days in day],
        "plan": np.where(plan, "monthly", "yearly"),
        "region": np.where(region, "north", "south"),
        "income": np.where(has_income, random.normal(3e4, 5e3, count).round(), np.nan),
        MARKUP: random.choice(["<i>", "b", "c"], count),
    }
    return pandas.DataFrame(rows).assign(label=np.where(random.random(count) < truth, "left", "stayed")), truth


def train(rows, **keywords):
    return invrat_hf.train(rows, disable_tqdm=True, **keywords)


def chances(model, rows, label="left"):
    return np.array([result["probabilities"][label] for result in invrat_hf.explain(model, rows)])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("additive")
    customers(3000)[0].to_csv(folder / "rows.csv", index=False)
    assert main(["train", "--train_file", str(folder / "rows.csv"), "--output_dir", str(folder / "model")]) == 0
    return InvRatModel.from_pretrained(folder / "model")


def test_a_file_with_no_text_gets_a_model_that_is_near_the_true_probabilities(model):
    rows, truth = customers(1000, seed=1)
    assert model.config.encoder_config.pairs == [[2, 3]]
    assert abs(chances(model, rows) - truth).mean() < 0.06


def test_the_answer_is_the_base_and_what_is_shown_and_nothing_else(model):
    rows = customers(200, seed=1)[0]
    results = invrat_hf.explain(model, rows)
    totals = [result["base"] + sum(item["contribution"] for item in result["rationale"]) for result in results]
    assert totals == pytest.approx([logit(result["score"]) for result in results], abs=1e-3)
    assert min(item["contribution"] for result in results for item in result["rationale"]) < 0

    values = model.processor(rows)["input_values"]
    output = model(input_values=values)
    assert 0.3 < output.rationale_mask.float().mean() < 0.8
    others = torch.where(output.rationale_mask > 0, values, values.roll(1, 0))
    assert torch.equal(model(input_values=others, rationale_mask=output.rationale_mask).logits, output.logits)
    whole = model(input_values=values, rationale_mask=torch.ones_like(values)).logits.softmax(1)
    assert (whole - output.logits.softmax(1)).abs().max() <= model.config.settled_within + 1e-6
    assert torch.equal(whole.argmax(1), output.logits.argmax(1))


def test_dates_gaps_and_new_values_vote_as_a_user_would_expect(model):
    row = customers(1)[0].iloc[0].to_dict()

    def vote(column, value):
        inputs = model.processor([row | {column: value}])["input_values"]
        mask = torch.tensor([[name == column for name in model.processor.names]])
        with_it, base = (model(input_values=inputs, rationale_mask=own).logits for own in (mask, mask & False))
        return -(with_it - base).diff().item()

    assert vote("joined", "02/11/2022") == vote("joined", "2022-11-02") > 0.5 > -0.5 > vote("joined", "11/02/2021")
    assert vote("joined", "2030-01-01") == vote("joined", "01/12/2022")
    assert vote("age", 10**9) == vote("age", 79) > 1
    assert vote("income", None) < -0.3 < 0.3 < vote("income", 30_000)
    assert [vote("age", None), vote("joined", "n/a"), vote("plan", "weekly")] == pytest.approx([0, 0, 0], abs=1e-6)
    with pytest.raises(InvRatError, match="'joined' has 'soon', which is not a date"):
        vote("joined", "soon")


def test_the_graph_answers_as_the_model_does(model, tmp_path):
    session = onnxruntime.InferenceSession(invrat_hf.export(model, output=str(tmp_path / "model.onnx")))
    values = model.processor(customers(50, seed=1)[0])["input_values"]
    for name, found in zip(
        output := model(input_values=values, output_details=True),
        session.run(None, {"input_values": values.numpy()}),
        strict=True,
    ):
        assert found == pytest.approx(output[name].detach().numpy(), abs=1e-4)
    features = json.loads(session.get_modelmeta().custom_metadata_map["features"])
    assert features[1] == {"name": "joined", "is_date": True}
    assert sorted(features[2]["categories"]) == ["monthly", "yearly"]


def test_the_votes_are_plotted_and_markup_stays_text(model):
    votes = invrat_hf.votes(model)
    age = dict(zip(votes["age"]["values"], votes["age"]["votes"]["stayed"], strict=True))
    assert age["19"] - age["79"] == pytest.approx(4, abs=0.9)
    assert "<b>" not in votes._repr_html_()
    plot = fromstring(base64.b64decode(dict(votes.plots())[f"The vote of {MARKUP}"].partition(",")[2]))
    assert {MARKUP, "<i>"} <= set(plot.itertext())


def test_a_category_of_many_values_is_used():
    random = np.random.default_rng(0)
    codes = random.integers(400, size=6000)
    rows = pandas.DataFrame(
        {"code": [f"V{code}" if code % 9 == 0 else str(code) for code in codes], "label": codes % 2}
    )
    assert roc_auc_score(codes % 2, chances(train(rows), rows, "1")) > 0.99


def shifting(rates, seed):
    random = np.random.default_rng(seed)
    labels, site = random.integers(2, size=(2, 2000))
    stamp = labels ^ (random.random(2000) > np.array(rates)[site])
    rows = {"size": (1.8 * labels + random.normal(size=2000)).round(1), "stamp": stamp, "site": site, "label": labels}
    return pandas.DataFrame(rows).assign(ink=stamp ^ (random.random(2000) < 0.05))


@pytest.mark.parametrize(
    ("repair", "accuracy"),
    [
        ({"ignore_columns": ["site"]}, (0, 0.72)),
        ({"env_column": "site", "ignore_columns": ["ink"]}, (0.77, 1)),
        ({"suspect_column": "stamp", "ignore_columns": ["site"]}, (0.77, 1)),
    ],
)
def test_a_shortcut_column_is_taken_out_by_environments_or_as_a_suspect(repair, accuracy, caplog):
    model, later = train(shifting((0.95, 0.7), 0), **repair), shifting((0.1, 0.1), 1)
    assert accuracy[0] < np.mean((chances(model, later, "1") > 0.5) == later.label) < accuracy[1]
    assert ("column 'stamp' to the label differs between environments" in caplog.text) == ("env_column" in repair)
    assert ("stamp" in model.processor.names) == ("suspect_column" not in repair)


def test_the_verdict_says_when_boosting_is_ahead_and_when_a_column_gives_the_label_away():
    values = np.random.default_rng(0).integers(2, size=(1500, 3))
    rows = pandas.DataFrame(values, columns=list("abc")).assign(label=values.sum(1) % 2, row=np.arange(1500) * 0.37 % 1)
    assert "clearly behind boosting" in train(rows).results["verdict"]["baseline"]["summary"]
    check = train(rows.assign(refund=rows.row.where(rows.label == 1))).results["verdict"]["shortcuts"]
    assert (check["passed"], check["leads"]) == (False, [{"text": "refund"}])


def test_a_column_of_prose_is_not_taken_for_a_feature_and_flags_of_the_mlp_choose_it():
    rows = customers(40)[0].assign(comment=[f"they called us on day {day}" for day in range(40)])
    with pytest.raises(InvRatError, match=r"`text_column`.*`ignore_columns`"):
        train(rows)
    assert train(rows, ignore_columns=["comment"], objective="lex", max_steps=1).config.imputer == "mixture"
    with pytest.raises(InvRatError, match="does not take this `imputer`"):
        train(rows, encoder="additive", imputer="mixture")


def test_inspect_shows_each_columns_type_gaps_and_doubts():
    rows = pandas.DataFrame(
        {"paid": ["01/02/2020", "13/03/2020"] * 10, "size": [*range(19), "big"], "label": [0, 1] * 10}
    )
    paid, size = invrat_hf.inspect(rows)["features"]
    assert (paid["type"], paid["range"], paid["gaps"]) == ("date", ["2020-02-01", "2020-03-13"], 0)
    either_way = invrat_hf.inspect(rows.replace("13/03/2020", "01/03/2020"))
    assert "whether the day or the month comes first" in either_way["warnings"][-1]
    assert (size["type"], size["gaps"]) == ("number", 0.05)
    assert "'big'" in size["doubts"][0]


def kinds(found):
    return {(suspect["kind"], suspect["text"]) for suspect in found["suspects"] if suspect["stands_out"]}


def test_the_audit_names_each_kind_of_suspect_and_none_in_a_clean_table():
    (only,) = invrat_hf.audit(customers(2000)[0])["suspects"]
    assert (only["kind"], only["text"], only["stands_out"]) == ("strongest", "age", False)

    rows = shifting((0.95, 0.7), 0).drop(columns="ink").sort_values("label", ignore_index=True)
    rows = rows.assign(case_id=[f"c{row}" for row in rows.index], refund=rows["size"].where(rows.label == 1))
    found = invrat_hf.audit(rows.drop(columns=["site", "stamp"]))
    assert kinds(found) >= {("leak", "refund"), ("id", "case_id"), ("order", "row order")}
    assert "--ignore_columns refund" in found["next_command"]

    rows = shifting((0.95, 0.7), 0).query("site == 0 or label == 0 or index % 2 == 0")
    found = invrat_hf.audit(rows.assign(ink=np.where(rows.site, 1.0, np.nan)), env_column="site")
    assert kinds(found) >= {("shift", "stamp"), ("gaps", "ink")}
    assert found["next_command"].endswith("--env_column site")
    assert ("proxy", "ink") in kinds(invrat_hf.audit(rows, suspect_column="stamp"))


@pytest.mark.parametrize(("read", "is_used"), [(["size", "paid"], True), (["size"], False)])
def test_the_audit_tries_the_suspects_on_a_scikit_learn_model(read, is_used):
    rows = shifting((0.5, 0.5), 0).eval("paid = label")
    found = invrat_hf.audit(rows, LogisticRegression().fit(rows[read], rows.label), fail_above=0.3)
    paid = next(suspect for suspect in found["suspects"] if suspect["text"] == "paid")
    assert paid["changed"] == pytest.approx(0.5 * is_used, abs=0.06)
    assert ("paid" in found["failed"]) == paid["is_used"] == is_used


def test_the_rows_of_a_rare_label_are_ranked_by_their_true_risk():
    random = np.random.default_rng(0)
    rows = pandas.DataFrame(random.normal(size=(9000, 6)), columns=list("abcdef"))
    risk = 0.4 * rows.sum(axis=1) - 4.5
    labels = np.where(risk + random.logistic(size=len(rows)) > 0, "fraud", "fine")
    model = invrat_hf.train(rows.assign(label=labels)[:8000])

    def agreement():
        found = [result["probabilities"]["fraud"] for result in invrat_hf.explain(model, rows[8000:])]
        return np.corrcoef(np.log(found), risk[8000:])[0, 1]

    fitted, model.config.settled_within = agreement(), 0.045  # as for a label that is common
    assert fitted > max(0.8, agreement() + 0.1)
