"""The model: a generator picks units, and a predictor classifies from those alone."""

import logging
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, PreTrainedModel, PreTrainedTokenizerBase
from transformers import initialization as init
from transformers.utils import ModelOutput

from ..errors import InvRatError
from .configuration import TRAINED_INSTEAD, InvRatConfig
from .from_encoder import (
    ADDITIVE,
    CNN,
    GRU,
    MLP,
    NGRAMS,
    check_form,
    check_unbanned,
    kind_read_by,
    load_classifier,
    start_additive,
    start_frozen,
    start_images,
    start_pairs,
    start_photographs,
    start_table,
    start_text,
)
from .inputs.bans import with_bans
from .inputs.frames import from_arrow
from .inputs.tokenization import require_fast, token_flags, with_added_tokens
from .inputs.units import Originals, Precomputed, Units
from .masking.samplers import Selection
from .networks.column_votes import ColumnPredictor, ColumnsBeside, MarginGenerator
from .networks.outputs import PredictorOutput
from .networks.patches import PatchGenerator, PatchPredictor
from .networks.players import ArrayGenerator, AwareHead, Generator, IntrospectionGate, Predictor, UnitFilter
from .networks.trunk import Trunk, copy_weights
from .networks.voting import LinearGenerator, VotingPredictor
from .networks.wrapped import Classifier, TokenModuleClassifier, check_on_own_rows, wrap_classifier
from .registry import IMPUTERS, PROCESSORS, SAMPLERS
from .saving import SavedModel

logger = logging.getLogger(__name__)

PLAYERS = ("generator", "predictor", "adversary")
# The generator and the predictor of each kind of input, where its units cast votes and where an encoder is trained.
VOTING_NETWORKS: dict[str, Any] = {
    "text": (LinearGenerator, VotingPredictor),
    "table": (MarginGenerator, ColumnPredictor),
    "image": (PatchGenerator, PatchPredictor),
}
TRAINED_NETWORKS: dict[str, Any] = dict.fromkeys(VOTING_NETWORKS, (ArrayGenerator, Predictor)) | {
    "text": (Generator, Predictor)
}
SUGGESTIBLE = {"sampler", "imputer", "sparsity", "sparsity_weight", "fill_value"}
SIZE_SETTINGS = {"chunk_length": "sampler", "keep": "sparsity"}  # giving the first settles the second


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


