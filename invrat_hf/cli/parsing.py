"""Turn a command line into keywords. The flags are the fields of `options.py`, so `--help` waits for no library."""

import argparse
import json
import re
from collections.abc import Sequence
from dataclasses import Field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, get_args, get_origin

import yaml

from ..errors import InvRatError
from ..options import GROUPS, REPEATED, EnvironmentOptions, MethodOptions, ModelOptions, ReadOptions, joined_keywords
from ..reporting.terminal import as_flags

COMMANDS = {
    "inspect": "Show what is read from a file, and what in it would trouble training.",
    "audit": "Find the shortcuts in a labelled file, and test whether a model uses them.",
    "diagnose": "Say why a classifier does worse on new rows than on old ones, and try the repairs.",
    "train": "Train a model on a labelled file, and save it.",
    "explain": "Write each row's label and rationale beside its own columns, or highlight them.",
    "evaluate": "Score a saved model on a labelled file: the metrics as JSON, and a verdict in words.",
    "report": "Write one HTML page of a model's rationales and scores, or of two models' side by side.",
    "push": "Upload a saved model to the Hub, with its card and results, and say what it holds of your rows.",
    "export": "Write a saved model as an ONNX graph, and check it under onnxruntime.",
    "serve": "Answer HTTP requests with a saved model's labels and rationales, with a page to try it on.",
    "build": "Build a corpus from data that you have, as Parquet files with a dataset card.",
    "benchmark": "Run a named study, or go on with one, and write its results, tables and plots.",
    "demo": "Train RNP and InvRat on made-up reviews with a planted shortcut, and compare them.",
}
FILE = "a CSV, TSV, JSON, Parquet or xlsx file, or a dataset's folder or Hub id; add ::SHEET or ::SPLIT"
OF_A_MODEL = {"model": "a trained model's folder or Hub id", "file": FILE}
POSITIONALS = {
    **{name: {"file": FILE} for name in ("inspect", "audit")},
    **dict.fromkeys(("explain", "evaluate", "report"), OF_A_MODEL),
    "diagnose": {
        "old": "labelled rows like those that the model learned from: a file, or a dataset's folder or Hub id",
        "new": "the rows on which it does worse, with or without labels",
    },
    "push": {"folder": "the --output_dir of `invrat train`", "repository": "OWNER/NAME"},
    "export": {"model": OF_A_MODEL["model"]},
    "serve": {"model": OF_A_MODEL["model"]},
    "benchmark": {"study": "its name. Give any other to list them"},
}
PRINTS_JSON = ("inspect", "audit", "diagnose")
SECTIONS = {
    ReadOptions: "reading files",
    EnvironmentOptions: "building environments",
    ModelOptions: "the model",
    MethodOptions: "the method and its training",
}
MOST_NEEDED = {
    "files": "train_file output_dir validation_file test_file",
    "columns": """text_column text_pair_column image_column label_column env_column group_column weight_column
        feature_columns categorical_columns ignore_columns problem_type""",
    "against shortcuts": "about ban ban_file suspect suspect_column objective gap_weight",
    "the model": "encoder unit sparsity keep",
}
# Each of these names one thing, and a second is no change of mind. A later number or method overrides an earlier one.
_NAMES_ONE = re.compile(r".*_(file|column|rating|name)|model|repaired|against|judge|classifier|output|overlays|source")


class _Store(argparse.Action):
    """Adds up the values of a flag that takes several, and refuses a second value for one that names one thing."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        if earlier is not self.default and isinstance(values, list):
            values = earlier + values
        elif earlier is not self.default and self.dest in REPEATED:
            values = joined_keywords({self.dest: earlier}, {self.dest: values})[self.dest]
        elif earlier is not self.default and earlier != values and _NAMES_ONE.fullmatch(self.dest):
            parser.error(f"{option_string} is given twice, as {earlier!r} and as {values!r}. It takes one")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """Gives only the arguments that were typed, and raises a mistake as an `InvRatError`."""

    def __init__(self, command: str, **settings: Any) -> None:
        settings.setdefault("description", COMMANDS.get(command))
        super().__init__(f"invrat {command}", allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)

    def add_field(self, section: Any, field: Field[Any], is_shown: bool = True) -> None:
        """Add a field's flag, also spelled with hyphens; and for one that is on, a flag that turns it off."""
        kind: Any = field.type if get_origin(field.type) in (None, list) else get_args(field.type)[0]
        settings: dict[str, Any] = {"type": kind, "metavar": field.name.rpartition("_")[2].upper()}
        if kind is bool:
            settings = {"type": _truth, "nargs": "?", "const": True, "metavar": "BOOL"}
        elif get_origin(kind) is list:
            settings |= {"type": get_args(kind)[0], "nargs": "+"}
        default = "" if field.default is None or kind is bool else f" Default: {field.default}."
        flags = {field.name: (as_flags(field.metadata["help"]) + default, settings | {"action": _Store})}
        if field.default is True:
            flags[f"no_{field.name}"] = f"Turn off --{field.name}, which is on by default.", {"action": "store_false"}
        for name, (text, own) in flags.items():
            for spelling in dict.fromkeys([name, name.replace("_", "-")]):
                shown = text.replace("%", "%%") if is_shown and spelling == name else argparse.SUPPRESS
                section.add_argument(f"--{spelling}", dest=field.name, help=shown, **own)

    def refuse(self, arguments: Sequence[str], others: Sequence[str] = ()) -> NoReturn:
        known = [*self._option_string_actions, *others]
        likely = "".join(f" Did you mean {flag}?" for flag in get_close_matches(arguments[0], known, 1, 0.75))
        raise InvRatError(f"unrecognized arguments: {' '.join(arguments)}.{likely} See `{self.prog} --help`.")

    def error(self, message: str) -> NoReturn:
        raise InvRatError(f"{message}. See `{self.prog} --help`.")  # argparse would print pages of usage first


