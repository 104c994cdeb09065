"""The `Trainer` subclass and what it needs. The training loop itself stays upstream."""
