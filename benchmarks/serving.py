"""The speed of answering: one short text, the server on loopback, whole files, the export, and a Ray cluster.

The two sides of each comparison take turns, so that a change in the machine's pace touches both alike.
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from typing import Any

import pandas
import torch
from common import data_parser, processor, saved
from transformers import AutoModel, AutoTokenizer, pipeline

import invrat_hf
from invrat_hf.reporting.card import markdown

ENCODER = "intfloat/e5-small-v2"
PROMPT = "query: "
CLIENTS = 16
ROUNDS = 5
COMMAND = [sys.executable, "-P", "-c", "import sys; from invrat_command import main; sys.exit(main())"]
RAY_EXAMPLE = Path(__file__).parents[1] / "examples" / "score_on_ray.py"


@dataclass
class Bench:
    data: Path
    work: Path
    release: Path | None

    def rows(self, corpus: str, count: int) -> pandas.DataFrame:
        return pandas.read_parquet(self.data / f"{corpus}.parquet").sample(frac=1, random_state=0)[:count]

    def texts(self, corpus: str, count: int) -> list[str]:
        return list(self.rows(corpus, count).text)

    def trained(self, name: str, rows: pandas.DataFrame, **keywords: Any) -> str:
        if not (self.work / name / "config.json").exists():
            invrat_hf.train(rows, self.work / name, **keywords)
        return str(self.work / name)

    @cached_property
    def model(self) -> str:
        """The default model, with all the layers that its rivals run."""
        return self.trained("reviews", self.rows("multidomain_sentiment", 1000)[["text", "label"]], encoder_layers=12)


def seconds(work: Callable[[], Any], clock: Callable[[], float] = perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def seconds_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def median_ms(askers: Sequence[Callable[[str], Any]], texts: list[str]) -> list[float]:
    """Return each asker's median time for one text. A turn is several texts, so that its weights stay in the cache."""
    times: list[list[float]] = [[] for _ in askers]
    for turn in range(2 * ROUNDS):
        for ask, own in zip(askers, times, strict=True):
            own += [seconds(partial(ask, text)) for text in texts[turn :: 2 * ROUNDS]]
    return [median(own) * 1000 for own in times]


