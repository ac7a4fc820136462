"""Each loss against a slow version that follows its definition cell by cell."""

from itertools import product
from math import exp, log

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from medlt.errors import MedltError
from medlt.methods.multi_label.base import FindingsPool, class_aware_weights, memberships
from medlt.methods.multi_label.contrastive import findings_contrast
from medlt.methods.registry import find_method, methods_for
from tests.methods.support import Returns, epoch_at, linear_backbone

TASK = "multi-label"
_random = torch.Generator().manual_seed(0)
TRUTHS = (torch.rand(200, 4, generator=_random) < torch.tensor([0.5, 0.2, 0.1, 0.03])).float()
TRUTHS[torch.rand(200, 4, generator=_random) < 0.1] = torch.nan
POOL = FindingsPool.of(TRUTHS, None)
PRIOR, COUNTS = TRUTHS.nanmean(0).tolist(), memberships(TRUTHS).sum(0).tolist()


def make(name, pool=POOL, **options):
    kind = find_method(name, TASK)
    method = kind(linear_backbone(), pool.class_counts, kind.Options(**options))
    method.meet(pool)
    return method


def sigmoid(s):
    return 1 / (1 + exp(-s))


def bce(s, y):
    return -log(sigmoid(s) if y else 1 - sigmoid(s))


def asl(s, y, c, row):
    p, q = sigmoid(s), max(sigmoid(s) - 0.05, 0)
    return -exp(1 - PRIOR[c]) * (1 - p) * log(p) if y else -exp(PRIOR[c]) * q**4 * log(1 - q)


def db(s, y, c, row):
    drawn = sum(1 / count for count, member in zip(COUNTS, memberships(row[None])[0], strict=True) if member)
    weight = 0.1 + (sigmoid(10 * (1 / COUNTS[c] / drawn - 0.2)) if drawn else 1)
    s -= 0.05 * log(1 / PRIOR[c] - 1)
    return weight * (log(1 + exp(-s)) if y else log(1 + exp(2 * s)) / 2)


CELLS = {
    "ce": lambda s, y, c, row: bce(s, y),
    "logit-adjust": lambda s, y, c, row: bce(s, y),
    "focal": lambda s, y, c, row: (1 - exp(-bce(s, y))) ** 2 * bce(s, y),
    "balanced-softmax": lambda s, y, c, row: bce(s + log(PRIOR[c] / (1 - PRIOR[c])), y),
    "asl": asl,
    "db": db,
}


@pytest.mark.parametrize("name", CELLS)
def test_the_loss_follows_its_definition_and_unknown_cells_add_nothing(name):
    method, truths, logits = make(name), TRUTHS[:30], (3 * torch.randn(30, 4)).requires_grad_()
    method.classifier = Returns(logits)
    loss = method.loss(None, method.batch_of(None, truths))
    known = [(i, c) for i, c in product(range(30), range(4)) if not truths[i, c].isnan()]
    expected = sum(CELLS[name](logits[i, c].item(), truths[i, c], c, truths[i]) for i, c in known) / 30
    assert loss.item() == pytest.approx(expected, rel=1e-4)
    loss.backward()
    assert logits.grad.isfinite().all() and not logits.grad[truths.isnan()].any()


