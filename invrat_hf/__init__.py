"""Classifiers that show the words they decided on and ignore shortcuts.

Importing the package registers the model with the Auto classes, and the `rationale-extraction` pipeline.
"""

import sys

__version__ = "0.1.0"
__all__ = [
    "Highlight",
    "InvRatClassifier",
    "InvRatConfig",
    "InvRatError",
    "InvRatModel",
    "InvRatTrainer",
    "InvRatTrainingArguments",
    "adapt",
    "audit",
    "diagnose",
    "evaluate",
    "explain",
    "export",
    "inspect",
    "push",
    "report",
    "train",
    "votes",
]


if "invrat_command" not in sys.modules:  # the command imports only what it needs, once it has read its flags
    from .api import registration  # noqa: F401
    from .api.adapt import adapt
    from .api.audit import audit
    from .api.diagnose import diagnose
    from .api.estimator import InvRatClassifier
    from .api.evaluate import evaluate
    from .api.explain import explain
    from .api.export import export
    from .api.inspect import inspect
    from .api.push import push
    from .api.report import report
    from .api.saved_model import votes
    from .api.train import train
    from .errors import InvRatError
    from .model.configuration import InvRatConfig
    from .model.modeling import InvRatModel
    from .reporting.highlights import Highlight
    from .training.arguments import InvRatTrainingArguments
    from .training.trainer import InvRatTrainer
