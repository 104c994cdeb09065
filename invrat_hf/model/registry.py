"""The swappable parts, by the names that a config gives them."""

# Defining these registers them. Remote code is found by this form of import, and by no other.
from .encoders.arrays import MLPEncoder  # noqa: F401
from .inputs.image import ImageProcessor  # noqa: F401
from .inputs.records import RecordProcessor  # noqa: F401
from .inputs.units import PROCESSORS
from .masking.counted_samplers import SubsetSampler  # noqa: F401
from .masking.imputers import IMPUTERS
from .masking.samplers import SAMPLERS

__all__ = ["IMPUTERS", "PROCESSORS", "SAMPLERS"]
