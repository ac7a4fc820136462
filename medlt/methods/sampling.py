"""The order in which an epoch meets the training images."""

import torch
from torch import Tensor


class Pool:
    """The training labels, on the CPU. Draws are positions in `labels`, and each is one epoch long.

    `counts` is the number of images of each class in an ordinary epoch: all of them, or at most `cap`.
    `answers` and `class_counts` are what a method learns from: with one label an image, `labels` and `counts`.
    """

    def __init__(self, labels: Tensor, classes: int, cap: int | None = None) -> None:
        self.labels = labels
        self._available = torch.bincount(labels, minlength=classes)
        self.counts = self._available.clamp(max=cap) if cap else self._available
        self.epoch_size = int(self.counts.sum())
        self.answers, self.class_counts = labels, self.counts

    @classmethod
    def of(cls, truths: Tensor, cap: int | None) -> "Pool":
        return cls(truths.argmax(1), truths.shape[1], cap)

    def shuffled(self) -> Tensor:
        """No image twice. A class above the cap gives a fresh random part of itself."""
        order = torch.randperm(len(self.labels))
        sorted_labels, by_class = self.labels[order].sort(stable=True)
        place_in_class = torch.arange(len(order)) - (self._available.cumsum(0) - self._available)[sorted_labels]
        kept = order[by_class[place_in_class < self.counts[sorted_labels]]]
        return kept[torch.randperm(len(kept))]

    def by_image(self, weights: Tensor) -> Tensor:
        return torch.multinomial(weights.cpu(), self.epoch_size, replacement=True)

    def by_class(self, shares: Tensor) -> Tensor:
        """Classes in proportion to `shares`, and images uniformly within each."""
        return self.by_image((shares.cpu() / self._available)[self.labels])
