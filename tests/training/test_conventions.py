"""What works with `Trainer` works here, or the user is told by name that it does not."""

import pickle

import numpy as np
import pytest
from helpers import (
    TEXTS,
    encode,
    frozen_model,
    make_model,
    make_trainer,
    reviews,
    subword_tokenizer,
    table,
    table_model,
    tiny_transformer,
)
from transformers import AutoModel, ByT5Tokenizer, DataCollatorWithPadding, TrainingArguments, XLNetConfig

from invrat_hf import InvRatError, InvRatModel, InvRatTrainingArguments

WORKING = [
    {"dataloader_drop_last": True, "per_device_eval_batch_size": 5},
    {"lr_scheduler_type": "cosine", "warmup_steps": 1, "weight_decay": 0.1, "optim": "adafactor"},
    {"gradient_accumulation_steps": 2, "eval_accumulation_steps": 1, "average_tokens_across_devices": False},
    {"eval_on_start": True, "eval_delay": 1, "logging_first_step": True, "logging_nan_inf_filter": False},
    {"include_for_metrics": ["inputs", "loss"], "include_num_input_tokens_seen": "non_padding"},
    {"auto_find_batch_size": True, "skip_memory_metrics": False, "torch_empty_cache_steps": 1},
    {"dataloader_num_workers": 1, "dataloader_persistent_workers": True, "dataloader_prefetch_factor": 1},
    {"save_strategy": "best", "metric_for_best_model": "accuracy", "save_only_model": True},
    {"bf16": True, "data_seed": 3, "train_sampling_strategy": "group_by_length"},
    {"gradient_checkpointing": True, "max_grad_norm": 0, "ignore_data_skip": True},
]


@pytest.mark.parametrize("arguments", WORKING, ids=lambda arguments: next(iter(arguments)))
def test_these_fields_train_and_score_every_row(arguments, tmp_path):
    trainer = make_trainer(tmp_path, make_model("bert"), trainer_options={"eval_dataset": reviews(13)}, **arguments)
    trainer.train()

    answers = trainer.predict(reviews(13))
    assert len(answers.label_ids) == 13
    assert trainer.evaluate()["eval_accuracy"] == (answers.predictions[0].argmax(1) == answers.label_ids).mean()


@pytest.mark.parametrize("name", ["neftune_noise_alpha", "label_smoothing_factor", "remove_unused_columns"])
def test_these_are_refused_by_name(name, tmp_path):
    with pytest.raises(InvRatError, match=name):
        InvRatTrainingArguments(str(tmp_path), **{name: 0.1})


@pytest.mark.parametrize(
    "given", [{"prediction_loss_only": True}, {"eval_do_concat_batches": False}, {"batch_eval_metrics": True}], ids=str
)
def test_these_are_overruled_by_name(given, tmp_path, caplog):
    assert "eval_accuracy" in make_trainer(tmp_path, validation_share=0.3, **given).evaluate()
    assert f"`{next(iter(given))}` has no effect" in caplog.text


def test_the_plateau_scheduler_does_not_change_which_checkpoint_is_kept(tmp_path):
    usual = {"validation_share": 0.3, "save_strategy": "epoch"}
    for objective, rule in (("invrat", "invariant_score"), ("rnp", "last")):
        trainer = make_trainer(tmp_path, objective=objective, lr_scheduler_type="reduce_lr_on_plateau", **usual)
        assert trainer.chosen_by == rule


def textbook(given):
    logits, labels = given
    return {"mine": (np.argmax(logits, axis=-1) == labels).mean()}


def test_compute_metrics_gets_the_logits_and_the_usual_collator_works(tmp_path):
    model = make_model()
    options = {"compute_metrics": textbook, "data_collator": DataCollatorWithPadding(model.tokenizer)}
    trainer = make_trainer(tmp_path, model, trainer_options=options, validation_share=0.4)
    trainer.train()
    scores = trainer.evaluate()
    assert scores["eval_mine"] == scores["eval_accuracy"]


@pytest.mark.parametrize("kind", ["text", "frozen", "table", "stream"])
def test_what_a_data_loaders_worker_needs_can_be_sent_to_a_spawned_process(kind, tmp_path):
    model = {"frozen": frozen_model, "table": table_model}.get(kind, make_model)()
    rows = {"table": table(), "stream": reviews().to_iterable_dataset()}.get(kind, reviews())
    loader = make_trainer(tmp_path, model, rows).get_train_dataloader()

    dataset, collate = pickle.loads(pickle.dumps((loader.dataset, loader.collate_fn)))

    assert len(collate([next(iter(dataset))])["labels"]) == 1


def test_a_bf16_encoder_trains_and_a_slow_tokenizer_is_refused(tmp_path):
    encoder = tiny_transformer("bert", dtype="bfloat16").bfloat16()
    model = InvRatModel.from_encoder(encoder, tokenizer=subword_tokenizer("bert"), num_labels=2)
    make_trainer(tmp_path, model).train()
    assert model(**encode(model, TEXTS)).logits.isfinite().all()
    with pytest.raises(InvRatError, match="fast"):
        InvRatModel.from_encoder(encoder, tokenizer=ByT5Tokenizer(), num_labels=2)


def test_an_encoder_with_no_limit_on_length_reads_long_windows():
    tokenizer = subword_tokenizer("bert")
    encoder = AutoModel.from_config(XLNetConfig(vocab_size=len(tokenizer), d_model=8, n_layer=1, n_head=1, d_inner=8))
    assert InvRatModel.from_encoder(encoder, tokenizer=tokenizer, num_labels=2).config.window == 510


def test_fr_has_the_defaults_of_rnp_and_two_sizes_get_a_warning(tmp_path, caplog):
    fr, rnp = (make_trainer(tmp_path, table_model(), table(), objective=name).objective for name in ("fr", "rnp"))
    assert (fr.estimator, fr.mask_samples) == (rnp.estimator, rnp.mask_samples) == ("reinforce", 6)
    table_model(sparsity=0.5, keep=1)
    assert "both set the rationale's size" in caplog.text


def test_with_two_gpus_and_no_launcher_one_is_used(tmp_path, monkeypatch, caplog):
    upstream = TrainingArguments.__post_init__
    monkeypatch.setattr(TrainingArguments, "__post_init__", lambda args: upstream(args) or setattr(args, "_n_gpu", 2))
    assert InvRatTrainingArguments(str(tmp_path), use_cpu=True).n_gpu == 1
    assert "accelerate launch" in caplog.text
