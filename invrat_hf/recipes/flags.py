"""The flags that only some ways of training give an effect. A recipe's `accepts` names those that it does."""

OF_THRESHOLDS = frozenset({"detect", "false_positive_rate"})
OF_WEIGHTS = frozenset({"weight_classes", "balance_labels"})
OF_STEPS = frozenset(
    {
        "learning_rate",
        "num_train_epochs",
        "max_steps",
        "per_device_train_batch_size",
        "gradient_accumulation_steps",
        "warmup_steps",
        "lr_scheduler_type",
        "weight_decay",
        "max_grad_norm",
        "adam_beta1",
        "adam_beta2",
        "adam_epsilon",
        "embedding_adam_beta2",
        "train_sampling_strategy",
        "freeze_layers",
        "lora_rank",
        "freeze_embeddings",
        "dropout",
    }
)
OF_THE_GENERATOR = frozenset(
    {"schedule", "generator_learning_rate", "estimator", "mask_samples", "imputations", "sample_masks"}
)
OF_THE_GAP = frozenset({"gap_function", "adversary_learning_rate"})
OF_INVARIANCE = frozenset({"gap_weight", "drop_cues"})
OF_PARTS = frozenset({"sparsity_weight", "continuity_weight", "fill_value", "penalty_weight", "encoded_tokens"})
OPTIONAL = OF_THRESHOLDS | OF_WEIGHTS | OF_STEPS | OF_THE_GENERATOR | OF_THE_GAP | OF_INVARIANCE | OF_PARTS
