"""Classifiers that show the words they decided on and ignore shortcuts.

Importing the package registers the model with the Auto classes, and the `rationale-extraction` pipeline.
"""

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification
from transformers.pipelines import PIPELINE_REGISTRY

from .configuration import InvRatConfig
from .errors import InvRatError
from .modeling import InvRatModel
from .pipeline import TASK, RationaleExtractionPipeline
from .reporting.highlights import Highlight
from .training.arguments import InvRatTrainingArguments
from .training.trainer import InvRatTrainer

__version__ = "0.1.0"
__all__ = ["Highlight", "InvRatConfig", "InvRatError", "InvRatModel", "InvRatTrainer", "InvRatTrainingArguments"]

AutoConfig.register(InvRatConfig.model_type, InvRatConfig)
AutoModel.register(InvRatConfig, InvRatModel)
AutoModelForSequenceClassification.register(InvRatConfig, InvRatModel)
PIPELINE_REGISTRY.register_pipeline(TASK, RationaleExtractionPipeline, pt_model=AutoModel, type="text")
