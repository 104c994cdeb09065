"""What the commands that use a saved model have in common."""

from dataclasses import dataclass
from pathlib import Path

from datasets import Dataset
from transformers import AutoConfig, AutoTokenizer

from ..configuration import InvRatConfig
from ..data.columns import Columns, find_column, require_column
from ..data.reading import ReadOptions, Source
from ..errors import InvRatError, option, require_at_least
from ..modeling import InvRatModel
from ..pipeline import DEFAULT_BATCH_SIZE, RationaleExtractionPipeline


@dataclass
class PipelineOptions:
    text_column: str | None = option(None, "Defaults to the name used in training, else to text.")
    batch_size: int = option(DEFAULT_BATCH_SIZE, "Texts at a time.")
    device: str | None = option(None, "Such as cpu or cuda:0. Defaults to the best one present.")

    def __post_init__(self) -> None:
        require_at_least("batch_size", self.batch_size, 1)


@dataclass
class ScoringOptions(PipelineOptions):
    label_column: str | None = option(None, "Defaults to the name used in training, else to label.")
    env_column: str | None = option(None, "Defaults to the name used in training, else to env.")


def read_for(model: InvRatModel, file: str, options: ScoringOptions, reading: ReadOptions) -> tuple[Dataset, Columns]:
    """A file's rows, and which of its columns hold what the model was trained on."""
    given = {"text": options.text_column, "label": options.label_column, "env": options.env_column}
    expected = [name for role in given for name in likely_names(model, role, given[role])]
    rows = Source(file, expected, reading).dataset()
    columns = {role: choose_column(model, role, given[role], rows.column_names, file) for role in given}
    if options.label_column is None and {"input_label", "score"} <= set(rows.column_names):
        raise InvRatError(f"{file} looks like the output of `invrat explain`. Set --label_column input_label.")
    return rows, Columns(**columns)


def load_pipeline(name: str, options: PipelineOptions) -> RationaleExtractionPipeline:
    model, tokenizer = load_model(name)
    return RationaleExtractionPipeline(
        model=model, tokenizer=tokenizer, batch_size=options.batch_size, device=options.device
    )


def likely_names(model: InvRatModel, role: str, given: str | None) -> list[str]:
    """What the text, label or env column may be called, likeliest first."""
    return [given] if given else [(model.config.columns or {}).get(role, role), role]


def choose_column(model: InvRatModel, role: str, given: str | None, names: list[str], source: str) -> str:
    if given:
        return require_column(names, given, f"{role}_column", source)
    return next((found for name in likely_names(model, role, None) if (found := find_column(names, name))), role)


def load_model(name: str) -> tuple[InvRatModel, AutoTokenizer]:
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
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InvRatError(f"Could not load the model {name!r}. {repair} ({reason})") from error
