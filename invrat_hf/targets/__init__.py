"""What training and scoring do with each kind of label. A new kind is one more `Target`."""

from .base import Target
from .classes import Classes
from .labels import Labels

TARGETS: dict[str | None, Target] = {target.problem_type: target for target in (Classes(), Labels())}

__all__ = ["Target", "target_for"]


def target_for(problem_type: str | None) -> Target:
    """Return the target of a config's or a file's `problem_type`. Without one, each row has one class."""
    return TARGETS.get(problem_type, TARGETS[Classes.problem_type])
