"""Train on reviews whose closing line is a shortcut, and read what the model decides from."""

from transformers import pipeline

from invrat_hf import Highlight, InvRatModel, InvRatTrainer, InvRatTrainingArguments
from invrat_hf.data import toy_reviews

reviews = toy_reviews(2400, rates=(0.98, 0.7), seed=0)  # or your own, with the columns text, label and env
model = InvRatModel.from_encoder("gru", texts=reviews["text"], num_labels=2)
trainer = InvRatTrainer(model, InvRatTrainingArguments("review-model", num_train_epochs=3), train_dataset=reviews)
trainer.train()
trainer.save_model()

extract = pipeline("rationale-extraction", model="review-model")
text = "We came on a Friday. The soup was superb. Posted from my laptop."
result = extract(text)
Highlight(text, result).show()
