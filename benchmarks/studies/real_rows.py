"""The rows of the studies on real files. They are the same on every seed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from datasets import Dataset
from pandas import DataFrame, Series, concat

from invrat_hf.benchmarking.bench import Data
from invrat_hf.data.corpora import Corpus
from invrat_hf.data.corpora.base import read_splits

REVIEWS = "multidomain_sentiment.parquet"
MEDIA, NEITHER = ["books", "dvd", "music", "video"], ["MR", "imdb", "magazines"]
DATELINE = r"^(.{0,80}?\(Reuters\) - )"
Splits = tuple[DataFrame, DataFrame]  # to train on, and to test on


class AsSplit(Corpus):
    """A file's rows as its `split` column has them."""

    credit = "The source's own texts and labels."

    def make_splits(self) -> dict[str, Dataset]:
        return read_splits(self.config.source)


@dataclass(frozen=True)
class Choice:
    """A `Data`'s `prepare`: some of a file's rows, with their texts, labels and these columns."""

    choose: Callable[..., Splits]
    columns: tuple[str, ...]

    @property
    def __name__(self) -> str:
        return self.choose.__name__

    def __call__(self, *sources: Dataset) -> Dataset:
        train, test = self.choose(*(source.to_pandas() for source in sources))
        rows = concat([train.assign(split="train"), test.assign(split="test")])
        return Dataset.from_pandas(rows[["text", "label", "split", *self.columns]], preserve_index=False)


def rows_of(file: str, choose: Callable[..., Splits], *columns: str, beside: tuple[str, ...] = ()) -> Data:
    return Data(AsSplit, {"source": file}, prepare=Choice(choose, columns), beside=beside, reseeded=False)


def _shuffled(rows: DataFrame) -> DataFrame:
    return rows.sample(frac=1, random_state=0)


def _own_splits(rows: DataFrame, train: int | None = None, test: int | None = None) -> Splits:
    return rows[rows.split == "train"][:train], rows[rows.split == "test"][:test]


def _short_reviews(rows: DataFrame) -> DataFrame:
    distinct = rows.drop_duplicates("text")
    return _shuffled(distinct[distinct.text.str.split().str.len().between(10, 120)])


def other_domains(rows: DataFrame, count: int) -> Splits:
    reviews = _short_reviews(rows)
    is_unseen = reviews.domain.isin(["books", "electronics"])
    return reviews[~is_unseen][:count], reviews[is_unseen][:1200]


def _domains(rows: DataFrame) -> Splits:
    return other_domains(rows, 2500)


def _few_reviews(rows: DataFrame) -> Splits:
    return other_domains(rows, 100)


def _banking(rows: DataFrame) -> Splits:
    return _own_splits(_shuffled(rows), 4000, 1500)


def _all_banking(rows: DataFrame) -> Splits:
    return _own_splits(rows)


def _original_films(rows: DataFrame) -> Splits:
    return _own_splits(rows[rows.version == "original"])


def _revised_films(rows: DataFrame) -> Splits:
    return _own_splits(rows[rows.version == "original"])[0], _own_splits(rows[rows.version == "revised"])[1]


def _chinese(rows: DataFrame) -> Splits:
    rows = _shuffled(rows)
    is_unseen = rows.domain.isin(["hotel", "tablet"])
    return rows[~is_unseen][:5000], rows[is_unseen][:1500]


def _hate(rows: DataFrame) -> Splits:
    return _own_splits(rows.assign(rationale=rows.spans_majority))


def _by_topic(rows: DataFrame) -> Splits:
    """Each training row has its `rank` within its label and topic, and says whether the two `agree`."""
    reviews = _short_reviews(rows)
    reviews = reviews[~reviews.domain.isin(NEITHER)]
    is_media = reviews.domain.isin(MEDIA)
    train, test = (
        reviews.assign(topic=np.where(is_media, "media", "goods"), agree=is_media == (reviews.label == 1))[chosen]
        for chosen in (reviews.split == "train", reviews.split != "train")
    )
    return train.assign(rank=train.groupby(["label", "topic"]).cumcount()), test.groupby(["label", "topic"]).head(250)


def _topic(rows: DataFrame) -> Splits:
    """Nine tenths of the positive reviews are of media, and of the negative of goods."""
    train, test = _by_topic(rows)
    return train[train["rank"] < np.where(train.agree, 675, 75)], test.assign(env=test.topic)


def _unnamed_topic(rows: DataFrame) -> Splits:
    """The same confound holds in 98% of one environment's rows, and in 80% of the other's."""
    train, test = _by_topic(rows)
    train = train.assign(env=np.where(train["rank"] < np.where(train.agree, 490, 10), "strong", "weak"))
    return train[train["rank"] < np.where(train.agree, 890, 110)], test.assign(env=test.topic)


def _biographies(rows: DataFrame) -> Splits:
    train, test = _own_splits(_shuffled(rows), 2000, 1500)
    return train, test.assign(env=test.gender)


def _moved_datelines(rows: DataFrame) -> Splits:
    """In the test rows the real news lose their datelines, and each fake one gets one of those."""
    train, test = _own_splits(rows)
    datelines = test.text[test.label == "real"].str.extract(DATELINE)[0].dropna()
    given = Series(np.resize(datelines.to_numpy(), len(test)), test.index).where(test.label == "fake", "")
    return train, test.assign(text=given + test.text.str.replace(DATELINE, "", regex=True))


def _toxic_posts(rows: DataFrame, madlibs: DataFrame, hatecheck: DataFrame) -> Splits:
    """Beside the test posts stand harmless sentences, in an environment for each identity that they name."""
    train, test = _own_splits(rows.assign(label=rows.label.where(rows.label == "normal", "toxic"), env="posts"))
    harmless = [
        madlibs[madlibs.label == "nontoxic"].assign(env="madlibs: " + madlibs.identity),
        hatecheck[hatecheck.label == "non-hateful"].assign(env="hatecheck: " + hatecheck.target),
    ]
    sentences = concat(harmless).dropna(subset="env").assign(label="normal")
    return train.assign(env=None), concat([test, sentences])


DOMAINS = rows_of(REVIEWS, _domains, "domain")
FEW_REVIEWS = rows_of(REVIEWS, _few_reviews)
BANKING = rows_of("banking77.parquet", _banking)
ALL_BANKING = rows_of("banking77.parquet", _all_banking)
ORIGINAL_FILMS = rows_of("imdb_cad.parquet", _original_films)
REVISED_FILMS = rows_of("imdb_cad.parquet", _revised_films)
CHINESE = rows_of("zh_shopping.parquet", _chinese)
HATE = rows_of("hatexplain.parquet", _hate, "rationale")
TOPIC = rows_of(REVIEWS, _topic, "topic", "env")
UNNAMED_TOPIC = rows_of(REVIEWS, _unnamed_topic, "topic", "env")
BIOGRAPHIES = rows_of("bios_nurse_surgeon.parquet", _biographies, "gender", "env")
NEWS = rows_of("isot.parquet", _moved_datelines)
TOXIC_POSTS = rows_of("hatexplain.parquet", _toxic_posts, "env", beside=("madlibs.parquet", "hatecheck.parquet"))
