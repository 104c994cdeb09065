"""A table's values in bins: the additive fit, and the tests of which columns act together or shift."""