def parse(command: str, arguments: list[str]) -> dict[str, Any]:
    """Return a command's keywords. For `train`, a first argument that is no flag names a file of settings."""
    if command == "train" and arguments and not arguments[0].startswith("-"):
        saved, typed = _parse_training(_flags_in(Path(arguments[0]))), _parse_training(arguments[1:])
        return saved | typed | ({"ban": saved["ban"] + typed["ban"]} if "ban" in saved.keys() & typed else {})
    if command == "train":
        return _parse_training(arguments)
    parser = Parser(command, usage=f"%(prog)s {' '.join(POSITIONALS[command]).upper()} [options]")
    for name, text in POSITIONALS[command].items():
        parser.add_argument(name, help=text)
    if command in PRINTS_JSON:
        parser.add_argument("--json", type=_truth, nargs="?", const=True, metavar="BOOL", help="Print all as JSON.")
    _add_groups(parser, command, {}, True)
    given, unknown = parser.parse_known_args(arguments)
    return parser.refuse(unknown) if unknown else vars(given)


def _add_groups(parser: Parser, command: str, first: dict[str, str], shows_all: bool) -> None:
    """Add the flags that `first` lists, under its titles and in its order; and then the others."""
    left = {field.name: (group, field) for group in GROUPS[command] for field in fields(group)}
    for title, names in first.items():
        section = parser.add_argument_group(title)
        for name in names.split():
            parser.add_field(section, left.pop(name)[1])
    sections = {
        group: parser.add_argument_group(f"more of {title}" if title in first else title)
        for group, title in SECTIONS.items()
    }
    for group, field in left.values():
        parser.add_field(sections.get(group, parser), field, shows_all)


def _parse_training(arguments: list[str]) -> dict[str, Any]:
    usage = "invrat train [SETTINGS.json | SETTINGS.yaml] --train_file FILE --output_dir FOLDER [options]"
    epilog = "Every field of Transformers' TrainingArguments is a flag too, such as --max_steps or --push_to_hub."
    parser = Parser("train", usage=usage, epilog=epilog)
    parser.add_argument("--help_all", "--help-all", action="help", help="show the other flags too")
    _add_groups(parser, "train", MOST_NEEDED, bool({"--help_all", "--help-all"} & set(arguments)))
    parser.add_argument("--seed", type=int, help="Of the held-out rows and of training. Default: 42.")
    given, rest = parser.parse_known_args(arguments)
    return vars(given) | (_parse_upstream(parser, rest) if rest else {})


def _parse_upstream(ours: Parser, arguments: list[str]) -> dict[str, Any]:
    from transformers import HfArgumentParser, TrainingArguments
    from transformers.hf_argparser import string_to_bool

    parser = HfArgumentParser(TrainingArguments, allow_abbrev=False)
    parser.error = ours.error
    for action in parser._actions:
        action.default = argparse.SUPPRESS
        if action.type is string_to_bool:  # upstream demands a value of those that default to None
            action.nargs, action.const = "?", True
    given, unknown = parser.parse_known_args(arguments)
    return ours.refuse(unknown, list(parser._option_string_actions)) if unknown else vars(given)


def _truth(word: str) -> bool:
    if word.lower() not in ("yes", "true", "t", "y", "1", "no", "false", "f", "n", "0"):
        raise argparse.ArgumentTypeError(f"give true or false, not {word!r}")
    return word[0].lower() in "yt1"


def _flags_in(path: Path) -> list[str]:
    """Return a file's settings as flags, so that both are converted and checked alike."""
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
