"""The keywords of each command, from which the command line makes its flags. Importing this is instant."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from .errors import InvRatError, option, require_at_least, require_choice
from .model.inputs.kinds import PROBLEM_TYPES, SINGLE_LABEL

FORMATS = ("jsonl", "csv", "text")
REPEATED = {"ban", "suspect", "suspect_column"}  # flags that are given once for each value


@dataclass
class ReadOptions:
    """Each settles something that is otherwise worked out from the file."""

    encoding: str | None = option(None, "Of a text file, such as cp1251 or gb18030.")
    delimiter: str | None = option(None, "One character, or tab.")
    quoting: str | None = option(None, "csv, or none if quotation marks are ordinary characters.")
    header_line: int | None = option(
        None, "The line or spreadsheet row that names the columns; 0 if there is none, and they are then 1, 2..."
    )

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            self.delimiter = "\t"
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InvRatError(f"`delimiter` is {self.delimiter!r}. Give one character, or the word tab.")
        require_choice("quoting", self.quoting or "csv", ("csv", "none"))
        require_at_least("header_line", self.header_line, 0)
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError as error:
            raise InvRatError(f"Unknown `encoding` {self.encoding!r}. Give one such as cp1252 or gb18030.") from error


@dataclass
class EnvironmentOptions:
    env_bins: int | None = option(None, "Cut env_column's numbers or dates into this many ranges.")
    env_min_rows: int | None = option(None, "Merge env_column's values that have fewer rows, and its empty cells.")
    env_ratings: list[str] | None = option(None, "Columns that rate other aspects, from which to build environments.")
    env_target_rating: str | None = option(None, "The rating from which the label was made. Defaults to the label.")
    suspect: str | None = option(
        None, "A regular expression for a suspected shortcut, to be taken out. It may be given many times."
    )
    suspect_column: str | None = option(None, "The same for a nuisance in a column, whose wording is unknown.")
    infer_environments: bool = option(False, "With no hint, treat the easiest cues as the suspect.")

    def __post_init__(self) -> None:
        builders = replace(self, suspect=None, suspect_column=None).chosen if self.is_named else self.chosen
        if len(builders) > 1:
            raise InvRatError(f"{' and '.join(builders)} each build the environments. Give one of them.")
        if self.is_named and self.infer_environments:
            raise InvRatError("`infer_environments` is for when no suspect is named. Give one or the other.")
        if self.env_target_rating and not self.env_ratings:
            raise InvRatError("`env_target_rating` goes with `env_ratings`. Name the other aspects' columns there.")

    @property
    def chosen(self) -> list[str]:
        ways = {
            "`env_bins` or `env_min_rows`": self.env_bins is not None or self.env_min_rows is not None,
            "`env_ratings`": bool(self.env_ratings),
            "`suspect`" if self.patterns else "`suspect_column`": self.is_named,
            "`infer_environments`": self.infer_environments,
        }
        return [way for way, given in ways.items() if given]

    @property
    def patterns(self) -> list[Any]:
        return _listed(self.suspect)

    @property
    def suspect_columns(self) -> list[str]:
        return _listed(self.suspect_column)

    @property
    def is_named(self) -> bool:
        return bool(self.patterns or self.suspect_columns)

    @property
    def has_suspect(self) -> bool:
        return self.is_named or self.infer_environments

    def without_suspects(self) -> "EnvironmentOptions":
        return replace(self, suspect=None, suspect_column=None, infer_environments=False)


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


@dataclass
class BanOptions:
    ban: list[str] | None = option(None, "A word or phrase that must not count. It may be given many times.")
    ban_file: str | None = option(None, "A file of such terms, one on each line.")


@dataclass
class FileOptions:
    text_column: str = option("text", "The column that holds the texts.")
    text_pair_column: str | None = option(None, "A claim, question or aspect about each text. Defaults to text_pair.")
    label_column: str = option("label", "The column that holds the classes.")
    env_column: str = option("env", "The column that holds the environments.")
    ignore_columns: list[str] | None = option(None, "A table's columns that are not features.")
    categorical_columns: list[str] | None = option(None, "A table's columns whose numbers are codes, and not sizes.")


@dataclass
class InspectOptions(FileOptions):
    validation_file: str | None = option(None, "Count the texts that it shares with the file.")
    test_file: str | None = option(None, "The same.")
    problem_type: str | None = option(None, "As for training.")

    def __post_init__(self) -> None:
        require_choice("problem_type", self.problem_type or SINGLE_LABEL, PROBLEM_TYPES)


@dataclass
class AuditOptions(FileOptions):
    top: int = option(10, "How many to list at most.")
    false_discovery_rate: float = option(0.05, "The share of the candidates that may be due to chance.")
    output: str | None = option(None, "Also write the findings to this HTML page.")

    def __post_init__(self) -> None:
        require_at_least("top", self.top, 1)
        if not 0 < self.false_discovery_rate < 1:
            raise InvRatError(f"`false_discovery_rate` must be between 0 and 1, not {self.false_discovery_rate}.")


@dataclass
class TrialOptions:
    model: str | None = option(None, "Test the suspects on this classifier: a Hub id or a folder, ours or not.")
    swap: list[str] | None = option(None, "Terms that should not change its answer when exchanged for each other.")
    max_calls: int = option(4000, "The most texts that the model is asked about.")
    fail_above: float | None = option(
        None, "Fail if a swap, or a finding that stands out, changes more than this share of its answers."
    )

    def __post_init__(self) -> None:
        if self.model is None and (self.swap or self.fail_above is not None):
            raise InvRatError("`swap` and `fail_above` test a model. Name one with `model`.")
        if self.swap is not None:
            self.swap = list({term.strip().casefold(): term.strip() for term in self.swap if term.strip()}.values())
            if len(self.swap) < 2:
                raise InvRatError("`swap` exchanges terms for each other. Give two or more that differ.")
        if self.fail_above is not None and not 0 <= self.fail_above <= 1:
            raise InvRatError(f"`fail_above` is a share from 0 to 1, such as 0.05, not {self.fail_above}.")


@dataclass
class ComparisonOptions:
    text_column: str | None = option(None, "Defaults to the name that the model was trained with, else to text.")
    text_pair_column: str | None = option(None, "The same for a pair's second text, which is text_pair.")
    label_column: str | None = option(None, "Defaults to the name that the model was trained with, else to label.")
    ignore_columns: list[str] | None = option(None, "A table's columns that are not features.")
    categorical_columns: list[str] | None = option(None, "A table's columns whose numbers are codes, and not sizes.")


@dataclass
class DiagnoseOptions(ComparisonOptions):
    model: str | None = option(None, "The classifier: a Hub id or a folder, ours or not. Without it, one is trained.")
    encoder: str | None = option(None, "With which repairs are tried. ngrams is the quickest, and needs no download.")
    repaired: str | None = option(
        None, "The training rows to write, with the best repair applied: .parquet (repaired.parquet), .jsonl or .csv."
    )
    to_label: str | None = option(None, "If the new rows have no labels, those worth labelling go here (to_label.csv).")
    output: str | None = option(None, "Also write the findings to this HTML page.")

    def __post_init__(self) -> None:
        _require_file_of_rows("repaired", self.repaired)
        _require_file_of_rows("to_label", self.to_label)


def _require_file_of_rows(keyword: str, name: str | None) -> None:
    if name is not None and Path(name).suffix.lower() not in (".parquet", ".jsonl", ".csv"):
        raise InvRatError(f"End `{keyword}` in .parquet, .jsonl or .csv.")


@dataclass
class PipelineOptions:
    text_column: str | None = option(None, "Defaults to the name used in training, else to text.")
    text_pair_column: str | None = option(None, "Defaults to the name used in training, else to text_pair.")
    image_column: str | None = option(None, "Defaults to the name used in training, else to image.")
    batch_size: int | None = option(
        None, "Rows at a time (256 texts, 1,024 rows of a table, or 32 for other encoders)."
    )
    device: str | None = option(None, "Such as cpu or cuda:0. Defaults to the best one present.")

    def __post_init__(self) -> None:
        require_at_least("batch_size", self.batch_size, 1)


@dataclass
class ScoringOptions(PipelineOptions):
    label_column: str | None = option(None, "Defaults to the name used in training, else to label.")
    env_column: str | None = option(None, "Defaults to the name used in training, else to env.")


@dataclass
class AdaptOptions(PipelineOptions):
    label_column: str | None = option(None, "Defaults to the name used in training, else to label.")
    output_dir: str | None = option(None, "The folder for the new model and its card.")
    to_label: str | None = option(
        None, "Write the rows that are worth labelling, of those without a label, to this file."
    )
    false_positive_rate: float | None = option(
        None, "Set the threshold so that this share of the rows without the `detect` label get it."
    )
    detect: str | None = option(None, "That label. Defaults to the one that the model was trained to detect.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_file_of_rows("to_label", self.to_label)
        if self.detect is not None and self.false_positive_rate is None:
            raise InvRatError("`detect` names the label of a threshold. Give its rate too: `false_positive_rate=0.01`.")


@dataclass
class ExplainOptions(PipelineOptions):
    output: str | None = option(None, "A file to write, in place of standard output.")
    overlays: str | None = option(None, "For images: a new folder for a picture of each rationale, named by row.")
    format: str | None = option(
        None, "jsonl, csv or text. Defaults to text on a terminal, csv for a .csv file, else jsonl."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        suffix = Path(self.output or "").suffix.lower()
        if suffix in (".xlsx", ".xls", ".tsv", ".parquet", ".gz", ".zip"):
            raise InvRatError(f"Cannot write a {suffix} file. End `output` in .csv or .jsonl.")
        self.format = self.format or ("csv" if suffix == ".csv" else "jsonl")
        require_choice("format", self.format, FORMATS)


@dataclass
class EvaluateOptions(ScoringOptions):
    faithfulness_rows: int = option(0, "Measure comprehensiveness and sufficiency on this many rows, drawn at random.")
    judge: str | None = option(None, "A model trained with `objective='evalx'`, to score the rationales independently.")
    classifier: str | None = option(None, "The classifier that a surrogate explains, to measure agreement with it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least("faithfulness_rows", self.faithfulness_rows, 0)


@dataclass
class ReportOptions(ScoringOptions):
    against: str | None = option(None, "A second model, shown beside the first.")
    output: str | None = option(None, "The page to write. Defaults to report.html.")


@dataclass
class PushOptions:
    hub_private_repo: bool | None = option(None, "Make a new repository private. Defaults to your account's setting.")
    also: list[str] | None = option(None, "Other files of the model's folder to upload.")


@dataclass
class ExportOptions:
    output: str | None = option(None, "The file to write. Defaults to model.onnx in the model's folder.")


@dataclass
class ServeOptions:
    host: str = option("127.0.0.1", "The address to listen on. With 0.0.0.0, other machines can reach it.")
    port: int = option(8000, "The port to listen on. With 0, any free one.")
    max_body_mb: float | None = option(None, "A larger request is refused. Defaults to 1, or for images to 20.")
    batch_size: int | None = option(None, "The most inputs that the model reads at a time.")
    device: str | None = option(None, "Such as cpu or cuda:0. Defaults to the best one present.")

    def __post_init__(self) -> None:
        require_at_least("max_body_mb", self.max_body_mb, 0.001)
        require_at_least("batch_size", self.batch_size, 1)
        if not 0 <= self.port < 2**16:
            raise InvRatError(f"`port` is {self.port}. Give 0 to 65535.")
        if not self.host.strip():  # as from a shell's unset variable; a socket would listen on every address
            raise InvRatError("`host` is empty. Give an address, such as 127.0.0.1.")


@dataclass
class DataOptions:
    train_file: str | None = option(None, "A CSV, TSV, JSON, Parquet or xlsx file, or a dataset's folder or Hub id.")
    validation_file: str | None = option(None, "Without one, a stratified share of the training rows is held out.")
    test_file: str | None = option(None, "Scored once, after training.")
    dataset_name: str | None = option(None, "A Hub id or dataset folder, in place of train_file.")
    dataset_config_name: str | None = option(None, "Which of that dataset's configurations to load.")
    streaming: bool = option(False, "Read the training rows as they are needed. It needs `max_steps`.")

    def __post_init__(self) -> None:
        if (self.train_file is None) == (self.dataset_name is None):
            raise InvRatError("Give the training data in one way: `train_file=FILE` or `dataset_name=NAME`.")


@dataclass
class ModelOptions:
    """Keywords of `InvRatModel.from_encoder`. None leaves the default of `InvRatConfig`."""

    encoder: str | None = option(
        None,
        "Defaults to what suits the rows. For texts ngrams (no download), gru, or a BERT-family encoder's Hub id or "
        "folder; for tables additive or mlp; for images cnn, or a vision transformer's Hub id or folder.",
    )
    freeze_encoder: bool = option(
        False, "Read each unit once with the named encoder as it is, and do not fine-tune it."
    )
    encoder_layers: int | None = option(
        None, "Keep only this many of the encoder's lowest layers. By default training chooses a frozen one's."
    )
    embeddings: str | None = option(
        None, "The GRU's first word vectors: a GloVe-format file, owner/repository/file, or an encoder to borrow from."
    )
    freeze_embeddings: bool = option(False, "Leave the word vectors as they are.")
    hidden_size: int | None = option(
        None, "The GRU's width, both directions together (96), or the MLP's or CNN's (128)."
    )
    about: str | None = option(
        None, "What the label is about, such as 'the staff and the service'. The rationales keep to that subject."
    )
    feature_columns: list[str] | None = option(None, "Columns that vote beside the text, or are read as further texts.")
    ignore_columns: list[str] | None = option(None, "A table's columns that are not features.")
    categorical_columns: list[str] | None = option(None, "A table's columns whose numbers are codes, and not sizes.")
    problem_type: str | None = option(
        None, "multi_label_classification, where a cell holds several labels. Lists are taken so without it."
    )
    image_size: int | None = option(
        None, "The longer side to which images are scaled. Defaults to 12 patches, or for cnn to their own, up to 128."
    )
    classifier: str | None = option(None, "A trained sequence classifier to explain, by Hub id or folder.")
    unit: str | None = option(None, "What is kept whole: sentence (for gru, phrase), phrase or word; patch or pixel.")
    patch_size: int | None = option(None, "A patch's side, in pixels (4).")
    sparsity: float | None = option(
        None, "The share to keep. Defaults to what settles the answer, or to 0.2 where an encoder is trained."
    )
    keep: int | None = option(None, "Keep this many units instead, such as 5 columns.")
    chunk_length: int | None = option(None, "Keep one run of this many words instead.")
    sampler: str | None = option(
        None, "settle, budget, threshold, subset, bernoulli or penalty. The default suits the rest."
    )
    imputer: str | None = option(None, "What stands in for dropped units. An unknown name lists them all.")
    fill_value: float | None = option(None, "The constant imputers' value (0), in scaled units.")
    masked_lm: str | None = option(None, "A masked language model that fills in dropped words, by Hub id or folder.")
    sample_masks: bool = option(True, "Draw masks at random in training.")
    sparsity_weight: float | None = option(None, "The penalty and bernoulli samplers' weight on the share kept.")
    continuity_weight: float | None = option(None, "The penalty sampler's weight on scattered words (0.1).")
    shared_trunk: bool = option(True, "The agnostic and the aware head share one encoder.")
    dropout: float | None = option(None, "Dropout before the prediction head (0.2 for text, else 0).")

    @property
    def is_solved(self) -> bool:
        """Whether convex fits train the model. With no encoder named, that holds once the defaults are settled."""
        return self.encoder in (None, "ngrams", "additive") or self.freeze_encoder

    def __post_init__(self) -> None:
        require_at_least("encoder_layers", self.encoder_layers, 1)
        sizes = [f"`{name}`" for name in ("sparsity", "keep", "chunk_length") if getattr(self, name) is not None]
        if len(sizes) > 1:
            raise InvRatError(f"{sizes[0]} and {sizes[1]} both set the rationale's size. Give one of them.")
        require_choice("problem_type", self.problem_type or SINGLE_LABEL, PROBLEM_TYPES)

    def check_against_encoder(self, settings: tuple[str, ...], encoders: tuple[str, ...]) -> None:
        if self.encoder not in encoders and (given := [name for name in settings if getattr(self, name) is not None]):
            raise InvRatError(f"`{given[0]}` goes with `encoder={encoders[0]!r}`. Add that, or leave it out.")


@dataclass
class PresetOption:
    preset: str | None = option(None, "paper: start from the published settings, which any others override.")


@dataclass
class MethodOptions:
    """The fields that `InvRatTrainingArguments` adds to those of Transformers, or gives other defaults."""

    objective: str = option("invrat", "The method: invrat, or rnp for no invariance. An unknown name lists the others.")
    invariance: bool = option(False, "Add invrat's invariance term to another objective that selects.")
    gap_weight: float = option(
        20.0, "Lambda, what the generator pays for the gap. 0 turns off all that environments do."
    )
    gap_function: str = option("identity", "invrat's h: identity or relu.")
    drop_cues: bool = option(True, "Under invariance, also keep the generator from reading plain shortcuts.")
    detect: str | None = option(None, "A label for which one sentence is enough, however much else a text says.")
    false_positive_rate: float | None = option(
        None, "Set the threshold so that this share of the rows without the `detect` label get it."
    )
    penalty_weight: float | None = option(None, "The weight of irm's and vrex's penalty, or groupdro's step size.")
    estimator: str | None = option(None, "Of the generator's gradient, such as pathwise or reinforce.")
    mask_samples: int | None = option(None, "Masks drawn for each input in training. Defaults to the objective's.")
    imputations: int | None = option(None, "Fills drawn for each of those. Defaults to the objective's.")
    regime: str | None = option(None, "What is done with a classifier to explain: fixed, self or surrogate.")
    schedule: str = option(
        "joint",
        "joint: all players step on every batch. G:P:A, such as 1:3:3: generator, predictor and adversary take turns.",
    )
    generator_learning_rate: float | None = option(None, "Defaults to learning_rate, or for a table to a third of it.")
    adversary_learning_rate: float | None = option(
        None, "Defaults to 1e-3 for the aware head alone, and to learning_rate for a whole predictor."
    )
    embedding_adam_beta2: float = option(0.9, "adam_beta2 for the word vectors. A low one holds rare words back.")
    freeze_layers: int = option(0, "Freeze a transformer's embeddings and this many of its lowest layers.")
    lora_rank: int | None = option(None, "Fine-tune a transformer through LoRA adapters of this rank, such as 8.")
    encoded_tokens: int | None = option(
        None, "The most that a frozen encoder reads of the training rows. By default 450,000 to 1.8 million."
    )

    text_column: str = option("text", "The column that holds the texts.")
    text_pair_column: str | None = option(None, "A claim, question or aspect about each text. Defaults to text_pair.")
    image_column: str = option("image", "The column that holds the images, or their paths.")
    label_column: str = option("label", "The column that holds the classes; or A,B,C, with a 0 or 1 for each label.")
    env_column: str = option("env", "The column that holds the environments: where each row came from.")
    validation_share: float = option(0.1, "The share of rows held out when there is no validation set.")
    group_column: str | None = option(None, "Rows that share a value of it are held out together, or not at all.")
    weight_column: str | None = option(None, "How much each training row counts. Rows of weight 0 are left out.")
    weight_classes: bool = option(True, "Give every class the same total weight in the loss.")
    balance_labels: bool = option(False, "Weight the rows so that every environment has the same mix of labels.")

    # Upstream's fields, with other defaults.
    output_dir: str = option(None, "The folder for the model and its card.")
    learning_rate: float | None = option(None, "Defaults to 0.04 / width for a transformer, and else to 2e-3 or so.")
    num_train_epochs: float | None = option(None, "Defaults to 3, or to more where the rows are few.")
    per_device_train_batch_size: int | None = option(None, "Defaults to 64, or to up to 256 rows of a large table.")
    per_device_eval_batch_size: int | None = option(None, "Defaults to 64, or to more where rows are quick to answer.")
    eval_strategy: str = option("epoch", "When to evaluate: no, steps or epoch.")
    save_strategy: str = option(
        "epoch", "When to save a checkpoint: no, steps, epoch or best. Give it to keep them once the run has finished."
    )
    save_total_limit: int | None = option(2, "How many checkpoints to keep.")
    logging_steps: float = option(50, "Log every this many steps.")
    load_best_model_at_end: bool | None = option(
        None, "Defaults to on where the objective and the validation rows have environments."
    )
    metric_for_best_model: str | None = option(None, "Defaults to invariant_score where a best one is chosen.")
    train_sampling_strategy: str | None = option(
        None, "random, group_by_length or sequential. Defaults to group_by_length for words, else to random."
    )
    bf16: bool | None = option(None, "Mixed precision. Defaults to on where a CUDA GPU has it, and to off elsewhere.")
    ddp_find_unused_parameters: bool | None = option(True, "Must stay on: players rest.")
    hub_strategy: str = option("end", "When to push: end, every_save, or with pickles checkpoint or all_checkpoints.")
    remove_unused_columns: bool = option(False, "Must stay off: the trainer picks its columns itself.")


@dataclass
class BenchmarkOptions:
    data_dir: str = option("data", "The folder with the corpora's source files; docs/results.md names them.")
    embeddings: str | None = option(None, "The GRU's first word vectors, as for `invrat train`.")
    work_dir: str = option("runs", "Finished runs are kept here, and shared by all studies. Delete it to start afresh.")
    only: list[str] | None = option(None, "Do only the runs whose names match one of these, such as 'RNP*'.")
    jobs: int | None = option(None, "Runs at a time, on one thread each. Defaults to the cores, up to 4.")

    def __post_init__(self) -> None:
        require_at_least("jobs", self.jobs, 1)


GROUPS: dict[str, tuple[type, ...]] = {
    "inspect": (InspectOptions, ReadOptions, EnvironmentOptions),
    "audit": (AuditOptions, TrialOptions, BanOptions, ReadOptions, EnvironmentOptions),
    "diagnose": (DiagnoseOptions, ReadOptions),
    "train": (
        PresetOption,
        DataOptions,
        ReadOptions,
        EnvironmentOptions,
        ModelOptions,
        BanOptions,
        MethodOptions,
    ),
    "adapt": (AdaptOptions, ReadOptions),
    "explain": (ExplainOptions, ReadOptions),
    "evaluate": (EvaluateOptions, ReadOptions),
    "report": (ReportOptions, ReadOptions),
    "push": (PushOptions,),
    "export": (ExportOptions,),
    "serve": (ServeOptions,),
    "benchmark": (BenchmarkOptions,),
}


def joined_keywords(*each: Mapping[str, Any]) -> dict[str, Any]:
    """Join keywords of `train`. Those that take several values get them all."""
    joined: dict[str, Any] = {}
    for name, value in (item for keywords in each for item in keywords.items()):
        if name in joined and name in (*REPEATED, "ignore_columns"):
            lists = (own if isinstance(own, list) else [own] for own in (joined[name], value))
            value = list(dict.fromkeys(chain.from_iterable(lists)))
        joined[name] = value
    return joined
