"""Time the GRU, a frozen encoder and a fine-tuned BERT-base on the GPU, or where there is none, on the CPU.

The texts are made up and the weights are random, which costs the same time and needs no network.
"""

import argparse
import tempfile
from time import perf_counter

import datasets
import numpy as np
import torch
from common import processor
from transformers import BertConfig, BertModel, PrinterCallback, set_seed

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments, explain
from invrat_hf.reporting.card import markdown

SENTENCES, WORDS, VOCABULARY = 8, 15, 20_000


def made_up(count: int) -> datasets.Dataset:
    """No sentence occurs twice, or a frozen encoder would be spared it."""
    words = np.random.default_rng(0).integers(VOCABULARY, size=(count, SENTENCES, WORDS))
    texts = [" ".join(" ".join(f"w{word}" for word in sentence) + "." for sentence in text) for text in words]
    rows = np.arange(count)
    return datasets.Dataset.from_dict({"text": texts, "label": rows % 2, "env": rows // 2 % 2})


def models(texts: list[str]) -> dict[str, InvRatModel]:
    gru = InvRatModel.from_encoder("gru", texts=texts)
    small = BertModel(BertConfig(hidden_size=384, intermediate_size=1536))  # the default encoder's shape
    return {
        "GRU": gru,
        "Frozen encoder": InvRatModel.from_encoder(small, tokenizer=gru.tokenizer, freeze_encoder=True),
        "BERT-base, fine-tuned": InvRatModel.from_encoder(BertModel(BertConfig()), tokenizer=gru.tokenizer),
    }


def timed(model: InvRatModel, rows: datasets.Dataset, folder: str) -> list[str]:
    settings = {"per_device_train_batch_size": min(32, len(rows) // 4), "save_strategy": "no", "disable_tqdm": True}
    args = InvRatTrainingArguments(folder, num_train_epochs=1, validation_share=0, **settings)  # type: ignore[arg-type]
    if on_gpu := args.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    start = perf_counter()
    trainer = InvRatTrainer(model, args, train_dataset=rows)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    trained = perf_counter()
    explain(model, rows["text"][:], device=str(args.device))  # reading its results waits for the device
    memory = f"{torch.cuda.max_memory_allocated() / 2**30:.1f}" if on_gpu else ""
    seconds = (trained - start, perf_counter() - trained)
    model.cpu()
    return [*(f"{len(rows) / each:,.1f}" for each in seconds), memory]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2048)
    rows = made_up(parser.parse_args().rows)
    set_seed(0)
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as folder:
        datasets.config.HF_DATASETS_CACHE = folder  # type: ignore[assignment]  # so that no vector is recalled
        table = [[name, *timed(model, rows, folder)] for name, model in models(rows["text"][:]).items()]
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else processor(), "\n")
    print(markdown(["Encoder", "Training, texts/s", "Explaining, texts/s", "Peak memory, GiB"], table))


if __name__ == "__main__":
    main()
