import math

import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from medlt.methods.contrastive_terms import contrast, prototype_term
from tests.methods.support import make_batch, make_method


def slow_terms(views, labels, keys, key_labels, temperature, logits=None, alpha=1.0):
    """The definitions, one anchor and one key at a time."""
    everything = list(zip([*views, *keys], [*labels.tolist(), *key_labels.tolist()], strict=True))
    losses = []
    for i, (anchor, label) in enumerate(everything[: len(views)]):
        by_class = {}
        for k, (key, key_label) in enumerate(everything):
            if k != i and key_label >= 0:
                by_class.setdefault(key_label, []).append((anchor.double() @ key.double() / temperature).exp())
        denominator = sum(sum(values) / len(values) for values in by_class.values())
        positives = [(alpha, value) for value in by_class[label]]
        if logits is not None:
            denominator = denominator + logits[i].double().exp().sum()
            positives.append((1.0, logits[i, label].double().exp()))
        losses.append(sum(-w * (value / denominator).log() for w, value in positives) / sum(w for w, _ in positives))
    return sum(losses) / len(losses)


@pytest.mark.parametrize("fill", ["fifo", "balanced"])
@pytest.mark.parametrize("temperature", [0.2, 0.01])
def test_bpaco_and_its_gradient_equal_the_slow_definition_as_the_queue_fills(fill, temperature):
    torch.manual_seed(0)
    method = make_method("bpaco", queue_size=12, queue_fill=fill, embedding_size=5, temperature=temperature)
    for labels in ([0, 0, 1, 0, 2], [3], [0, 0, 0, 0, 0, 1, 0], [2, 1]):
        batch, features = make_batch(labels), torch.randn(2 * len(labels), 6, requires_grad=True)
        both, views = batch.labels.repeat(2), method.projector(features)
        logits = method.classifier(features) + (torch.tensor([500, 60, 12, 3]) / 575).log()
        prototypes = method.prototype_projector(method.classifier.weight)
        queue = method.queue.keys.clone(), method.queue.labels.clone()
        expected = cross_entropy(logits, both) + 0.25 * (
            slow_terms(views, both, prototypes, torch.arange(4), temperature)
            + slow_terms(views, both, *queue, temperature, logits, alpha=0.05)
        )
        found = method.loss(features, batch)
        torch.testing.assert_close(found, expected.float(), rtol=1e-4, atol=1e-5)
        gradients = [torch.autograd.grad(loss, [features, method.classifier.weight]) for loss in (found, expected)]
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


def test_the_queue_takes_the_second_views():
    method, features = make_method("bpaco", queue_size=3), torch.randn(6, 6)
    method.loss(features, make_batch([2, 0, 1]))
    torch.testing.assert_close(method.queue.keys, method.projector(features)[3:])
    assert method.queue.labels.tolist() == [2, 0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_theorem_1_class_averaged_loss_is_never_below_its_jensen_bound(seed):
    torch.manual_seed(seed)
    classes = 2 + seed % 4
    labels = torch.cat([torch.arange(classes).repeat(2), torch.randint(classes, (10,))])
    corners = normalize(torch.randn(classes, 4))[labels]
    for spread in (0.0, 0.1, 3.0):
        z = normalize(corners + spread * torch.randn(len(labels), 4))
        found = contrast(z, labels, slice(0, len(z)), classes, 1.0, class_averaged=True)
        losses = found.log_denominator - found.positive_sum / found.positives
        for i, label in enumerate(labels):
            others = torch.arange(len(z)) != i
            means = torch.stack([(z[others & (labels == c)] @ z[i]).mean() for c in range(classes)])
            repulsion = (means.sum() - means[label]) / (classes - 1)
            assert losses[i] >= math.log(1 + (classes - 1) * math.exp(repulsion - means[label])) - 1e-5


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_theorem_2_a_regular_simplex_reaches_the_least_loss_against_centres(classes):
    def loss(centres):
        keys, labels = centres.repeat(4, 1), torch.arange(classes).repeat(4)
        return float(prototype_term(contrast(keys, labels, slice(0, 3 * classes), classes, 1.0, class_averaged=True)))

    bound = math.log(1 + (classes - 1) * math.exp(-classes / (classes - 1)))
    simplex = normalize(torch.eye(classes) - 1 / classes)
    assert loss(simplex) == pytest.approx(bound, abs=1e-5)
    torch.manual_seed(classes)
    for spread in (0.05, 0.3, 5.0) * 10:
        assert loss(normalize(simplex + spread * torch.randn(classes, classes))) >= bound - 1e-5
