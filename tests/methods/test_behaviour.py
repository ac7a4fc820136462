"""What makes each method the one that it is named after."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from medlt.backbones.factory import build_backbone
from medlt.data.augmentation.views import RandViews
from medlt.methods.registry import METHODS
from medlt.methods.sampling import Pool
from medlt.recipe.schema import AugmentSettings
from tests.methods.support import epoch_at, make_batch, make_method

COUNTS = torch.tensor([8000, 1500, 400, 100])
PRIOR = COUNTS / COUNTS.sum()
POOL = Pool(torch.arange(4).repeat_interleave(COUNTS), 4)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def shares(order):
    return POOL.labels[order].bincount(minlength=4) / len(order)


def test_an_ordinary_epoch_holds_each_image_once():
    assert make_method("ce", COUNTS).draw(POOL).sort().values.tolist() == list(range(10_000))


def test_a_capped_epoch_draws_a_fresh_part_of_each_large_class():
    pool = Pool(POOL.labels, 4, cap=500)
    first, second = pool.shuffled(), pool.shuffled()
    assert pool.labels[first].bincount().tolist() == pool.counts.tolist() == [500, 500, 400, 100]
    assert len(first.unique()) == 1500 < len(torch.cat([first, second]).unique())


@pytest.mark.parametrize("name", ["ce", "balanced-softmax", "logit-adjust", "bcl", "tade"])
def test_with_no_evidence_the_trained_logits_carry_the_declared_prior(name):
    """On identical images, all that a method can learn is the prior."""
    method, batch = make_method(name, [12, 5, 2, 1]), make_batch([0] * 12 + [1] * 5 + [2] * 2 + [3])
    features = torch.ones(20 * len(method.views), 6 * method.backbone.branches)
    optimizer = torch.optim.Adam(method.classifier.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 400)
    for _ in range(400):
        optimizer.zero_grad()
        method.loss(features, batch).backward()
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(method.logits(features)[0].softmax(0), method.declared_prior(), atol=0.02, rtol=0)


def test_focal_discounts_easy_images():
    method, features = make_method("focal"), torch.randn(1, 6)
    logits = method.logits(features)
    discounts = [method.loss(features, make_batch([c])) / cross_entropy(logits, torch.tensor([c])) for c in range(4)]
    torch.testing.assert_close(torch.stack(discounts), (1 - logits[0].softmax(0)) ** 2)


def test_logit_adjust_trains_as_ce_and_subtracts_the_prior_afterwards():
    method, features, batch = make_method("logit-adjust", COUNTS), torch.randn(3, 6), make_batch([0, 1, 3])
    torch.testing.assert_close(method.loss(features, batch), cross_entropy(method.classifier(features), batch.labels))
    torch.testing.assert_close(method.logits(features), method.classifier(features) - PRIOR.log())


def test_mixup_mixes_labels_as_it_mixes_images():
    images = torch.eye(4)[:, :, None, None]
    mixed = [make_method("mixup").mix(make_batch([0, 1, 2, 3], images=images)) for _ in range(200)]
    assert all(torch.equal(batch.images[:, :, 0, 0], batch.targets) for batch in mixed)
    kept = torch.stack([batch.targets[0, 0] for batch in mixed])
    torch.testing.assert_close(kept.sort().values, torch.linspace(0, 1, 200), atol=0.1, rtol=0)


def test_randaug_changes_images_that_ce_leaves_alone():
    still, images = AugmentSettings(crop_scale=1, flip="none", colour=0), torch.randint(256, (50, 3, 8, 8)).byte()
    plain, changed = (RandViews(still, METHODS[name].views)(images) - images / 255 for name in ("ce", "randaug"))
    assert plain.abs().max() < 1e-5
    assert (changed.abs().amax((1, 2, 3)) > 0.01).sum() > 40


@pytest.mark.parametrize(("name", "trained"), [("crt", {"classifier.weight", "classifier.bias"}), ("lws", {"scales"})])
def test_the_second_stage_trains_only_its_head_on_balanced_classes(name, trained):
    method = make_method(name, COUNTS)
    assert [method.stage_epochs(n) for n in (1, 30, 100)] == [[1, 1], [30, 3], [100, 10]]
    method.begin_stage(0)
    torch.testing.assert_close(shares(method.draw(POOL)), PRIOR)
    before = method.classifier.weight.clone()
    method.begin_stage(1)
    assert {key for key, parameter in method.named_parameters() if parameter.requires_grad} == trained
    assert torch.equal(before, method.classifier.weight) == (name == "lws")
    torch.testing.assert_close(shares(method.draw(POOL)), torch.full((4,), 0.25), atol=0.015, rtol=0)


def test_tde_tracks_the_mean_feature_and_changes_only_what_leans_its_way():
    method, mean = make_method("tde"), torch.tensor([1.0, 0, 0, 1, 0, 0])
    for _ in range(3):
        method.loss(mean.expand(2, 6), make_batch([0, 1]))
    torch.testing.assert_close(method.feature_mean, (1 - 0.995**3) * mean)
    across = torch.tensor([[0.0, 1, 2, 0, 3, 1]])
    torch.testing.assert_close(method.logits(across), method.training_logits(across))
    torch.testing.assert_close(method.logits(mean[None]), -method.training_logits(mean[None]))


def test_bbn_feeds_each_branch_its_own_stream_and_shifts_weight_to_the_reversed_one():
    method = make_method("bbn", COUNTS)
    order = method.draw(POOL)
    torch.testing.assert_close(shares(order[:, 0]), PRIOR)
    torch.testing.assert_close(shares(order[:, 1]), (1 / COUNTS) / (1 / COUNTS).sum(), atol=0.015, rtol=0)

    batch = make_batch([0, 1, 3, 2], images=torch.rand(4, 3, 2, 2))
    first, second = method.backbone.network[1]
    second.reset_parameters()
    method.begin_epoch(epoch_at(5))
    one, two = first(batch.images[:2].flatten(1)), second(batch.images[2:].flatten(1))
    logits = method.classifier(2 * torch.cat([0.75 * one, 0.25 * two], 1))
    expected = 0.75 * cross_entropy(logits, batch.labels[:2]) + 0.25 * cross_entropy(logits, batch.labels[2:])
    torch.testing.assert_close(method(batch), expected)
    both = torch.cat([branch(batch.images.flatten(1)) for branch in (first, second)], 1)
    torch.testing.assert_close(method.logits(method.eval().backbone(batch.images)), method.classifier(both))


@pytest.mark.parametrize("label", range(4))
def test_the_ldam_margin_falls_on_the_true_class_and_grows_with_rarity(label):
    method, features = make_method("ldam", COUNTS), torch.randn(1, 6)
    logits = method.logits(features).detach()
    logits[0, label] -= 30 * 0.5 * (100 / COUNTS[label]) ** 0.25
    torch.testing.assert_close(method.loss(features, make_batch([label])), cross_entropy(logits, torch.tensor([label])))


@pytest.mark.parametrize("name", ["ride", "tade"])
def test_experts_share_the_trunk_own_their_last_stage_and_are_averaged(name):
    method = make_method(name, backbone=build_backbone("test_resnet", (3, 32, 32)))
    calls = []
    method.backbone.network.layer3.register_forward_hook(lambda _, inputs, __: calls.append(len(inputs[0])))
    features = method.backbone(torch.rand(5, 3, 32, 32))
    assert calls == [5]
    torch.testing.assert_close(method.logits(features), 30 * method.classifier(features).mean(0))
    method.classifier(features)[1].sum().backward()
    moved = [any(p.grad.any() for p in expert.parameters()) for expert in method.backbone.network.layer4]
    assert moved == [False, True, False]
