"""Importing this tells the Auto classes and `pipeline` of the model."""

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification
from transformers.pipelines import PIPELINE_REGISTRY

from ..model.configuration import InvRatConfig
from ..model.modeling import InvRatModel
from ..model.pipeline import TASK, RationaleExtractionPipeline

AutoConfig.register(InvRatConfig.model_type, InvRatConfig)
AutoModel.register(InvRatConfig, InvRatModel)
AutoModelForSequenceClassification.register(InvRatConfig, InvRatModel)
PIPELINE_REGISTRY.register_pipeline(TASK, RationaleExtractionPipeline, pt_model=AutoModel, type="text")
