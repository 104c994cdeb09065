"""The swappable parts, by the names that a config gives them."""

# Defining these registers them. Remote code is found by this form of import, and by no other.
from .encoders.arrays import MLPEncoder  # noqa: F401
from .inputs.base import PROCESSORS
from .inputs.image import ImageProcessor  # noqa: F401
from .inputs.records import RecordProcessor  # noqa: F401
from .masking.chunk_samplers import ChunkSampler  # noqa: F401
from .masking.count_samplers import SubsetSampler  # noqa: F401
from .masking.fitted_imputers import Mixture  # noqa: F401
from .masking.imputers import IMPUTERS
from .masking.samplers import SAMPLERS
from .masking.settling import SettleSampler  # noqa: F401
from .masking.text_imputers import Unigram  # noqa: F401

__all__ = ["IMPUTERS", "PROCESSORS", "SAMPLERS"]
