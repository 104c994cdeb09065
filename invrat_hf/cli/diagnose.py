from ..api.diagnose import GROUPS, diagnose
from .parsing import JsonOption, Parser


def main(arguments: list[str]) -> None:
    given = Parser("diagnose", *GROUPS, JsonOption, positionals=("old", "new")).given(arguments)
    as_json = given.pop("json", False)
    diagnose(given.pop("old"), given.pop("new"), **given).print(as_json)
