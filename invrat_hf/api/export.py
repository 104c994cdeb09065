"""Write a saved model as an ONNX graph, and check it under onnxruntime."""

import gc
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from ..errors import InvRatError
from ..model.modeling import InvRatModel
from ..options import GROUPS
from .keywords import command, grouped
from .saved_model import Model, load_model
from .writing import check_output, default_output, replacing

logger = logging.getLogger(__name__)

EXTRAS = ("onnx", "onnxscript", "onnxruntime")
STAGES = 4  # tracing, translating, writing and checking
BAR = "{desc}: stage {n} of {total} |{bar:20}| {elapsed}"
CHECKED_ROWS = 9
CHECKED_TOKENS = 40


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Put off sweeping the millions of objects that tracing makes, which would take a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@command(*GROUPS["export"])
@_no_garbage_collection()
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
    from .onnx_graph import export_onnx, in_floats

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
    model = in_floats(model)
    with _progress() as begin, replacing(output) as path:
        try:
            export_onnx(model, path, begin)
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__).partition("\n")[0]
            raise InvRatError(f"This encoder cannot be exported. Serve it with PyTorch. ({reason})") from error
        begin("Checking")
        _check(model, path)
    return output


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """Give a function that tells of the next stage: on a bar where a person watches, and else in the log."""
    with tqdm(desc="Exporting", total=STAGES, bar_format=BAR, disable=None, leave=False, mininterval=0) as bar:

        def begin(stage: str) -> None:
            if bar.disable:
                logger.info(f"{stage} the graph.")
            else:
                bar.set_description_str(f"{stage} the graph", refresh=False)
                bar.update()

        yield begin


def _check(model: InvRatModel, path: Path) -> None:
    """Compare the graph with the model on random inputs, in a shape other than the one that was traced."""
    import onnxruntime

    inputs = _random_inputs(model)
    with torch.no_grad():
        expected = model(**inputs, output_details=True)
    names = ["logits", "probabilities"]
    found = onnxruntime.InferenceSession(path).run(names, {name: tensor.numpy() for name, tensor in inputs.items()})
    for name, values in zip(names, found, strict=True):
        agrees = np.isclose(values, expected[name], rtol=1e-3, atol=1e-3).all(1)
        if (~agrees).sum() > 1:  # rounding may break a tie between two units the other way
            raise InvRatError("The exported graph disagrees with the model, so it was not kept. Serve it with PyTorch.")


def _random_inputs(model: InvRatModel) -> dict[str, torch.Tensor]:
    random = torch.Generator().manual_seed(0)
    inputs = {}
    if model.token_flags is not None:
        lengths = torch.linspace(0, CHECKED_TOKENS, CHECKED_ROWS)
        inputs["input_ids"] = torch.randint(len(model.token_flags), (CHECKED_ROWS, CHECKED_TOKENS), generator=random)
        inputs["attention_mask"] = (torch.arange(CHECKED_TOKENS) < lengths[:, None]).long()
    if model.additive_part is not None:  # each value is a small number, or one at which a range ends
        edges = model.additive_part.processor.edges
        ends = edges.gather(1, torch.randint(edges.shape[1], (len(edges), CHECKED_ROWS), generator=random)).T
        inputs["input_values"] = torch.where(ends.isinf(), torch.randint(3, ends.shape, generator=random), ends)
    return inputs
