import argparse
import gc
import logging
import tempfile
from dataclasses import fields
from pathlib import Path

from huggingface_hub import HfApi

from ..api.writing import replacing
from ..data.corpora import CORPORA, Corpus
from ..data.corpora.base import save_corpus
from ..errors import InvRatError, require_at_least
from ..reporting.hub import require_access
from ..reporting.terminal import as_flags
from .parsing import Parser

logger = logging.getLogger(__name__)


FLAGS = {
    "tabular-classification": "--encoder mlp --objective lex ",
    "image-classification": "--encoder cnn --objective lex ",
}


def main(arguments: list[str]) -> None:
    name, options = _parse(arguments)
    corpus, folder = CORPORA[name], Path(options.output_dir)
    require_at_least("seed", options.seed, 0)
    if options.push_to_hub:
        _check_push(corpus, options.push_to_hub)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvRatError(f"{folder} is not empty. Choose another --output_dir.")

    with tempfile.TemporaryDirectory() as cache:
        settings = {setting: getattr(options, setting) for setting in corpus.defaults()}
        _build(name, corpus(cache_dir=cache, **settings), folder)
        gc.collect()  # the splits map the cache's files, and Windows deletes no file that is mapped
    if options.push_to_hub:
        _push(folder, options.push_to_hub, options.public)
    flags = "" if corpus.suits_defaults else FLAGS.get(corpus.task, "")
    logger.info(f"Next: invrat train --dataset_name {folder} {flags}--output_dir model")


def _build(name: str, builder: Corpus, folder: Path) -> None:
    builder.download_and_prepare()
    splits = builder.as_dataset()
    with replacing(folder, make_parents=True) as path:
        path.mkdir()
        save_corpus(name, builder, splits, path)
    logger.info("Built " + ", ".join(f"{split} ({len(rows):,} rows)" for split, rows in splits.items()) + ".")


def _parse(arguments: list[str]) -> tuple[str, argparse.Namespace]:
    listing = "\n".join(f"  {name:18}{corpus.__doc__}" for name, corpus in CORPORA.items())
    first = Parser("build", epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter)
    first.add_argument("corpus", choices=CORPORA, help="see `invrat build CORPUS --help`")
    name = first.parse_args(arguments[:1]).corpus

    parser = Parser(f"build {name}", description=CORPORA[name].__doc__)
    parser.add_argument("--output_dir", required=True, help="A new or empty folder.")
    parser.add_argument(
        "--push_to_hub", metavar="OWNER/NAME", default=None, help="Also upload it, as a private dataset."
    )
    parser.add_argument("--public", action="store_true", default=False, help="Make a new upload public.")
    for field in fields(CORPORA[name].BUILDER_CONFIG_CLASS):
        if "help" in field.metadata:
            several = isinstance(field.default, tuple)
            cls = type(field.default[0] if isinstance(field.default, tuple) else field.default)
            parser.add_argument(
                f"--{field.name}",
                type=cls,
                nargs="+" if several else None,
                default=field.default,
                help=as_flags(field.metadata["help"]),
            )
    return name, parser.parse_args(arguments[1:])


def _check_push(corpus: type[Corpus], repository: str) -> None:
    if not corpus.may_be_shared:
        raise InvRatError("The owner of this data does not let it be shared. Leave out --push_to_hub.")
    require_access(repository)


def _push(folder: Path, repository: str, public: bool) -> None:
    try:
        api = HfApi()
        address = api.create_repo(repository, repo_type="dataset", private=not public, exist_ok=True)
        api.upload_folder(repo_id=address.repo_id, repo_type="dataset", folder_path=folder)
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise InvRatError(
            f"The corpus is in {folder}, but the upload failed ({error}). To repeat it: "
            f"hf upload {repository} {folder} --repo-type dataset{'' if public else ' --private'}"
        ) from error
