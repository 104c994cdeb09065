"""The swappable parts, by the names that a config gives them."""

# Defining these registers them. Remote code is found by this form of import, and by no other.
from .array_encoders import MLPEncoder  # noqa: F401
from .fitted_imputers import Mixture  # noqa: F401
from .images import ImageProcessor
from .imputers import IMPUTERS
from .processors import Processor
from .samplers import SAMPLERS
from .tables import TableProcessor
from .text_imputers import Unigram  # noqa: F401
from .texts import TextProcessor
from .unit_samplers import SubsetSampler  # noqa: F401

__all__ = ["IMPUTERS", "PROCESSORS", "SAMPLERS"]

PROCESSORS: dict[str, type[Processor]] = {own.kind: own for own in (TextProcessor, TableProcessor, ImageProcessor)}
