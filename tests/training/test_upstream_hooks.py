"""We override some private methods of `Trainer`. If a new version stopped calling one, nothing else would say so."""

from unittest.mock import Mock

from helpers import make_trainer
from transformers import Trainer

from invrat_hf import InvRatTrainer


def test_trainer_still_has_and_calls_each_private_method_that_we_override(tmp_path, monkeypatch):
    ours = InvRatTrainer.__mro__[: InvRatTrainer.__mro__.index(Trainer)]
    private = {name for cls in ours for name in vars(cls) if name.startswith("_") and not name.startswith("__")}
    overridden = sorted(name for name in private if callable(getattr(Trainer, name, None)))
    assert overridden == [
        "_clip_grad_norm",
        "_get_dataloader",
        "_get_eval_sampler",
        "_get_grad_norm",
        "_get_train_sampler",
        "_load_from_checkpoint",
        "_prepare_input",
        "_push_from_checkpoint",
        "_save",
        "_save_checkpoint",
    ]
    monkeypatch.setattr(InvRatTrainer, "init_hf_repo", lambda *_: None)
    trainer = make_trainer(tmp_path, validation_share=0.25, save_strategy="epoch", push_to_hub=True)
    spies = {name: Mock(wraps=getattr(trainer, name)) for name in overridden}
    vars(trainer).update(spies)

    trainer.train()
    trainer.train(resume_from_checkpoint=True)

    assert [name for name, spy in spies.items() if not spy.called] == []
    # Our own `_get_grad_norm` falls back on `_clip_grad_norm`, so being called is not proof enough for that one.
    assert all(call.kwargs["grad_norm"] is not None for call in spies["_get_grad_norm"].call_args_list)
