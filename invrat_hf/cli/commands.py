"""Call each command's function with its keywords, and print the result.

Each imports its function when it runs, so that `inspect` does not wait for PyTorch.
"""

import json
import logging
import sys
from typing import Any

from ..options import GROUPS
from ..reporting.terminal import command_line

logger = logging.getLogger(__name__)

FAILED = 1


def inspect(file: str, json: bool = False, **given: Any) -> None:
    from ..api.inspect import inspect
    from ..api.keywords import grouped
    from ..api.labelled_file import reading_keywords

    found = inspect(file, **given)
    if json:
        _print_json(found)
        for warning in found["warnings"]:
            logger.warning(warning)
        return
    found.show(with_flags=True)
    if found["labels"]:
        print("Next:", command_line(["audit", file], reading_keywords(*grouped(given, *GROUPS["inspect"]))))


def audit(file: str, json: bool = False, **given: Any) -> int:
    from ..api.audit import audit

    found = audit(file, **given)
    found.print(json)
    if failed := found.get("failed"):
        logger.warning(
            f"More than {given['fail_above']:.1%} of the answers change with {', '.join(map(repr, failed))}."
        )
    return FAILED if failed else 0


def diagnose(json: bool = False, **given: Any) -> None:
    from ..api.diagnose import diagnose

    diagnose(**given).print(json)


def train(output_dir: str = "trainer_output", **given: Any) -> None:
    from ..api.train import train

    if given.get("log_level") in ("info", "debug"):
        logging.getLogger(__name__.partition(".")[0]).setLevel(logging.DEBUG)
    if (model := train(output_dir=output_dir, **given)) is not None:
        _print_json(model.results)
        logger.info(f"Saved the model. Next: invrat report {output_dir} FILE")


def explain(model: str, file: str, **given: Any) -> None:
    from ..api.explain import explain_to_file

    on_terminal = "output" not in given and sys.stdout.isatty()
    explain_to_file(model, file, ({"format": "text"} if on_terminal else {}) | given)


def evaluate(model: str, file: str, **given: Any) -> None:
    from ..api.evaluate import evaluate
    from ..evaluation.verdict import log_verdict

    _print_json(scores := evaluate(model, file, **given))
    log_verdict(scores["verdict"], file)


def report(model: str, file: str, **given: Any) -> None:
    from ..api.report import report

    report(model, file, **given)


def push(folder: str, **given: Any) -> None:
    from ..api.push import push

    push(folder, **given)


def export(**given: Any) -> None:
    from ..api.export import export

    print(export(**given))


def serve(**given: Any) -> None:
    from ..api.serve import serve

    serve(**given)


def benchmark(study: str, **given: Any) -> None:
    from .benchmark import STUDIES, run_study

    run_study(STUDIES, study, given)


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
