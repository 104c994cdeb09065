from ..api.push import GROUPS, push
from .parsing import Parser


def main(arguments: list[str]) -> None:
    given = Parser("push", *GROUPS, positionals=("folder", "repository")).given(arguments)
    push(given.pop("folder"), **given)
