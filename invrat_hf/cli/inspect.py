import json
import logging

from ..api.inspect import GROUPS, inspect
from ..api.keywords import grouped
from ..api.labelled_file import reading_keywords
from ..reporting.flags import command_line
from .parsing import JsonOption, Parser

logger = logging.getLogger(__name__)


def main(arguments: list[str]) -> None:
    given = Parser("inspect", *GROUPS, JsonOption, positionals=("file",)).given(arguments)
    file, as_json = given.pop("file"), given.pop("json", False)
    found = inspect(file, **given)
    if as_json:
        print(json.dumps(found, indent=2))
        for warning in found["warnings"]:
            logger.warning(warning)
        return
    found.show(with_flags=True)
    if found["labels"]:
        print("Next:", command_line(["audit", file], reading_keywords(*grouped(given, *GROUPS))))
