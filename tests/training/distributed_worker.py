"""Two steps on fixed views, alone or as one of several processes. Saves the gradients and the shared state."""

import sys

import torch
from safetensors.torch import save_file

from medlt import distributed
from medlt.backbones.factory import build_backbone
from medlt.devices import training_on
from medlt.methods.base import Epoch
from medlt.methods.ifl import Ifl
from medlt.methods.registry import build_method
from medlt.methods.sampling import Pool
from medlt.recipe.schema import Recipe
from medlt.training.inputs import Pixels
from medlt.training.precision import checked_precision
from medlt.training.steps import Stepper

CASES = {
    "bpaco": {"ifl": True, "method_options": {"queue_size": 12}},
    "paco": {"method_options": {"queue_size": 6, "queue_fill": "balanced"}},
    "ride": {"ifl": True},
    "tde": {},
    "bbn": {},
    "ce": {"accumulate": 2},
}


class FixedFeed:
    device = torch.device("cpu")
    images = torch.randint(256, (15, 3, 32, 32), generator=torch.Generator().manual_seed(0)).byte()

    def __call__(self, positions):
        return self.images[positions]


def two_steps(name, **changes):
    settings = {"batch_size": 8, "optimizer": "sgd", "learning_rate": 0.01}
    recipe, feed = Recipe(method=name, **settings | CASES[name] | changes), FixedFeed()
    torch.manual_seed(0)
    pool, positions = Pool(torch.tensor([0] * 8 + [1] * 5 + [2] * 2), 3), torch.arange(15)
    method = build_method(recipe, build_backbone("test_vit", (3, 32, 32)), pool.counts)
    method.spare_head = torch.nn.Linear(2, 2)  # it gets no gradient
    objective = Ifl(method, recipe.ifl_options, 15) if recipe.ifl else method

    def fixed_views(images):
        return torch.cat([images, images.flip(3)][: len(method.views)]) / 255

    inputs = Pixels(method, recipe, feed, 4)
    inputs.augment = fixed_views
    epoch = Epoch(0, 8, 10, pool, lambda: inputs.features(positions, "Scoring"))
    objective.begin_epoch(epoch)
    Stepper(objective, method, recipe, inputs, positions).run_epoch(epoch, objective.draw(pool), "Steps")
    gradients = {f"{key}.grad": parameter.grad for key, parameter in objective.named_parameters() if "spare" not in key}
    return {key: value.contiguous() for key, value in (gradients | objective.state_dict()).items()}


def precision_with_a_fault_in_the_second_process():
    recipe = Recipe(method="ce", batch_size=4, precision="bfloat16")
    method = build_method(recipe, build_backbone("test_resnet", (3, 32, 32)), torch.ones(2))
    if distributed.rank() == 1:
        method.backbone.network.conv1[0].register_forward_hook(lambda _, __, out: -out if out.itemsize == 2 else out)
    return checked_precision(method, recipe, FixedFeed.device)


if __name__ == "__main__":
    with training_on(torch.device("cpu")):
        assert precision_with_a_fault_in_the_second_process() is None
        for case in CASES:
            save_file(two_steps(case), f"{sys.argv[1]}/{case}-{distributed.rank()}.safetensors")
