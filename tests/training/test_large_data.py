import json
from collections import Counter

import pytest
import torch
from datasets import ClassLabel, Dataset
from helpers import make_trainer, reviews, snapshot, write_json_lines

from invrat_hf import InvRatError
from invrat_hf.cli import main


@pytest.fixture(autouse=True)
def _small_pools(monkeypatch):
    for module in ("rows", "feeding"):
        monkeypatch.setattr(f"invrat_hf.training.{module}.POOL_ROWS", 40)


def test_a_memory_mapped_dataset_trains_like_one_in_memory(tmp_path):
    reviews().save_to_disk(tmp_path / "rows")
    weights = []
    for rows in (reviews(), Dataset.load_from_disk(tmp_path / "rows")):
        trainer = make_trainer(tmp_path, train_dataset=rows.shuffle(0))
        trainer.train()
        weights.append(snapshot(trainer.model))
    torch.testing.assert_close(*weights)


def test_an_epoch_of_a_stream_has_each_row_once_except_the_held_out_ones(tmp_path):
    rows = reviews(160).cast_column("label", ClassLabel(names=["negative", "positive"]))
    trainer = make_trainer(tmp_path, train_dataset=rows.to_iterable_dataset(), validation_share=0.2)

    streamed, held = (
        Counter(tuple(row["input_ids"]) for row in dataset) for dataset in (trainer.train_dataset, trainer.eval_dataset)
    )
    assert streamed + held == Counter(map(tuple, trainer.processing_class(rows["text"][:])["input_ids"]))
    assert 6 <= held.total() <= 10
    assert trainer.model.config.id2label == {0: "negative", 1: "positive"}
    assert all(set(batch["environments"].tolist()) == {0, 1} for batch in list(trainer.get_train_dataloader())[:4])


def test_a_stream_is_read_only_as_far_as_training_goes_and_resumes_exactly(tmp_path):
    class Endless(torch.utils.data.IterableDataset):
        def __iter__(self):
            while True:
                yield from reviews()

    arguments = {"train_dataset": Endless(), "max_steps": 12}
    unbroken = make_trainer(tmp_path, save_strategy="steps", save_steps=7, **arguments)
    unbroken.train()
    resumed = make_trainer(tmp_path / "again", **arguments)
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-7"))

    torch.testing.assert_close(snapshot(resumed.model), snapshot(unbroken.model), rtol=0, atol=0)
    assert "eval_accuracy" in resumed.evaluate(reviews().to_iterable_dataset())


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda rows: rows, {"max_steps": -1}, "`max_steps`"),
        (lambda rows: rows.sort("label"), {}, "first 40 rows: shuffle"),
        (lambda rows: rows.add_item(rows[0] | {"env": "late"}), {"max_steps": 30}, "'late' is not among"),
    ],
)
def test_what_a_stream_cannot_do_is_explained(change, arguments, message, tmp_path):
    with pytest.raises(InvRatError, match=message):
        make_trainer(tmp_path, train_dataset=change(reviews(160)).to_iterable_dataset(), **arguments).train()


def test_the_command_streams_a_file(tmp_path, capsys):
    path = write_json_lines(tmp_path / "rows.jsonl", reviews(160))
    flags = ["--streaming", "--max_steps", "25", "--hidden_size", "8", "--per_device_train_batch_size", "8"]
    assert main(["train", "--train_file", path, "--output_dir", str(tmp_path / "model"), *flags]) == 0
    assert "eval_accuracy" in json.loads(capsys.readouterr().out)
