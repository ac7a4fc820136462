"""What a backbone's stages put out, in one layout whatever the architecture."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from medlt.backbones.backbone import Backbone

_watcher: ContextVar[Callable[[str, object], Tensor | None] | None] = ContextVar("watcher", default=None)


class Grid(NamedTuple):
    """`values` is (B, C, *spatial), with branches side by side as channels. `restore` undoes that."""

    values: Tensor
    restore: Callable[[Tensor], Tensor]
    from_tokens: bool


def as_grid(output: object, backbone: Backbone, images: int) -> Grid | None:
    """A stage's output for a batch of `images`, or None if it cannot be laid out as a grid over the image."""
    if not isinstance(output, Tensor) or len(output) not in (images, images * backbone.branches):
        return None
    if output.ndim == 3:
        extra = backbone.prefix_tokens
        side = math.isqrt(output.shape[1] - extra)
        if side**2 != output.shape[1] - extra:
            return None
        values = output[:, extra:].mT.unflatten(2, (side, side))
    elif output.ndim == len(backbone.input_shape) + 1:
        channels_last = getattr(backbone.network, "output_fmt", None) == "NHWC"
        values = output.movedim(-1, 1) if channels_last else output
    else:
        return None

    def restore(changed: Tensor) -> Tensor:
        changed = changed.unflatten(1, (-1, values.shape[1])).transpose(0, 1).flatten(0, 1)
        if output.ndim == 3:
            return torch.cat([output[:, :extra], changed.flatten(2).mT], dim=1)
        return (changed.movedim(1, -1) if channels_last else changed).clone()  # the next layer may work in place

    return Grid(values.unflatten(0, (-1, images)).transpose(0, 1).flatten(1, 2), restore, output.ndim == 3)


def make_watchable(backbone: Backbone) -> None:
    """Add permanent hooks that call the current thread's watcher. Temporary hooks would see other threads' images."""
    for stage in backbone.stages:
        backbone.network.get_submodule(stage).register_forward_hook(partial(_tell_watcher, stage))


def _tell_watcher(stage: str, _module: object, _inputs: object, output: object) -> Tensor | None:
    watcher = _watcher.get()
    return watcher(stage, output) if watcher else None


@contextmanager
def watching(
    backbone: Backbone, stages: Sequence[str], images: int, visit: Callable[[str, Grid], Tensor | None]
) -> Iterator[None]:
    """Call `visit` on each of a watchable backbone's `stages` that gives a grid. Its result replaces the output."""

    def watcher(stage: str, output: object) -> Tensor | None:
        grid = as_grid(output, backbone, images) if stage in stages else None
        return None if grid is None else visit(stage, grid)

    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
