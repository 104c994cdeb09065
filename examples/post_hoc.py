"""Explain a scikit-learn model that you already have: which two measurements does each answer rest on?"""

from sklearn.datasets import load_wine
from sklearn.tree import DecisionTreeClassifier
from transformers import pipeline

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments

wines = load_wine(as_frame=True)
tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(wines.data, wines.target_names[wines.target])

model = InvRatModel.from_encoder("mlp", rows=wines.data, classifier=tree.predict_proba, keep=2)
args = InvRatTrainingArguments("explainer", objective="lex", eval_strategy="no", save_strategy="no")
InvRatTrainer(model, args, train_dataset=wines.data).train()  # no labels are needed

result = pipeline("rationale-extraction", model=model)(wines.data.iloc[0])
print(result["label"], {part["feature"]: part["value"] for part in result["rationale"]})
