"""Take the environments' names out of the results that are saved: they may be customers, authors or sites."""

import re
from collections.abc import Mapping
from typing import Any

_ENVIRONMENT_METRIC = re.compile(r"((?:eval|test)(?:_.+?)??_env_)(?<!worst_env_)(.*)(_accuracy|_macro_f1)", re.DOTALL)


def with_numbered_environments(results: Mapping[str, Any]) -> dict[str, Any]:
    """Number the environments from 1, in the order of `environment_rows` and then of the scores."""
    numbers: dict[str, str] = {}

    def number(name: str) -> str:
        return numbers.setdefault(name, str(len(numbers) + 1))

    sizes = {number(name): size for name, size in results.get("environment_rows", {}).items()}
    numbered = {
        f"{found[1]}{number(found[2])}{found[3]}" if (found := _ENVIRONMENT_METRIC.fullmatch(key)) else key: value
        for key, value in results.items()
    } | {"environment_rows": sizes}
    if "name" in (worst := results.get("verdict", {}).get("worst_environment", {})):
        name = number(worst["name"])  # it may also be a suspect's value
        before, _, after = worst["summary"].rpartition(f"{worst['name']!r}, with")
        worst = worst | {"name": name, "summary": f"{before}{name!r}, with{after}"}
        numbered["verdict"] = results["verdict"] | {"worst_environment": worst}
    return numbered
