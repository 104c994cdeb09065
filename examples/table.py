"""Classify tumours from three of their thirty measurements, chosen for each one."""

from sklearn.datasets import load_breast_cancer
from transformers import pipeline

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments

tumours = load_breast_cancer(as_frame=True)
rows = tumours.data.assign(label=tumours.target_names[tumours.target])
model = InvRatModel.from_encoder("mlp", rows=rows, num_labels=2, keep=3)
args = InvRatTrainingArguments("table-model", objective="lex", num_train_epochs=15, save_strategy="no")
trainer = InvRatTrainer(model, args, train_dataset=rows)
trainer.train()
trainer.save_model()

result = pipeline("rationale-extraction", model="table-model")(rows.iloc[0])
print(result["label"], {part["feature"]: part["value"] for part in result["rationale"]})
