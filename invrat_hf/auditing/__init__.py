"""Find shortcuts in labelled texts, and test whether a model uses them."""
