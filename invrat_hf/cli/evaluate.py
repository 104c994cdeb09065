import json

from ..api.evaluate import GROUPS, evaluate
from ..evaluation.verdict import log_verdict
from .parsing import Parser


def main(arguments: list[str]) -> None:
    given = Parser("evaluate", *GROUPS, positionals=("model", "file")).given(arguments)
    scores = evaluate(given.pop("model"), file := given.pop("file"), **given)
    print(json.dumps(scores, indent=2))
    log_verdict(scores["verdict"], file)
