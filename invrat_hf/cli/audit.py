import json
import logging

from ..api.audit import GROUPS, audit
from .parsing import JsonOption, Parser

logger = logging.getLogger(__name__)

FAILED = 1


def main(arguments: list[str]) -> int:
    given = Parser("audit", *GROUPS, JsonOption, positionals=("file",)).given(arguments)
    file, as_json = given.pop("file"), given.pop("json", False)
    found = audit(file, **given)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        found.show(with_flags=True)
        print("Next:", found["next_command"])
    if failed := found.get("failed"):
        logger.warning(
            f"More than {given['fail_above']:.1%} of the answers change with {', '.join(map(repr, failed))}."
        )
    return FAILED * bool(failed)
