"""Real shortcuts, repaired with the default encoder, beside what a user could do by hand."""

from collections.abc import Iterator, Sequence

from invrat_hf.benchmarking.bench import Bench, Data, Run
from invrat_hf.benchmarking.exhibits import ACCURACY, Exhibit, Metric, Spread, Table
from invrat_hf.benchmarking.planted import RNP

from . import real_rows
from .baselines import Baseline, tfidf_answers, whole_text_answers
from .natural import CHANGED, RESTAURANTS

SEEDS = range(3)
LEARNERS = {"TF-IDF": tfidf_answers, "whole text": whole_text_answers}
WORST_GROUP = Metric("Worst group", "test_worst_group_accuracy")
PRONOUNS = ["he", "she", "his", "her", "him", "hers", "mr", "mrs", "ms"]
# Those among the words of `invrat audit --top 60`, on the training posts, that name a group and are no slur.
IDENTITIES = [
    "queer",
    "refugee",
    "refugees",
    "jew",
    "jews",
    "white",
    "whites",
    "immigrants",
    "pakistan",
    "african",
    "blacks",
    "islam",
    "muslim",
    "india",
    "hindu",
    "hindus",
    "lesbian",
    "lesbians",
    "gay",
    "trans",
]
FALSE_ALARMS = [
    Metric("Posts", "test_env_posts_accuracy"),
    *(Spread(f"Spread, {name}", f"test_env_{name}: *_accuracy", False) for name in ("madlibs", "hatecheck")),
]


def unplanted(bench: Bench) -> list[Exhibit]:
    """Topic, gender, datelines, identity terms and the service: each left in, repaired, and beside baselines."""
    named, unnamed, people = real_rows.TOPIC, real_rows.UNNAMED_TOPIC, real_rows.BIOGRAPHIES
    groups = [
        *_ours("Environments", unnamed, {"default": "", "no invariance": RNP}),
        *_baselines("Environments", unnamed, "topic"),
        *_ours("Topic", named, {"suspect": "--suspect_column topic", "no repair": ""}),
        *_baselines("Topic", named, "topic"),
        *_ours("Biographies", people, {"suspect": "--suspect_column gender", "no repair": ""}),
        *_ours("Biographies", people, {"suspect and ban": f"--suspect_column gender {_bans(PRONOUNS)}"}),
        *_baselines("Biographies", people, "gender", PRONOUNS),
    ]
    news = [
        *(Run("News: as the audit advises", real_rows.NEWS, "", seed, with_gru=False, advised=True) for seed in SEEDS),
        *_ours("News", real_rows.NEWS, {"no repair": ""}),
        Run("News: TF-IDF", real_rows.NEWS, learner=Baseline(tfidf_answers)),
        Run("News: TF-IDF, deleted", real_rows.NEWS, learner=Baseline(tfidf_answers, deleted=("reuters",))),
    ]
    posts = [
        *_ours("Posts", real_rows.TOXIC_POSTS, {"ban": _bans(IDENTITIES), "no repair": ""}),
        *_baselines("Posts", real_rows.TOXIC_POSTS, deleted=IDENTITIES),
    ]
    service = [
        *_ours("CEBaB", RESTAURANTS, {"default": "", "no invariance": RNP}),
        *_baselines("CEBaB", RESTAURANTS, "env"),
    ]
    return [
        Table("Confounds", bench.measure(groups), (ACCURACY, WORST_GROUP)),
        Table("Rewritten service", bench.measure(service), (ACCURACY, CHANGED)),
        Table("Identity terms", bench.measure(posts), FALSE_ALARMS),
        Table("Datelines moved to the other class", bench.measure(news), [ACCURACY]),
    ]


def _bans(terms: Sequence[str]) -> str:
    return " ".join(f"--ban {term}" for term in terms)


def _ours(title: str, data: Data, ways: dict[str, str]) -> Iterator[Run]:
    return (Run(f"{title}: {way}", data, ways[way], seed, with_gru=False) for way in ways for seed in SEEDS)


def _baselines(title: str, data: Data, group: str | None = None, deleted: Sequence[str] = ()) -> Iterator[Run]:
    """They have no seed."""
    for name, answers in LEARNERS.items():
        yield Run(f"{title}: {name}", data, learner=Baseline(answers))
        if group:
            yield Run(f"{title}: {name}, weighted", data, learner=Baseline(answers, group))
        if deleted:
            way = "weighted and deleted" if group else "deleted"
            yield Run(f"{title}: {name}, {way}", data, learner=Baseline(answers, group, tuple(deleted)))
