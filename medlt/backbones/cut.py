"""A backbone cut in two before its first trainable block, so that the frozen part's output can be cached."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from medlt.backbones.backbone import Backbone
from medlt.backbones.blocks import first_trainable
from medlt.devices import is_out_of_memory
from medlt.errors import MedltError


class _Reached(Exception):
    """Carries a block's input out of a forward pass that need go no further."""


class Cut:
    """`rest(front(images))` is the network's own output. That is checked on a random image."""

    def __init__(self, backbone: Backbone, blocks: int | None, device: torch.device) -> None:
        self.backbone = backbone
        self.network: Any = backbone.network  # with timm's forward_features and forward_head
        self.block = first_trainable(backbone, blocks)
        image = torch.rand(1, *backbone.input_shape, generator=torch.Generator().manual_seed(0)).to(device)
        backbone.eval()
        try:
            hidden = self.front(image, backbone.autocast_dtype)
            with torch.no_grad(), backbone.precision():  # as in `front`, so that both round alike
                self._calls = self._trace(torch.zeros_like(image))
                torch.testing.assert_close(self.rest(hidden), self.network(backbone.normalised(image)))
        except (AssertionError, AttributeError, RuntimeError, TypeError) as error:
            if is_out_of_memory(error):
                raise
            raise MedltError(
                "cached_views: this backbone's blocks do not simply follow one another, so it cannot be cut in two. "
                "Add --set cached_views=0."
            ) from error
        self.hidden_shape = tuple(hidden.shape[1:])

    def front(self, images: Tensor, precision: torch.dtype | None) -> Tensor:
        """The frozen part's output. The backbone's mode and precision are restored, since an epoch may be running."""

        def stop(_block: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            raise _Reached(inputs[0])

        modes, before = {module: module.training for module in self.backbone.modules()}, self.backbone.autocast_dtype
        self.backbone.eval().set_precision(precision)
        try:
            with torch.no_grad(), self.backbone.precision(), self.block.register_forward_pre_hook(stop):
                self.network(self.backbone.normalised(images))
        except _Reached as reached:
            return reached.args[0]
        finally:
            self.backbone.set_precision(before)
            for module, training in modes.items():
                module.training = training
        raise AssertionError("the block was never called")

    def rest(self, hidden: Tensor) -> Tensor:
        for module, others, named in self._calls:
            hidden = module(hidden, *others, **named)
        return self.network.forward_head(hidden)

    def _trace(self, images: Tensor) -> list[tuple[nn.Module, tuple[Any, ...], dict[str, Any]]]:
        """The outermost modules that run from the block on, each with its other arguments, such as positions."""
        calls: list[tuple[nn.Module, tuple[Any, ...], dict[str, Any]]] = []
        inside, outputs = None, []

        def enter(module: nn.Module, inputs: tuple[Any, ...], named: dict[str, Any]) -> None:
            nonlocal inside
            if inside is None and (calls or module is self.block):
                inside = module
                calls.append((module, inputs[1:], named))

        def leave(module: nn.Module, _inputs: Any, output: Any) -> None:
            nonlocal inside
            if module is inside:
                inside = None
                outputs.append(output)

        with ExitStack() as hooks:
            for module in self.network.modules():
                hooks.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(leave))
            features = self.network.forward_features(images)
        while outputs and outputs.pop() is not features:
            calls.pop()  # it ran, but for another of the model's outputs
        return calls
