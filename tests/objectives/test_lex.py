"""The named methods, the regimes, and the parts in combination."""

import copy
import json

import pandas
import pytest
import torch
import transformers
from helpers import (
    TEXTS,
    image_model,
    images,
    make_model,
    make_trainer,
    reviews,
    snapshot,
    subword_tokenizer,
    table,
    table_model,
    tiny_transformer,
    write_json_lines,
)
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn
from transformers import pipeline

from invrat_hf import InvRatError, InvRatModel
from invrat_hf.cli import main
from invrat_hf.evaluation import eval_x, selection_rates
from invrat_hf.evaluation.scoring import agreement
from invrat_hf.objectives import OBJECTIVES

KINDS = {"text": (make_model, reviews), "table": (table_model, table), "image": (image_model, images)}


def moved(model, before):
    after = snapshot(model)
    assert all(tensor.isfinite().all() for tensor in after.values())
    return {player for player in after if not torch.equal(after[player], before[player])}


def extractor(model):
    return pipeline("rationale-extraction", model=model, device="cpu")


@pytest.mark.parametrize(
    ("kind", "objective", "parts"),
    [
        ("table", "l2x", ("subset", "constant", "pathwise")),
        ("table", "invase", ("bernoulli", "constant", "reinforce")),
        ("table", "realx", ("bernoulli", "surrogate", "rebar")),
        ("table", "lex", ("subset", "mixture", "reinforce")),
        ("image", "lex", ("subset", "mixture", "pathwise")),
        ("text", "lex", ("subset", "unigram", "pathwise")),
        ("text", "realx", ("bernoulli", "surrogate_removal", "pathwise")),
        ("text", "rnp", ("budget", "removal", "pathwise")),
    ],
)
def test_a_named_method_is_its_settings_of_the_parts(kind, objective, parts, tmp_path):
    trainer = make_trainer(tmp_path, KINDS[kind][0](), KINDS[kind][1](), objective=objective)
    assert (trainer.model.config.sampler, trainer.model.config.imputer, trainer.objective.estimator) == parts


def test_what_the_user_sets_overrides_a_method(tmp_path):
    trainer = make_trainer(
        tmp_path, table_model(imputer="noise", keep=2), table(), objective="invase", estimator="rebar"
    )
    config = trainer.model.config
    assert (config.imputer, config.sparsity_weight, trainer.objective.estimator) == ("noise", 1, "rebar")


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("kind", ["table", "image"])
def test_every_objective_trains_on_tables_and_images(kind, objective, tmp_path):
    trainer = make_trainer(tmp_path, KINDS[kind][0](), KINDS[kind][1](), objective=objective)
    before = snapshot(trainer.model)
    trainer.train()
    assert moved(trainer.model, before) == set(before)


@pytest.mark.parametrize(
    ("kind", "settings", "estimator"),
    [
        ("table", {"sampler": "subset", "imputer": "mixture"}, "reinforce"),
        ("table", {"sampler": "bernoulli", "imputer": "surrogate", "shared_trunk": False}, "rebar"),
        ("table", {"sampler": "budget", "imputer": "marginal"}, "pathwise"),
        ("image", {"sampler": "bernoulli", "imputer": "mixture_dataset"}, "rebar"),
        ("image", {"sampler": "threshold", "imputer": "noise", "unit": "pixel"}, "pathwise"),
        ("text", {"sampler": "bernoulli", "imputer": "unigram"}, "rebar"),
        ("text", {"chunk_length": 3, "imputer": "unigram"}, "reinforce"),
        ("text", {"sampler": "subset", "imputer": "removal"}, "reinforce"),
    ],
    ids=str,
)
def test_lambda_reaches_only_the_generator_whatever_the_parts(kind, settings, estimator, tmp_path):
    arguments = {"objective": "lex", "invariance": True, "estimator": estimator, "mask_samples": 2}
    trainer = make_trainer(tmp_path, KINDS[kind][0](**settings), KINDS[kind][1](), **arguments)
    model, batch, gradients = trainer.model.train(), next(iter(trainer.get_train_dataloader())), []
    model.aware_head.weight.data.normal_()
    for trainer.args.gap_weight in (0.0, 30.0):
        torch.manual_seed(0)
        model.zero_grad()
        trainer.compute_loss(model, batch).backward()
        weights = {player: nn.ModuleList(parts).parameters() for player, parts in model.players().items()}
        gradients.append(
            {
                name: torch.cat([w.grad.flatten() for w in parameters if w.grad is not None])
                for name, parameters in weights.items()
            }
        )

    assert not torch.allclose(gradients[0].pop("generator"), gradients[1].pop("generator"))
    assert gradients[0]["adversary"].any()
    torch.testing.assert_close(*gradients)


