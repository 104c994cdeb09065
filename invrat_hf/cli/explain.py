import sys

from ..api.explain import GROUPS, each_explained, write_explained
from ..api.keywords import grouped
from ..api.saved_model import load_pipeline
from ..api.writing import check_output
from ..training.cores import sharing_cores
from .parsing import Parser


def main(arguments: list[str]) -> None:
    given = Parser("explain", *GROUPS, positionals=("model", "file")).given(arguments)
    model, file = given.pop("model"), given.pop("file")
    on_terminal = "output" not in given and sys.stdout.isatty()
    options, reading = grouped(({"format": "text"} if on_terminal else {}) | given, *GROUPS)
    check_output(options.output, [file], [model])
    # The two halves of `explain`, without the list between them that would hold a whole file.
    extract = load_pipeline(model, options)
    with sharing_cores(extract.model):
        write_explained(each_explained(extract, file, options, reading), options)
