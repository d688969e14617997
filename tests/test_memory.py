import torch

from bsnn_lib.blocks import memory


def counted_double():
    calls = []
    return calls, memory.remembered(lambda batch: calls.append(1) or 2 * batch)


def test_a_batch_is_transformed_once_and_its_result_cannot_be_spoilt():
    calls, double = counted_double()
    double(torch.ones(2, 3)).zero_()
    assert torch.equal(double(torch.ones(2, 3)), torch.full((2, 3), 2.0))
    assert len(calls) == 1
    assert double(torch.ones(3, 2)).shape == (3, 2)
    assert not double(torch.zeros(2, 3)).any()


def test_the_longest_unused_result_goes_first(monkeypatch):
    monkeypatch.setattr(memory, "MOST_BYTES", 8)
    calls, double = counted_double()
    for value in [1.0, 2.0, 1.0, 3.0, 1.0]:
        double(torch.tensor([value]))
    assert len(calls) == 3
    double(torch.tensor([2.0]))
    assert len(calls) == 4
