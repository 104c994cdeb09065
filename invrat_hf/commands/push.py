"""Upload a saved model to the Hub, with its card and results and none of your texts."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ..errors import InvRatError, option
from ..hub import open_repository, push_model
from .parsing import Parser
from .saved_model import load_model

logger = logging.getLogger(__name__)


@dataclass
class PushOptions:
    hub_private_repo: bool | None = option(None, "Make a new repository private. Defaults to your account's setting.")
    also: list[str] | None = option(None, "Other files of the model's folder to upload.")


def main(arguments: list[str]) -> None:
    parser = Parser("push", PushOptions, description=__doc__)
    parser.add_argument("folder", help="the --output_dir of `invrat train`")
    parser.add_argument("repository", help="OWNER/NAME")
    options, names = parser.parse(arguments)
    if not Path(names.folder).is_dir():
        raise InvRatError(f"There is no folder {names.folder}. Give the --output_dir of `invrat train`.")
    load_model(names.folder)  # a damaged model must not replace a whole one
    repository = open_repository(names.repository, private=options.hub_private_repo)
    push_model(names.folder, repository, also=options.also or ())
    logger.info(f"Pushed {repository}.")