def test_a_surrogate_learns_the_same_whatever_the_generator_picks(tmp_path):
    predictors = []
    for bias in (-9, 9):
        model = table_model()
        nn.init.constant_(model.generator.head.linear.bias, bias)
        make_trainer(tmp_path, model, table(), objective="realx", invariance=True).train()
        predictors.append(snapshot(model)["predictor"])
    torch.testing.assert_close(*predictors)


class Contrary(nn.Module):
    """Class 1, which the labels call young, for the old."""

    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(3, 2), nn.BatchNorm1d(2)
        self.linear.load_state_dict(
            {"weight": torch.tensor([[0, 0, 0], [0.3, 0, 0]]), "bias": torch.tensor([0, -14.5])}
        )

    def forward(self, values):
        return self.norm(self.linear(values))


@pytest.mark.parametrize(("regime", "follows"), [("fixed", "labels"), ("self", "module"), ("surrogate", "module")])
def test_each_regimes_targets_and_that_a_frozen_predictor_does_not_move(regime, follows, tmp_path):
    module = Contrary()
    original = copy.deepcopy(module.state_dict())
    model = table_model(classifier=module, ignore_columns=["colour"], id2label={0: "old", 1: "young"}, keep=1)
    trainer = make_trainer(tmp_path, model, table(), objective="lex", regime=regime, weight_decay=0.1)
    before, inputs = snapshot(model), model.processor(list(table()))
    trainer.train()

    is_old = [age > 48 for age in table()["age"]]
    assert trainer.train_dataset["labels"][:] == [old == (follows == "module") for old in is_old]
    assert moved(model, before) == ({"generator", "predictor"} if regime == "surrogate" else {"generator"})
    torch.testing.assert_close(module.state_dict(), original, rtol=0, atol=0)
    assert module.training
    assert module.linear.weight.grad is None
    if regime != "surrogate":
        logits = model.eval()(**inputs, rationale_mask=torch.ones(len(is_old), 3)).logits
        expected = module.eval()(torch.tensor([[float(age), 0, 0] for age in table()["age"]]))
        torch.testing.assert_close(logits, expected.log_softmax(1), rtol=1e-3, atol=1e-3)


def test_a_scikit_learn_model_is_explained_by_the_column_that_it_uses(tmp_path):
    rows = table().to_pandas().drop(columns=["label", "env"])
    steps = make_column_transformer((OneHotEncoder(), ["colour"]), (SimpleImputer(), ["noise"]))
    function = make_pipeline(steps, LogisticRegression()).fit(rows, rows["colour"]).predict_proba
    model = InvRatModel.from_encoder("mlp", rows=rows, classifier=function, keep=1, hidden_size=16)
    make_trainer(
        tmp_path, model, rows, objective="lex", max_steps=30, per_device_train_batch_size=32, learning_rate=0.02
    ).train()
    model.save_pretrained(tmp_path)

    loaded = InvRatModel.from_pretrained(tmp_path, classifier=function)
    results = extractor(loaded)(rows)
    assert [(result["label"], result["rationale"][0]["value"]) for result in results] == [
        (colour, colour) for colour in rows["colour"]
    ]
    scores = agreement(loaded, rows.to_dict("records"), [result["rationale"] for result in results])
    assert scores["agreement"] == 1
    assert scores["random_agreement"] < 0.7
    with pytest.raises(InvRatError, match="classifier="):
        extractor(str(tmp_path))(rows)


