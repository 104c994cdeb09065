import math
from functools import partial

import pytest
import torch
from helpers import TEXTS, encode, frozen_model, make_model, reviews

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize(
    "start",
    [
        *(partial(make_model, encoder, unit=unit) for encoder in ("gru", "bert") for unit in ("phrase", "word")),
        partial(make_model, chunk_length=4),
        *(partial(frozen_model, encoder) for encoder in ("bert", "ngrams")),
    ],
)
def test_a_model_trained_on_the_gpu_gives_the_same_logits_on_the_cpu(start, tmp_path):
    args = InvRatTrainingArguments(str(tmp_path), max_steps=3, per_device_train_batch_size=8)
    assert args.bf16 == torch.cuda.is_bf16_supported(including_emulation=False)
    trainer = InvRatTrainer(start(), args, train_dataset=reviews())
    assert math.isfinite(trainer.train().training_loss)
    trainer.save_model()

    model, inputs = InvRatModel.from_pretrained(tmp_path), encode(trainer.model, TEXTS)
    inputs["rationale_mask"] = model(**inputs).rationale_mask
    on_cpu = model(**inputs).logits
    torch.testing.assert_close(model.cuda()(**inputs.to("cuda")).logits.cpu(), on_cpu, rtol=1e-2, atol=1e-2)
