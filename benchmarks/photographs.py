"""The frozen vision transformer on real photographs: where it looks, in other places, and against a planted mark."""

import io
import resource
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from common import data_parser, processor, saved
from pandas import DataFrame, concat, read_parquet
from PIL import Image, ImageDraw

import invrat_hf
from invrat_hf.model.inputs.image import covered

COLOURS, RATES, WRONG_LABELS = ((220, 40, 40), (40, 90, 220)), (0.98, 0.78), 0.35
WAYS: dict[str, dict[str, Any]] = {"rnp": {"gap_weight": 0}, "invrat": {}, "no-counting": {"drop_cues": False}}
SHUFFLED = {"frac": 1, "random_state": 0}


def opened(image: bytes) -> Image.Image:
    return Image.open(io.BytesIO(image))


def scores(train: DataFrame, test: DataFrame, **keywords: Any) -> dict[str, float]:
    results = invrat_hf.explain(invrat_hf.train(train[["image", "label"]], **keywords), list(test.image))
    kept = [covered(result["rationale"], opened(image).size) for result, image in zip(results, test.image, strict=True)]
    found = {"accuracy": (test.label == [result["label"] for result in results]).mean()}
    found["shown"] = np.mean([own.mean() for own in kept])
    if "mask" in test:
        animals = [np.array(opened(mask)) > 0 for mask in test["mask"]]
        found["on the animal"] = np.mean([animal[own].mean() for animal, own in zip(animals, kept, strict=True)])
        found["by chance"] = np.mean([animal.mean() for animal in animals])
    return found


def on_own_splits(name: str, data: Path, **keywords: Any) -> dict[str, float]:
    rows = read_parquet(data / f"{name}.parquet")
    return scores(rows[rows.split == "train"], rows[rows.split == "test"], **keywords)


def marked(image: bytes, side: int, mark: str, place: np.ndarray) -> bytes:
    picture = opened(image).convert("RGB")
    (width, height), draw = picture.size, ImageDraw.Draw(picture)
    if mark == "frame":
        draw.rectangle((0, 0, width, height), outline=COLOURS[side], width=min(width, height) // 16)
    else:
        left, top = place * 0.8 * (mark == "wandering")
        draw.rectangle((left * width, top * height, (left + 0.2) * width, (top + 0.2) * height), COLOURS[side])
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def planted(mark: str, data: Path, seed: int, **keywords: Any) -> dict[str, float]:
    """Train on pets of which a third have the wrong label, so that the mark tells it better than the animal does."""
    rows, random = read_parquet(data / "pets_masks.parquet").sample(**SHUFFLED), np.random.default_rng(seed)
    train, test = rows[rows.split == "train"], rows[rows.split == "test"]
    sides, envs = (
        (train.label == "dog").to_numpy() ^ (random.random(len(train)) < WRONG_LABELS),
        np.arange(len(train)) % 2,
    )
    marks = sides ^ (random.random(len(train)) > np.array(RATES)[envs])
    images = [marked(image, int(side), mark, random.random(2)) for image, side in zip(train.image, marks, strict=True)]
    given = DataFrame({"image": images, "label": np.where(sides, "dog", "cat"), "env": envs})
    model, places = invrat_hf.train(given, seed=seed, **keywords), random.random((len(test), 2))
    answers = np.array(
        [
            [
                own["label"]
                for own in invrat_hf.explain(
                    model, [marked(image, side, mark, at) for image, at in zip(test.image, places, strict=True)]
                )
            ]
            for side in (0, 1)
        ]
    )
    against = np.where(test.label == "dog", answers[0], answers[1])
    return {
        "answers that change": (answers[0] != answers[1]).mean(),
        "accuracy against the mark": (against == test.label).mean(),
    }


def from_a_folder(count: int, data: Path, seed: int) -> dict[str, float]:
    """Run it alone in its process, since the peak of memory never falls."""
    rows = read_parquet(data / "bar_actions.parquet").sample(**SHUFFLED)
    with tempfile.TemporaryDirectory() as folder:
        for number, row in enumerate(concat([rows] * 4)[:count].itertuples()):
            Path(folder, row.label).mkdir(exist_ok=True)
            opened(row.image).resize((640, 480 + number // len(rows))).save(Path(folder, row.label, f"{number}.jpg"))
        start = perf_counter()
        invrat_hf.train(folder, seed=seed)
        return {"seconds": perf_counter() - start, "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


PARTS: dict[str, Callable[..., dict[str, float]]] = {
    "pets": partial(on_own_splits, "pets_masks"),
    "actions": partial(on_own_splits, "bar_actions"),
    "actions-half": partial(on_own_splits, "bar_actions", sparsity=0.5),
    **{
        f"{mark}-{name}": partial(planted, mark, **keywords)
        for mark in ("corner", "frame", "wandering")
        for name, keywords in WAYS.items()
    },
    **{f"folder-{count}": partial(from_a_folder, count) for count in (2000, 4000)},
}


def main() -> None:
    options = data_parser(__doc__, PARTS).parse_args()
    print(processor())
    for name in options.only:
        for seed in range(options.seeds):
            found = saved(
                options.work_dir / f"photographs/{name}-{seed}.json", partial(PARTS[name], options.data_dir, seed=seed)
            )
            print(f"{name}, seed {seed}:", ", ".join(f"{key} {value:.3f}" for key, value in found.items()))


if __name__ == "__main__":
    main()
