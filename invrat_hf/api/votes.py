"""What an additive model has learned of each column."""

from ..errors import InvRatError
from ..reporting.vote_plots import Votes, has_votes, votes_of
from .keywords import without_library_bars
from .saved_model import Model, load_model


def votes(model: Model) -> Votes:
    """Give each column's vote against its value. A notebook plots them.

    Args:
        model: An additive model: the object, a folder or a Hub id.

    Returns:
        A dict by column, with its `values` and for each class their `votes`, in log-odds.
    """
    with without_library_bars():
        model = load_model(model)
    if not has_votes(model):
        raise InvRatError("Only a model with `encoder='additive'` or `feature_columns` has a vote for each value.")
    return votes_of(model)
