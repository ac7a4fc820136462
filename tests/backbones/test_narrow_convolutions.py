import copy

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from medlt.backbones.backbone import Backbone
from medlt.backbones.factory import build_backbone


class Convolutions(TorchDispatchMode):
    """The types that reach torch's kernel, so that a CPU without the fault can fail these tests too."""

    def __init__(self):
        super().__init__()
        self.narrow, self.others = set(), set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        output = function(*args, **kwargs or {})
        if function is torch.ops.aten.convolution.default:
            (self.narrow if args[3][-1] > 1 and output.shape[-1] == 1 else self.others).add(output.dtype)
        return output


@pytest.mark.parametrize("sides", [(1, 1), (6, 1), (6, 2), (1, 1, 1), (4, 4, 1), (4, 4, 2)])
def test_outputs_and_gradients_in_bfloat16_are_those_of_float64(sides):
    convolution = (nn.Conv2d if len(sides) == 2 else nn.Conv3d)(64, 128, 3, stride=2, padding=1)
    exact, images = copy.deepcopy(convolution).double(), torch.rand(8, 64, *sides)
    backbone = Backbone(nn.Sequential(convolution, nn.Flatten()), (64, *sides), [0.0] * 64, [1.0] * 64, [])
    backbone.lay_out()
    backbone.set_precision(torch.bfloat16)
    found, expected = backbone(images), exact(images.double()).flatten(1)
    (found.square().sum() + expected.square().sum()).backward()
    for own, right in ((found, expected), (convolution.weight.grad, exact.weight.grad)):
        assert (own - right).norm() < 0.01 * right.norm()


@pytest.mark.parametrize(
    ("name", "shape"), [("test_resnet", (3, 16, 16)), ("resnet10", (1, 8, 8, 8)), ("resnet10", (1, 40, 8, 32))]
)
def test_only_narrow_convolutions_leave_bfloat16(name, shape):
    backbone = build_backbone(name, shape).eval()
    backbone.set_precision(torch.bfloat16)
    with torch.no_grad(), Convolutions() as seen:
        backbone(torch.rand(1, *shape))
    assert (seen.narrow, seen.others) == ({torch.float32}, {torch.bfloat16})


def test_copies_of_a_guarded_stage_are_guarded_and_train_their_own_weights():
    backbone = build_backbone("test_resnet", (3, 16, 16))
    backbone.branch(2)
    backbone = copy.deepcopy(backbone)
    backbone.set_precision(torch.bfloat16)
    with Convolutions() as seen:
        features = backbone(torch.rand(4, 3, 16, 16))
    features.sum().backward()
    assert seen.narrow == {torch.float32}
    assert all(parameter.grad is not None for parameter in backbone.parameters())
