"""Everything that decides the shape and the inference of an `InvRatModel`."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from .encoders import GRUEncoderConfig
from .errors import InvRatError, require_at_least, require_choice
from .parts import IMPUTERS, PROCESSORS, SAMPLERS

FORMAT_VERSION = 1
SUB_CONFIGS = ("encoder_config", "classifier_config", "masked_lm_config")


class InvRatConfig(PreTrainedConfig):
    """Configuration of an `InvRatModel`. `InvRatModel.from_encoder` takes these fields as keywords.

    Args:
        unit: What is kept or dropped whole. Of a text: `phrase`, `sentence` or `word`; of a table: `column`; of an
            image: `patch` or `pixel`. Defaults to the first, or to `word` for the samplers that need it.
        patch_size: A patch's side, in pixels.
        sampler: How scores become a mask: `budget`, `threshold`, `penalty`, `chunk`, `subset` or `bernoulli`. The
            default follows the objective and the other settings.
        sparsity: The share of an input to keep.
        keep: Keep this many units instead.
        chunk_length: Keep one run of this many words instead.
        imputer: What stands in for the dropped units. The default follows the objective and the kind of input.
        fill_value: The constant imputers' value, in scaled units.
        inference_imputations: How many fills of a random imputer an answer is averaged over.
        sample_masks: Draw masks at random in training. If false, train on the masks that inference uses.
        sparsity_weight: Weight of the `penalty` and `bernoulli` samplers' distance from `sparsity`.
        continuity_weight: Weight of the `penalty` sampler's count of changes between kept and dropped.
        num_environments: With two or more, the model has an environment-aware head.
        shared_trunk: The aware head reads the predictor's features. If false it has a predictor of its own.
        dropout: Dropout on the features that the prediction heads read.
        freeze_embeddings: Leave the encoders' word vectors as they are.
    """

    model_type = "invrat"
    sub_configs: ClassVar[dict[str, type]] = dict.fromkeys(SUB_CONFIGS, AutoConfig)

    unit: str = ""
    patch_size: int = 4
    sampler: str = ""
    sparsity: float = 0.2
    keep: int | None = None
    chunk_length: int | None = None
    imputer: str = ""
    fill_value: float = 0.0
    inference_imputations: int = 16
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
    tokenizer_frame: list[list[int]] | None = None  # the same two, even where the encoder has no use for them
    classifier_config: Any = None  # of the user's classifier, if that is a Transformers model
    masked_lm_config: Any = None
    mask_token_id: int | None = None
    # Set by the trainer.
    imputer_shapes: dict[str, list[int]] | None = None  # of what it stores; None until it is fitted
    frozen_predictor: bool = False  # the user's classifier is the predictor
    baseline_predictor: bool = False
    dropped_cues: dict[str, list[list[int]]] | None = None  # token ids of the words and phrases that are never read
    blinkered: bool = False  # the generator does not see the columns or patches that it never keeps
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
        for name in SUB_CONFIGS:
            if isinstance(getattr(self, name), dict):
                setattr(self, name, _rebuild(getattr(self, name)))
        processor = PROCESSORS[self.kind]
        self.sampler = self.sampler or self._default_sampler()
        require_choice("sampler", self.sampler, SAMPLERS)
        self.unit = self.unit or (processor.finest_unit if SAMPLERS[self.sampler].words_only else processor.units[0])
        self.imputer = self.imputer or processor.default_imputer
        self.check()
        super().__post_init__(**kwargs)

    @property
    def kind(self) -> str:
        """Of input: `text`, `table` or `image`."""
        return getattr(self.encoder_config, "input_kind", "text")

    def _default_sampler(self) -> str:
        if self.chunk_length is not None:
            return "chunk"
        if self.keep is not None or self.kind != "text":
            return "subset"
        return "threshold" if self.unit == "sentence" else "budget"

    def check(self) -> None:
        require_choice("unit", self.unit, PROCESSORS[self.kind].units)
        require_choice("imputer", self.imputer, [name for name, own in IMPUTERS.items() if self.kind in own.kinds])
        sampler = SAMPLERS[self.sampler]
        if sampler.words_only and self.unit != "word":
            raise InvRatError(
                f"The {self.sampler} sampler selects words, not {self.unit}s. Use --unit word, or keep "
                f"--unit {self.unit} and set the size with --sparsity alone."
            )
        if sampler.uses_chunk_length != (self.chunk_length is not None):
            raise InvRatError("--chunk_length and --sampler chunk go together. Give --chunk_length alone.")
        if self.keep is not None and not sampler.uses_keep:
            raise InvRatError(f"The {self.sampler} sampler does not count units. Give --sparsity in place of --keep.")
        for setting in ("chunk_length", "keep", "patch_size", "inference_imputations"):
            require_at_least(setting, getattr(self, setting), 1)
        if not (0 < self.sparsity <= 1 or (self.sparsity == 0 and sampler.may_want_none)):
            raise InvRatError(f"--sparsity is the share kept: above 0 and at most 1, not {self.sparsity}.")
        if not 0 <= self.dropout < 1:
            raise InvRatError(f"--dropout must be at least 0 and below 1, not {self.dropout}.")


def size_setting(config: InvRatConfig) -> str:
    """The name of the setting that decides how much is kept. A count overrides the share."""
    return next((name for name in ("chunk_length", "keep") if getattr(config, name)), "sparsity")


def _rebuild(saved: dict[str, Any]) -> PreTrainedConfig:
    try:
        return AutoConfig.for_model(**saved)
    except ValueError as error:
        raise InvRatError(
            f"This model's encoder, {saved['model_type']!r}, is not registered with Transformers. "
            "Import the module that defines it before loading the model."
        ) from error
