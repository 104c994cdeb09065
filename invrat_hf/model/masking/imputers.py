"""Imputers fill in what the mask dropped. They are fitted once, on inputs alone, and saved with the model."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from transformers import AutoModelForMaskedLM

from ...errors import InvRatError
from ..encoders.token_windows import framed_windows
from ..inputs.privacy import is_shared
from ..inputs.units import Processor, Units

IMPUTERS: dict[str, type["Imputer"]] = {}
UniformDraws = Callable[..., Tensor]
STORED_ROWS = 2000
ROWS_PER_COMPONENT = 50
MAX_COMPONENTS = 32
VARIANCE_FLOOR = 0.01


class Imputer(nn.Module):
    """Subclassing it with a `name` makes it available as `imputer`."""

    name: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]] = ("table", "image")
    fills_in: ClassVar[bool] = True
    is_random: ClassVar[bool] = True  # or one fill is as good as many
    is_fitted_to_data: ClassVar[bool] = False
    stores_rows: ClassVar[bool] = False  # of the training data, in the checkpoint
    hides_generator: ClassVar[bool] = False  # the predictors learn from random masks only
    flags: ClassVar[tuple[str, ...]] = ()  # the optional settings that it reads

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            IMPUTERS[cls.name] = cls

    def __init__(self, config: Any, processor: Processor) -> None:
        super().__init__()
        self.config, self.processor = config, processor
        for name, shape in (config.imputer_shapes or {}).items():
            self.register_buffer(name, torch.zeros(shape))

    def fit(self, sample: Tensor) -> None:
        """Fit on (rows, positions) values, or for text on a flat run of token ids."""

    def adopt(self, masked_lm: nn.Module) -> None:
        raise InvRatError(f"The {self.name} imputer has no use for `masked_lm`. Leave out `imputer`.")

    def forward(self, units: Units, mask: Tensor, count: int) -> Tensor | None:
        """(batch, count, positions): a stand-in for every position, drawn given those that `mask` keeps.

        A relaxed mask keeps none, so that the fills do not jump as it moves.
        """
        if self.is_fitted_to_data and self.config.imputer_shapes is None:
            raise InvRatError(f"The {self.name} imputer is not fitted yet. Give the model to InvRatTrainer first.")
        with torch.no_grad(), torch.autocast(mask.device.type, enabled=False):
            draws = self._uniform_draws(len(mask), count if self.is_random else 1, mask.device)
            return self.draw(units, units.spread(mask) == 1, draws)

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor | None:
        """Draw the fills. `draws(n)` gives (batch, count, n) numbers that are uniform between 0 and 1."""
        raise NotImplementedError

    def _store(self, **arrays: Any) -> None:
        tensors = {name: torch.as_tensor(array, dtype=torch.float32, device="cpu") for name, array in arrays.items()}
        self.config.imputer_shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.contiguous())

    def _uniform_draws(self, rows: int, count: int, device: torch.device) -> UniformDraws:
        if self.training:
            return lambda width: torch.rand(rows, count, width, device=device)
        # The same draws for every input, so that an answer depends on nothing else. More padding only adds draws.
        fixed = torch.Generator().manual_seed(0)
        return lambda width: torch.rand(width, count, generator=fixed).T.to(device).expand(rows, -1, -1)


class Removal(Imputer):
    """Dropped words are not read."""

    name = "removal"
    kinds = ("text",)
    fills_in = is_random = False

    def forward(self, units: Units, mask: Tensor, count: int) -> None:
        return None


class Constant(Imputer):
    """Fills with `fill_value`, which the predictor can learn to recognise, and so read the mask."""

    name = "constant"
    flags = ("fill_value",)
    is_random = False

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        return torch.full_like(units.inputs, self.config.fill_value)[:, None]


class SurrogateConstant(Constant):
    """A constant, for a predictor that never meets the generator's masks and so can agree no code with it."""

    name = "surrogate"
    hides_generator = True


