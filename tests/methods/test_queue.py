from collections import deque

import pytest
import torch

from medlt.methods.queue import EMPTY, KeyQueue


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("size", [0, 3, 10])
def test_holds_the_newest_keys_of_each_lane_for_any_batch_size(size, lanes):
    torch.manual_seed(size)
    queue, expected = KeyQueue(size, 1, lanes), [deque(maxlen=size // lanes) for _ in range(lanes)]
    assert (queue.labels == EMPTY).all()
    for batch_size in torch.randint(1, 25, (30,)).tolist():
        keys, labels = torch.rand(batch_size, 1), torch.multinomial(torch.tensor([20.0, 3, 1]), batch_size, True)
        queue.push(keys, labels)
        for key, label in zip(keys[:, 0].tolist(), labels.tolist(), strict=True):
            expected[label % lanes].append((key, label))
        held = zip(queue.keys[:, 0].tolist(), queue.labels.tolist(), strict=True)
        assert sorted(pair for pair in held if pair[1] != EMPTY) == sorted(pair for lane in expected for pair in lane)
        restored = KeyQueue(size, 1, lanes)
        restored.load_state_dict(queue.state_dict())
        queue = restored
