"""Upload a saved model to the Hub, with its card and results, and say what it holds of your rows."""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any

from ..errors import InvRatError
from ..options import GROUPS
from ..reporting.hub import open_repository, push_model
from ..training.sharing import write_results
from .keywords import command, grouped
from .saved_model import Model, load_model

logger = logging.getLogger(__name__)


@command(*GROUPS["push"])
def push(model: Model, repository: str, **keywords: Any) -> str:
    """Upload a model to the Hub, with its card and results, and say what it holds of your rows.

    Args:
        model: The object, or the folder that it was saved in.
        repository: OWNER/NAME.

    Returns:
        The repository's full name.
    """
    (options,) = grouped(keywords, *GROUPS["push"])
    if isinstance(model, str | os.PathLike) and not Path(model).is_dir():
        raise InvRatError(f"There is no folder {model}. Give the `output_dir` of `train()`.")
    loaded = load_model(model)  # a damaged model must not replace a whole one
    repository = open_repository(repository, private=options.hub_private_repo)
    with tempfile.TemporaryDirectory() as scratch:
        if loaded is model:
            loaded.save_pretrained(scratch)
            if loaded.results:
                write_results(Path(scratch), repository, loaded.config, loaded.results)
        push_model(scratch if loaded is model else Path(model), repository, also=options.also or ())
    logger.info(f"Pushed {repository}.")
    return repository