class SurrogateRemoval(Removal):
    name = "surrogate_removal"
    hides_generator = True


class Noise(Imputer):
    """Standard normal draws, moved to the nearest value that an input could have."""

    name = "noise"
    processor: Any

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        return self.processor.snap(normal(draws(kept.shape[1])))


def stored_rows_notice(config: Any) -> str:
    """What to say before a model is shared. Empty if it holds no training rows."""
    if not (IMPUTERS[config.imputer].stores_rows and config.imputer_shapes):
        return ""
    return (
        f"This model's weights hold {config.imputer_shapes['rows'][0]:,} of its training inputs, which its "
        f"{config.imputer} imputer copies from. Anyone who gets the model can read them. "
        "The mixture imputer stores none."
    )


def normal(uniform: Tensor) -> Tensor:
    return (2 * uniform - 1).clamp(min=-1 + 1e-6).erfinv() * 2**0.5


def choose(weights: Tensor, uniform: Tensor) -> Tensor:
    """(rows, draws) indices in proportion to (rows, choices) weights."""
    totals = weights.float().cumsum(-1)
    return torch.searchsorted(totals, (uniform * totals[..., -1:]).contiguous(), right=True).clamp(
        max=weights.shape[-1] - 1
    )


class Unigram(Imputer):
    """Tokens drawn as often as the training texts have them."""

    name = "unigram"
    kinds = ("text",)
    is_fitted_to_data = True
    counts: Tensor

    def fit(self, sample: Tensor) -> None:
        self._store(counts=torch.bincount(sample, minlength=self.config.encoder_config.vocab_size))

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        return choose(self.counts, draws(kept.shape[1]))


class MaskedLM(Unigram):
    """A masked language model's guesses from the kept words, all at once, among the tokens seen in training."""

    name = "masked_lm"

    def __init__(self, config: Any, processor: Any) -> None:
        super().__init__(config, processor)
        if config.masked_lm_config is None:
            raise InvRatError("This imputer needs a masked language model. Name one with `masked_lm`.")
        self.model = AutoModelForMaskedLM.from_config(config.masked_lm_config).requires_grad_(False).eval()

    def adopt(self, masked_lm: nn.Module) -> None:
        self.model.load_state_dict(masked_lm.state_dict())

    def train(self, mode: bool = True) -> Self:
        self.training = mode  # the model itself stays free of dropout
        return self

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        uniform = draws(kept.shape[1]).mT[units.readable]  # (tokens, count)
        masked = torch.where(kept, units.inputs, self.config.mask_token_id)
        guesses, done, size = [], 0, min(len(self.counts), self.model.config.vocab_size)
        for windows in framed_windows(masked, units.readable, self.config, self.model.config):
            logits = self.model(**windows.inputs).logits[windows.is_text][:, :size].float()
            chances = logits.masked_fill(self.counts[:size] == 0, -torch.inf).softmax(1)
            guesses.append(choose(chances, uniform[done : done + len(chances)]))
            done += len(chances)
        fills = units.inputs[..., None].repeat(1, 1, uniform.shape[1])
        return fills.index_put((units.readable,), torch.cat(guesses)).mT


try:  # only to fit; Transformers demands any import outside a `try`
    from sklearn import cluster, mixture
except ImportError:
    cluster = mixture = None


class Marginal(Imputer):
    """The values of one training row, whatever was kept."""

    name = "marginal"
    is_fitted_to_data = stores_rows = True
    rows: Tensor

    def fit(self, sample: Tensor) -> None:
        self._store(rows=sample[:STORED_ROWS])

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        return self.rows[choose(self.row_weights(units.inputs, kept), draws(1)[..., 0])].float()

    def row_weights(self, values: Tensor, kept: Tensor) -> Tensor:
        return values.new_ones(len(values), len(self.rows))


