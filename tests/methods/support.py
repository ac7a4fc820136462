import json
from pathlib import Path

import torch
from torch import nn

from medlt.backbones.backbone import Backbone
from medlt.methods.base import Batch, Epoch
from medlt.methods.registry import METHODS

REFERENCE = json.loads(Path(__file__).with_name("reference-values.json").read_text())


class Returns(nn.Module):
    """Stands in for a head, so that a loss can be fed exact logits or embeddings."""

    def __init__(self, value):
        super().__init__()
        self.value, self.weight = value, None

    def forward(self, _):
        return self.value


def linear_backbone(width=6, side=2):
    network = nn.Sequential(nn.Flatten(), nn.Linear(3 * side * side, width))
    return Backbone(network, (3, side, side), [0.0] * 3, [1.0] * 3, ["1"])


def make_method(name, counts=REFERENCE["class_counts"], backbone=None, **options):
    kind = METHODS[name]
    return kind(backbone or linear_backbone(), torch.as_tensor(counts), kind.Options(**options))


def make_batch(labels, classes=4, images=None):
    labels = torch.as_tensor(labels)
    return Batch(images, labels, torch.eye(classes)[labels])


def epoch_at(index, count=10, pool=None, features=None, stage=0):
    return Epoch(stage, index, count, pool, features)
