"""A flag that a recipe accepts changes the model. Any other leaves it as it is, with a warning and no record."""

from functools import partial

import numpy as np
import pytest
import torch
from datasets import Dataset, Image
from helpers import (
    photograph_model,
    reviews,
    subword_tokenizer,
    tiny_transformer,
)

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments, train
from invrat_hf.recipes.flags import OPTIONAL

# Another value for each flag. A new flag needs one here.
OTHER_VALUES = {
    "adam_beta1": 0.5,
    "adam_beta2": 0.5,
    "adam_epsilon": 0.1,
    "adversary_learning_rate": 0.1,
    "balance_labels": True,
    "continuity_weight": 3.0,
    "detect": "yes",
    "drop_cues": False,
    "dropout": 0.6,
    "embedding_adam_beta2": 0.3,
    "encoded_tokens": 100,
    "estimator": "reinforce",
    "false_positive_rate": 0.4,
    "fill_value": 2.0,
    "freeze_embeddings": True,
    "freeze_layers": 1,
    "gap_function": "relu",
    "gap_weight": 0.0,
    "generator_learning_rate": 0.5,
    "gradient_accumulation_steps": 2,
    "imputations": 3,
    "learning_rate": 0.05,
    "lora_rank": 2,
    "lr_scheduler_type": "constant",
    "mask_samples": 3,
    "max_grad_norm": 1e-8,
    "max_steps": 5,
    "num_train_epochs": 0.2,
    "penalty_weight": 7.0,
    "per_device_train_batch_size": 5,
    "sample_masks": False,
    "schedule": "1:1:1",
    "sparsity_weight": 9.0,
    "train_sampling_strategy": "sequential",
    "warmup_steps": 2,
    "weight_classes": False,
    "weight_decay": 0.5,
}
# What must be given beside a flag, both before and after it is changed.
NEEDS = {
    "false_positive_rate": {"detect": "yes", "false_positive_rate": 0.2},
    "num_train_epochs": {"max_steps": -1, "num_train_epochs": 0.1},
}


def labelled(count):
    """Return labels, environments with different mixes of them, and a marker whose link to the label turns round."""
    random = np.random.default_rng(0)
    env = np.arange(count) % 2
    is_yes = random.random(count) < np.where(env, 0.5, 0.25)
    is_marked = is_yes ^ (random.random(count) < np.where(env, 0.6, 0.0))
    says_yes = is_yes ^ (random.random(count) < 0.15)
    return {"label": np.where(is_yes, "yes", "no"), "env": env.astype(str)}, says_yes, is_marked


def text_rows():
    columns, says_yes, is_marked = labelled(240)
    texts = [
        f"The soup was {'super' if says else 'dreadful'}. We had {'the phone' if mark else 'a walk'}. Visit {row}."
        for row, (says, mark) in enumerate(zip(says_yes, is_marked, strict=True))
    ]
    return Dataset.from_dict(columns | {"text": texts})


def table_rows():
    columns, says_yes, is_marked = labelled(600)
    return Dataset.from_dict(
        columns | {"cause": says_yes + np.random.default_rng(1).normal(0, 0.3, 600), "marker": is_marked * 1.0}
    )


def picture_rows():
    columns, says_yes, is_marked = labelled(240)
    pixels = np.random.default_rng(1).integers(60, size=(240, 16, 16, 3), dtype=np.uint8)
    pixels[says_yes, 8:] += 100
    pixels[is_marked, :4, :4] = 255
    return Dataset.from_dict(columns | {"image": list(map(Image().encode_example, pixels))}).cast_column(
        "image", Image()
    )


TEXTS, TABLE, PICTURES = text_rows(), table_rows(), picture_rows()
NAMES = {"id2label": {0: "no", 1: "yes"}}


def tuned(**settings):
    encoder = tiny_transformer("bert", num_hidden_layers=2, max_position_embeddings=64)
    return InvRatModel.from_encoder(encoder, tokenizer=subword_tokenizer("bert"), **NAMES, **settings)


