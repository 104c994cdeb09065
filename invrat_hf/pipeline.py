"""The `rationale-extraction` pipeline."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from transformers import Pipeline

from .errors import InvRatError

TASK = "rationale-extraction"
DEFAULT_BATCH_SIZE = 32


@dataclass
class _Original:
    """An object, because the base class searches every list and tuple for tensors, which took longer than the model."""

    text: str
    offsets: list[tuple[int, int]]


class RationaleExtractionPipeline(Pipeline):
    """Classify texts, and return the spans that each decision was made from.

    ```python
    extract = pipeline("rationale-extraction", model=path)
    extract("Slow to start, but a joy to watch.")
    # {"label": "pos", "score": 0.97, "rationale": [
    #     {"start": 15, "end": 34, "text": "but a joy to watch.", "score": 0.9, "contribution": 3.5}],
    #  "probabilities": {"neg": 0.03, "pos": 0.97}}
    ```

    A string gives one result and a list gives a list. A generator, a dataset or one of its columns gives an
    iterator; for a dataset, `text_column=` names the column if it is not the one used in training.
    `all_units=True` adds `units`: a span with its score for every unit, kept or not.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, batch_size: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, batch_size=batch_size or DEFAULT_BATCH_SIZE, **kwargs)
        self.tokenizer.padding_side = "right"  # `postprocess` counts tokens from the left

    def __call__(self, inputs: Any, *, text_column: str | None = None, **kwargs: Any) -> Any:
        if isinstance(inputs, list | tuple):
            return super().__call__([_require_text(text) for text in inputs], **kwargs) if inputs else []
        is_collection = isinstance(inputs, Iterable | torch.utils.data.Dataset)
        if not is_collection or isinstance(inputs, str | bytes | dict):
            return super().__call__(_require_text(inputs), **kwargs)
        column = text_column or (self.model.config.columns or {}).get("text", "text")
        return self._stream(inputs, column, kwargs)

    def _stream(self, rows: Any, column: str, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        def texts() -> Iterator[str]:
            for row in rows:
                if isinstance(row, dict) and column not in row:
                    raise InvRatError(f"The rows have no column {column!r}. Pass text_column= one of {list(row)}.")
                yield _require_text(row[column] if isinstance(row, dict) else row)

        batch_size = options.pop("batch_size", None) or self._batch_size
        last_step = self._postprocess_params | self._sanitize_parameters(**options)[2]
        yield from self.get_iterator(texts(), 0, batch_size, {}, {}, last_step)

    def _sanitize_parameters(self, all_units: bool | None = None, **unknown: Any) -> tuple[dict[str, Any], ...]:
        if unknown:
            raise InvRatError(f"The {TASK} pipeline has no option {next(iter(unknown))!r}.")
        return {}, {}, {} if all_units is None else {"all_units": all_units}

    def preprocess(self, text: str) -> dict[str, Any]:
        # Nothing is cut: the model reads a long text in windows.
        encoded = self.tokenizer(text, return_offsets_mapping=True, truncation=False, verbose=False)
        input_ids = torch.tensor([encoded["input_ids"]], dtype=torch.long)
        return {
            "input_ids": input_ids,
            "attention_mask": torch.ones_like(input_ids),
            "original": _Original(text, encoded["offset_mapping"]),
        }

    def _forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        output = self.model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])
        return {**output, "original": inputs["original"]}

    def postprocess(self, output: dict[str, Any], all_units: bool = False) -> dict[str, Any]:
        names = self.model.config.id2label
        probabilities = {names[at]: own for at, own in enumerate(output["logits"][0].float().softmax(0).tolist())}
        label = max(probabilities, key=probabilities.__getitem__)
        result = {"label": label, "score": probabilities[label], "rationale": _spans(output)}
        result["probabilities"] = probabilities
        return result | {"units": _spans(output, all_units=True)} if all_units else result


def _spans(output: dict[str, Any], all_units: bool = False) -> list[dict[str, Any]]:
    """One span per kept phrase or sentence, or per run of kept words. A dropped cue cuts its phrase's span in two."""
    text, offsets = output["original"].text, output["original"].offsets
    unit_ids, scores = output["unit_ids"][0].tolist(), output["rationale_scores"][0].tolist()
    contributions = output["contributions"][0].tolist() if "contributions" in output else None

    runs: list[list[int]] = []
    shown = output["unit_ids"][0, : len(offsets)] >= 0 if all_units else output["rationale_mask"][0]
    for token in shown.nonzero()[:, 0].tolist():
        adjacent = bool(runs) and runs[-1][-1] == token - 1
        if adjacent and ((contributions is None and not all_units) or unit_ids[token] == unit_ids[token - 1]):
            runs[-1].append(token)
        else:
            runs.append([token])

    spans, sizes = [], Counter(unit_ids[: len(offsets)])
    for run in runs:
        start, end = offsets[run[0]][0], max(offsets[token][1] for token in run)
        following = offsets[run[-1] + 1][0] if run[-1] + 1 < len(offsets) else 0
        if start < following < end:  # SentencePiece gives a lone space the offsets of the character after it
            end = following
        words = text[start:end].strip()
        start = text.index(words, start)
        span = {"start": start, "end": start + len(words), "text": words}
        span["score"] = sum(scores[token] for token in run) / len(run)
        if contributions is not None:
            span["contribution"] = contributions[run[0]] * (len(run) / sizes[unit_ids[run[0]]])
        spans.append(span)
    return spans


def _require_text(text: object) -> str:
    if not isinstance(text, str):
        raise InvRatError(f"The {TASK} pipeline takes one string per text, not {type(text).__name__}.")
    return text
