"""Explain Parquet files on a Ray cluster: python score_on_ray.py MODEL INPUT OUTPUT_FOLDER --workers 2

It needs `pip install "ray[data]"`. Every node must be able to load the model, and to reach both paths.
"""

import argparse
import json

import pandas
import ray

import invrat_hf

ROWS_PER_CALL = 1024


class Explainer:
    """Loads the model once for each worker."""

    def __init__(self, model: str) -> None:
        self.model = invrat_hf.InvRatModel.from_pretrained(model)

    def __call__(self, rows: pandas.DataFrame) -> pandas.DataFrame:
        results = pandas.DataFrame(invrat_hf.explain(self.model, rows))
        for name in {"rationale", "by_label"} & set(results):  # as JSON, so that all files have one schema
            results[name] = results[name].map(json.dumps)
        return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder or a Hub id")
    parser.add_argument("input", help="a Parquet file, or a folder of them")
    parser.add_argument("output", help="a new folder. The rows come in any order, each with its own columns")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    rows = ray.data.read_parquet(options.input).repartition(target_num_rows_per_block=ROWS_PER_CALL)
    explained = rows.map_batches(
        Explainer,
        fn_constructor_args=[options.model],
        batch_format="pandas",
        batch_size=ROWS_PER_CALL,
        compute=ray.data.ActorPoolStrategy(size=options.workers),
        num_cpus=0.5,  # with a worker on every core, reading and writing could otherwise never start
    )
    explained.write_parquet(options.output)
