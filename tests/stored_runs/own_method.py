"""A user's own method whose head is not linear. Stored runs name it, so it must not change."""

from torch import nn

import medlt


class TwoLayers(medlt.Method):
    def build(self):
        self.classifier = nn.Sequential(nn.Linear(self.backbone.width, 8), nn.Tanh(), nn.Linear(8, self.classes))
