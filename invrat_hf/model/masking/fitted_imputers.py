"""Imputers for tables and images that learn what the training inputs are like."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ..inputs.privacy import is_shared
from ..inputs.units import Units
from .imputers import Imputer, UniformDraws, choose, normal

try:  # only to fit; Transformers demands any import outside a `try`
    from sklearn import cluster, mixture
except ImportError:
    cluster = mixture = None

STORED_ROWS = 2000
ROWS_PER_COMPONENT, MAX_COMPONENTS = 50, 32
VARIANCE_FLOOR = 0.01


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
