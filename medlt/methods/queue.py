"""A queue of past embeddings with their labels."""

import torch
from torch import Tensor, nn

EMPTY = -1


class KeyQueue(nn.Module):
    """Ring buffers, called lanes: one for all classes (first in, first out), or an equal one for each class.

    With `label_width`, a label is a vector of that length, all zeros where a slot is empty, and there is one lane.
    """

    stored_keys: Tensor
    stored_labels: Tensor
    cursors: Tensor

    def __init__(self, size: int, width: int, lanes: int = 1, label_width: int = 0) -> None:
        super().__init__()
        self.lane_size = size // lanes
        # The last slot takes keys that their own batch pushes out, so that no shape depends on the labels.
        slots = self.lane_size * lanes + 1
        self.register_buffer("stored_keys", torch.zeros(slots, width))
        labels = torch.zeros(slots, label_width) if label_width else torch.full((slots,), EMPTY)
        self.register_buffer("stored_labels", labels)
        self.register_buffer("cursors", torch.zeros(lanes, dtype=torch.long))

    @property
    def keys(self) -> Tensor:
        return self.stored_keys[:-1]

    @property
    def labels(self) -> Tensor:
        """`EMPTY` where a slot is not yet filled."""
        return self.stored_labels[:-1]

    @torch.no_grad()
    def push(self, keys: Tensor, labels: Tensor) -> None:
        if self.lane_size == 0:
            return
        lanes = labels if len(self.cursors) > 1 else self.cursors.new_zeros(len(labels))
        arrived = (lanes[:, None] == torch.arange(len(self.cursors), device=lanes.device)).cumsum(0)
        place, totals = arrived.gather(1, lanes[:, None])[:, 0] - 1, arrived[-1]
        slots = lanes * self.lane_size + (self.cursors[lanes] + place) % self.lane_size
        slots = torch.where(totals[lanes] - place <= self.lane_size, slots, len(self.labels))
        self.stored_keys.index_copy_(0, slots, keys)
        self.stored_labels.index_copy_(0, slots, labels)
        self.cursors.add_(totals).remainder_(self.lane_size)
