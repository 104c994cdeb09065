"""Write a saved model as an ONNX graph, and check it under onnxruntime."""

import copy
import logging
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InvRatError
from ..model.modeling import InvRatModel
from ..options import GROUPS
from ..reporting.vote_plots import has_votes
from .keywords import command, grouped
from .saved_model import Model, load_model
from .writing import check_output, default_output, replacing

logger = logging.getLogger(__name__)

EXTRAS = ("onnx", "onnxscript", "onnxruntime")


@command(*GROUPS["export"])
def export(model: Model, **keywords: Any) -> Path:
    """Write a model of texts, or an additive one, as an ONNX graph, and check it under onnxruntime.

    Args:
        model: The object, a folder or a Hub id.

    Returns:
        The file.
    """
    (options,) = grouped(keywords, *GROUPS["export"])
    if not all(map(find_spec, EXTRAS)):
        raise InvRatError(f"Exporting needs the onnx extra: pip install {' '.join(EXTRAS)}")
    from .onnx_graph import export_onnx

    folder = Path(model if isinstance(model, str | os.PathLike) and Path(model).is_dir() else ".")
    output = Path(options.output or default_output(folder / "model.onnx", b"rationale_mask"))
    check_output(output, models=[model])
    model = load_model(model)
    if (
        model.imputer.fills_in
        or model.config.frozen_predictor
        or model.config.reads_pairs
        or model.config.inputs.has_pixels
    ):
        raise InvRatError(
            "Only models of single texts and additive ones are exported, with no fills. Serve this with PyTorch."
        )
    with replacing(output) as path:
        logger.info("Tracing the model; this takes about half a minute.")
        try:
            export_onnx(model, path)
        except torch.onnx.OnnxExporterError as error:
            raise InvRatError(f"This encoder cannot be exported; serve it with PyTorch. ({error.__cause__})") from error
        _check(model, path)
    return output


def _check(model: InvRatModel, path: Path) -> None:
    """Compare the graph with the model on random inputs, in a shape other than the one that was traced."""
    import onnxruntime

    random = torch.Generator().manual_seed(0)
    inputs = {}
    if model.config.inputs.has_tokens:
        input_ids = torch.randint(len(model.token_flags), (9, 40), generator=random)
        inputs = {"input_ids": input_ids, "attention_mask": (torch.arange(40) < 5 * torch.arange(9)[:, None]).long()}
    if has_votes(model):  # each value is a small number, or one at which a range ends
        edges = model.additive_part.processor.edges
        ends = edges.gather(1, torch.randint(edges.shape[1], (len(edges), 9), generator=random)).T
        inputs["input_values"] = torch.where(ends.isinf(), torch.randint(3, ends.shape, generator=random), ends)
    (logits,) = onnxruntime.InferenceSession(path).run(
        ["logits"], {name: tensor.numpy() for name, tensor in inputs.items()}
    )
    exact = copy.deepcopy(model).to("cpu", torch.float32)
    exact.config.int8 = False  # as the graph computes
    with torch.no_grad():
        agrees = np.isclose(logits, exact(**inputs).logits, rtol=1e-3, atol=1e-3).all(1)
    if (~agrees).sum() > 1:  # rounding may break a tie between two units the other way
        raise InvRatError("The exported graph disagrees with the model, so it was not kept. Serve it with PyTorch.")
