import logging

from ..api.audit import GROUPS, audit
from .parsing import JsonOption, Parser

logger = logging.getLogger(__name__)

FAILED = 1


def main(arguments: list[str]) -> int:
    given = Parser("audit", *GROUPS, JsonOption, positionals=("file",)).given(arguments)
    file, as_json = given.pop("file"), given.pop("json", False)
    found = audit(file, **given)
    found.print(as_json)
    if failed := found.get("failed"):
        logger.warning(
            f"More than {given['fail_above']:.1%} of the answers change with {', '.join(map(repr, failed))}."
        )
    return FAILED * bool(failed)
