"""Does `invrat audit` find a planted shortcut in IMDB, and stay silent where the environments are random?"""

import argparse
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from common import ONE_THREAD, polluted_imdb, processor, saved

from invrat_hf.data import read_rows
from invrat_hf.data.cells import with_column
from invrat_hf.data.columns import Columns
from invrat_hf.data.standard import standardise
from invrat_hf.evaluation.audit import audit
from invrat_hf.reporting.markdown import markdown

PLANTED = {
    "first token": {},
    "word": {"markers": ("monday", "purple"), "position": "anywhere"},
    "phrase": {"markers": ("seen on a rented disc", "sent from my phone"), "position": "anywhere"},
}
ASSIGNMENTS = 20
ENVIRONMENT_SHARES = [(0.5, 0.5), (0.9, 0.1), (0.2,) * 5, (1 / 16,) * 16]  # taken in turn


def command(*arguments: str) -> dict[str, Any]:
    start = perf_counter()
    words = [sys.executable, "-m", "invrat_hf", "audit", *arguments, "--json"]
    run = subprocess.run(words, stdout=subprocess.PIPE, env=os.environ | ONE_THREAD, check=True)
    return json.loads(run.stdout) | {"seconds": perf_counter() - start}


def planted(source: str, folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    polluted_imdb(source, folder, **settings)
    return command(str(folder / "train.parquet"))


def suspects_by_chance(path: Path, seed: int) -> int:
    rows, shares = read_rows(path), ENVIRONMENT_SHARES[seed % len(ENVIRONMENT_SHARES)]
    rows = with_column(rows, "env", np.random.default_rng(seed).choice(len(shares), len(rows), p=shares).tolist())
    return len(audit(standardise(rows, Columns(), "IMDB"), top=10, false_discovery_rate=0.05)["suspects"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--imdb", default="stanfordnlp/imdb", help="a Hub id, or a file of text, label and split")
    parser.add_argument("--multi_domain", help="a file of text, label and domain")
    parser.add_argument("--work_dir", type=Path, default=Path("runs"), help="delete it to measure afresh")
    options = parser.parse_args()
    work, table = options.work_dir / "audit", []
    for name, settings in PLANTED.items():
        report = saved(work / f"{name}.json", partial(planted, options.imdb, work / name, settings))
        found = ", ".join(f"{cue['kind']} `{cue['text']}`" for cue in report["suspects"])
        table.append([name, found, f"{report['cues_tested']:,}", f"{report['seconds']:.0f}"])
    print(
        f"{processor()}, one thread\n\n" + markdown(["planted", "listed, in order", "cues", "seconds"], table),
        flush=True,
    )

    if options.multi_domain:
        report = saved(work / "domains.json", partial(command, options.multi_domain, "--env_column=domain"))
        rows = [[cue["text"], cue["kind"], cue["rows"], f"{cue['q_value']:.0e}"] for cue in report["suspects"]]
        print(markdown(["multi-domain", "kind", "texts", "q"], rows), flush=True)

    marked = work / "first token" / "train.parquet"
    counts = [
        saved(work / f"random-{seed}.json", partial(suspects_by_chance, marked, seed)) for seed in range(ASSIGNMENTS)
    ]
    print(f"No suspect in {counts.count(0)} of {ASSIGNMENTS} random assignments: {counts}")


if __name__ == "__main__":
    main()
