import logging
import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..api import registration  # noqa: F401  # for the processes of the runs, which start from this module
from ..api.writing import replacing, write_json_lines
from ..benchmarking import STUDIES, Study
from ..benchmarking.bench import Bench
from ..errors import InvRatError
from ..options import BenchmarkOptions
from . import main

__all__ = ["STUDIES", "run_study"]

logger = logging.getLogger(__name__)


def run_study(studies: Mapping[str, Study], study: str, keywords: dict[str, Any]) -> None:
    """Run a study or go on with it, and write its tables, its plots and each seed's results."""
    options = BenchmarkOptions(**keywords)
    if study not in studies:
        listing = "".join(f"\n  {name:14}{(run.__doc__ or '').splitlines()[0]}" for name, run in studies.items())
        raise InvRatError(f"There is no study {study!r}. Name one of these:{listing}")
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
        exhibits = studies[study](bench)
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
    return main(["train", *flags])