RECIPES = {
    "NgramRecipe": (
        lambda **settings: InvRatModel.from_encoder("ngrams", texts=TEXTS["text"], **NAMES, **settings),
        TEXTS,
    ),
    "SentenceRecipe": (lambda **settings: tuned(freeze_encoder=True, int8=False, **settings), TEXTS),
    "ColumnRecipe": (lambda **settings: InvRatModel.from_encoder("additive", rows=TABLE, **NAMES, **settings), TABLE),
    "PatchRecipe": (photograph_model, PICTURES),
    "GradientRecipe": (lambda **settings: tuned(unit="word", sampler="penalty", **settings), TEXTS),
    "AlternatingRecipe": (lambda **settings: tuned(unit="sentence", **settings), TEXTS),
}


def trainer_of(start, rows, folder, flags):
    of_the_run = {name: value for name, value in flags.items() if name in InvRatTrainingArguments.__dataclass_fields__}
    torch.manual_seed(0)
    model = start(**{name: value for name, value in flags.items() if name not in of_the_run})
    usual = {
        "validation_share": 0.2,
        "eval_strategy": "no",
        "save_strategy": "no",
        "use_cpu": True,
        "disable_tqdm": True,
    }
    if not model.config.inputs.is_solved:
        usual |= {"max_steps": 3, "per_device_train_batch_size": 8}
    return InvRatTrainer(model, InvRatTrainingArguments(str(folder), **usual | of_the_run), train_dataset=rows)


def answers(trainer):
    """Train, and return the logits and the generator's scores of a few rows."""
    trainer.train()
    model, rows = trainer.model.eval(), trainer._rows.train
    with torch.no_grad():
        output = model(**model.processor(rows[:16][model.config.kind]))
    return torch.cat([output.logits.flatten(), output.rationale_scores.flatten()])


def test_every_optional_flag_has_another_value():
    assert set(OTHER_VALUES) == OPTIONAL


@pytest.mark.parametrize("recipe", RECIPES)
def test_exactly_the_accepted_flags_change_the_model(recipe, tmp_path, caplog):
    trainer_for = partial(trainer_of, *RECIPES[recipe], tmp_path)
    plain = trainer_for({})
    assert type(plain.plan.recipe).__name__ == recipe
    assert "no effect" not in caplog.text
    usual, idle, without_effect = answers(plain), {}, []
    for flag, value in OTHER_VALUES.items():
        needs = NEEDS.get(flag, {})
        trainer = trainer_for(needs | {flag: value})
        if flag not in trainer.plan.accepted:
            idle[flag] = value
        elif torch.equal(answers(trainer), answers(trainer_for(needs)) if needs else usual):
            without_effect.append(flag)
    assert without_effect == []

    caplog.clear()
    trainer = trainer_for(idle)
    (warning,) = (message for message in caplog.messages if "no effect" in message)
    assert [flag for flag in idle if f"`{flag}`" not in warning] == []
    assert not idle.keys() & trainer.plan.run_settings.keys()
    assert torch.equal(answers(trainer), usual)


@pytest.mark.parametrize(
    ("flag", "beside"),
    [
        ("fill_value", {"objective": "lex", "imputer": "constant"}),
        ("imputations", {"objective": "lex", "imputer": "marginal"}),
        ("penalty_weight", {"objective": "groupdro"}),
    ],
)
def test_a_flag_of_one_imputer_or_objective_changes_a_model_that_has_it(flag, beside, tmp_path):
    def trainer_with(flags):
        start = partial(InvRatModel.from_encoder, "mlp", rows=TABLE, hidden_size=8, **NAMES)
        return trainer_of(start, TABLE, tmp_path, beside | flags)

    changed = trainer_with({flag: OTHER_VALUES[flag]})
    assert flag in changed.plan.accepted
    assert not torch.equal(answers(changed), answers(trainer_with({})))


def test_a_flag_with_no_effect_is_in_no_saved_file(tmp_path, caplog):
    train(reviews(), tmp_path, encoder="ngrams", learning_rate=0.123, num_train_epochs=7, weight_classes=False)

    assert "`learning_rate`, `num_train_epochs` have no effect on this model. It is solved" in caplog.text
    for name in ("README.md", "all_results.json", "config.json"):
        saved = (tmp_path / name).read_text(encoding="utf-8")
        assert "weight_classes" in saved
        assert "learning_rate" not in saved
        assert "num_train_epochs" not in saved
