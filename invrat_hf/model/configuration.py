"""Everything that decides the shape and the inference of an `InvRatModel`."""

import copy
from dataclasses import field
from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from ..errors import InvRatError, require_at_least, require_choice
from .encoders.gru import GRUEncoderConfig
from .encoders.ngrams import NgramEncoderConfig  # noqa: F401  # defining it registers it
from .inputs.bans import check_terms
from .inputs.kinds import FROZEN_TEXTS, MULTI_LABEL, PAIRS, RECORDS, TEXTS, InputKind
from .inputs.segmentation import TEXT_UNITS
from .migration import FORMAT_VERSION, migrated
from .registry import IMPUTERS, SAMPLERS
from .targets import OneClass, SeveralLabels

TRAINED_INSTEAD = "Use `encoder='gru'`, or for a table mlp and for images cnn."
ABOUT_NEEDS = (
    "`about` chooses among the sentences or phrases of single texts, which invrat or rnp train with any encoder but "
    "ngrams. Leave it out, or leave out `unit`, `objective`, `schedule` and the like."
)
TABLE_SETTLED_WITHIN = 0.045  # rows are often ranked, which takes finer probabilities than their labels do
SUB_CONFIGS = ("encoder_config", "classifier_config", "masked_lm_config", "table_config")


class InvRatConfig(PreTrainedConfig):
    """Configuration of an `InvRatModel`. `InvRatModel.from_encoder` takes these fields as keywords.

    Args:
        unit: What is kept or dropped whole. Of a text: `phrase`, `sentence` or `word`; of a table: `column`; of an
            image: `patch` or `pixel`. Defaults to the first, or to `word` for the samplers that need it.
        patch_size: A patch's side, in pixels.
        sampler: How scores become a mask: `budget`, `threshold`, `penalty`, `chunk`, `window`, `subset`, `bernoulli` or
            `settle`. The default follows the objective and the other settings.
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
        max_words: A longer phrase or sentence is cut into pieces.
        cut_at_punctuation: Cut it at the end of the phrase that reaches that length, and not evenly.
        freeze_encoder: Read each unit once with the encoder as it is, and learn linear votes of its vector and n-grams.
        int8: On a CPU, run a frozen BERT in 8-bit integers. `from_encoder` turns it on.
        settled_within: The `settle` sampler stops once further units would move the probability by less than this.
        about: What the label is about, in a few words. Rationales of sentences or phrases keep to that subject.
        banned_terms: Words and phrases that are deleted from every text before it is read.
        text_columns: Each input is a dict that holds these texts, and the features of `rows` if those are given.
        reads_pairs: Each input is a dict of `text` and `text_pair`. It needs `freeze_encoder`.
        problem_type: With `multi_label_classification`, a text may have any number of the labels.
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
    max_words: dict[str, int] = field(default_factory=lambda: {"phrase": 8, "sentence": 64})
    cut_at_punctuation: bool = False
    freeze_encoder: bool = False
    int8: bool = False
    settled_within: float = 0.15
    about: str | None = None
    banned_terms: list[str] | None = None
    text_columns: list[str] | None = None
    reads_pairs: bool = False

    # Constants of inference. A checkpoint that lacks one was made with the value here, so these never change.
    score_steps: int = 1024  # scores are ranked after rounding to one part in this many
    longest_window: int = 512  # of tokens, that any pretrained model is given at once
    rare_unit_rate: float = 0.05  # see `UnitFilter`
    score_floor: float = -2.0  # see `SettleSampler`
    irrelevant_score: float = -6.0  # see `LinearGenerator`
    sharpness: float = 3.0  # of the soft maximum; see `PooledVotes`

    # Set by `from_encoder`.
    encoder_config: Any = None
    window: int = 512
    prefix_token_ids: list[int] | tuple[int, ...] = ()
    suffix_token_ids: list[int] | tuple[int, ...] = ()
    tokenizer_frame: list[list[int]] | None = None  # the same two, even where the encoder has no use for them
    pair_separator: list[int] | None = None  # the token ids between a text and its pair
    classifier_config: Any = None  # of the user's classifier, if that is a Transformers model
    masked_lm_config: Any = None
    table_config: Any = None  # of the columns beside a text
    mask_token_id: int | None = None
    added_tokens: list[str] | None = None  # see inputs/added_tokens.py
    first_added_id: int = 0
    unk_token_id: int | None = None  # what the encoder reads in their place
    encoder_name: str | None = None  # of a frozen encoder from the Hub
    base_models: dict[str, dict[str, str | None]] | None = None  # whose weights it holds: `revision` and `license`
    encoder_digest: str | None = None  # SHA-256 of a frozen encoder's weights
    pooling: str = "mean"  # of a frozen encoder's states; several are joined by +
    unpooled_tokens: int = 0  # at the start of each window
    dense_layers: list[dict[str, Any]] | None = None  # after the pooling
    stores_rare_values: bool = True  # as formats 1 and 2 did; see inputs/privacy.py
    pixel_range: list[int] | None = field(default_factory=lambda: [0, 65535])  # see `open_image`; as up to format 3
    # Set by the trainer.
    ngram_count: int = 0
    topic_size: int = 0  # above 0, the generator is a `TopicGenerator`
    turns_taken: int = 0  # by that generator, in the last run
    relevance_per_label: bool = False  # see `LinearGenerator`
    keeps_subject: bool = False  # the rationale is every unit on the subject, however soon the answer is settled
    game: dict[str, Any] | None = None  # `steadier_by`, in the game's test; empty if environments went unused
    tuned_scores: bool = False  # the generator adds linear terms of a unit's vector and tokens; see migration.py
    detected: list[int] | None = None  # the classes or labels whose votes are pooled by a soft maximum
    doubts_disagreement: bool = False  # the training texts were single units; see `caution`
    logit_scale: float = 1.0  # the calibration
    logit_bias: list[float] | None = None
    class_rates: list[float] | None = None  # that it is calibrated to
    decision_shift: list[float] | None = None  # added to the calibrated logits, to meet a false-positive rate
    false_positive_rate: dict[str, float] | None = None  # that was asked for, under the label's name
    thresholds: list[float] | None = None  # of several labels: the probability above which each is given
    validation_score: list[int] | None = None  # right answers and rows, for `evaluate` to compare with
    familiarity: dict[str, Any] | None = None  # see `Familiarity`
    imputer_shapes: dict[str, list[int]] | None = None  # of what it stores; None until it is fitted
    frozen_predictor: bool = False  # the user's classifier is the predictor
    baseline_predictor: bool = False
    dropped_cues: dict[str, list[list[int]]] | None = None  # token ids of the words and phrases that are never read
    filters_units: bool = False  # the generator does not see the columns or patches that it never keeps
    aware: bool = True
    folded: bool = False  # the generator uses the predictor's encoder
    weighs_environments: bool = False
    complement_predictor: bool = False
    introspective: bool = False
    trained_on_names: bool = False  # then the classes' order is ours, and a label 0 or 1 could mean either
    columns: dict[str, str] | None = None
    training_keywords: dict[str, Any] | None = None  # those of `train` that shaped it; see api/own_keywords.py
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
        self.sampler = self.sampler or self._default_sampler()
        require_choice("sampler", self.sampler, SAMPLERS)
        self.unit = self.unit or self.inputs.units[-1 if SAMPLERS[self.sampler].words_only else 0]
        self.imputer = self.imputer or self.inputs.defaults.imputer
        self.check()
        super().__post_init__(**kwargs)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        return super().from_dict(migrated(config_dict), **kwargs)

    @property
    def kind(self) -> str:
        """The kind of input: `text`, `table` or `image`."""
        return self.inputs.name

    @property
    def inputs(self) -> InputKind:
        """What there is to know of that kind."""
        if not self.freeze_encoder:
            return getattr(self.encoder_config, "inputs", TEXTS)
        if self.reads_pairs:
            return PAIRS
        return RECORDS if self.text_columns else FROZEN_TEXTS

    @property
    def token_count(self) -> int:
        """The number of token ids: the encoder's, and those that are added."""
        return max(int(self.encoder_config.vocab_size), self.first_added_id + len(self.added_tokens or ()))

    @property
    def cutting(self) -> tuple[bool, bool]:
        """The last two arguments of `segment`."""
        return self.cut_at_punctuation, bool(self.added_tokens)

    @property
    def feature_size(self) -> int:
        """The width of what the encoder makes of a unit or an input."""
        if self.dense_layers:
            return int(self.dense_layers[-1]["out_features"])
        return int(self.encoder_config.hidden_size) * len(self.pooling.split("+"))

    @property
    def of_the_table(self) -> "InvRatConfig":
        """Return the config of an additive model of the columns beside a text. The two share `table_config`."""
        return InvRatConfig(
            encoder_config=self.table_config,
            id2label=self.id2label,
            sampler="settle",
            settled_within=TABLE_SETTLED_WITHIN,
        )

    @property
    def target(self) -> OneClass:
        """The kind of answer."""
        if self.problem_type == MULTI_LABEL:
            return SeveralLabels(self)
        return OneClass(self)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing: saving always writes the code, flattened. Upstream's own copying cannot follow its imports."""

    def _default_sampler(self) -> str:
        if self.chunk_length is not None:
            return "window" if self.unit == "sentence" else "chunk"
        if self.keep is not None:
            return "subset"
        return (self.unit in TEXT_UNITS and TEXT_UNITS[self.unit].sampler) or self.inputs.defaults.sampler

    def check(self) -> None:
        """Refuse settings that do not go together."""
        kind, sampler = self.inputs, SAMPLERS[self.sampler]
        if kind.is_solved:
            self._check_solved()
        else:
            require_choice("imputer", self.imputer, [name for name, cls in IMPUTERS.items() if self.kind in cls.kinds])
        require_choice("unit", self.unit, kind.units)
        if not (sampler.has_fixed_size or kind.settles):
            raise InvRatError(
                f"The {self.sampler} sampler needs `freeze_encoder` or `encoder='additive'`. Use another `sampler`."
            )
        if sampler.words_only and self.unit != "word":
            raise InvRatError(
                f"The {self.sampler} sampler selects words, not {self.unit}s. Use `unit='word'`, or keep "
                f"`unit={self.unit!r}` and set the size with `sparsity` alone."
            )
        if sampler.uses_chunk_length != (self.chunk_length is not None):
            raise InvRatError("`chunk_length` and `sampler='chunk'` go together. Give `chunk_length` alone.")
        if sampler.uses_chunk_length and "word" not in kind.units:
            raise InvRatError("`chunk_length` counts the words of a text. Give `keep` or `sparsity` instead.")
        if self.keep is not None and not sampler.uses_keep:
            raise InvRatError(f"The {self.sampler} sampler does not count units. Give `sparsity` in place of `keep`.")
        for setting in ("chunk_length", "keep", "patch_size", "inference_imputations"):
            require_at_least(setting, getattr(self, setting), 1)
        if set(self.max_words) != {"phrase", "sentence"} or min(self.max_words.values()) < 1:
            raise InvRatError(f"Give max_words a length of 1 or more for phrase and sentence, not {self.max_words}.")
        if not (0 < self.sparsity <= 1 or (self.sparsity == 0 and sampler.may_want_none)):
            raise InvRatError(f"`sparsity` is the share kept: above 0 and at most 1, not {self.sparsity}.")
        if terms := self.banned_terms:
            check_terms(terms)
            if not self.inputs.has_tokens:
                raise InvRatError("`ban` deletes words from texts. Leave a table's column out with `ignore_columns`.")
        if self.about is not None and not self._may_have_subject():
            raise InvRatError(ABOUT_NEEDS)
        if not 0 <= self.dropout < 1:
            raise InvRatError(f"`dropout` must be at least 0 and below 1, not {self.dropout}.")

    def _may_have_subject(self) -> bool:
        if self.inputs.is_solved:
            return self.encoder_digest is not None and not self.reads_pairs
        return self.inputs.has_tokens

    def _check_solved(self) -> None:
        if SAMPLERS[self.sampler].words_only or self.chunk_length:
            raise InvRatError(f"A frozen encoder cannot select words, as {self.sampler} does. Use `encoder='gru'`.")
        if self.imputer != self.inputs.defaults.imputer or not self.shared_trunk:
            raise InvRatError(f"This encoder takes no `imputer` and no `shared_trunk=False`. {TRAINED_INSTEAD}")


