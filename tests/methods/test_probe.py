import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from medlt.methods.base import Start
from medlt.methods.probe import fit_probe
from medlt.methods.registry import METHODS
from tests.methods.support import make_method


@pytest.mark.parametrize("counts", [[30, 9], [40, 12, 5, 1]])
def test_it_gives_scikit_learns_probabilities_from_the_features_as_they_are(counts):
    torch.manual_seed(0)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    features = (torch.randn(len(labels), 8) + torch.randn(len(counts), 8)[labels]) * torch.rand(8) * 5 + 20
    features[:, 3] = 7
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=1 / 8, class_weight="balanced"))
    expected = reference.fit(features.numpy(), labels.numpy()).predict_proba(features.numpy())
    weight, bias = fit_probe(features, labels, inverse_penalty=1)
    np.testing.assert_allclose((features @ weight.T + bias).softmax(1), expected, atol=1e-4)


@pytest.mark.parametrize("name", METHODS)
def test_every_head_starts_as_the_probe_or_at_the_class_means(name):
    torch.manual_seed(0)
    method, start = make_method(name), Start(torch.randn(4, 6), torch.randn(4), torch.randn(4, 6))
    method.start_from(start)
    logits = method.logits(start.class_means.repeat(1, method.backbone.branches))
    if name in ("ldam", "ride", "tade", "tde"):
        assert logits.argmax(1).tolist() == [0, 1, 2, 3]
        torch.testing.assert_close(logits.diagonal(), logits[0, :1].expand(4))
    else:
        probe = start.class_means @ start.weight.T + start.bias
        torch.testing.assert_close(logits - method.declared_prior().log(), probe)


def test_grades_give_a_tenth_of_their_label_to_each_neighbour():
    labels = torch.arange(4).repeat_interleave(torch.tensor([9, 5, 3, 2]))
    weight, bias = fit_probe(torch.eye(4)[labels], labels, inverse_penalty=1e6, ordinal=True)
    expected = [[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.8, 0.1], [0, 0, 0.1, 0.9]]
    np.testing.assert_allclose((weight.T + bias).softmax(1), expected, atol=0.01)
