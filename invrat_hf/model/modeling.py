"""The model: a generator picks units, and a predictor classifies from those alone."""

import copy
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, PreTrainedModel, PreTrainedTokenizerBase
from transformers import initialization as init
from transformers.utils import ModelOutput

from ..errors import InvRatError
from .adapters import adapted_layers, merged_state
from .configuration import InvRatConfig
from .encoders.cpu import prepare_for_forks
from .encoders.layers import depth_of
from .from_encoder import GRU, Request, Start, load_classifier, start_of
from .inputs.bans import with_bans
from .inputs.frames import from_arrow
from .inputs.kinds import ADDITIVE_TABLES, FROZEN_TEXTS, IMAGES, PAIRS, PHOTOGRAPHS, RECORDS, TABLES, TEXTS
from .inputs.tokenization import require_fast, token_flags, with_added_tokens
from .inputs.units import Originals, Units
from .masking.samplers import Selection
from .migration import UNUSED_WEIGHTS
from .networks.column_votes import ColumnPredictor, MarginGenerator, TableHead
from .networks.familiarity import DISTANCE, Familiarity
from .networks.frozen_trunks import FrozenTrunk
from .networks.outputs import PredictorOutput, Reading
from .networks.patches import PatchGenerator, PatchPredictor
from .networks.players import ArrayGenerator, AwareHead, Generator, IntrospectionGate, Predictor, UnitFilter
from .networks.pooling import PooledVotes, caution
from .networks.topics import TopicGenerator
from .networks.trunk import Trunk, copy_weights
from .networks.voting import LinearGenerator, PairPredictor, VotingPredictor
from .networks.wrapped import Classifier, TokenModuleClassifier, check_on_own_rows, wrap_classifier
from .registry import IMPUTERS, PROCESSORS, SAMPLERS
from .saving import SavedModel

PLAYERS = ("generator", "predictor", "adversary")
NETWORKS: dict[str, Any] = {  # each variant's generator and predictor
    TEXTS.variant: (Generator, Predictor),
    TABLES.variant: (ArrayGenerator, Predictor),
    IMAGES.variant: (ArrayGenerator, Predictor),
    FROZEN_TEXTS.variant: (LinearGenerator, VotingPredictor),
    RECORDS.variant: (LinearGenerator, VotingPredictor),
    PAIRS.variant: (LinearGenerator, PairPredictor),
    ADDITIVE_TABLES.variant: (MarginGenerator, ColumnPredictor),
    PHOTOGRAPHS.variant: (PatchGenerator, PatchPredictor),
}
# Each setting that training may choose, and the arguments of `from_encoder` that fix it.
FIXED_BY = {
    "sampler": ("sampler", "chunk_length"),
    "imputer": ("imputer", "masked_lm"),
    "sparsity": ("sparsity", "keep"),
    "sparsity_weight": ("sparsity_weight",),
    "fill_value": ("fill_value",),
    "unit": ("unit", "sampler"),
    "encoder_layers": ("encoder_layers",),
}


