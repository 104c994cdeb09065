"""What the commands that apply a saved model to a file have in common."""

import argparse
from pathlib import Path

from datasets import Dataset
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer

from ..configuration import InvRatConfig
from ..data.columns import Columns
from ..data.reading import read_file
from ..errors import InvRatError, require_at_least
from ..modeling import InvRatModel
from ..pipeline import DEFAULT_BATCH_SIZE, RationaleExtractionPipeline


def load_model_and_file(
    arguments: list[str], command: str, description: str | None, roles: tuple[str, ...]
) -> tuple[RationaleExtractionPipeline, Dataset, Columns, str]:
    """Parse `MODEL FILE` and a `--ROLE_column` flag per role. Also returns the file's name."""
    parser = argparse.ArgumentParser(prog=f"invrat {command}", description=description)
    parser.add_argument("model", help="a trained model's folder or Hub id")
    parser.add_argument("file", help="a CSV, TSV, JSON Lines or Parquet file")
    for role in roles:
        parser.add_argument(f"--{role}_column", help=f"default: the name used in training, else {role}")
    parser.add_argument("--batch_size", type=int, default=DEFAULT_BATCH_SIZE, help="default: %(default)s")
    parser.add_argument("--device", help="such as cpu or cuda:0; default: the best one present")
    options = parser.parse_args(arguments)
    require_at_least("batch_size", options.batch_size, 1)

    dataset = read_file(options.file)
    model, tokenizer = _load(options.model)
    columns = Columns()
    for role in roles:
        given, trained = getattr(options, f"{role}_column"), (model.config.columns or {}).get(role)
        if given is not None and given not in dataset.column_names:
            raise InvRatError(
                f"There is no column {given!r} in {options.file}. Set --{role}_column to one of {dataset.column_names}."
            )
        setattr(columns, role, given or (trained if trained in dataset.column_names else role))
    extract = RationaleExtractionPipeline(
        model=model, tokenizer=tokenizer, batch_size=options.batch_size, device=options.device
    )
    return extract, dataset, columns, options.file


def _load(name: str) -> tuple[InvRatModel, AutoTokenizer]:
    repair = "Give the --output_dir of `invrat train`, or the Hub id of such a model."
    if Path(name).exists() and not Path(name, "config.json").is_file():
        raise InvRatError(f"There is no saved model in {name}. {repair}")
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not isinstance(config, InvRatConfig):
            raise InvRatError(f"{name} is a {config.model_type} model, which gives no rationales. {repair}")
        model = InvRatModel.from_pretrained(name, config=config, use_safetensors=True)
        return model, AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except InvRatError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).partition("\n")[0]
        raise InvRatError(f"Could not load the model {name!r}. {repair} ({reason})") from error
