"""The `rationale-extraction` pipeline."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from transformers import Pipeline

from .errors import InvRatError
from .images import overlay as draw_overlay
from .tables import records

TASK = "rationale-extraction"
DEFAULT_BATCH_SIZE = 32


class RationaleExtractionPipeline(Pipeline):
    """Classify texts, rows or images, and return the parts that each decision was made from.

    ```python
    extract = pipeline("rationale-extraction", model=path)
    extract("Slow to start, but a joy to watch.")
    # {"label": "pos", "score": 0.97, "rationale": [
    #     {"start": 15, "end": 34, "text": "but a joy to watch.", "score": 0.9, "contribution": 3.5}],
    #  "probabilities": {"neg": 0.03, "pos": 0.97}}
    ```

    One input gives one result, and a list or a DataFrame gives a list. A generator, a dataset or one of its columns
    gives an iterator; for a dataset, `text_column=` or `image_column=` names the column if it is not the one used in
    training. `all_units=True` adds `units`, with a score for every unit, kept or not. For an image, `overlay=True` adds
    `overlay`, a picture of the rationale.
    """

    tokenizer: Any
    _load_tokenizer = None  # if there is one
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, batch_size: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, batch_size=batch_size or DEFAULT_BATCH_SIZE, **kwargs)
        if self.model.config.kind == "text":
            self.tokenizer = self.model.tokenizer = self.tokenizer or self.model.tokenizer

    def __call__(
        self,
        inputs: Any,
        *,
        text_column: str | None = None,
        image_column: str | None = None,
        batch_size: int | None = None,
        num_workers: int | None = None,  # upstream's; preparing a batch costs less than a process does
        **options: Any,
    ) -> Any:
        options = self._postprocess_params | self._sanitize_parameters(**options)[2]
        processor, inputs, size = self.model.processor, records(inputs), batch_size or self._batch_size
        if isinstance(inputs, list | tuple):
            return list(self._answer(iter(inputs), size, options))
        if processor.is_one(inputs):
            return next(self._answer(iter([inputs]), size, options))
        return self._answer((processor.pick(row, text_column or image_column) for row in inputs), size, options)

    def _answer(self, inputs: Iterator[Any], size: int, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        # Upstream's batching pads for tokenizers and image processors only.
        while batch := list(islice(inputs, size)):
            loaded = self.model.processor.load(batch)
            output = self.forward(self.preprocess(loaded))
            for row, own in enumerate(loaded):
                yield self.postprocess({name: values[row] for name, values in output.items()}, own, **options)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], ...]:
        known = ("all_units", "overlay") if self.model.config.kind == "image" else ("all_units",)
        if unknown := [name for name in options if name not in known]:
            raise InvRatError(f"The {TASK} pipeline has no option {unknown[0]!r} for a {self.model.config.kind} model.")
        return {}, {}, options

    def preprocess(self, loaded: list[Any]) -> dict[str, Any]:
        return self.model.processor.batch(loaded)

    def _forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return dict(self.model(**inputs))

    def postprocess(
        self, output: dict[str, Any], loaded: Any = None, all_units: bool = False, overlay: bool = False
    ) -> dict[str, Any]:
        names, processor = self.model.config.id2label, self.model.processor
        probabilities = {names[at]: own for at, own in enumerate(output["logits"].float().softmax(0).tolist())}
        label = max(probabilities, key=probabilities.__getitem__)
        result = {"label": label, "score": probabilities[label], "rationale": processor.rationale(loaded, output)}
        result["probabilities"] = probabilities
        if all_units:
            result["units"] = processor.rationale(loaded, output, all_units=True)
        if overlay:
            result["overlay"] = draw_overlay(loaded, result["rationale"])
        return result
