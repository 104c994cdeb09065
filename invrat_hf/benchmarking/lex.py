"""LEX's experiments on tables and images, invariance for both, and explaining a model that exists."""

from dataclasses import replace

from ..data.corpora import Cebab, PlantedDigits, PlantedTable, SwitchingPanels, Synthetic
from ..data.corpora.planted import SETS
from .bench import Bench, Data, Run
from .exhibits import ACCURACY, MINUTES, Card, Exhibit, MaskSheet, Metric, Plot, Table
from .planted import BIAS, UNCHECKED, without_shortcut

TPR = Metric("TPR", "test_tpr")
FDR = Metric("FDR", "test_fdr", higher_is_better=False)
TABLE = f"--encoder mlp {UNCHECKED}"
PICTURES = f"--encoder cnn {UNCHECKED}"
TABLE_METHODS = {
    "LEX": "--objective lex --keep 5",
    "L2X": "--objective l2x --keep 5",
    "INVASE": "--objective invase",
    "REAL-X": "--objective realx",
}
PANELS = Data(SwitchingPanels, {"source": "mnist.parquet", "fashion_source": "fashion_mnist.parquet"})
PANELS = replace(PANELS, train_rows=10_000, held_out_rows=(500, 2000))
FILLS = {"Multiple imputation": ""} | {
    f"Constant {fill}": f"--imputer constant --fill_value {fill}" for fill in (-1, 0, 1)
}
RATES = (0.05, 0.1, 0.2)
SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def synthetic(bench: Bench) -> list[Exhibit]:
    """L2X, INVASE, REAL-X and LEX on the tables S1, S2 and S3."""
    results = bench.measure(
        Run(f"{name}: {method}", Data(Synthetic, {}, {"formulas": name}), f"{TABLE} {flags}", seed)
        for name in SETS
        for method, flags in TABLE_METHODS.items()
        for seed in range(3)
    )
    return [
        Table("S1, S2 and S3", results, (TPR, FDR, Metric("Control", "test_control_highlighted"), ACCURACY)),
        Card("lex-s3", "synthetic", results, "S3: LEX"),
    ]


def panels(bench: Bench) -> list[Exhibit]:
    """Switching Panels in both directions; and multiple imputation against constants at three rates."""

    def run(target: str, fill: str, rate: float) -> Run:
        flags = f"{PICTURES} --objective lex --unit pixel --sparsity {rate} {FILLS[fill]}"
        return Run(f"{target.title()}, {rate:.0%}: {fill.lower()}", PANELS.but(target=target), flags)

    multiple = next(iter(FILLS))
    series = {fill: {100 * rate: bench.measure([run("garment", fill, rate)]) for rate in RATES} for fill in FILLS}
    digits = bench.measure([run("digit", multiple, 0.1)])
    garments = [result for by_rate in series.values() for found in by_rate.values() for result in found]
    return [
        Table("Switching Panels", digits + garments, (TPR, FDR, ACCURACY, MINUTES)),
        Plot("Panels by rate", "Pixels kept, %", series, (FDR, ACCURACY)),
        MaskSheet("Panel masks", digits + [result for by_rate in series.values() for result in by_rate[10]]),
        Card("lex-panels", "panels", digits, run("digit", multiple, 0.1).name),
    ]


def plants(bench: Bench) -> list[Exhibit]:
    """A planted column in a table and a planted patch in digits, with and without invariance."""
    digits = Data(PlantedDigits, {"source": "mnist.parquet"}, train_rows=20_000, held_out_rows=(500, 4000))
    cases = {"Table": (Data(PlantedTable, {}), f"{TABLE} --keep 4", 2), "Digits": (digits, PICTURES, 2)}
    results = bench.measure(
        run
        for name, (data, flags, seeds) in cases.items()
        for seed in range(seeds)
        for run in (
            Run(f"{name}: LEX with invariance", data, f"{flags} --objective lex --invariance", seed),
            Run(f"{name}: LEX", data, f"{flags} --objective lex", seed),
            Run(f"{name}: LEX without the plant", without_shortcut(data), f"{flags} --objective lex", seed),
        )
    )
    return [Table("Plants", results, (ACCURACY, replace(BIAS, title="Plant selected")))]


def post_hoc(bench: Bench) -> list[Exhibit]:
    """Explainers of a DistilBERT sentiment classifier, on short restaurant reviews."""
    reviews = Data(Cebab, {"source": "cebab.parquet"}, held_out_rows=(100, 500))
    common = f"--classifier {SENTIMENT_MODEL} --unit word {UNCHECKED}"
    methods = {
        "Self post-hoc": "--objective lex --max_steps 150 --per_device_train_batch_size 32",
        "Surrogate post-hoc": "--objective l2x",
    }
    results = bench.measure(Run(name, reviews, f"{common} {flags}") for name, flags in methods.items())
    agreements = (Metric("Agreement", "test_agreement"), Metric("Of a random selection", "test_random_agreement"))
    return [
        Table("Post-hoc", results, (Metric("Share kept", "test_share_highlighted"), *agreements, MINUTES)),
        Card("lex-sst2-explainer", "post_hoc", results, "Self post-hoc"),
    ]
