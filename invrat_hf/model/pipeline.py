"""The `rationale-extraction` pipeline."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from transformers import Pipeline

from ..errors import InvRatError
from .encoders.gru import prefers_cpu
from .inputs.cells import decimal_marks, with_marks
from .inputs.frames import is_series
from .inputs.image import overlay as draw_overlay
from .inputs.units import on_device

TASK = "rationale-extraction"


class RationaleExtractionPipeline(Pipeline):
    """Classify texts, rows or images, and return the parts that each decision was made from.

    ```python
    extract = pipeline("rationale-extraction", model=path)
    extract("Slow to start, but a joy to watch.")
    # {"label": "pos", "score": 0.97, "rationale": [
    #     {"start": 15, "end": 34, "text": "but a joy to watch.", "score": 0.9, "contribution": 3.5}],
    #  "probabilities": {"neg": 0.03, "pos": 0.97}, "familiar": True}
    ```

    The contributions and `base`, where there is one, add up to the label's lead over the mean of the other classes'
    logits: with two, its log-odds. Over a frozen encoder each span also has `words`, whose `share`s add up to its
    contribution. `familiar` is false where the input is unlike the training rows, and None where the model cannot tell.

    One input gives one result; a list, a DataFrame or its column gives a list. A generator, a dataset or its column
    gives an iterator; for a dataset, `text_column=` or `image_column=` names the column if it is not the one used in
    training. `all_units=True` adds `units`, with a score for every unit, kept or not. For an image, `overlay=True` adds
    `overlay`, a picture of the rationale.

    A model of several labels gives `labels`, `probabilities` and `by_label`. That has the `score`, `threshold`, `base`
    and `rationale` of each label that it gives, or with `all_labels=True` of every one.
    """

    tokenizer: Any
    _load_tokenizer = None  # if there is one
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, batch_size: int | None = None, **kwargs: Any) -> None:
        model = args[0] if args else kwargs["model"]
        if kwargs.get("device") is None and prefers_cpu(model.config.encoder_config):
            kwargs["device"] = "cpu"
        super().__init__(*args, batch_size=batch_size or model.config.inputs.answered_at_once, **kwargs)
        self._classes, self._target = self.model.config.id2label, self.model.config.target
        self.model.tokenizer = self.tokenizer or self.model.tokenizer
        self.tokenizer = self.model.tokenizer  # with the model's bans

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
        processor, size = self.model.processor, batch_size or self._batch_size
        inputs = processor.as_inputs(inputs)
        if not isinstance(inputs, list | tuple) and processor.is_one(inputs):
            row = with_marks(decimal_marks(processor.columns, [inputs]), inputs)
            return next(self._answer(iter([row]), size, options))
        marks = decimal_marks(processor.columns, inputs if hasattr(inputs, "__len__") else ())  # or it is read once
        picked = (processor.pick(with_marks(marks, row), text_column or image_column) for row in inputs)
        results = self._answer(picked, size, options)
        return list(results) if isinstance(inputs, list | tuple) or is_series(inputs) else results

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """Save the model, with its tokenizer and code. Upstream's own copying could not follow its imports."""
        self.model.save_pretrained(save_directory, **kwargs)

    def _answer(self, inputs: Iterator[Any], size: int, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        self._classes = self.model.config.id2label  # reading the config is slow beside a table's row
        if self.model.training:  # a trainer leaves it drawing masks at random
            self.model.eval()
        processor = self.model.processor
        # Upstream's batching pads for tokenizers and image processors only.
        while batch := list(islice(inputs, size)):
            for loaded in processor.parts(processor.load(batch)):
                output = self.forward(self.preprocess(loaded))
                for item, *values in zip(loaded, *map(processor.by_input, output.values()), strict=True):
                    yield self.postprocess(dict(zip(output, values, strict=True)), item, **options)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], ...]:
        self.check_options(options)
        return {}, {}, options

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Refuse any option of a result that this model does not have."""
        config = self.model.config
        known = ["all_units", *config.target.options]
        if config.inputs.has_pixels:
            known.append("overlay")
        if unknown := [name for name in options if name not in known]:
            raise InvRatError(f"The {TASK} pipeline has no option {unknown[0]!r} for a {config.kind} model.")

    def preprocess(self, loaded: Any) -> dict[str, Any]:
        return self.model.processor.model_inputs(loaded)

    def _ensure_tensor_on_device(self, inputs: Any, device: Any) -> Any:
        return on_device(inputs, device)

    def _forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return dict(self.model(**inputs, output_details=True))

    def postprocess(
        self, output: dict[str, Any], loaded: Any = None, all_units: bool = False, overlay: bool = False, **options: Any
    ) -> dict[str, Any]:
        names, processor = self._classes, self.model.processor

        def explained(answer: Mapping[str, Any]) -> dict[str, Any]:
            found = {"rationale": processor.rationale(loaded, answer)}
            if "base" in answer:
                found["base"] = answer["base"].item()
            if all_units:
                found["units"] = processor.rationale(loaded, answer, all_units=True)
            if overlay:
                found["overlay"] = draw_overlay(loaded.source, found["rationale"])
            return found

        probabilities = {names[at]: probability for at, probability in enumerate(output["probabilities"].tolist())}
        familiar = output.pop("familiar", None)
        result = self._target.result(probabilities, output, explained, **options)
        return result | {"familiar": None if familiar is None else bool(familiar)}
