"""Average the terms of the game for the log, and warn when training goes wrong."""

import logging
import math
from collections import defaultdict, deque
from statistics import fmean

from ..model.modeling import InvRatModel

logger = logging.getLogger(__name__)

PATIENCE = 50  # batches for which a mask must stay collapsed
COLLAPSED = 0.95


class Monitor:
    def __init__(self) -> None:
        self._unlogged: defaultdict[str, list[float]] = defaultdict(list)
        self._recent: deque[dict[str, float]] = deque(maxlen=PATIENCE)
        self._warned: set[str] = set()

    def record(self, terms: dict[str, float], model: InvRatModel, step: int) -> None:
        for name, value in terms.items():
            self._unlogged[name].append(value)
        broken = [name for name, value in terms.items() if not math.isfinite(value)]
        if broken:
            self._warn_once(
                "not finite",
                f"Not finite at step {step + 1}: {', '.join(broken)}. Lower `learning_rate` or `gap_weight`, keep "
                "`max_grad_norm` above 0, and prefer `bf16` to `fp16`.",
            )
        self._recent.append(terms)
        if len(self._recent) == PATIENCE:
            self.check_mask(model)

    def check_mask(self, model: InvRatModel) -> None:
        if not self._recent:
            return
        kept, starved = (
            fmean(terms.get(name, 0) for terms in self._recent) for name in ("share_kept", "share_starved")
        )
        if kept > COLLAPSED > model.config.sparsity and model.sampler.has_fixed_size:
            self._warn_once(
                "all", f"The mask has collapsed: it keeps {kept:.0%} of the input. {model.sampler.size_advice}"
            )
        if starved > COLLAPSED:
            self._warn_once("none", f"The mask has collapsed: the generator wants nothing. {model.sampler.size_advice}")

    def averages(self) -> dict[str, float]:
        """The mean of each term since the last call."""
        unlogged, self._unlogged = self._unlogged, defaultdict(list)
        return {name: sum(values) / len(values) for name, values in unlogged.items()}

    def _warn_once(self, trouble: str, message: str) -> None:
        if trouble not in self._warned:
            self._warned.add(trouble)
            logger.warning(message)
