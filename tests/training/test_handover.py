import sys

import numpy as np
import pytest
import torch

import medlt
from medlt.backbones.factory import build_backbone
from medlt.methods.registry import TASKS, build_method, methods_for
from medlt.recipe.schema import Recipe
from medlt.training.handover import linear_head
from tests.model.support import probabilities
from tests.support import train_tiny

OWN = """
from torch import nn
from torch.nn.functional import normalize
import medlt

class Shifted(medlt.Method):
    def logits(self, features):
        return 2 * self.classifier(features) - self.prior.log()

class Cosine(medlt.Method):
    def logits(self, features):
        return 9 * normalize(features) @ normalize(self.classifier.weight).T

class Deep(medlt.Method):
    def build(self):
        self.classifier = nn.Sequential(nn.Linear(self.backbone.width, 8), nn.Tanh(), nn.Linear(8, self.classes))
"""


@pytest.mark.parametrize(("task", "name"), [(task, name) for task in TASKS for name in methods_for(task)])
def test_every_built_in_method_hands_over_a_head_with_its_logits(task, name):
    method = build_method(
        Recipe(method=name), build_backbone("test_resnet", (3, 32, 32)), torch.tensor([9, 4, 2]), task
    )
    with torch.no_grad():
        for key, tensor in method.state_dict().items():
            if key in ("scales", "feature_mean"):
                tensor.uniform_(0.5, 1.5)
        features = 3 * torch.randn(50, method.backbone.width * method.backbone.branches) + 1
        torch.testing.assert_close(linear_head(method.eval())(features), method.logits(features), atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("name", ["Shifted", "Cosine", "Deep"])
def test_an_own_method_predicts_where_it_is_not_installed_or_training_says_why_not(
    name, class_folder, tmp_path, monkeypatch, capsys
):
    (tmp_path / "lab_methods.py").write_text(OWN)
    with monkeypatch.context() as installed:
        installed.syspath_prepend(tmp_path)
        run = train_tiny(class_folder, tmp_path / "run", {"epochs": 1}, method=f"lab_methods:{name}")
        expected = medlt.predict(run, class_folder / "rare")
        del sys.modules["lab_methods"]
    assert ("must be installed" in capsys.readouterr().err) == (name == "Deep")
    if name == "Deep":
        with pytest.raises(medlt.MedltError, match="Is its package installed"):
            medlt.load(run)
    else:
        np.testing.assert_array_equal(probabilities(medlt.predict(run, class_folder / "rare")), probabilities(expected))
