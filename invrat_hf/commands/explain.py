"""Write each row's label and rationale to standard output, as JSON Lines."""

import json

from ..data.columns import read_texts
from ..evaluation.scoring import explain
from .saved_model import load_model_and_file


def main(arguments: list[str]) -> None:
    extract, dataset, columns, source = load_model_and_file(arguments, "explain", __doc__, roles=("text",))
    for result in explain(extract, read_texts(dataset, columns.text, source)):
        print(json.dumps(result))  # ASCII escapes keep a text's control characters away from the terminal
