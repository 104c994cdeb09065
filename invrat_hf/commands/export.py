"""Write a saved model as an ONNX graph, and check it under onnxruntime."""

import logging
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from ..errors import InvRatError, option
from ..modeling import InvRatModel
from .parsing import Parser
from .saved_model import load_model
from .writing import replacing

logger = logging.getLogger(__name__)

EXTRAS = ("onnx", "onnxscript", "onnxruntime")


@dataclass
class ExportOptions:
    output: str | None = option(None, "The file to write. Defaults to model.onnx in the model's folder.")


def main(arguments: list[str]) -> None:
    options, names = Parser("export", ExportOptions, positionals=("model",), description=__doc__).parse(arguments)
    if not all(map(find_spec, EXTRAS)):
        raise InvRatError(f"Exporting needs the onnx extra: pip install {' '.join(EXTRAS)}")
    from ..export import export_onnx

    model = load_model(names.model)
    if model.config.kind != "text" or model.imputer.fills_in or model.config.frozen_predictor:
        raise InvRatError("Only a text model with its own predictor and no fills is exported. Serve this with PyTorch.")
    output = Path(options.output or Path(names.model if Path(names.model).is_dir() else ".", "model.onnx"))
    with replacing(output) as path:
        logger.info("Tracing the model; this takes about half a minute.")
        try:
            export_onnx(model, path)
        except torch.onnx.OnnxExporterError as error:
            raise InvRatError(f"This encoder cannot be exported; serve it with PyTorch. ({error.__cause__})") from error
        _check(model, path)
    print(output)


def _check(model: InvRatModel, path: Path) -> None:
    """On random tokens, in a shape other than the one that was traced."""
    import onnxruntime

    input_ids = torch.randint(len(model.token_flags), (9, 40), generator=torch.Generator().manual_seed(0))
    inputs = {"input_ids": input_ids, "attention_mask": (torch.arange(40) < 5 * torch.arange(9)[:, None]).long()}
    (logits,) = onnxruntime.InferenceSession(path).run(["logits"], {name: own.numpy() for name, own in inputs.items()})
    with torch.no_grad():
        agrees = np.isclose(logits, model.float()(**inputs).logits, rtol=1e-3, atol=1e-3).all(1)
    if (~agrees).sum() > 1:  # rounding may break a tie between two units the other way
        raise InvRatError("The exported graph disagrees with the model, so it was not kept. Serve it with PyTorch.")