@pytest.mark.parametrize("cap", [None, 15])
@pytest.mark.parametrize("name", ["ce", "focal", "balanced-softmax", "logit-adjust", "asl", "db", "crt"])
def test_with_no_evidence_the_trained_logits_carry_the_declared_prior(name, cap):
    pool = FindingsPool.of(TRUTHS, cap)
    method = make(name, pool)
    method.begin_stage(len(method.stage_epochs(1)) - 1)
    method.begin_epoch(epoch_at(0, pool=pool))
    drawn = pool.answers[torch.cat([method.draw(pool) for _ in range(60)])]
    features, batch = torch.zeros(len(drawn), 6), method.batch_of(None, drawn)
    optimizer = torch.optim.LBFGS([method.classifier.bias], max_iter=30, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        (value := method.loss(features, batch)).backward()
        return value

    optimizer.step(loss)
    torch.testing.assert_close(method.logits(features)[0].sigmoid(), method.declared_prior(), atol=0.02, rtol=0)


def test_the_cap_never_hides_a_rare_finding():
    pool = FindingsPool.of(TRUTHS, 15)
    drawn = TRUTHS[pool.shuffled()] == 1
    assert len(drawn) <= 5 * 15 and drawn[:, 3].sum() == (TRUTHS[:, 3] == 1).sum()


def test_class_aware_draws_give_each_finding_and_no_finding_an_equal_turn():
    truths = torch.tensor([[1.0, 0], [1, 0], [1, 1], [0, 0], [0, 0], [torch.nan, 0]])
    torch.testing.assert_close(class_aware_weights(truths), torch.tensor([1 / 3, 1 / 3, 4 / 3, 1 / 2, 1 / 2, 0]) / 3)


def test_the_contrast_averages_within_each_finding():
    keys, members = torch.nn.functional.normalize(torch.randn(24, 5)), memberships(TRUTHS[:12]).repeat(2, 1)
    keys, members = torch.cat([keys, torch.zeros(3, 5)]), torch.cat([members, torch.zeros(3, 5)])  # empty slots
    total = 0
    for i in range(4, 10):
        e = {c: [exp(keys[i] @ keys[k] / 0.2) for k in range(27) if k != i and members[k, c]] for c in range(5)}
        denominator = sum(sum(values) / len(values) for values in e.values() if values)
        own = [sum(-log(v / denominator) for v in e[c]) / len(e[c]) for c in range(5) if members[i, c]]
        total += sum(own) / max(len(own), 1) / 6
    assert float(findings_contrast(keys, members, slice(4, 10), 0.2)) == pytest.approx(total, rel=1e-4)


def test_the_queue_holds_the_label_vectors_of_past_batches():
    method = make("bpaco", queue_size=8)
    for rows in (TRUTHS[:5], TRUTHS[5:8]):
        assert method(method.batch_of(torch.rand(2 * len(rows), 3, 2, 2), rows)).isfinite()
    assert torch.equal(method.queue.labels, memberships(TRUTHS[:8]))


def test_mixup_blends_present_and_absent_cells_and_leaves_unknown_ones_out():
    method = make("mixup")
    mixed = method.mix(method.batch_of(torch.eye(2)[:, :, None, None], torch.tensor([[1, torch.nan], [0, 1]])))
    share = float(mixed.images[0, 0])
    assert mixed.targets[0].tolist() == pytest.approx([share, 1 - share])
    assert mixed.absent[0].tolist() == pytest.approx([1 - share, 0])


def test_the_probe_is_a_balanced_logistic_regression_on_the_known_cells():
    features = torch.randn(200, 6) + TRUTHS.nan_to_num() @ torch.randn(4, 6)
    weight, bias = find_method("probe", TASK).fit(features, TRUTHS, 48, False)
    known = ~TRUTHS[:, 1].isnan()
    standard = scale(features[known].double().numpy())
    expected = LogisticRegression(C=1, class_weight="balanced").fit(standard, TRUTHS[known, 1])
    assert (features @ weight.T + bias)[known, 1].tolist() == pytest.approx(
        expected.decision_function(standard), abs=0.02
    )


def test_a_method_of_the_other_task_is_refused_with_those_that_would_do():
    assert " ".join(sorted(methods_for(TASK))) == "asl balanced-softmax bpaco ce crt db focal logit-adjust mixup"
    with pytest.raises(MedltError, match=r"multi-label.*'ldam'.*asl, db"):
        find_method("ldam", TASK)
    with pytest.raises(MedltError, match=r"single-label.*'asl'.*ldam"):
        find_method("asl", "single-label")