def test_a_function_gets_its_own_spelling_of_every_string(tmp_path):
    rows = pandas.DataFrame({"price": [f"${amount}.50" for amount in range(40)], "shade": ["Red", "red "] * 20})
    seen = []

    def function(given):
        seen.append(given)
        return [[1, 0] if shade == "Red" else [0, 1] for shade in given["shade"]]

    model = InvRatModel.from_encoder("mlp", rows=rows, classifier=function, keep=1)
    make_trainer(tmp_path, model, rows, objective="lex").train()

    assert all(set(given[name]) <= {*rows[name], "$1.11"} for given in seen for name in rows)  # no price recurs
    assert set(seen[-1]["shade"]) == {"Red", "red "}
    extractor(model)({"price": "$99", "shade": "RED"})
    assert "$99" in set(seen[-1]["price"]) or "RED" in set(seen[-1]["shade"])


def test_a_function_of_texts_gets_the_kept_words(tmp_path):
    fitted = make_pipeline(CountVectorizer(), LogisticRegression()).fit(reviews()["text"][:], reviews()["label"][:])
    model = make_model(classifier=fitted.predict_proba, sparsity=0.5)
    make_trainer(tmp_path, model, reviews().remove_columns("label"), objective="lex").train()
    result = extractor(model.eval())(reviews()["text"][0])
    expected = fitted.predict_proba([" ".join(span["text"] for span in result["rationale"])])[0]
    assert result["probabilities"] == pytest.approx(dict(zip(fitted.classes_, expected, strict=True)), abs=1e-5)


@pytest.fixture
def classifier(tmp_path):
    names = {"id2label": {0: "sour", 1: "sweet"}, "max_position_embeddings": 400}
    model = tiny_transformer("bert", transformers.AutoModelForSequenceClassification, **names)
    model.classifier.bias.data -= model.eval()(
        **subword_tokenizer("bert")(reviews()["text"][:], padding=True, return_tensors="pt")
    ).logits.mean(0)
    for part in (model, subword_tokenizer("bert")):
        part.save_pretrained(tmp_path / "classifier")
    return str(tmp_path / "classifier")


@pytest.mark.parametrize("regime", ["self", "surrogate"])
def test_a_transformers_classifier_is_explained_from_unlabelled_texts(regime, classifier, tmp_path, capsys):
    texts, folder = reviews()["text"][:], str(tmp_path / "model")
    file = write_json_lines(tmp_path / "texts.jsonl", [{"text": text} for text in texts])
    flags = f"--objective lex --imputer removal --regime {regime} --max_steps 2 --hidden_size 8 --sparsity 0.5"
    assert (
        main(
            [
                "train",
                "--train_file",
                file,
                "--test_file",
                file,
                "--classifier",
                classifier,
                "--output_dir",
                folder,
                *flags.split(),
            ]
        )
        == 0
    )

    scores, results = json.loads(capsys.readouterr().out), extractor(folder)(texts)
    theirs = pipeline("text-classification", model=classifier)
    whole, kept = theirs(texts), theirs([" ".join(span["text"] for span in result["rationale"]) for result in results])
    agrees = [first["label"] == second["label"] for first, second in zip(whole, kept, strict=True)]
    assert scores["test_agreement"] == pytest.approx(sum(agrees) / len(agrees))
    assert classifier not in (tmp_path / "model" / "config.json").read_text()
    if regime == "self":  # the saved copy is the user's model still
        assert [result["score"] for result in results] == pytest.approx([result["score"] for result in kept], abs=1e-4)


