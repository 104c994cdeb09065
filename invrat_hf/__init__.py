"""Classifiers that show the words they decided on and ignore shortcuts.

Importing the package registers the model with the Auto classes, and the `rationale-extraction` pipeline.
"""

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification
from transformers.pipelines import PIPELINE_REGISTRY

from .api.audit import audit
from .api.estimator import InvRatClassifier
from .api.evaluate import evaluate
from .api.explain import explain
from .api.export import export
from .api.inspect import inspect
from .api.push import push
from .api.report import report
from .api.train import train
from .api.votes import votes
from .errors import InvRatError
from .model.configuration import InvRatConfig
from .model.modeling import InvRatModel
from .model.pipeline import TASK, RationaleExtractionPipeline
from .reporting.highlights import Highlight
from .training.arguments import InvRatTrainingArguments
from .training.trainer import InvRatTrainer

__version__ = "0.1.0"
__all__ = [
    "Highlight",
    "InvRatClassifier",
    "InvRatConfig",
    "InvRatError",
    "InvRatModel",
    "InvRatTrainer",
    "InvRatTrainingArguments",
    "audit",
    "evaluate",
    "explain",
    "export",
    "inspect",
    "push",
    "report",
    "train",
    "votes",
]

AutoConfig.register(InvRatConfig.model_type, InvRatConfig)
AutoModel.register(InvRatConfig, InvRatModel)
AutoModelForSequenceClassification.register(InvRatConfig, InvRatModel)
PIPELINE_REGISTRY.register_pipeline(TASK, RationaleExtractionPipeline, pt_model=AutoModel, type="text")