def one_text(bench: Bench) -> str:
    extract = pipeline("rationale-extraction", model=bench.model, device="cpu")
    encoder, tokenizer = AutoModel.from_pretrained(ENCODER).eval(), AutoTokenizer.from_pretrained(ENCODER)

    @torch.inference_mode()
    def plain(text: str) -> Any:
        return encoder(**tokenizer(PROMPT + text, return_tensors="pt")).last_hidden_state.mean(1)

    table = []
    for corpus in ("banking77", "hatexplain", "cebab"):
        ours, theirs = median_ms([extract, plain], bench.texts(corpus, 300))
        table.append([corpus, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x"])
    return markdown(["one text of", "pipeline, ms", "plain PyTorch, ms", "speed"], table)


@contextmanager
def server(model: str) -> Iterator[int]:
    with subprocess.Popen([*COMMAND, "serve", model, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(int(found[1]) for line in process.stderr or () if (found := re.search(r":(\d+)/", line)))
        finally:
            process.terminate()


def post(connection: HTTPConnection, text: str) -> dict[str, Any]:
    connection.request("POST", "/", json.dumps({"inputs": [text]}).encode(), {"Content-Type": "application/json"})
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(f"A request failed with {response.status}: {response.read()!r}")
    return json.loads(response.read())[0]


def from_many_clients(port: int, texts: list[str]) -> list[dict[str, Any]]:
    """Send each text as a request of its own. A client sends its next once it has an answer."""
    waiting, results = iter(enumerate(texts)), {}

    def client() -> None:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for place, text in waiting:
                results[place] = post(connection, text)

    with ThreadPoolExecutor(CLIENTS) as pool:
        for done in [pool.submit(client) for _ in range(CLIENTS)]:
            done.result()
    return [results[place] for place in range(len(texts))]


def check_same(found: Sequence[dict[str, Any]], expected: Sequence[dict[str, Any]]) -> None:
    for one, other in zip(found, expected, strict=True):
        spans = [[span["text"] for span in result["rationale"]] for result in (one, other)]
        if one["label"] != other["label"] or abs(one["score"] - other["score"]) > 1e-5 or spans[0] != spans[1]:
            raise RuntimeError(f"The answers differ: {one} and {other}")


def serving(bench: Bench) -> str:
    extract, table = pipeline("rationale-extraction", model=bench.model, device="cpu"), []
    with server(bench.model) as port:
        for corpus in ("banking77", "cebab"):
            texts = bench.texts(corpus, 800)
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                direct, served = median_ms([extract, partial(post, connection)], texts[:200])
            works: list[Any] = [
                partial(invrat_hf.explain, extract.model, texts),
                partial(from_many_clients, port, texts),
            ]
            check_same(works[0](), works[1]())
            rounds = [[len(texts) / seconds(work) for work in works] for _ in range(ROUNDS)]
            rates = [f"{median(own):.0f}" for own in zip(*rounds, strict=True)]
            share = median(clients / alone for alone, clients in rounds)
            table.append([corpus, f"{direct:.1f}", f"{served:.1f}", *rates, f"{share:.0%}"])
    titles = ["texts of", "pipeline, ms", "server, ms", "explain, texts/s", f"{CLIENTS} clients, texts/s", "share"]
    return markdown(titles, table)


def files(bench: Bench) -> str:
    """Time `explain` in CPU seconds: from Python with the model loaded, and as a command from start to end."""
    from sentence_transformers import SentenceTransformer

    plain = SentenceTransformer(ENCODER, device="cpu")
    patients = bench.rows("diabetes_readmission", 20_000).drop(columns="split")
    of_patients = bench.trained("patients", patients[:5000])
    cases = [(of_patients, "diabetes_readmission", patients[-count:]) for count in (1500, 15_000)]
    for corpus, count in (("hatexplain", 300), ("tripadvisor", 60)):
        cases += [(bench.model, corpus, bench.rows(corpus, count * times)[["text"]]) for times in (1, 10)]
    table = []
    for folder, corpus, rows in cases:
        rows.to_csv(file := bench.work / "rows.csv", index=False)
        command = [*COMMAND, "explain", folder, file, "--output", bench.work / "explained.csv"]
        whole = seconds(partial(subprocess.run, command, check=True, capture_output=True), seconds_of_children)
        model = invrat_hf.InvRatModel.from_pretrained(folder)
        invrat_hf.explain(model, rows[:1])
        ours, beside = seconds(partial(invrat_hf.explain, model, rows), process_time), ""
        if "text" in rows:
            theirs = seconds(partial(plain.encode, list(rows.text), prompt=PROMPT), process_time)
            beside = f"{theirs:.1f} ({theirs / ours:.1f}x)"
        table.append([corpus, f"{len(rows):,}", f"{whole:.1f}", f"{ours:.2f}", beside])
    return markdown(["corpus", "rows", "command", "Python", "Sentence Transformers' encoding"], table)


def export(bench: Bench) -> str:
    """Time `export` in CPU seconds, without the package's import, on a model that the release has trained."""
    if bench.release is None:
        return "The export is compared only with a `--release`."
    folder, rows = str(bench.work / "release"), str(bench.work / "reviews.parquet")
    bench.rows("multidomain_sentiment", 300)[["text", "label"]].to_parquet(rows)

    def timed(checkout: Path, call: str) -> float:
        code = f"import invrat_hf, time; at = time.process_time(); invrat_hf.{call}; print(time.process_time() - at)"
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        return float(subprocess.check_output([sys.executable, "-P", "-c", code], env=environment).split()[-1])

    if not Path(folder, "config.json").exists():
        timed(bench.release, f"train({rows!r}, {folder!r})")
    checkouts = (Path(invrat_hf.__file__).parents[1], bench.release)
    rounds = [[timed(checkout, f"export({folder!r})") for checkout in checkouts] for _ in range(ROUNDS)]
    table = [[f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"] for ours, theirs in rounds]
    return markdown(["export", "the release's", "ratio"], table)


def on_ray(bench: Bench) -> str:
    """Run the example on a new cluster that stays on loopback, and compare its answers with `explain`'s."""
    rows = bench.rows("cebab", 4096)[["text"]].assign(id=range(4096))
    with tempfile.TemporaryDirectory() as home:
        rows.to_parquet(file := Path(home, "rows.parquet"))
        # Without this file Ray asks the clouds' metadata services where it runs, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        settings = {"HOME": home, "RAY_ADDRESS": "local", "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"}
        settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this keeps it to loopback
        command = [sys.executable, RAY_EXAMPLE, bench.model, file, Path(home, "explained"), "--workers", "2"]
        spent = seconds(partial(subprocess.run, command, check=True, env=os.environ | settings))
        found = pandas.read_parquet(Path(home, "explained")).sort_values("id")
    start = perf_counter()
    expected = invrat_hf.explain(bench.model, rows)
    alone = perf_counter() - start
    check_same(found.assign(rationale=found.rationale.map(json.loads)).to_dict("records"), expected)
    titles = ["texts, all with the same answer", "two Ray workers with their start, s", "explain, s"]
    return markdown(titles, [[f"{len(rows):,}", f"{spent:.0f}", f"{alone:.0f}"]])


PARTS = {part.__name__: part for part in (one_text, serving, files, export, on_ray)}


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--release", type=Path, help="a checkout of the release")
    options = parser.parse_args()
    work = options.work_dir.resolve() / "serving"
    work.mkdir(parents=True, exist_ok=True)
    bench, threads = Bench(options.data_dir, work, options.release), torch.get_num_threads()
    print(f"{processor()}, threads: {threads}\n")
    for name in options.only:
        print(saved(work / f"{name}-{threads}.json", partial(PARTS[name], bench)), flush=True)


if __name__ == "__main__":
    main()
