"""The GRU on shortcuts that nobody planted."""

from invrat_hf.benchmarking.bench import Bench, Data, Run
from invrat_hf.benchmarking.exhibits import ACCURACY, VALIDATION, Exhibit, Metric, Table
from invrat_hf.benchmarking.linear import tfidf
from invrat_hf.data.corpora import Cebab, MultiDomain

DOMAINS = Data(MultiDomain, {"source": "multidomain_sentiment.parquet"}, train_rows=10_000)
RESTAURANTS = Data(Cebab, {"source": "cebab.parquet"})
CHANGED = Metric("Verdict changes", "test_flip_rate", higher_is_better=False)
METHODS = {"InvRat": "", "ERM": "--objective erm"}


def natural(bench: Bench) -> list[Exhibit]:
    """The GRU on held-out domains, and on reviews in which only the service is rewritten."""

    def runs(title: str, data: Data, seeds: int) -> list[Run]:
        trained = [Run(f"{title}: {name}", data, METHODS[name], seed) for name in METHODS for seed in range(seeds)]
        return trained + [Run(f"{title}: TF-IDF", data, seed=seed, learner=tfidf) for seed in range(seeds)]

    worst = Metric("Worst environment", "test_worst_env_accuracy")
    return [
        Table("Held-out domains", bench.measure(runs("Domains", DOMAINS, 1)), (VALIDATION, ACCURACY, worst)),
        Table("Rewritten service", bench.measure(runs("CEBaB", RESTAURANTS, 2)), (ACCURACY, worst, CHANGED)),
    ]
