"""The values of `problem_type`, as Transformers spells them."""

SINGLE_LABEL, MULTI_LABEL = PROBLEM_TYPES = "single_label_classification", "multi_label_classification"
