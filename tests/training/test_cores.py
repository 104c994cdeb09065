import pytest
import torch
from helpers import TEXTS, encode, make_model

from invrat_hf.training import callbacks


class Machine:
    """Four cores, of which `taken` are busy with other programs."""

    def __init__(self):
        self.now = self.others = 0.0
        self.model = make_model()

    def threads_beside(self, taken):
        self.now += 1
        self.others += taken
        self.model(**encode(self.model, TEXTS[:1]))
        return torch.get_num_threads()


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    monkeypatch.setattr(callbacks, "_THREADS_AT_IMPORT", 4)
    monkeypatch.setattr(callbacks, "_our_cores", lambda: range(4))
    monkeypatch.setattr(callbacks, "usable_cores", lambda: 4)
    monkeypatch.setattr(callbacks, "monotonic", lambda: machine.now)
    monkeypatch.setattr(callbacks, "_seconds_of_others", lambda: machine.others)
    torch.set_num_threads(4)
    yield machine
    torch.set_num_threads(1)


def test_threads_give_way_to_other_programs_and_come_back(machine):
    with callbacks.sharing_cores(machine.model):
        assert list(map(machine.threads_beside, [0, 0.2, 1, 2.9, 4, -0.7, 2])) == [4, 4, 3, 1, 1, 4, 2]
    assert machine.threads_beside(3) == 4


def test_a_containers_limit_holds_though_more_cores_are_free(machine, monkeypatch):
    monkeypatch.setattr(callbacks, "usable_cores", lambda: 2)
    with callbacks.sharing_cores(machine.model):
        assert machine.threads_beside(0) == 2


@pytest.mark.parametrize("choice", ["variable", "call", "determinism"])
def test_what_the_user_chose_stands(choice, machine, monkeypatch):
    if choice == "variable":
        monkeypatch.setenv("OMP_NUM_THREADS", "4")
    torch.set_num_threads(threads := 3 if choice == "call" else 4)
    with callbacks.sharing_cores(machine.model, must_repeat=choice == "determinism"):
        assert machine.threads_beside(3) == threads
