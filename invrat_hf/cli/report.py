from ..api.report import GROUPS, report
from .parsing import Parser


def main(arguments: list[str]) -> None:
    given = Parser("report", *GROUPS, positionals=("model", "file")).given(arguments)
    report(given.pop("model"), given.pop("file"), **given)