@dataclass
class InvRatOutput(ModelOutput):
    """The fields after `logits` have a value per token, column or pixel, and all those of a unit hold the same.

    Where a text has several labels, each of those fields has a last axis for the label, and `logits` are log-odds.

    Args:
        loss: Cross-entropy, when `labels` are given.
        logits: (batch, classes).
        rationale_mask: 1 at the tokens that the predictor saw, else 0.
        rationale_scores: The generator's probability of keeping the token's unit.
        unit_ids: The number of the token's unit within its text; -1 at padding and special tokens.
        contributions: How far the token's unit moved the predicted class's logit ahead of the mean of the
            others. Only for phrases, sentences and the additive model's columns.
        shares: Each token's own part in that. Only over a frozen encoder or n-grams.
        column_mask: (batch, columns): 1 at the columns beside a text that were heard.
        column_contributions: (batch, columns).
        probabilities: (batch, classes), calibrated. This and the next two come with `output_details=True`.
        base: (batch,): what the contributions are added to.
        familiar: (batch,): whether the input is like the training rows. Only for solved models, from format 4.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    rationale_mask: Tensor | None = None
    rationale_scores: Tensor | None = None
    unit_ids: Tensor | None = None
    contributions: Tensor | None = None
    shares: Tensor | None = None
    column_mask: Tensor | None = None
    column_contributions: Tensor | None = None
    probabilities: Tensor | None = None
    base: Tensor | None = None
    familiar: Tensor | None = None


class InvRatModel(SavedModel):
    """A classifier that decides from a few units of its input, and says which.

    Start one with `from_encoder`, train it with `InvRatTrainer`, and reload it with `from_pretrained`.
    """

    config_class = InvRatConfig
    base_model_prefix = "invrat"
    accepts_loss_kwargs = False  # or Trainer would not divide the loss by the accumulation steps
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _keys_to_ignore_on_load_unexpected = UNUSED_WEIGHTS
    token_flags: Any  # (vocabulary,); for text
    environment_scores: Tensor | None  # (environments,); the logarithms of their weights in the loss

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        prepare_for_forks()
        flags = torch.zeros(config.token_count, dtype=torch.int32) if config.inputs.has_tokens else None
        self.register_buffer("token_flags", flags)
        self.register_buffer("environment_scores", None)
        self.processor: Any = PROCESSORS[config.inputs.processor](config)
        self.open_settings: set[str] = set()  # left at defaults that training may replace
        self._classifier: list[Classifier] = []  # in a list, so that it is not saved unless it is the predictor
        self.sampler = SAMPLERS[config.sampler](config)
        self.imputer = IMPUTERS[config.imputer](config, self.processor)
        predictor = NETWORKS[config.inputs.variant][1]
        self.generator: Any = self._generator_class()(config)
        self.predictor: Any = self._saved_classifier() if config.frozen_predictor else predictor(config)
        self.table_head = None if config.table_config is None else TableHead(config)
        self.familiarity = None if config.familiarity is None else Familiarity(config)
        self.aware_head: AwareHead | None = None
        self.unit_filter: UnitFilter | None = None
        self.aware_predictor: Predictor | None = None
        self.complement_predictor: Predictor | None = None
        self.baseline_predictor: Predictor | None = None
        self.introspector: Predictor | None = None
        self.introspection_gate: IntrospectionGate | None = None
        self._build_optional_parts()
        self.post_init()

    @property
    def tokenizer(self) -> Any:
        return self.processor.tokenizer

    @tokenizer.setter
    def tokenizer(self, tokenizer: PreTrainedTokenizerBase | None) -> None:
        if tokenizer is not None:
            require_fast(tokenizer)
            tokenizer = with_added_tokens(tokenizer, self.config)
        self.processor.tokenizer = with_bans(tokenizer, self.config.banned_terms)

    @property
    def given_classifier(self) -> Classifier | None:
        """The user's own model, if this one explains it."""
        return self.predictor if self.config.frozen_predictor else next(iter(self._classifier), None)

    @property
    def additive_part(self) -> Any:
        """What holds the `processor` and the `predictor` of columns that vote: this model, its table head, or None."""
        return self if isinstance(self.predictor, ColumnPredictor) else self.table_head

    @classmethod
    def from_encoder(
        cls,
        encoder: str | PreTrainedModel = GRU,
        *,
        texts: Iterable[str] | None = None,
        rows: Any = None,
        images: Iterable[Any] | None = None,
        groups: Iterable[Any] | None = None,
        hidden_size: int | None = None,
        embeddings: str | os.PathLike[str] | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        ignore_columns: Collection[str] = (),
        categorical_columns: Collection[str] = (),
        image_size: int | None = None,
        classifier: Any = None,
        masked_lm: Any = None,
        encoder_layers: int | None = None,
        freeze_encoder: bool = False,
        **settings: Any,
    ) -> Self:
        """Start an untrained model. A text model's tokenizer is `model.tokenizer`, and is saved with it.

        Args:
            encoder: For text `"gru"`, `"ngrams"`, a BERT-family encoder's Hub id or folder, or an encoder object. The
                last three are fine-tuned unless `freeze_encoder=True`. For tables `"additive"` or `"mlp"`. With
                `images`, `"cnn"` or a vision transformer, which stays frozen.
            texts: Training texts, from which the vocabulary of the GRU or the n-grams is built. A frozen encoder's
                gains the characters that it lacks.
            rows: A table's training rows: a dataset, a DataFrame or dicts. They settle its types and scales.
                With `text_columns`, its other columns vote beside the texts.
            images: Training images. They settle the CNN's size and channels.
            groups: The group of each text or row, such as its author. A value is then stored only if several have it.
            hidden_size: The width of the MLP, of the CNN's last layer, or of the GRU's two directions together.
            embeddings: The GRU's first word vectors: a GloVe-format file, here or in a Hub repository, or an
                encoder whose table and tokenizer are borrowed. Without it they start at random.
            tokenizer: A tokenizer to use in place of the built or loaded one.
            ignore_columns: Columns of `rows` that are not features, besides `label` and `env`.
            categorical_columns: Those whose numbers are codes. A DataFrame's categories are so anyway.
            image_size: The longer side to which images are scaled.
            classifier: A trained model to explain: a sequence classifier or its Hub id, a torch module that gives
                logits, or a function that gives probabilities.
            masked_lm: A masked language model or its Hub id, to fill in the dropped words.
            encoder_layers: Keep only this many of a text transformer's lowest layers. Without it, training chooses a
                frozen one's.
            freeze_encoder: Read each unit once with the named encoder as it is, and do not fine-tune it.
            settings: Fields of `InvRatConfig`, such as `num_labels`, `unit` and `sparsity`.
        """
        for name in settings:
            if not (hasattr(InvRatConfig, name) or name in InvRatConfig.__dataclass_fields__):
                raise InvRatError(f"InvRatConfig has no setting {name!r}. Check its spelling.")
        request = Request(
            encoder=encoder,
            texts=from_arrow(texts),
            rows=from_arrow(rows),
            images=images,
            groups=None if groups is None else list(groups),
            hidden_size=hidden_size,
            embeddings=None if embeddings is None else os.fspath(embeddings),
            tokenizer=tokenizer,
            ignore_columns=ignore_columns,
            categorical_columns=categorical_columns,
            image_size=image_size,
            classifier=classifier,
            masked_lm=masked_lm,
            encoder_layers=encoder_layers,
            freeze_encoder=freeze_encoder,
            settings=settings,
        )
        start = start_of(request)
        model = cls(InvRatConfig(**start.settings))
        given = {name for name, value in (vars(request) | settings).items() if value is not None}
        model.open_settings = {name for name, fixers in FIXED_BY.items() if given.isdisjoint(fixers)}
        model._load_start(start)
        if start.classifier is not None:
            model._attach(start.classifier)
            check_on_own_rows(model.given_classifier, request.rows)
        return model.eval()

    def _load_start(self, start: Start) -> None:
        for trunk in self.trunks():
            trunk.load_encoder_weights(start.encoder)
        if isinstance(self.predictor, PatchPredictor):
            copy_weights(start.encoder, self.predictor.encoder.backbone)
        if start.dense_weights:
            self.predictor.trunk.dense.load_state_dict(start.dense_weights)
        if start.tokenizer is not None:
            self.tokenizer = start.tokenizer
            self.token_flags.copy_(token_flags(self.tokenizer, len(self.token_flags)))
        if start.masked_lm is not None:
            self.imputer.adopt(start.masked_lm)

    def sharing_encoder(self) -> Self:
        """Return a copy that can be fitted anew. It shares the frozen encoder and the tokenizer, so it is quick."""
        shared = [self.tokenizer, *(getattr(self.predictor, name, None) for name in ("trunk", "encoder"))]
        return copy.deepcopy(self, {id(part): part for part in shared})

    @classmethod
    def from_pretrained(
        cls, name: Any, *args: Any, classifier: Any = None, output_loading_info: bool = False, **kwargs: Any
    ) -> Any:
        """Load a saved model with its tokenizer.

        `classifier` is the model that was explained, as given to `from_encoder`, where the checkpoint lacks it.
        """
        model, info = cls._load_whole(name, *args, **kwargs)
        if classifier is not None:
            model._attach(load_classifier(classifier))
        return (model, info) if output_loading_info else model

    def activation_checkpointing_enable(self, activation_checkpointing_kwargs: Any = None, **options: Any) -> None:
        # The re-entrant kind cannot give the gradient in the mask alone, which the generator needs.
        settings = (activation_checkpointing_kwargs or {}) | {"use_reentrant": False}
        for trunk in self.trunks():
            trunk.checkpoint_activations(settings, **options)

    def add_adapter(self, adapter_config: Any, adapter_name: str | None = None) -> None:
        """Train PEFT's adapters, such as LoRA, in place of the encoder's own weights. They are saved merged.

        Args:
            adapter_config: A `peft.LoraConfig` or the like. It goes to each encoder that has no adapter yet.
            adapter_name: As in Transformers.
        """
        if not (self.trained_trunks() and depth_of(self.config.encoder_config)):
            raise InvRatError(
                "Adapters such as `lora_rank` are for a transformer of texts that is fine-tuned. Name one as "
                "`encoder`, and leave out `freeze_encoder`."
            )
        for trunk in self.trunks():
            if not adapted_layers(trunk):
                trunk.encoder.add_adapter(copy.deepcopy(adapter_config), adapter_name)

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        rationale_mask: Tensor | None = None,
        objective: Callable[..., dict[str, Tensor]] | None = None,
        input_values: Tensor | None = None,
        originals: Originals | None = None,
        column_mask: Tensor | None = None,
        output_details: bool = False,
        **kwargs: Any,
    ) -> InvRatOutput | dict[str, Tensor]:
        """Classify a batch of token ids of any length, or the `input_values` that `model.processor` makes.

        Args:
            rationale_mask: As in the output. Classify from these parts, and not from the generator's choice.
            originals: From `model.processor`, where the predictor is a function or module of the user's.
            column_mask: The same as `rationale_mask`, for the columns beside a text.
            output_details: Also give the fields of the output that only the pipeline needs.
            objective: For `InvRatTrainer`. The game is played inside `forward` because mixed precision and
                gradient synchronisation wrap this call and nothing else.
        """
        units, mask = self.find_units(input_ids, attention_mask, rationale_mask, input_values, originals)
        if objective is not None:
            return objective(self, units, labels, **kwargs)

        target = self.config.target
        units, mask = target.questions(units, mask)
        columns = None if self.table_head is None else self.table_head(input_values, column_mask)
        if mask is None:
            selection = self.select(units, self.introspect(units), known=columns)
            units, selection = self.sampler.narrowed(units, selection, partial(self._words, units))
            mask, scores = selection.mask.float(), selection.probabilities
        else:
            scores = mask
        reading = self.read(units, mask)
        logits = reading.logits
        if self.table_head is not None and columns is not None:
            if column_mask is None:
                columns = self.table_head(
                    input_values, self.table_head.needed(columns, partial(self._deciding, reading))
                )
            logits = logits + columns.logits

        logits = target.calibrated(logits)
        factor = caution(logits, reading.dissent(target.calibrated))
        direction = target.direction(logits) * factor
        output = self._explained(units, reading, scores, direction * self.config.logit_scale, input_ids)
        output["logits"] = target.logits_by_input(logits * factor)
        if labels is not None:
            output["loss"] = target.loss(output["logits"].float(), labels)
        if columns is not None:
            output["column_mask"] = columns.mask.long()
            output["column_contributions"] = columns.contributions(direction * self.config.logit_scale)
        if output_details:
            output["probabilities"] = target.probabilities(output["logits"].float())
            if "contributions" in output and (base := self._base_logits(logits)) is not None:
                output["base"] = target.by_input((base * direction).sum(1))
            if self.familiarity is not None:
                output["familiar"] = self.familiarity(
                    self._signs(units.asked.units if units.asked else units, reading, input_values)
                )
        return InvRatOutput(**output)

    def signs_of(self, **inputs: Any) -> dict[str, Tensor]:
        """Return each (batch,) sign by which `familiar` is decided."""
        units = self.find_units(**inputs)[0]
        reading = self.read(units, self.select(units, None).best.float()) if self.config.inputs.has_pixels else None
        return self._signs(units, reading, inputs.get("input_values"))

    def _signs(self, units: Units, reading: Any, input_values: Tensor | None) -> dict[str, Tensor]:
        assert self.familiarity is not None
        signs: dict[str, Tensor] = {}
        if isinstance(self.predictor, VotingPredictor):
            signs |= self.familiarity.of_texts(self.predictor.unit_votes(units), units.present)
        if isinstance(self.predictor, PatchPredictor):
            signs[DISTANCE] = self.familiarity.distances(reading.features.float())
        if self.additive_part is not None and input_values is not None:
            signs |= self.familiarity.of_columns(self.additive_part.processor, input_values)
        return signs

    def _explained(
        self, units: Units, reading: Reading, scores: Tensor, direction: Tensor, input_ids: Tensor | None
    ) -> dict[str, Any]:
        """Return the output's fields that have a value for each token, column or pixel."""
        numbers = torch.arange(scores.shape[1], device=scores.device).expand_as(scores)
        by_unit = {"rationale_mask": reading.mask.long(), "rationale_scores": scores, "unit_ids": numbers + 1}
        if (contributions := reading.contributions(direction)) is not None:
            by_unit["contributions"] = contributions
        fields = {name: self.processor.shown(units, values.detach()) for name, values in by_unit.items()}
        fields["unit_ids"] = fields["unit_ids"] - 1
        if isinstance(reading, PooledVotes):
            fields["shares"] = self.predictor.shares(units, reading, direction) * units.spread(reading.mask)
        if input_ids is not None:  # a batch of empty texts was given a column of padding
            fields = {name: values[:, : input_ids.shape[1]] for name, values in fields.items()}
        return {name: self.config.target.by_input(values) for name, values in fields.items()}

    def _words(self, units: Units) -> Units:
        words: Units = self.processor.cut(units.inputs, units.readable, self.token_flags, "word")
        return words

    def _deciding(self, known: Reading | None, logits: Tensor) -> Tensor:
        """Add the text's and the table's logits, then calibrate. These are (batch, steps, classes)."""
        return self.config.target.deciding(logits if known is None else logits + known.logits[:, None])

    def _base_logits(self, like: Tensor) -> Tensor | None:
        """Return the calibrated (questions, classes) logits of an input with no unit, if the model has a bias."""
        if self.additive_part is not None:
            return self.config.target.calibrated(self.additive_part.predictor.base.float().expand_as(like))
        return None if self.config.logit_bias is None else self.config.target.calibrated(torch.zeros_like(like))

    def find_units(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        rationale_mask: Tensor | None = None,
        input_values: Tensor | None = None,
        originals: Originals | None = None,
    ) -> tuple[Units, Tensor | None]:
        """Cut a batch into units, and turn any `rationale_mask` into their (batch, units) mask. See `forward`."""
        inputs = input_values if self.token_flags is None else input_ids
        if inputs is None:
            raise InvRatError(f"This model reads a {self.config.kind}. Call it as model(**model.processor(inputs)).")
        units, mask = self.processor.find_units(inputs, attention_mask, rationale_mask, self.token_flags)
        units.originals = originals
        return units.to(self.device), mask

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device  # a solved model may have only buffers

    @property
    def dtype(self) -> torch.dtype:
        return next(own.dtype for own in chain(self.parameters(), self.buffers()) if own.is_floating_point())

    def introspect(self, units: Units) -> PredictorOutput | None:
        """What the introspective generator's own classifier makes of the full input."""
        return None if self.introspector is None else self.introspector(units, units.present.float())

    def select(
        self,
        units: Units,
        opinion: PredictorOutput | None,
        draws: int = 1,
        known: Reading | None = None,
    ) -> Selection:
        """Select units, with `draws` rows for each input. `known` is what the columns beside a text say."""
        gate = None if self.introspection_gate is None else self.introspection_gate(opinion)
        sizes, seen = units.sizes, units if self.unit_filter is None else self.unit_filter(units)
        scores = sizes if self.generator is None else self.generator(seen, self.predictor, gate)
        if draws > 1:
            scores, sizes = scores.repeat_interleave(draws, 0), sizes.repeat_interleave(draws, 0)
        selection = self.sampler(scores, sizes, self.training and self.config.sample_masks)
        selection = self.sampler.shortened(selection, partial(self.read, units), partial(self._deciding, known))
        if self.unit_filter is not None:
            self.unit_filter.observe(selection.best)
        return selection

    def read(self, units: Units, mask: Tensor, by: Any = None, imputations: int | None = None) -> Any:
        """Return what the predictor, or another, makes of the masked and imputed inputs."""
        fills = self.imputer(units, mask, imputations or self.config.inference_imputations)
        return (by or self.predictor)(units, mask, fills)

    def trunks(self) -> list[Trunk]:
        """List the trunks that read text."""
        return [part for part in self.modules() if isinstance(part, Trunk)]

    def trained_trunks(self) -> list[Trunk]:
        """List those whose encoders are among the weights that gradient steps move."""
        return [trunk for trunk in self.trunks() if not isinstance(trunk, FrozenTrunk)]

    def players(self) -> dict[str, list[nn.Module]]:
        """The parts that take turns. Each player has its own learning rate and clipping."""
        own_predictor = None if self.config.frozen_predictor else self.predictor
        parts: dict[str, list[nn.Module | None]] = {
            "generator": [self.generator, self.introspection_gate],
            "predictor": [own_predictor, self.introspector, self.baseline_predictor],
            "adversary": [self.aware_head, self.aware_predictor, self.complement_predictor],
        }
        return {player: [part for part in modules if part is not None] for player, modules in parts.items()}

    def add_heads(self, **settings: Any) -> None:
        """Change settings that an objective depends on, and add the parts that they call for."""
        if settings.get("imputer", self.config.imputer) != self.config.imputer:
            self.config.imputer_shapes = None
        self.config.update(settings)
        self.config.check()
        self.processor.reset()
        before, predictor = set(self.children()), self.predictor
        self._build_optional_parts()
        for part in self.children():
            if part not in before:
                if isinstance(part, Predictor):
                    part.load_state_dict(merged_state(predictor))
                elif part is self.generator:
                    self._start_generator()
                part.to(self.device).train(self.training)

    def _generator_class(self) -> Any:
        return TopicGenerator if self.config.topic_size else NETWORKS[self.config.inputs.variant][0]

    def _start_generator(self) -> None:
        """Give a generator that has replaced another its first weights."""
        self._init_weights(self.generator.head)
        if self.generator.trunk is not None:
            self.generator.trunk.load_state_dict(merged_state(self.predictor.trunk))

    def _attach(self, classifier: Any) -> None:
        self._classifier = [wrap_classifier(classifier, self.processor)]
        self._build_optional_parts()

    def _saved_classifier(self) -> Classifier:
        if self.config.classifier_config is None:
            return Classifier(self.processor)
        model = AutoModelForSequenceClassification.from_config(self.config.classifier_config)
        return TokenModuleClassifier(self.processor, model.requires_grad_(False))

    def _build_optional_parts(self) -> None:
        config = self.config
        if type(self.sampler) is not SAMPLERS[config.sampler]:
            self.sampler = SAMPLERS[config.sampler](config)
        if type(self.imputer) is not IMPUTERS[config.imputer]:
            self.imputer = IMPUTERS[config.imputer](config, self.processor)
        if config.frozen_predictor and self._classifier:
            self.predictor = self._classifier[0]
        if not self.sampler.needs_generator:
            self.generator = None
        elif self.generator is not None and isinstance(self.generator, TopicGenerator) != bool(config.topic_size):
            self.generator = self._generator_class()(config)
        if config.folded and self.generator is not None:
            self.generator.trunk = None
        scores = self.environment_scores
        if config.weighs_environments and (scores is None or len(scores) != config.num_environments):
            self.environment_scores = torch.zeros(config.num_environments, device=self.device)
        if not config.aware or config.inputs.is_solved:
            self.aware_head = self.aware_predictor = None
        elif config.num_environments > 1:
            if self.aware_head is None or len(self.aware_head.weight) != config.num_environments:
                self.aware_head = AwareHead(config)
                self.aware_head.reset_parameters()
            if not config.shared_trunk and self.aware_predictor is None:
                self.aware_predictor = Predictor(config)
        if config.filters_units and self.unit_filter is None:
            self.unit_filter = UnitFilter(self.processor.unit_count, config.rare_unit_rate)
        if config.complement_predictor and self.complement_predictor is None:
            self.complement_predictor = Predictor(config)
        if config.baseline_predictor and self.baseline_predictor is None:
            self.baseline_predictor = Predictor(config)
        if config.introspective and self.introspector is None:
            self.introspector, self.introspection_gate = Predictor(config), IntrospectionGate(config)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, AwareHead | UnitFilter):
            module.reset_parameters()
        elif isinstance(module, nn.Linear):
            if getattr(self.config.encoder_config, "has_glorot_heads", False):
                init.xavier_uniform_(module.weight)
            else:
                init.normal_(module.weight, std=0.02)
            if module.bias is not None:
                init.zeros_(module.bias)
