"""Read small digits from a quarter of their pixels, and draw which."""

from sklearn.datasets import load_digits
from transformers import pipeline

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments

digits = load_digits()
images = digits.images / 16  # floats run from 0 to 1
rows = [{"image": image, "label": label} for image, label in zip(images, digits.target, strict=True)]
model = InvRatModel.from_encoder("cnn", images=images, num_labels=10, unit="pixel", sparsity=0.25)
args = InvRatTrainingArguments("image-model", objective="lex", num_train_epochs=8, save_strategy="no")
trainer = InvRatTrainer(model, args, train_dataset=rows)
trainer.train()
trainer.save_model()

result = pipeline("rationale-extraction", model="image-model")(images[0], overlay=True)
result["overlay"].save("overlay.png")
print(result["label"], "is drawn in overlay.png")
