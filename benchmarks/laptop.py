"""What a laptop's user feels: start-up, steps beside a busy core, and steps beside another release's.

Run it on an otherwise idle machine.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

from common import ONE_THREAD, options_parser, polluted_imdb, processor, saved

from invrat_hf.model.encoders.gru import usable_kernels
from invrat_hf.reporting.card import markdown

ROWS, ROUNDS = 2048, 7
Times = dict[str, float]
Train = Callable[..., Times]


def in_turns(cases: Mapping[str, Callable[[], Times]]) -> dict[str, Times]:
    """Medians. The cases take turns, so that a change in the machine's pace touches all alike."""
    rounds = [{name: measure() for name, measure in cases.items()} for _ in range(ROUNDS)]
    return {name: {key: median(each[name][key] for each in rounds) for key in rounds[0][name]} for name in cases}


def start_up(file: Path) -> str:
    def timed(*command: str | Path) -> Times:
        start = perf_counter()
        subprocess.run(command, capture_output=True)
        return {"whole": perf_counter() - start}

    lines = ["--help", "--version", "train --help", "train --tran_file x", "inspect FILE"]
    invrat = Path(sys.executable).with_name("invrat")
    cases = {"import torch": partial(timed, sys.executable, "-c", "import torch")}
    for line in lines:
        cases[f"invrat {line}"] = partial(timed, invrat, *(file if word == "FILE" else word for word in line.split()))
    seconds = {name: times["whole"] for name, times in in_turns(cases).items()}
    rows = [[f"`{name}`", f"{each:.2f}", f"{each / seconds['import torch']:.2f}"] for name, each in seconds.items()]
    return markdown(["Command", "Seconds", "Ratio"], rows)


def one_run(file: Path, glove: str, is_shared: bool = False, **variables: str) -> Times:
    command = [sys.executable, str(Path(__file__).with_name("one_run.py")), str(file), glove]
    free = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    with _busy_core() if is_shared else nullcontext():
        times: Times = json.loads(subprocess.check_output(command, env=free | variables))
    return times


@contextmanager
def _busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


def sharing(train: Train) -> str:
    pinned = {"OMP_NUM_THREADS": str(os.cpu_count())}
    threads = {"one": ONE_THREAD, "left to us": {}, "all, by `OMP_NUM_THREADS`": pinned}
    cases = {f"idle|{name}": partial(train, **variables) for name, variables in threads.items()}
    cases |= {f"one core busy|{name}": partial(train, True, **threads[name]) for name in list(threads)[1:]}
    rows = [[*name.split("|"), f"{1 / times['step']:.1f}"] for name, times in in_turns(cases).items()]
    return markdown(["Machine", "Threads", "Steps a second"], rows)


def beside_release(train: Train, release: Path) -> str:
    rows = []
    for build in (name for name in usable_kernels() if name.startswith("avx")):
        on_build = partial(train, INVRAT_KERNEL=build, **ONE_THREAD)
        found = in_turns({"release": partial(on_build, PYTHONPATH=str(release.resolve())), "this": on_build})
        rows += [
            [build, name, f"{times['step'] * 1e3:.0f}", f"{times['setting_up']:.1f}", f"{times['whole']:.1f}"]
            for name, times in found.items()
        ]
    return markdown(["Build", "Code", "A step, ms", "Setting up and screening, s", "The run, s"], rows)


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--release", type=Path, help="a checkout to compare with, its kernel built in place")
    options = parser.parse_args()
    work = options.work_dir / "laptop"
    file = work / "rows.parquet"
    polluted_imdb(options.imdb, work / "data")["train"].select(range(ROWS)).to_parquet(file)
    train = partial(one_run, file, options.glove)
    studies = {"start_up": partial(start_up, file), "sharing": partial(sharing, train)}
    if options.release:
        studies["beside_release"] = partial(beside_release, train, options.release)
    print(f"{processor()}\n")
    for name, study in studies.items():
        print(saved(work / f"{name}.json", study), flush=True)


if __name__ == "__main__":
    main()
