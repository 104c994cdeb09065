"""Train on reviews whose closing line is a shortcut, and read what the model decides from."""

import invrat_hf
from invrat_hf.data import toy_reviews

reviews = toy_reviews(2400, rates=(0.98, 0.7), seed=0)  # or your own, with the columns text, label and env
model = invrat_hf.train(reviews, "review-model")

text = "We came on a Friday. The soup was superb. Posted from my laptop."
(result,) = invrat_hf.explain(model, [text])
invrat_hf.Highlight(text, result).show()
