import math

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from medlt.backbones.factory import build_backbone
from medlt.errors import MedltError
from medlt.methods.base import Method
from medlt.methods.ifl import Ifl, centre_gradient, centre_loss, environment_weights, evened_weights
from medlt.methods.registry import build_method
from medlt.methods.sampling import Pool
from medlt.recipe.schema import IflSettings
from medlt.training.folds import next_fold
from medlt.training.optimisation import build_optimizers, rate_factor
from tests.methods.support import epoch_at, make_batch, make_method
from tests.support import TINY, resolved, session_for, train_tiny

COUNTS = torch.tensor([8000, 1500, 400, 100])
POOL = Pool(torch.arange(4).repeat_interleave(COUNTS), 4)


def wrapped(name="ce", **settings):
    torch.manual_seed(0)
    ifl = Ifl(
        make_method(name, COUNTS),
        IflSettings(**{"relative": False, "weights": (0.001, 0.005)} | settings),
        len(POOL.labels),
    )
    features = torch.randn(len(POOL.labels), 6 * ifl.method.backbone.branches)
    ifl.begin_epoch(epoch_at(6, pool=POOL, features=lambda: features))
    return ifl, features


@pytest.mark.parametrize(("probabilities", "capped"), [(np.linspace(0.1, 0.9, 21), False), ([0.1] * 30 + [0.9], True)])
def test_evenly_hard_classes_raise_the_weights_to_a_power(probabilities, capped):
    p = np.array(probabilities)
    w = 1 - (p - 0.1) / 0.8 + 1e-5
    heaviest = np.sort(w)[::-1]
    power = math.log(4) / math.log(heaviest[: len(p) // 5].mean() / heaviest[len(p) // 5 :].mean() + 1e-5)
    assert power > 1 and (power > 10) == capped
    found = environment_weights(torch.tensor(p), torch.zeros(len(p), dtype=torch.long))
    np.testing.assert_allclose(found, w ** min(power, 10) / (w ** min(power, 10)).sum(), rtol=1e-6)


def test_tiny_and_uniformly_confident_classes_stay_uniform():
    found = environment_weights(torch.tensor([0.1, 0.5, 0.7, 0.9] + [1.0] * 5), torch.tensor([0] * 4 + [1] * 5))
    assert found.tolist() == pytest.approx([0.25] * 4 + [0.2] * 5)


def test_mixed_labels_mix_the_centre_loss_and_its_gradient():
    torch.manual_seed(0)
    features, centres = torch.randn(5, 3), torch.randn(4, 3, requires_grad=True)
    a, b = torch.tensor([0, 1, 2, 0, 3]), torch.tensor([1, 1, 0, 2, 0])
    expected = sum(share * (features - centres[y]).square().sum(1).mean() for share, y in ((0.3, a), (0.7, b)))
    targets = 0.3 * torch.eye(4)[a] + 0.7 * torch.eye(4)[b]
    torch.testing.assert_close(centre_loss(features, targets, centres), expected)
    torch.testing.assert_close(centre_gradient(features, targets, centres), torch.autograd.grad(expected, centres)[0])


@pytest.mark.parametrize(("epochs", "rebuilds"), [(100, [60, 80]), (20, [12, 16]), (5, [3, 4]), (3, [1, 2]), (2, [1])])
def test_the_schedule_scales_down(epochs, rebuilds):
    ifl, scored = Ifl(make_method("ce", COUNTS), IflSettings(), len(POOL.labels)), []
    for index in range(epochs):
        epoch = epoch_at(index, epochs, POOL, lambda index=index: scored.append(index) or torch.randn(10_000, 6))
        ifl.begin_epoch(epoch)
        assert ifl.is_complete(epoch) == (index >= rebuilds[0])
    assert scored == rebuilds


@pytest.mark.parametrize("balance_classes", [False, True])
def test_compensation_uses_the_prior_that_is_sampled(balance_classes):
    ifl, _ = wrapped("balanced-softmax", balance_classes=balance_classes)
    prior = COUNTS / COUNTS.sum()
    expected = prior / 2 + 1 / 8 if balance_classes else prior
    torch.testing.assert_close(ifl.method.prior, expected)
    torch.testing.assert_close(POOL.labels[ifl.draw(POOL)].bincount() / 10_000, expected, atol=0.015, rtol=0)


def test_half_of_each_batch_leans_to_hard_images():
    ifl, features = wrapped()
    confidence = ifl.method.logits(features).softmax(1)[torch.arange(10_000), POOL.labels].detach()
    uniform, hard = (float(confidence[half].mean()) for half in ifl.draw(POOL).view(-1, 2).T)
    assert uniform == pytest.approx(float(confidence.mean()), abs=0.005)
    assert hard < uniform - 0.02


@pytest.mark.parametrize(("name", "space"), [("ce", lambda features: features), ("ldam", normalize)])
def test_centres_start_at_class_means_and_a_step_adds_their_loss_and_moves_them(name, space):
    ifl, features = wrapped(name)
    centres = torch.stack([space(features)[POOL.labels == label].mean(0) for label in range(4)])
    torch.testing.assert_close(ifl.centres, centres)
    batch = make_batch([1, 3], images=torch.rand(2, 3, 2, 2))
    offsets = space(ifl.method.backbone(batch.images)) - centres[batch.labels]
    torch.testing.assert_close(ifl(batch), ifl.method(batch) + 0.001 * offsets.square().sum(1).mean())
    torch.testing.assert_close(ifl.centres, centres.index_add(0, batch.labels, 0.5 * offsets))


def test_it_rests_in_a_second_stage():
    ifl, _ = wrapped("crt")
    ifl.method.begin_stage(1)
    ifl.begin_epoch(epoch_at(9, stage=1))
    batch = make_batch([1, 3], images=torch.rand(2, 3, 2, 2))
    assert ifl(batch) == ifl.method(batch)


@pytest.mark.parametrize(("name", "own_forward"), [("ce", True), ("mixup", False)])
def test_the_centre_loss_joins_a_methods_own_forward_or_its_mixed_labels(name, own_forward, monkeypatch):
    ifl, _ = wrapped(name)
    method = ifl.method
    if own_forward:
        monkeypatch.setattr(type(method), "forward", lambda self, batch: Method.forward(self, batch) + 100)
    batch = make_batch([1, 3], images=torch.rand(2, 3, 2, 2))
    torch.manual_seed(1)
    mixed = method.mix(batch)
    features = method.backbone(mixed.images)
    expected = method.loss(features, mixed) + 0.001 * centre_loss(features, mixed.targets, ifl.centres)
    torch.manual_seed(1)
    torch.testing.assert_close(ifl(batch), expected + 100 * own_forward)


def test_labels_that_are_mixed_out_of_its_sight_are_refused(monkeypatch):
    monkeypatch.setattr("medlt.methods.softmax.Mixup.forward", lambda self, batch: Method.forward(self, batch))
    with pytest.raises(MedltError, match="override `loss`"):
        wrapped("mixup")


def test_the_relative_centre_loss_ignores_the_scale_of_the_features():
    ifl, _ = wrapped(relative=True, weights=(0.1, 0.5))
    batch, layer = make_batch([1, 3, 0], images=torch.rand(3, 3, 2, 2)), ifl.method.backbone.network[1]
    features, centres = ifl.method.backbone(batch.images).detach(), ifl.centres.clone()
    expected = 0.1 * (features - centres[batch.labels]).square().sum(1).mean() / features.numpy().var(0).sum()
    for scale in (1, 7):
        ifl.centres.copy_(scale * centres)
        layer.weight.data, layer.bias.data = scale * layer.weight.data, scale * layer.bias.data
        torch.testing.assert_close(ifl(batch) - ifl.method(batch), expected, rtol=1e-3, atol=0)


def test_a_column_gives_each_of_its_values_the_same_share_of_a_class_unless_it_is_tiny():
    labels, levels = torch.tensor([0] * 100 + [1] * 21), torch.tensor([0] * 90 + [1] * 10 + [1] * 20 + [2])
    weights = evened_weights(levels, labels)
    assert [float(part.sum()) for part in weights.split([90, 10, 20, 1])] == pytest.approx([0.5, 0.5, 5 / 6, 1 / 6])


def test_environments_come_from_a_metadata_column(tmp_path):
    with pytest.raises(MedltError, match=r"sex, age, site.*'clinic'"):
        train_tiny("demo", tmp_path / "run", {"ifl_options.column": "clinic"}, ifl=True)
    settings = TINY | {"ifl": True, "ifl_options.column": "Site"}
    session = session_for("demo", settings)
    loop, rows = next_fold(session, None).loop, session.split.query("split == 'train'")
    loop.objective.begin_epoch(
        epoch_at(9, pool=loop.fold.pool, features=lambda: torch.ones(len(rows), loop.method.backbone.width))
    )
    shares = (
        rows.assign(weight=loop.objective.environment.numpy()).query("label == 'PLAIN'").groupby("site")["weight"].sum()
    )
    assert len(shares) > 1 and shares.max() == pytest.approx(shares.min(), rel=1e-3)


def test_the_papers_recipe_follows_its_authors_code():
    def built(name):
        recipe = resolved("ifl-paper", {"method": name, "backbone": "test_resnet"})
        return build_method(recipe, build_backbone("test_resnet", (3, 32, 32)), torch.tensor([5, 3])), recipe

    (plain, recipe), (ldam, _), (ride, _), (tade, _) = map(built, ("crt", "ldam", "ride", "tade"))
    plain.begin_stage(1)
    assert plain.classifier.bias is None and build_optimizers(plain, recipe)[0].defaults["momentum"] == 0
    rates = [rate_factor(step, 100, ldam.published_schedule, 0) for step in (79, 80, 90)]
    assert rates == pytest.approx([1, 1e-2, 1e-4])
    features = 9 * torch.randn(2, 3 * tade.backbone.width)
    assert tade.geometry(features).equal(features) and ride.geometry(features).norm(dim=1).tolist() == pytest.approx(
        [1, 1]
    )
