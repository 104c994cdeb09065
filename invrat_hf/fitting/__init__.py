"""Solve for a model's weights. Every function here goes from arrays to arrays, and knows no model or dataset.

Start at `stacking.fit_votes` for texts, `additive.fit_additive` for tables, and `game.play` for the invariance game.
"""