class InvRatModel(SavedModel):
    """A classifier that decides from a few units of its input, and says which.

    Start one with `from_encoder`, train it with `InvRatTrainer`, and reload it with `from_pretrained`.
    """

    config_class = InvRatConfig
    base_model_prefix = "invrat"
    accepts_loss_kwargs = False  # or Trainer would not divide the loss by the accumulation steps
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _keys_to_ignore_on_load_unexpected = (r"^aware_head\.",)  # format 2 had one over a frozen encoder too
    token_flags: Any  # (vocabulary,); for text
    environment_scores: Tensor | None  # (environments,); the logarithms of their weights in the loss

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        is_text = config.inputs.has_tokens
        flags = torch.zeros(config.token_count, dtype=torch.int32) if is_text else None
        self.register_buffer("token_flags", flags)
        self.register_buffer("environment_scores", None)
        self.processor: Any = PROCESSORS[config.inputs.processor](config)
        self.open_settings: set[str] = set()  # left at defaults that an objective may replace
        self._classifier: list[Classifier] = []  # in a list, so that it is not saved unless it is the predictor
        self.sampler = SAMPLERS[config.sampler](config)
        self.imputer = IMPUTERS[config.imputer](config, self.processor)
        generator, predictor = (VOTING_NETWORKS if config.inputs.casts_votes else TRAINED_NETWORKS)[config.kind]
        self.generator: Any = generator(config)
        self.predictor: Any = self._saved_classifier() if config.frozen_predictor else predictor(config)
        self.beside = None if config.table_config is None else ColumnsBeside(config)
        self.aware_head: AwareHead | None = None
        self.blinkers: UnitFilter | None = None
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

    @classmethod
    def from_encoder(
        cls,
        encoder: str | PreTrainedModel = GRU,
        *,
        texts: Iterable[str] | None = None,
        rows: Any = None,
        images: Iterable[Any] | None = None,
        hidden_size: int | None = None,
        embeddings: str | os.PathLike[str] | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        ignore_columns: Collection[str] = (),
        categorical_columns: Collection[str] = (),
        image_size: int | None = None,
        classifier: Any = None,
        masked_lm: Any = None,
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
            settings: Fields of `InvRatConfig`, such as `num_labels`, `unit` and `sparsity`.
        """
        unknown = [
            name for name in settings if not (hasattr(InvRatConfig, name) or name in InvRatConfig.__dataclass_fields__)
        ]
        if unknown:
            raise InvRatError(f"InvRatConfig has no setting {unknown[0]!r}. Check its spelling.")
        if encoder in (MLP, CNN) and (embeddings or masked_lm):
            raise InvRatError(f"`embeddings` and `masked_lm` are for text. Leave them out with `encoder={encoder!r}`.")
        texts, rows = from_arrow(texts), from_arrow(rows)
        is_frozen = settings.pop("freeze_encoder", False) or encoder == NGRAMS
        check_form(settings, is_frozen)
        are_photographs = images is not None and encoder not in (GRU, NGRAMS, ADDITIVE, MLP, CNN)
        if (is_frozen or are_photographs or encoder == ADDITIVE) and any(
            given is not None for given in (embeddings, hidden_size, classifier, masked_lm)
        ):
            raise InvRatError(
                f"This encoder takes no `embeddings`, `hidden_size`, `classifier` or `masked_lm`. {TRAINED_INSTEAD}"
            )
        if are_photographs:
            start = start_photographs(encoder, images, image_size)
        elif is_frozen or encoder == ADDITIVE:
            if is_frozen:
                start = (start_pairs if settings.get("reads_pairs") else start_frozen)(encoder, tokenizer, texts)
                if rows is not None and settings.get("text_columns"):
                    table = start_additive(rows, [*ignore_columns, *settings["text_columns"]], categorical_columns)
                    start.settings["table_config"] = table.settings["encoder_config"]
                    check_unbanned(start.settings["table_config"].features, settings.get("banned_terms"))
            else:
                start = start_additive(rows, ignore_columns, categorical_columns)
            if all(settings.get(name) is None for name in ("sparsity", *SIZE_SETTINGS)):
                settings.setdefault("sampler", "settle")
        elif encoder == MLP:
            start = start_table(rows, ignore_columns, categorical_columns, hidden_size, classifier)
        elif encoder == CNN:
            start = start_images(images, image_size, hidden_size, classifier)
        else:
            source = None if embeddings is None else os.fspath(embeddings)
            start = start_text(encoder, source, tokenizer, texts, hidden_size, classifier, masked_lm)
            # A chunk runs across sentences, and another model that reads the ids must get only its own.
            if (
                settings.get("unit") == "sentence"
                and not settings.get("chunk_length")
                and classifier is masked_lm is None
            ):
                start.add_tokens()

        if len(sizes := [name for name in ("chunk_length", "keep", "sparsity") if settings.get(name) is not None]) > 1:
            logger.warning(f"`{sizes[0]}` and `{sizes[1]}` both set the rationale's size, and only the first counts.")
        model = cls(InvRatConfig(**{"dropout": kind_read_by(encoder).defaults.dropout} | start.settings | settings))
        settled = [other for name, other in SIZE_SETTINGS.items() if settings.get(name) is not None]
        model.open_settings = SUGGESTIBLE - {*settings, *settled, *["imputer"] * bool(masked_lm)}
        if not (settings.get("unit") or settings.get("sampler")):
            model.open_settings.add("unit")
        for trunk in model.trunks():
            trunk.load_encoder_weights(start.encoder)
        if are_photographs:
            copy_weights(start.encoder, model.predictor.encoder.backbone)
        if start.dense_weights:
            model.predictor.trunk.dense.load_state_dict(start.dense_weights)
        if start.tokenizer is not None:
            model.tokenizer = start.tokenizer
            model.token_flags.copy_(token_flags(model.tokenizer, len(model.token_flags)))
        if start.masked_lm is not None:
            model.imputer.adopt(start.masked_lm)
        if start.classifier is not None:
            model._attach(start.classifier)
            check_on_own_rows(model.given_classifier, rows)
        return model.eval()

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
        **kwargs: Any,
    ) -> InvRatOutput | dict[str, Tensor]:
        """Classify a batch of token ids of any length, or the `input_values` that `model.processor` makes.

        Args:
            rationale_mask: As in the output. Classify from these parts, and not from the generator's choice.
            originals: From `model.processor`, where the predictor is a function or module of the user's.
            column_mask: The same as `rationale_mask`, for the columns beside a text.
            objective: For `InvRatTrainer`. The game is played inside `forward` because mixed precision and
                gradient synchronisation wrap this call and nothing else.
        """
        target, beside = self.config.target, self.beside
        of_training = {name: kwargs.pop(name, None) for name in ("folds", "precomputed")}
        units, mask = self.find_units(input_ids, attention_mask, rationale_mask, input_values, originals, **of_training)
        units, mask = target.questions(units, mask)
        columns = None if beside is None else beside(input_values, column_mask)
        if objective is not None:
            assert labels is not None
            if columns is not None:
                kwargs["offsets"] = columns.logits + kwargs.get("offsets", 0)
            labels, kwargs = target.for_the_game(labels, kwargs)
            return objective(self, units, labels, **kwargs)

        scores = mask
        if mask is None or scores is None:
            selection = self.select(units, self.introspect(units), known=columns, shorten=kwargs.get("shorten", True))
            units, selection = self.sampler.narrowed(units, selection, partial(self._words, units))
            mask, scores = selection.mask.float(), selection.probabilities
        reading = self.read(units, mask)
        if beside is not None and column_mask is None and input_values is not None:
            columns = beside(input_values, beside.needed(input_values, partial(self._deciding, reading)))
        logits = self.calibrated(reading.logits if columns is None else reading.logits + columns.logits)
        direction, logits = target.direction(logits) * self.config.logit_scale, target.logits_by_input(logits)
        contributions, shares = reading.contributions(direction), None
        if isinstance(self.predictor, VotingPredictor) and contributions is not None:
            each = direction / mask.sum(1, keepdim=True).clamp(min=1).sqrt()
            shares = (self.predictor.shares(units, contributions, each) * units.spread(mask)).detach()
        numbers = torch.arange(mask.shape[1], device=mask.device).expand_as(mask)

        def trimmed(values: Tensor) -> Tensor:
            return target.by_input(values if input_ids is None else values[:, : input_ids.shape[1]])

        def shown(values: Tensor) -> Tensor:
            return trimmed(self.processor.shown(units, values.detach()))

        return InvRatOutput(
            loss=None if labels is None else target.loss(logits.float(), labels),
            logits=logits,
            rationale_mask=shown(mask).long(),
            rationale_scores=shown(scores),
            unit_ids=shown(numbers + 1) - 1,
            contributions=None if contributions is None else shown(contributions),
            shares=None if shares is None else trimmed(shares),
            column_mask=None if columns is None else columns.mask.long(),
            column_contributions=None if columns is None else columns.contributions(direction),
        )

    def _words(self, units: Units) -> Units:
        words: Units = self.processor.cut(units.inputs, units.readable, self.token_flags, "word")
        return words

    def _deciding(self, known: PredictorOutput | None, logits: Tensor) -> Tensor:
        """What (batch, steps, classes) logits come to, with those of the input's other half."""
        return self.config.target.deciding(logits if known is None else logits + known.logits[:, None])

    def calibrated(self, logits: Tensor) -> Tensor:
        return self.config.target.calibrated(logits)

    def base_logits(self) -> Tensor | None:
        """(classes,): what the contributions are added to, if anything."""
        base, bias = getattr((self.beside or self).predictor, "base", None), self.config.logit_bias
        if base is None:
            return None if bias is None else torch.tensor(bias, device=self.device)
        return self.calibrated(base.float())

    def find_units(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        rationale_mask: Tensor | None = None,
        input_values: Tensor | None = None,
        originals: Originals | None = None,
        folds: Tensor | None = None,
        precomputed: Precomputed | None = None,
    ) -> tuple[Units, Tensor | None]:
        if (inputs := input_values if self.token_flags is None else input_ids) is None:
            raise InvRatError(f"This model reads a {self.config.kind}. Call it as model(**model.processor(inputs)).")
        units, mask = self.processor.find_units(inputs, attention_mask, rationale_mask, self.token_flags)
        units.originals, units.folds, units.precomputed = originals, folds, precomputed or units.precomputed
        if units.precomputed.fold is not None:
            units.folds = torch.full((len(inputs),), units.precomputed.fold, device=inputs.device)
        return units, mask

    def introspect(self, units: Units) -> PredictorOutput | None:
        """What the introspective generator's own classifier makes of the full input."""
        return None if self.introspector is None else self.introspector(units, units.present.float())

    def select(
        self,
        units: Units,
        opinion: PredictorOutput | None,
        draws: int = 1,
        known: PredictorOutput | None = None,
        shorten: bool = True,
    ) -> Selection:
        """Select units, with `draws` rows for each input. `known` is what the columns beside a text say."""
        gate = None if self.introspection_gate is None else self.introspection_gate(opinion)
        sizes, seen = units.sizes, units if self.blinkers is None else self.blinkers(units)
        scores = sizes if self.generator is None else self.generator(seen, self.predictor, gate)
        if draws > 1:
            scores, sizes = scores.repeat_interleave(draws, 0), sizes.repeat_interleave(draws, 0)
        selection = self.sampler(scores, sizes, self.training and self.config.sample_masks)
        if shorten:
            selection = self.sampler.shortened(
                selection, lambda mask: self.read(units.repeat(draws), mask), partial(self._deciding, known)
            )
        if self.blinkers is not None:
            self.blinkers.observe(selection.best)
        return selection

    def read(
        self, units: Units, mask: Tensor, by: Any = None, imputations: int | None = None, rehearse: bool = False
    ) -> PredictorOutput:
        """What the predictor, or another, makes of the masked and imputed inputs."""
        fills = self.imputer(units, mask, imputations or self.config.inference_imputations)
        return (by or self.predictor)(units, mask, rehearse, fills)

    def trunks(self) -> list[Trunk]:
        """List the trunks that read text."""
        return [part for part in self.modules() if isinstance(part, Trunk)]

    def players(self) -> dict[str, list[nn.Module]]:
        """The parts that take turns. Each player has its own learning rate and clipping."""
        own_predictor = None if self.config.frozen_predictor else self.predictor
        parts: dict[str, list[nn.Module | None]] = {
            "generator": [self.generator, self.introspection_gate],
            "predictor": [own_predictor, self.introspector, self.baseline_predictor],
            "adversary": [self.aware_head, self.aware_predictor, self.complement_predictor],
        }
        return {player: [part for part in modules if part is not None] for player, modules in parts.items()}

    def equip(self, **settings: Any) -> None:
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
                    part.load_state_dict(predictor.state_dict())
                part.to(self.device).train(self.training)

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
        elif config.folded and self.generator is not None:
            self.generator.trunk = None
        scores = self.environment_scores
        if config.weighs_environments and (scores is None or len(scores) != config.num_environments):
            self.environment_scores = torch.zeros(config.num_environments, device=self.device)
        if not config.aware or config.inputs.casts_votes:
            self.aware_head = self.aware_predictor = None
        elif config.num_environments > 1:
            if self.aware_head is None or len(self.aware_head.weight) != config.num_environments:
                self.aware_head = AwareHead(config)
                self.aware_head.reset_parameters()
            if not config.shared_trunk and self.aware_predictor is None:
                self.aware_predictor = Predictor(config)
        if config.blinkered and self.blinkers is None:
            self.blinkers = UnitFilter(self.processor.unit_count, config.rare_unit_rate)
        if config.complement_predictor and self.complement_predictor is None:
            self.complement_predictor = Predictor(config)
        if config.baseline_predictor and self.baseline_predictor is None:
            self.baseline_predictor = Predictor(config)
        if config.introspective and self.introspector is None:
            self.introspector, self.introspection_gate = Predictor(config), IntrospectionGate(config)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, AwareHead | UnitFilter | LinearGenerator):
            module.reset_parameters()
        elif isinstance(module, nn.Linear):
            init.normal_(module.weight, std=0.02)
            if module.bias is not None:
                init.zeros_(module.bias)
