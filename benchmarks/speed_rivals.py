"""Timed runs of other libraries, for speed.py. They need the `benchmarks` extra."""

from pathlib import Path
from time import perf_counter
from typing import Any

import lightning
import pyhighlights
import torch
from captum.attr import IntegratedGradients
from cinnamon.registry import Registry
from pyhighlights.components.models.data import InputData
from pyhighlights.configurations.keys import GRU_BACKBONE, GRU_FR
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from invrat_hf import InvRatModel


def folded_rationalization_epoch(like: InvRatModel, texts: list[str], labels: list[int], batch_size: int) -> float:
    """Seconds for one epoch of pyhighlights' FR, whose one encoder has the shape of each of our two."""
    assert like.tokenizer is not None
    Registry.build(directory=Path(pyhighlights.__file__).parent)
    shape = like.config.encoder_config
    backbone: Any = Registry.retrieve_configuration(GRU_BACKBONE)
    backbone.vocab_size, backbone.embedding_dim = shape.vocab_size, shape.embedding_size
    backbone.hidden_size = shape.hidden_size // 2  # it counts one direction
    rival = Registry.from_key(GRU_FR)
    assert rival.selector_backbones[0].output_size == shape.hidden_size

    def collate(rows: list[tuple[list[int], int]]) -> Any:
        ids = pad_sequence([torch.tensor(ids) for ids, _ in rows], batch_first=True)
        classes = torch.tensor([label for _, label in rows])
        return InputData(ids, (ids > 0).float(), torch.arange(len(rows)), classes, torch.full_like(ids, -1))

    rows: Any = list(zip(like.tokenizer(texts)["input_ids"], labels, strict=True))
    quiet: dict[str, Any] = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer, start = lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet), perf_counter()
    trainer.fit(rival, torch.utils.data.DataLoader(rows, batch_size, shuffle=True, collate_fn=collate))
    return perf_counter() - start


def integrated_gradients_per_second(model: InvRatModel, texts: list[str]) -> float:
    """The predictor's encoder and head read the whole text. A text's 50 steps are one batch, with no padding."""
    encoder, tokenizer = model.predictor.trunk.encoder.requires_grad_(False), model.tokenizer
    assert tokenizer is not None

    def classify(vectors: Tensor) -> Tensor:
        states = encoder(inputs_embeds=vectors, attention_mask=torch.ones(vectors.shape[:2], dtype=torch.long))
        return model.predictor.head(states.last_hidden_state.amax(1))

    method, start = IntegratedGradients(classify), perf_counter()
    for text in texts:
        vectors = encoder.get_input_embeddings()(tokenizer(text, return_tensors="pt")["input_ids"])
        method.attribute(vectors, target=int(classify(vectors).argmax()), n_steps=50).sum(2)
    return len(texts) / (perf_counter() - start)
