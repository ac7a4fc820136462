"""Every value that the two papers' released code gives for the reference inputs."""

import pytest
import torch
from torch.nn.functional import normalize

from medlt.methods.ifl import centre_gradient, centre_loss, environment_weights
from medlt.recipe.values import read_recipe_values
from tests.methods.support import REFERENCE, Returns, epoch_at, make_batch, make_method

LOGITS, VIEWS, PROTOTYPES = (torch.tensor(REFERENCE[key]) for key in ("logits", "view_embeddings", "prototypes"))
BATCH = make_batch(REFERENCE["labels"])


def loss(name, outputs, epoch=0):
    method = make_method(name)
    method.classifier = Returns(outputs)
    method.begin_epoch(epoch_at(epoch))
    return method.loss(VIEWS[0], BATCH)


def contrastive(name, **options):
    method = make_method(name, embedding_size=5, **options)
    method.classifier = Returns(LOGITS[:2].flatten(0, 1))
    method.projector = Returns(normalize(VIEWS.flatten(0, 1)))
    method.prototype_projector = Returns(normalize(PROTOTYPES))
    if hasattr(method, "queue"):
        method.queue.push(
            normalize(torch.tensor(REFERENCE["queue_embeddings"])), torch.tensor(REFERENCE["queue_labels"])
        )
    return method.loss(None, BATCH)


def tde(logits_of):
    method, given = make_method("tde"), {key: torch.tensor(value) for key, value in REFERENCE["tde"].items()}
    method.classifier.weight.data, method.feature_mean = given["weight"], given["feature_mean"]
    return getattr(method, logits_of)(given["features"])


def environment():
    given = REFERENCE["environment"]
    return environment_weights(torch.tensor(given["true_class_probability"]), torch.tensor(given["labels"]))


COMPUTED = {
    "paco_without_prior": lambda: contrastive("paco", parametric_prior=False),
    "paco_with_prior": lambda: contrastive("paco"),
    "prototype_term": lambda: contrastive("bcl", prototype_weight=2) - contrastive("bcl", prototype_weight=1),
    "bpaco_as_released_total": lambda: contrastive("bpaco", **read_recipe_values("bpaco-released")["method_options"]),
    "balanced_softmax": lambda: loss("balanced-softmax", LOGITS[0]),
    "focal": lambda: loss("focal", LOGITS[0]),
    "ldam_before_reweighting": lambda: loss("ldam", LOGITS[:1].tanh(), epoch=7),
    "ldam_after_reweighting": lambda: loss("ldam", LOGITS[:1].tanh(), epoch=8),
    "tade": lambda: loss("tade", LOGITS.tanh()),
    "ride_before_reweighting": lambda: loss("ride", LOGITS.tanh(), epoch=7),
    "ride_after_reweighting": lambda: loss("ride", LOGITS.tanh(), epoch=8),
    "center_loss": lambda: centre_loss(VIEWS[0], BATCH.targets, PROTOTYPES),
    "centers_after_one_step": lambda: PROTOTYPES - 0.5 * centre_gradient(VIEWS[0], BATCH.targets, PROTOTYPES),
    "environment_weights": environment,
    "tde_training_logits": lambda: tde("training_logits"),
    "tde_inference_logits": lambda: tde("logits"),
}


@pytest.mark.parametrize("key", REFERENCE["expected"])
def test_matches_released_code(key):
    torch.testing.assert_close(COMPUTED[key](), torch.tensor(REFERENCE["expected"][key]), rtol=1e-4, atol=2e-6)
