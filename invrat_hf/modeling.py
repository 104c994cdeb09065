"""The model: a generator picks units, and a predictor classifies from those alone."""

import copy
import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers import initialization as init
from transformers.utils import ModelOutput

from .aware_head import AwareHead
from .configuration import InvRatConfig
from .dropped_cues import segment_without
from .encoder_loading import GRU, load_encoder, window_size
from .errors import InvRatError
from .players import Generator, IntrospectionGate, Predictor
from .readings import Reading
from .samplers import SAMPLERS, Selection
from .saving import AUTO_MAP, code_files, staged
from .segmentation import TEXT_UNITS, segment
from .tokenization import special_token_frame, token_flags
from .trunk import Trunk
from .units import Units

PLAYERS = ("generator", "predictor", "adversary")
NEEDED_TO_ANSWER = ("generator.", "predictor.", "sampler.", "token_flags")


@dataclass
class InvRatOutput(ModelOutput):
    """The per-token fields are (batch, tokens), and all tokens of a unit hold the same value.

    Args:
        loss: Cross-entropy, when `labels` are given.
        logits: (batch, classes).
        rationale_mask: 1 at the tokens that the predictor saw, else 0.
        rationale_scores: The generator's probability of keeping the token's unit.
        unit_ids: The number of the token's unit within its text; -1 at padding and special tokens.
        contributions: How far the token's unit moved the predicted class's logit ahead of the mean of the
            others. Only for phrases and sentences.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    rationale_mask: Tensor | None = None
    rationale_scores: Tensor | None = None
    unit_ids: Tensor | None = None
    contributions: Tensor | None = None


class InvRatModel(PreTrainedModel):
    """A classifier that decides from a few units of its input, and says which.

    Start one with `from_encoder`, train it with `InvRatTrainer`, and reload it with `from_pretrained`.
    """

    config_class = InvRatConfig
    base_model_prefix = "invrat"
    accepts_loss_kwargs = False  # or Trainer would not divide the loss by the accumulation steps
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    tokenizer: PreTrainedTokenizerBase | None = None
    token_flags: Tensor
    environment_scores: Tensor | None  # (environments,); the logarithms of their weights in the loss

    def __init__(self, config: InvRatConfig) -> None:
        super().__init__(config)
        self.register_buffer("token_flags", torch.zeros(config.encoder_config.vocab_size, dtype=torch.int32))
        self.register_buffer("environment_scores", None)
        self.sampler = SAMPLERS[config.sampler](config)
        self.generator: Generator | None = Generator(config)
        self.predictor = Predictor(config)
        self.aware_head: AwareHead | None = None
        self.aware_predictor: Predictor | None = None
        self.complement_predictor: Predictor | None = None
        self.introspector: Predictor | None = None
        self.introspection_gate: IntrospectionGate | None = None
        self._build_optional_parts()
        self.post_init()

    @classmethod
    def from_encoder(
        cls,
        encoder: str | PreTrainedModel = GRU,
        *,
        embeddings: str | os.PathLike[str] | None = None,
        hidden_size: int | None = None,
        texts: Iterable[str] | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        **settings: Any,
    ) -> Self:
        """Start an untrained model. Its tokenizer is `model.tokenizer`, and is saved with it.

        Args:
            encoder: `"gru"`, a BERT-family encoder's Hub id or folder, or an encoder object.
            embeddings: The GRU's first word vectors: a GloVe-format file, here or in a Hub repository, or an
                encoder whose table and tokenizer are borrowed. Without it they start at random.
            hidden_size: The GRU's width, both directions together.
            texts: Training texts, from which the GRU's vocabulary is built.
            tokenizer: A tokenizer to use in place of the built or loaded one.
            settings: Fields of `InvRatConfig`, such as `num_labels`, `unit` and `sparsity`.
        """
        unknown = [name for name in settings if not hasattr(InvRatConfig, name)]
        if unknown:
            raise InvRatError(f"InvRatConfig has no setting {unknown[0]!r}. Check its spelling.")
        source = None if embeddings is None else os.fspath(embeddings)
        start, tokenizer = load_encoder(encoder, source, tokenizer, texts, hidden_size)
        prefix, suffix = special_token_frame(tokenizer)
        if not getattr(start.config, "uses_special_tokens", True):
            prefix, suffix = [], []
        settings.setdefault("window", window_size(start, len(prefix) + len(suffix)))
        settings.update(
            pad_token_id=tokenizer.pad_token_id,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
        )
        encoder_config = copy.deepcopy(start.config)
        model = cls(
            InvRatConfig(encoder_config=encoder_config, prefix_token_ids=prefix, suffix_token_ids=suffix, **settings)
        )
        for trunk in model.trunks():
            trunk.load_encoder_weights(start)
        model.token_flags.copy_(token_flags(tokenizer, len(model.token_flags)))
        model.tokenizer = tokenizer
        return model.eval()

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, output_loading_info: bool = False, **kwargs: Any) -> Any:
        repair = "Copy or download it again, or use one of its checkpoint folders."
        try:
            model, info = super().from_pretrained(name, *args, output_loading_info=True, **kwargs)
        except SafetensorError as error:
            raise InvRatError(f"The weights of {name} are damaged ({error}). {repair}") from error
        # Upstream would only warn, and answer from random weights.
        if missing := sorted(key for key in info["missing_keys"] if key.startswith(NEEDED_TO_ANSWER)):
            raise InvRatError(f"The weights of {name} are damaged: {missing[0]} is missing. {repair}")
        return (model, info) if output_loading_info else model

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Also saves the tokenizer, and the code that `trust_remote_code=True` runs where the package is absent."""
        self.config.auto_map = dict(AUTO_MAP)
        self.config.__dict__.pop("custom_pipelines", None)  # a pushed model's; see hub.py
        push, repository = kwargs.pop("push_to_hub", False), kwargs.pop("repo_id", Path(save_directory).name)
        if not (args[0] if args else kwargs.get("is_main_process", True)):
            return
        with staged(save_directory) as folder:
            if self.tokenizer is not None:
                self.tokenizer.save_pretrained(folder)
            for file in code_files("modeling"):
                shutil.copyfile(file, folder / file.name)
            super().save_pretrained(folder, *args, **kwargs)
        if push:
            self.push_to_hub(repository, **{name: kwargs[name] for name in ("token", "private") if name in kwargs})

    def activation_checkpointing_enable(self, activation_checkpointing_kwargs: Any = None, **options: Any) -> None:
        # The re-entrant kind cannot give the gradient in the mask alone, which the generator needs.
        settings = (activation_checkpointing_kwargs or {}) | {"use_reentrant": False}
        for trunk in self.trunks():
            trunk.checkpoint_activations(settings, **options)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        rationale_mask: Tensor | None = None,
        objective: Callable[..., dict[str, Tensor]] | None = None,
        **kwargs: Any,
    ) -> InvRatOutput | dict[str, Tensor]:
        """Classify a batch of token ids of any length.

        Args:
            rationale_mask: (batch, tokens). Classify from these tokens, and not from the generator's choice.
            objective: For `InvRatTrainer`. The game is played inside `forward` because mixed precision and
                gradient synchronisation wrap this call and nothing else.
        """
        units = self._find_units(input_ids, attention_mask, rationale_mask)
        if objective is not None:
            return objective(self, units, labels, **kwargs)

        if rationale_mask is None:
            selection = self.select(units, self.introspect(units))
            mask, scores = selection.mask.float(), selection.probabilities
        else:
            mask = scores = units.present.float()
        reading = self.predictor(units, mask)
        contributions = reading.contributions()

        def per_token(values: Tensor) -> Tensor:
            return units.spread(values.detach())[:, : input_ids.shape[1]]

        return InvRatOutput(
            loss=None if labels is None else reading.loss(labels).mean(),
            logits=reading.logits,
            rationale_mask=per_token(mask).long(),
            rationale_scores=per_token(scores),
            unit_ids=units.index[:, : input_ids.shape[1]],
            contributions=None if contributions is None else per_token(contributions),
        )

    def introspect(self, units: Units) -> Reading | None:
        """What the introspective generator's own classifier makes of the full input."""
        return None if self.introspector is None else self.introspector(units, units.present.float())

    def select(self, units: Units, opinion: Reading | None) -> Selection:
        gate = None if self.introspection_gate is None else self.introspection_gate(opinion)
        scores = units.sizes if self.generator is None else self.generator(units, self.predictor.trunk, gate)
        return self.sampler(scores, units.sizes, self.training and self.config.sample_masks)

    def trunks(self) -> list[Trunk]:
        return [part for part in self.modules() if isinstance(part, Trunk)]

    def players(self) -> dict[str, list[nn.Module]]:
        """The parts that take turns. Each player has its own learning rate and clipping."""
        parts: dict[str, list[nn.Module | None]] = {
            "generator": [self.generator, self.introspection_gate],
            "predictor": [self.predictor, self.introspector],
            "adversary": [self.aware_head, self.aware_predictor, self.complement_predictor],
        }
        return {player: [part for part in own if part is not None] for player, own in parts.items()}

    def equip(self, **settings: Any) -> None:
        """Change settings that an objective depends on, and add the parts that they call for."""
        self.config.update(settings)
        before = set(self.children())
        self._build_optional_parts()
        for part in self.children():
            if part not in before:
                if isinstance(part, Predictor):
                    part.load_state_dict(self.predictor.state_dict())
                part.to(self.device).train(self.training)

    def _build_optional_parts(self) -> None:
        config = self.config
        if type(self.sampler) is not SAMPLERS[config.sampler]:
            self.sampler = SAMPLERS[config.sampler](config)
        if not self.sampler.needs_generator:
            self.generator = None
        elif config.folded and self.generator is not None:
            self.generator.trunk = None
        scores = self.environment_scores
        if config.weighs_environments and (scores is None or len(scores) != config.num_environments):
            self.environment_scores = self.token_flags.new_zeros(config.num_environments, dtype=torch.float32)
        if not config.aware:
            self.aware_head = self.aware_predictor = None
        elif config.num_environments > 1:
            if self.aware_head is None or len(self.aware_head.weight) != config.num_environments:
                self.aware_head = AwareHead(config)
                self.aware_head.reset_parameters()
            if not config.shared_trunk and self.aware_predictor is None:
                self.aware_predictor = Predictor(config)
        if config.complement_predictor and self.complement_predictor is None:
            self.complement_predictor = Predictor(config)
        if config.introspective and self.introspector is None:
            self.introspector, self.introspection_gate = Predictor(config), IntrospectionGate(config)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, AwareHead):
            module.reset_parameters()
        elif isinstance(module, nn.Linear):
            init.normal_(module.weight, std=0.02)
            init.zeros_(module.bias)

    def _find_units(self, input_ids: Tensor, attention_mask: Tensor | None, within: Tensor | None) -> Units:
        if input_ids.shape[1] == 0:  # only empty texts: stand in one column of padding
            input_ids = attention_mask = within = input_ids.new_zeros(len(input_ids), 1, dtype=torch.long)
        if attention_mask is None:
            attention_mask = torch.ones_like(input_ids)
        kind, cues = TEXT_UNITS[self.config.unit], self.config.dropped_cues
        if cues:
            return segment_without(cues, input_ids, attention_mask, self.token_flags, kind, within)
        return segment(input_ids, attention_mask, self.token_flags, kind, within)
