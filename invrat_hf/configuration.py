"""Everything that decides the shape and the inference of an `InvRatModel`."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from .encoders import GRUEncoderConfig
from .errors import InvRatError, require_at_least, require_choice
from .samplers import SAMPLERS
from .segmentation import TEXT_UNITS

FORMAT_VERSION = 1


class InvRatConfig(PreTrainedConfig):
    """Configuration of an `InvRatModel`. `InvRatModel.from_encoder` takes these fields as keywords.

    Args:
        unit: What is kept or dropped whole: `phrase`, `sentence` or `word`. Defaults to `phrase`, or to
            `word` for the samplers that need it.
        sampler: How scores become a mask: `budget`, `threshold`, `penalty`, `chunk` or `all`. Defaults to
            `budget`; to `threshold` for sentences, and to `chunk` when `chunk_length` is set.
        sparsity: The share of a text's tokens to keep.
        chunk_length: Keep one run of this many words instead.
        sample_masks: Draw masks at random in training. If false, train on the masks that inference uses.
        sparsity_weight: Weight of the `penalty` sampler's distance from `sparsity`.
        continuity_weight: Weight of the `penalty` sampler's count of changes between kept and dropped.
        num_environments: With two or more, the model has an environment-aware head.
        shared_trunk: The aware head reads the predictor's features. If false it has a predictor of its own.
        dropout: Dropout on the features that the prediction heads read.
        freeze_embeddings: Leave the encoders' word vectors as they are.
    """

    model_type = "invrat"
    sub_configs: ClassVar[dict[str, type]] = {"encoder_config": AutoConfig}

    unit: str = ""
    sampler: str = ""
    sparsity: float = 0.2
    chunk_length: int | None = None
    sample_masks: bool = True
    sparsity_weight: float = 1.0
    continuity_weight: float = 0.1
    num_environments: int = 0
    shared_trunk: bool = True
    dropout: float = 0.2
    freeze_embeddings: bool = False

    # Set by `from_encoder`.
    encoder_config: Any = None
    window: int = 512
    prefix_token_ids: list[int] | tuple[int, ...] = ()
    suffix_token_ids: list[int] | tuple[int, ...] = ()
    # Set by the trainer.
    dropped_cues: dict[str, list[list[int]]] | None = None  # token ids of the words and phrases that are never read
    aware: bool = True
    folded: bool = False  # the generator uses the predictor's encoder
    weighs_environments: bool = False
    complement_predictor: bool = False
    introspective: bool = False
    trained_on_names: bool = False  # then the classes' order is ours, and a label 0 or 1 could mean either
    columns: dict[str, str] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise InvRatError(
                f"This checkpoint has format {self.format_version}, and this version of invrat_hf reads up to "
                f"{FORMAT_VERSION}. Upgrade invrat_hf."
            )
        if self.encoder_config is None:
            self.encoder_config = GRUEncoderConfig()
        elif isinstance(self.encoder_config, dict):
            self.encoder_config = _rebuild_encoder_config(self.encoder_config)
        by_unit = "threshold" if self.unit == "sentence" else "budget"
        self.sampler = self.sampler or (by_unit if self.chunk_length is None else "chunk")
        require_choice("sampler", self.sampler, SAMPLERS)
        self.unit = self.unit or ("word" if SAMPLERS[self.sampler].words_only else "phrase")
        require_choice("unit", self.unit, TEXT_UNITS)
        self._check_selection()
        if not 0 <= self.dropout < 1:
            raise InvRatError(f"--dropout must be at least 0 and below 1, not {self.dropout}.")
        super().__post_init__(**kwargs)

    def _check_selection(self) -> None:
        sampler = SAMPLERS[self.sampler]
        if sampler.words_only and self.unit != "word":
            raise InvRatError(
                f"The {self.sampler} sampler selects words, not {self.unit}s. Use --unit word, or keep "
                f"--unit {self.unit} and set the size with --sparsity alone."
            )
        if sampler.uses_chunk_length != (self.chunk_length is not None):
            raise InvRatError("--chunk_length and --sampler chunk go together. Give --chunk_length alone.")
        require_at_least("chunk_length", self.chunk_length, 1)
        if not 0 < self.sparsity <= 1:
            raise InvRatError(f"--sparsity is the share kept: above 0 and at most 1, not {self.sparsity}.")


def _rebuild_encoder_config(saved: dict[str, Any]) -> PreTrainedConfig:
    try:
        return AutoConfig.for_model(**saved)
    except ValueError as error:
        raise InvRatError(
            f"This model's encoder, {saved['model_type']!r}, is not registered with Transformers. "
            "Import the module that defines it before loading the model."
        ) from error
