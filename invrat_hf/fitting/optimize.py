"""Minimise a small, smooth loss that is written in PyTorch."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor


def minimize_lbfgs(
    loss: Callable[[Tensor], Tensor], start: Tensor, lowest: float | None = None, steps: int = 15_000
) -> Tensor:
    """Find the point with the least loss, by SciPy's L-BFGS.

    Args:
        loss: A function of a vector in float64.
        start: The first such vector.
        lowest: A bound on each of its entries.
        steps: The most iterations.
    """

    def with_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            given = torch.tensor(point, requires_grad=True)
            value = loss(given)
            return value.item(), torch.autograd.grad(value, given)[0].numpy()

    bounds = None if lowest is None else [(lowest, None)] * len(start)
    options = {"maxiter": steps}
    found = minimize(with_gradient, start.double().numpy(), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return torch.from_numpy(found.x)
