"""Run one of the studies in `studies/`. It takes the arguments of `invrat benchmark`."""

import sys

from studies import STUDIES

from invrat_hf.cli import run_command
from invrat_hf.cli.benchmark import run_study
from invrat_hf.cli.parsing import parse


def main() -> None:
    given = parse("benchmark", sys.argv[1:])
    run_study(STUDIES, given.pop("study"), given)


if __name__ == "__main__":
    sys.exit(run_command(main))
