"""Named sets of `invrat train` flags. Flags that are given override them."""

from ..errors import require_choice

PRESETS = {
    # Chang, Zhang, Yu and Jaakkola 2020. What the paper leaves open is taken from its released code.
    "paper": {
        "hidden_size": 512,
        "freeze_embeddings": True,
        "shared_trunk": False,
        "dropout": 0,
        "sampler": "penalty",
        "sample_masks": False,
        "sparsity_weight": 1,
        "continuity_weight": 5,
        "gap_weight": 10,
        "gap_function": "relu",
        "drop_cues": False,
        "schedule": "1:3:3",
        "learning_rate": 1e-3,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
        "per_device_train_batch_size": 500,
        "num_train_epochs": 40,
    },
}


def preset_flags(name: str, has_chunk_length: bool) -> list[str]:
    require_choice("preset", name, PRESETS)
    settings = PRESETS[name] | ({"sampler": "chunk"} if has_chunk_length else {})
    return [f"--{setting}={value}" for setting, value in settings.items()]
