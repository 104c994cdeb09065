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


def _is_the_command() -> bool:
    """`invrat` or `python -m invrat_hf`, which import only what the given command needs."""
    is_being_found = sys.argv[:1] == ["-m"]  # until Python has found the module that it is to run
    return "invrat_command" in sys.modules or (is_being_found and sys.orig_argv[-len(sys.argv)] == __name__)


if not _is_the_command():
    from .api import registration  # noqa: F401
    from .api.audit import audit
    from .api.diagnose import diagnose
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
    from .model.pipeline import TASK, RationaleExtractionPipeline  # noqa: F401
    from .reporting.highlights import Highlight
    from .training.arguments import InvRatTrainingArguments
    from .training.trainer import InvRatTrainer
