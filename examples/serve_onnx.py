"""Answer as the pipeline does, from an exported text model alone: python serve_onnx.py model.onnx "A text."

It needs only onnxruntime and tokenizers.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


class Server:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path)
        stored = self.session.get_modelmeta().custom_metadata_map
        self.tokenizer = Tokenizer.from_str(stored.pop("tokenizer"))
        self.settings = {name: json.loads(value) for name, value in stored.items()}
        self.tokenizer.encode_special_tokens = self.settings["encode_special_tokens"]

    def __call__(self, text: str) -> dict[str, Any]:
        tokens = self.tokenizer.encode(text)
        ids = np.array([tokens.ids], dtype=np.int64)
        values = self.session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})
        output = {field.name: value[0] for field, value in zip(self.session.get_outputs(), values, strict=True)}
        labels = self.settings["labels"]
        probabilities = dict(zip(labels, output["probabilities"].tolist(), strict=True))
        if output["rationale_mask"].ndim == 1:
            label = labels[output["logits"].argmax()]  # under a threshold, that need not be the likeliest class
            rationale = self._rationale(text, tokens.offsets, output)
            return {
                "label": label,
                "score": probabilities[label],
                "rationale": rationale,
                "probabilities": probabilities,
            }

        # With several labels, each output has a last axis for the label.
        thresholds, by_label = self.settings.get("thresholds", [0.5] * len(labels)), {}
        for place in np.argsort(-output["probabilities"]):
            score = probabilities[labels[place]]
            if score > thresholds[place]:
                own = {name: output[name][:, place] for name in ("rationale_mask", "unit_ids", "contributions")}
                by_label[labels[place]] = {"score": score, "rationale": self._rationale(text, tokens.offsets, own)}
        return {"labels": list(by_label), "by_label": by_label, "probabilities": probabilities}

    def _rationale(self, text: str, offsets: list[tuple[int, int]], output: dict[str, np.ndarray]) -> list[Any]:
        return [_span(text, offsets, run, output["unit_ids"]) for run in self._runs(text, offsets, output)]

    def _runs(self, text: str, offsets: list[tuple[int, int]], output: dict[str, np.ndarray]) -> Iterator[list[int]]:
        """Yield the tokens of each span. Phrases and sentences, which have contributions, are never joined."""
        run: list[int] = []
        for token in np.flatnonzero(output["rationale_mask"]).tolist():
            if run:
                in_new_unit = "contributions" in output and output["unit_ids"][token] != output["unit_ids"][run[-1]]
                after_ban = self.settings["banned_terms"] and text[offsets[run[-1]][1] : offsets[token][0]].strip()
                if token > run[-1] + 1 or in_new_unit or after_ban:
                    yield run
                    run = []
            run.append(token)
        if run:
            yield run


def _span(text: str, offsets: list[tuple[int, int]], run: list[int], unit_ids: np.ndarray) -> dict[str, Any]:
    start, end = offsets[run[0]][0], max(offsets[token][1] for token in run)
    following = offsets[run[-1] + 1][0] if run[-1] + 1 < len(offsets) and unit_ids[run[-1] + 1] >= 0 else 0
    if start < following < end:  # SentencePiece gives a lone space the offsets of the character after it
        end = following
    words = text[start:end].strip()
    start = text.index(words, start)
    return {"start": start, "end": start + len(words), "text": words}


if __name__ == "__main__":
    server = Server(sys.argv[1])
    for given in sys.argv[2:]:
        print(json.dumps(server(given)))
