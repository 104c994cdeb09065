import numpy as np
import pandas
import pytest
import torch

from invrat_hf import explain, train
from invrat_hf.fitting.calibration import fit_calibration
from invrat_hf.fitting.data import RowData


def test_a_known_scale_and_bias_are_found():
    logits = torch.randn(20_000, 3, dtype=torch.double) * 4
    labels = (0.4 * logits + torch.tensor([0.5, 0, -0.5])).softmax(1).multinomial(1)[:, 0]

    rows = RowData(labels.numpy(), 3, np.ones(20_000), np.zeros(20_000, int), None)
    scale, bias = fit_calibration(logits.numpy(), rows, expected_bias=np.zeros(3))

    assert [scale, *bias] == pytest.approx([0.4, 0.5, 0, -0.5], abs=0.05)


@pytest.mark.parametrize(
    "settings", [{"encoder": "ngrams"}, {"hidden_size": 8, "max_steps": 60}], ids=["ngrams", "gru"]
)
def test_probabilities_are_the_true_rates_though_classes_are_weighted(settings):
    random, rates = np.random.default_rng(0), {"calm": 0.05, "odd": 0.45}
    words = random.choice(list(rates), 2000)
    texts = [f"a {word} day number {row}" for row, word in enumerate(words)]
    rows = pandas.DataFrame({"text": texts, "label": [random.random() < rates[word] for word in words]})

    model = train(rows.assign(label=rows.label.map({True: "yes", False: "no"})), validation_share=0.3, **settings)

    results = explain(model, [f"a {word} day number 99999" for word in rates])
    assert [result["probabilities"]["yes"] for result in results] == pytest.approx(list(rates.values()), abs=0.07)