class Mixture(Imputer):
    """A draw from a mixture of Gaussians with diagonal covariances, given the kept values."""

    name = "mixture"
    is_fitted_to_data = True
    processor: Any
    weights: Tensor  # (components,)
    means: Tensor  # (components, positions)
    variances: Tensor

    def fit(self, sample: Tensor) -> None:
        self._store(**_fit_mixture(sample)[1])

    def draw(self, units: Units, kept: Tensor, draws: UniformDraws) -> Tensor:
        components = choose(self.posterior(units.inputs, kept), draws(1)[..., 0])
        noise = normal(draws(kept.shape[1])) * self.variances.sqrt()[components]
        return self.processor.snap(self.means[components] + noise)

    def posterior(self, values: Tensor, kept: Tensor) -> Tensor:
        """(batch, components)."""
        means, variances, shown = self.means.float(), self.variances.float(), values * kept
        misfit = _squared_distances(shown, kept, means, variances) + kept.float() @ variances.log().T
        return (self.weights.log() - misfit / 2).softmax(1)


class MixtureDataset(Marginal, Mixture):
    """The values of a training row that belongs to the same component of the mixture."""

    name = "mixture_dataset"
    members: Tensor  # (components, rows); each sums to 1

    def fit(self, sample: Tensor) -> None:
        responsibilities, parameters = _fit_mixture(sample)
        self._store(rows=sample[:STORED_ROWS], members=_per_component(responsibilities[:STORED_ROWS]), **parameters)

    def row_weights(self, values: Tensor, kept: Tensor) -> Tensor:
        return self.posterior(values, kept) @ self.members.float()


class KMeansDataset(Marginal):
    """The values of a training row from the cluster whose centre is nearest in the kept values."""

    name = "kmeans_dataset"
    centres: Tensor
    members: Tensor

    def fit(self, sample: Tensor) -> None:
        rows = sample[:STORED_ROWS]
        fitted = _fit_quietly(cluster.KMeans(_components(rows), random_state=0), rows)
        members = _per_component(one_hot(torch.tensor(fitted.labels_).long(), fitted.n_clusters))
        self._store(rows=rows, centres=fitted.cluster_centers_, members=members)

    def row_weights(self, values: Tensor, kept: Tensor) -> Tensor:
        centres = self.centres.float()
        return self.members[_squared_distances(values * kept, kept, centres, torch.ones_like(centres)).argmin(1)]


def _squared_distances(shown: Tensor, kept: Tensor, centres: Tensor, variances: Tensor) -> Tensor:
    """(batch, centres), over the kept positions. `shown` is zero at the others."""
    return (
        shown.square() @ (1 / variances).T
        - 2 * shown @ (centres / variances).T
        + kept.float() @ (centres.square() / variances).T
    )


def _fit_mixture(sample: Tensor) -> tuple[Any, dict[str, Any]]:
    """Return the (rows, components) responsibilities and the parameters, without any component of only a row or two."""
    model = mixture.GaussianMixture(
        _components(sample), covariance_type="diag", reg_covar=VARIANCE_FLOOR, max_iter=20, random_state=0
    )
    fitted = _fit_quietly(model, sample)
    responsibilities = fitted.predict_proba(sample.double().numpy())
    counts = [fitted.predict_proba(sample.unique(dim=0).double().numpy()).sum(0), responsibilities.sum(0)]
    kept = is_shared(*(count.round() for count in counts)) | (fitted.weights_ == fitted.weights_.max())
    parameters = {"weights": fitted.weights_, "means": fitted.means_, "variances": fitted.covariances_}
    return responsibilities[:, kept], {name: values[kept] for name, values in parameters.items()}


def _fit_quietly(model: Any, sample: Tensor) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of too few iterations or distinct rows, which do no harm here
        return model.fit(sample.double().numpy())


def _components(sample: Tensor) -> int:
    return max(min(len(sample) // ROWS_PER_COMPONENT, MAX_COMPONENTS), 1)


def _per_component(responsibilities: Any) -> Tensor:
    members = torch.as_tensor(responsibilities).T + 1e-12  # a component with no stored row takes any
    return members / members.sum(1, keepdim=True)
