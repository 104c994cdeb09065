import argparse
import logging
import os
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from ..api import registration  # noqa: F401  # for the processes of the runs, which start from this module
from ..api.writing import replacing, write_json_lines
from ..benchmarking.bench import Bench
from ..benchmarking.studies import STUDIES
from ..errors import InvRatError, option, require_at_least
from . import train
from .parsing import Parser
from .running import run_command

logger = logging.getLogger(__name__)


@dataclass
class BenchmarkOptions:
    data_dir: str = option("data", "The folder with the corpora's source files; docs/results.md names them.")
    embeddings: str | None = option(None, "The GRU's first word vectors, as for `invrat train`.")
    work_dir: str = option("runs", "Finished runs are kept here, and shared by all studies. Delete it to start afresh.")
    only: list[str] | None = option(None, "Do only the runs whose names match one of these, such as 'RNP*'.")
    jobs: int | None = option(None, "Runs at a time, on one thread each. Defaults to the cores, up to 4.")

    def __post_init__(self) -> None:
        require_at_least("jobs", self.jobs, 1)


def main(arguments: list[str]) -> None:
    listing = "\n".join(f"  {name:14}{(run.__doc__ or '').splitlines()[0]}" for name, run in STUDIES.items())
    formatter = argparse.RawDescriptionHelpFormatter
    parser = Parser("benchmark", BenchmarkOptions, epilog=listing, formatter_class=formatter)
    parser.add_argument("study", choices=STUDIES, metavar="STUDY", help="one of those below")
    given = parser.given(arguments)
    study, options = given.pop("study"), BenchmarkOptions(**given)
    if find_spec("matplotlib") is None:
        raise InvRatError("The plots need matplotlib. Run: pip install matplotlib")

    bench = Bench(
        _train,
        Path(options.data_dir).resolve(),
        Path(options.work_dir).resolve(),
        options.embeddings,
        options.only or ["*"],
        options.jobs or min(os.cpu_count() or 1, 4),
    )
    folder = bench.work_dir / study
    with replacing(folder / "report.md", make_parents=True) as report:
        exhibits = STUDIES[study](bench)
        if not bench.wanted:
            patterns = " ".join(bench.only)
            raise InvRatError(f"No run of {study} matches --only {patterns}. End a part of a name with *.")
        text = "\n".join(exhibit.write(report.parent) for exhibit in exhibits)
        report.write_text(text, encoding="utf-8")
        with report.with_name("results.jsonl").open("w") as file:
            runs = (
                {"run": result.run.name, "seed": result.run.seed, "flags": result.run.flags} for result in bench.results
            )
            write_json_lines((run | result.scores for run, result in zip(runs, bench.results, strict=True)), file)
    print(text)
    logger.info(f"The tables, the plots and each seed's results are in {folder}.")


def _train(flags: list[str]) -> int:
    return run_command(partial(train.main, flags))
