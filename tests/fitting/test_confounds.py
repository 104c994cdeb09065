"""Shortcuts that are spread over many words."""

import numpy as np
import pandas
import pytest

from invrat_hf import InvRatError, evaluate, explain, train
from invrat_hf.fitting.confounds import find_confound
from invrat_hf.fitting.data import RowData


def confounded(rates, count, seed=0):
    """One opinion that is right nine times in ten, among words of a topic that agrees with the label at these rates."""
    random, rows = np.random.default_rng(seed), []
    for row in range(count):
        label, place = random.integers(2), row % len(rates)
        opinion, topic = (label ^ (random.random() > rate) for rate in (0.9, rates[place]))
        words = [f"{('bad', 'good')[opinion]}", *(f"{'pq'[topic]}{word}" for word in random.integers(150, size=8))]
        rows.append({"text": " ".join(random.permutation(words)), "label": label, "topic": topic, "site": place})
    return pandas.DataFrame(rows)


def row_data(labels, sites):
    return RowData(labels, 2, np.ones(len(labels)), sites, np.arange(len(labels)) % 5)


@pytest.mark.parametrize(("rates", "is_found"), [((0.98, 0.75), True), ((0.85, 0.85), False), ((0.5, 0.5), False)])
def test_a_confound_is_found_only_where_its_link_differs(rates, is_found):
    random, rows = np.random.default_rng(0), confounded(rates, 2000)
    causes = np.c_[rows.label * 1.5, rows.topic * 5, np.zeros((2000, 28))]
    features = (causes + random.normal(size=causes.shape)) @ np.linalg.qr(random.normal(size=(30, 30)))[0]

    kinds = find_confound(features, row_data(rows.label.to_numpy(), rows.site.to_numpy()))

    assert (kinds is not None) == is_found
    assert not is_found or abs(np.corrcoef(kinds, rows.topic)[0, 1]) > 0.9


def test_an_environment_with_noisier_labels_is_no_confound():
    random, sites = np.random.default_rng(0), np.arange(4000) % 2
    labels = random.integers(2, size=4000)
    features = random.normal(size=(4000, 30)) + 0.2 * labels[:, None]
    assert find_confound(features, row_data(labels ^ (random.random(4000) < 0.35 * sites), sites)) is None


@pytest.mark.parametrize(
    ("repair", "lowest", "highest"),
    [({}, 0, 0.6), ({"suspect_column": "topic"}, 0.82, 1), ({"env_column": "site"}, 0.82, 1)],
    ids=["none", "named", "from environments"],
)
def test_a_diffuse_shortcut_is_taken_out(repair, lowest, highest):
    model = train(confounded((0.99, 0.8), 2000), encoder="ngrams", validation_share=0, **repair)

    assert lowest < evaluate(model, confounded((0.1,), 400, seed=1))["accuracy"] < highest


def test_a_wording_that_never_disagrees_is_banned_and_a_column_that_never_does_is_explained(caplog):
    rows = confounded((0.5,), 300)
    rows = rows.assign(text=np.where(rows.label, "(Wire) ", "") + rows.text, desk=rows.label)

    model = train(rows, suspect=r"wire", max_steps=1)

    assert "banned instead" in caplog.text
    with_it, without = explain(model, ["(WIRE) bad p1", "bad p1"])
    assert with_it["probabilities"] == pytest.approx(without["probabilities"])
    with pytest.raises(InvRatError, match="disagree"):
        train(rows, suspect_column="desk")
