from ..api.export import GROUPS, export
from .parsing import Parser


def main(arguments: list[str]) -> None:
    given = Parser("export", *GROUPS, positionals=("model",)).given(arguments)
    print(export(**given))
