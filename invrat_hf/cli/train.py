import json
import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml

from ..api.keywords import our_fields
from ..api.search import SearchOptions
from ..api.train import train
from ..api.train_options import GROUPS, DataOptions, ModelOptions
from ..errors import InvRatError
from ..training.arguments import InvRatTrainingArguments
from .help_pages import UPSTREAM_SECTION
from .parsing import SECTIONS, Parser

logger = logging.getLogger(__name__)

FIRST = "train_file output_dir text_column label_column env_column suspect ban validation_file test_file encoder"
COLUMNS = """image_column feature_columns ignore_columns categorical_columns problem_type group_column validation_share
    weight_classes balance_labels"""


def main(arguments: list[str]) -> None:
    given = {"output_dir": "trainer_output"} | parse(arguments)  # Transformers' default
    package_logger = logging.getLogger(__name__.partition(".")[0])
    if given.get("log_level") in ("info", "debug"):
        package_logger.setLevel(logging.DEBUG)
    if (model := train(**given)) is not None:
        print(json.dumps(model.results, indent=2))
        logger.info(f"Saved the model. Next: invrat report {given['output_dir']} FILE")


def parse(arguments: list[str]) -> dict[str, Any]:
    """A first argument that is not a flag names a settings file. Flags after it override the file."""
    if arguments and not arguments[0].startswith("-"):
        saved, typed = _parse_flags(_flags_in(Path(arguments[0]))), _parse_flags(arguments[1:])
        return saved | typed | ({"ban": saved["ban"] + typed["ban"]} if "ban" in saved.keys() & typed else {})
    return _parse_flags(arguments)


def _parse_flags(arguments: list[str]) -> dict[str, Any]:
    usage = "invrat train [SETTINGS.json | SETTINGS.yaml] --train_file FILE --output_dir FOLDER [options]"
    parser = Parser("train", *GROUPS, usage=usage)
    parser.add_section("what most runs need", FIRST.split())
    parser.add_section("data", _names(DataOptions) + COLUMNS.split())
    for group, title in SECTIONS.items():
        parser.add_section(title, _names(group))
    parser.add_section("the model", ["preset", *_names(ModelOptions), "ban_file"])
    parser.add_section("the method and its training", _names(InvRatTrainingArguments) + _names(SearchOptions))
    parser.add_section(UPSTREAM_SECTION, [field.name for field in fields(InvRatTrainingArguments)])
    return parser.given(arguments)


def _names(group: type) -> list[str]:
    return [field.name for field in our_fields(group)]


def _flags_in(path: Path) -> list[str]:
    """A file's settings as flags, so that both are converted and checked alike."""
    if path.suffix not in (".json", ".yaml", ".yml"):
        raise InvRatError(f"{path} is not a JSON or YAML settings file. To train on it, write --train_file {path}.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        pairs = _json_pairs(text) if path.suffix == ".json" else _yaml_pairs(text)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InvRatError(f"Could not read the settings in {path}: {error}") from error
    if pairs is None:
        raise InvRatError(f"{path} must map names to values, such as train_file: reviews.csv.")
    flags = []
    for name, value in pairs:
        if value not in (None, "", "null", "~"):
            items = value if isinstance(value, list) else [value]
            flags += [f"--{name}", *(item if isinstance(item, str) else json.dumps(item) for item in items)]
    return flags


def _json_pairs(text: str) -> list[tuple[str, Any]] | None:
    """Return every setting, also one whose name is repeated, of which a dict would keep only the last."""
    objects: list[list[tuple[str, Any]]] = []

    def noting(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        objects.append(pairs)
        return dict(pairs)

    return objects[-1] if isinstance(json.loads(text, object_pairs_hook=noting), dict) else None


def _yaml_pairs(text: str) -> list[tuple[str, Any]] | None:
    loader = yaml.BaseLoader(text)  # it keeps scalars as written; YAML proper reads 1:3:3 as 3783 and `no` as false
    node = loader.get_single_node()
    return loader.construct_pairs(node, deep=True) if isinstance(node, yaml.MappingNode) else None