def changed(config: InvRatConfig, settings: dict[str, Any]) -> InvRatConfig:
    """A checked copy with other settings."""
    other = copy.copy(config)
    other.update(settings)
    other.check()
    return other


def has_class_names(config: PreTrainedConfig) -> bool:
    return any(name != f"LABEL_{number}" for number, name in config.id2label.items())


def reads_units_alone(config: InvRatConfig) -> bool:
    """Whether the predictor sums the votes of units that it encodes one by one."""
    is_alone = config.unit in TEXT_UNITS and TEXT_UNITS[config.unit].read_alone
    return is_alone and not (config.frozen_predictor or IMPUTERS[config.imputer].fills_in)


def size_setting(config: InvRatConfig) -> str:
    """The name of the setting that decides how much is kept. A count overrides the share."""
    usual = "sparsity" if SAMPLERS[config.sampler].has_fixed_size else "settled_within"
    return next((name for name in ("chunk_length", "keep") if getattr(config, name)), usual)


def _rebuild(saved: dict[str, Any]) -> PreTrainedConfig:
    try:
        return AutoConfig.for_model(**saved)
    except ValueError as error:
        raise InvRatError(
            f"This model's encoder, {saved['model_type']!r}, is not registered with Transformers. "
            "Import the module that defines it before loading the model."
        ) from error