def test_a_classifier_reads_a_text_beyond_its_length_in_windows(tmp_path):
    theirs = tiny_transformer("bert", transformers.AutoModelForSequenceClassification).eval()
    model = make_model("bert", classifier=theirs, sparsity=1.0)
    model.add_heads(frozen_predictor=True)
    halves = [" ".join([word] * 16) for word in ("soup", "the")]
    expected = theirs(**model.processor(halves)).logits.mean(0).log_softmax(0)
    torch.testing.assert_close(model(**model.processor([" ".join(halves), *TEXTS])).logits[0], expected)


@pytest.mark.parametrize(
    ("classifier", "arguments", "message"),
    [
        (None, {"objective": "lex", "regime": "self"}, "need a `classifier`"),
        (Contrary(), {"objective": "lex", "regime": "free"}, "no use for one"),
        (Contrary(), {"objective": "invrat"}, "cannot learn invariance"),
        (Contrary(), {"objective": "lex"}, "'colour' is a category"),
        (lambda rows: rows["age"], {"objective": "lex"}, "as predict_proba does"),
        (
            lambda rows: [[0.5, 0.5]] * len(rows),
            {"objective": "realx", "regime": "fixed", "estimator": "rebar"},
            "No gradient",
        ),
    ],
)
def test_parts_that_do_not_fit_are_refused(classifier, arguments, message, tmp_path):
    with pytest.raises(InvRatError, match=message):
        make_trainer(tmp_path, table_model(classifier=classifier), table(), **arguments)


def test_eval_x_credits_the_right_column_and_not_a_label_written_into_the_mask(tmp_path):
    # Backwards, since the ages and the random places are drawn from the same seed.
    judge, rows, labels = table_model(), list(table())[::-1], table()["label"][::-1]
    make_trainer(
        tmp_path, judge, table(), objective="evalx", max_steps=150, per_device_train_batch_size=32, learning_rate=0.02
    ).train()

    honest = eval_x(judge.eval(), rows, [[{"feature": "age"}]] * len(rows), labels)
    coded = eval_x(judge, rows, [[{"feature": "noise" if label == "old" else "income"}] for label in labels], labels)

    assert honest["evalx_accuracy"] > 0.9
    assert max(coded["evalx_accuracy"], honest["random_evalx_accuracy"]) < 0.75


def test_eval_x_judges_a_text_model_with_another_tokenizer(tmp_path, capsys):
    judge, selector = make_model(), make_model("roberta", id2label={0: "negative", 1: "positive"})
    make_trainer(tmp_path, judge, objective="evalx").train()
    for name, model in (("judge", judge.eval()), ("selector", selector)):
        model.save_pretrained(tmp_path / name)
    capsys.readouterr()
    command = ["evaluate", str(tmp_path / "selector"), write_json_lines(tmp_path / "rows.jsonl", reviews()), "--judge"]
    assert main([*command, str(tmp_path / "judge")]) == 0

    texts = reviews()["text"][:]
    inputs = judge.tokenizer(texts, padding=True, return_offsets_mapping=True, return_tensors="pt")
    spans = [result["rationale"] for result in extractor(selector)(texts)]
    mask = [
        [any(span["start"] <= start < span["end"] for span in marked) for start, _ in row]
        for marked, row in zip(spans, inputs.pop("offset_mapping"), strict=True)
    ]
    labels = torch.tensor([label == "positive" for label in reviews()["label"]]).long()
    expected = judge(**inputs, rationale_mask=torch.tensor(mask), labels=labels).loss.item()
    assert json.loads(capsys.readouterr().out)["evalx_loss"] == pytest.approx(expected, rel=1e-4)
    assert main([*command, str(tmp_path / "selector")]) == 2


def test_selection_rates_by_hand():
    rates = selection_rates([[1, 1, 1, 0], [0, 0, 0, 0]], [[1, 0, 0, 1], [1, 0, 0, 0]])
    assert rates == pytest.approx({"tpr": (1 / 2 + 0) / 2, "fdr": (2 / 3 + 0) / 2, "fpr": (1 + 0) / 2})
