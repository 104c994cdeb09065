import copy

from helpers import make_model

from invrat_hf import InvRatTrainingArguments
from invrat_hf.objectives import OBJECTIVES
from invrat_hf.training.plan import resolve
from invrat_hf.training.rows import RowsSummary


def test_settings_are_resolved_without_changing_what_was_given(tmp_path):
    args, model = InvRatTrainingArguments(str(tmp_path), learning_rate=0.5), make_model()
    objective = OBJECTIVES["invrat"](args)
    rows = RowsSummary(6400, ["bad", "good"], ["a", "b", "c"], {}, True, True)

    def state():
        return copy.deepcopy((args.to_dict(), model.config.to_dict(), list(model.state_dict()), list(vars(objective))))

    before = state()
    plan = resolve(args, model, objective, rows)

    assert state() == before
    assert (plan.config.id2label, plan.config.num_environments) == ({0: "bad", 1: "good"}, 3)
    # 100 steps an epoch, and 500 are wanted.
    assert {"learning_rate": 0.5, "num_train_epochs": 5, "sampler": "budget"}.items() <= plan.run_settings.items()
