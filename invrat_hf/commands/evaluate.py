"""Score a saved model on a labelled file, and write the metrics as JSON."""

import json

from ..evaluation.scoring import score
from .saved_model import load_model_and_file


def main(arguments: list[str]) -> None:
    loaded = load_model_and_file(arguments, "evaluate", __doc__, roles=("text", "label", "env"))
    print(json.dumps(score(*loaded), indent=2))
