"""Train several candidates for `train`, and keep the one that the checkpoint rule prefers."""

import copy
import json
import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from accelerate import PartialState

from ..errors import InvRatError
from ..objectives import OBJECTIVES
from ..options import SearchOptions
from ..reporting.hub import RESULTS
from ..training.arguments import InvRatTrainingArguments
from ..training.best_checkpoint import RULE

logger = logging.getLogger(__name__)

CANDIDATES = "_candidates"


def candidates_for(search: SearchOptions, args: InvRatTrainingArguments) -> list[dict[str, Any]]:
    """Return the settings in which the runs differ."""
    if search.search_gap_weight and not OBJECTIVES[args.objective](args).invariant:
        raise InvRatError(f"{args.objective} has no lambda. Add `invariance`, or leave out `search_gap_weight`.")
    return [
        {"seed": args.seed + restart, "gap_weight": weight}
        for weight in dict.fromkeys(search.search_gap_weight or [args.gap_weight])
        for restart in range(search.restarts)
    ]


def search(
    candidates: list[dict[str, Any]],
    args: InvRatTrainingArguments,
    fit: Callable[[InvRatTrainingArguments], dict[str, Any]],
) -> dict[str, Any]:
    """Leave the best candidate in `output_dir`, and return its results. Finished candidates are not trained again."""
    folders, results = [], []
    for place, settings in enumerate(candidates, start=1):
        folder = Path(args.output_dir, CANDIDATES, "-".join(f"{name}-{value}" for name, value in settings.items()))
        if not (folder / RESULTS).exists():
            logger.info(f"Training candidate {place} of {len(candidates)}: {settings}")
            run_args = copy.copy(args)
            # All candidates must be judged on the same held-out rows.
            run_args.__dict__.update(settings, output_dir=str(folder), data_seed=args.split_seed)
            scores = fit(run_args)
            if args.should_save:
                (folder / RESULTS).write_text(json.dumps(scores))
            PartialState().wait_for_everyone()
        folders.append(folder)
        results.append(json.loads((folder / RESULTS).read_text()))

    best = max(range(len(results)), key=lambda at: results[at][f"eval_{RULE}"])
    logger.info(f"Keeping {candidates[best]}, whose {RULE} is {results[best][f'eval_{RULE}']:.3f}.")
    if args.should_save:
        for file in filter(Path.is_file, folders[best].iterdir()):
            shutil.copy(file, args.output_dir)
    shown = (f"eval_{RULE}", "eval_accuracy", "eval_gap")
    compared = [
        candidate | {name: scores.get(name) for name in shown}
        for candidate, scores in zip(candidates, results, strict=True)
    ]
    return results[best] | {"chosen": candidates[best], "candidates": compared}
