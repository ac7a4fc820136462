"""Where in an image the model finds its evidence for a class, and a picture of that."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from matplotlib import colormaps
from monai.visualize import GradCAM, VanillaGrad
from PIL import Image
from scipy.ndimage import gaussian_filter, zoom
from torch import Tensor, nn

from medlt.devices import exact_float32
from medlt.model.member import Member
from medlt.model.scorer import Scorer
from medlt.model.stages import Grid, watching
from medlt.tasks.base import Task

_LEAST_CELLS = 4  # along each side; a coarser map shows nothing
_NOISE = 0.15  # of the image's range
_PATCH_BLUR = 1 / 20  # of the image's side
_OPACITY = 0.6  # where the evidence is strongest


class Saliency:
    """Grad-CAM on the last stage that is fine enough; smoothed gradients for a backbone with no such stage."""

    def __init__(self, scorer: Scorer) -> None:
        self.members, self.scorer = [_Tapped(member, scorer.task).eval() for member in scorer.members], scorer

    @torch.enable_grad()
    def __call__(self, pixels: Sequence[Tensor], target: int) -> np.ndarray:
        """The evidence from 0 to 1, or all 0 if there is none, in the shape of the first of `pixels`.

        `pixels` holds one uint8 image (C, *spatial), once for each of the scorer's inputs.
        """
        images = self.scorer.for_members([own[None].to(self.scorer.device) / 255 for own in pixels])
        with exact_float32():
            maps = [member.explain(image, target) for member, image in zip(self.members, images, strict=True)]
        maps = [zoom(_to_peak(own), np.divide(maps[0].shape, own.shape), order=1) for own in maps]
        return _to_peak(np.average(maps, axis=0, weights=[member.share for member in self.scorer.model.members]))


def _to_peak(heat: np.ndarray) -> np.ndarray:
    return heat / heat.max() if heat.max() > 0 else np.zeros_like(heat)


def _as_regions(heat: np.ndarray) -> np.ndarray:
    """A transformer's patches vary from one to the next. Blurred, what stands above the usual level can be read."""
    blurred = gaussian_filter(heat, _PATCH_BLUR * heat.shape[-1])
    return np.asarray((blurred - np.median(blurred)).clip(0))


def draw(pixels: np.ndarray, heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As RGB, the image (C, *spatial) and the image under its map. A volume shows the slice with most evidence."""
    if heat.ndim == 3:
        index = heat.sum((1, 2)).argmax() if heat.any() else len(heat) // 2
        pixels, heat = pixels[:, index], heat[index]
    shown = np.moveaxis(pixels, 0, -1) if len(pixels) == 3 else pixels.mean(0)[..., None].repeat(3, axis=-1)
    grey = shown.mean(-1, keepdims=True)  # so that the only colour in the overlay is the map's
    opacity = _OPACITY * np.sqrt(heat[..., None])
    return shown, (1 - opacity) * grey + opacity * 255 * colormaps["inferno"](heat)[..., :3]


def as_png(values: np.ndarray, longest_side: int | None = None) -> bytes:
    picture, file = Image.fromarray(np.rint(values).astype(np.uint8)), io.BytesIO()
    if longest_side:
        picture.thumbnail((longest_side, longest_side))
    picture.save(file, "PNG")
    return file.getvalue()


class _Tapped(nn.Module):
    """Routes one stage's output through `tap` as a plain feature map, which is all that MONAI's Grad-CAM takes."""

    def __init__(self, model: Member, task: Task) -> None:
        super().__init__()
        self.model, self.task, self.tap = model, task, _Tap()
        self.stage, self.from_tokens = _choose_stage(model)
        self.grad_cam = GradCAM(self, "tap", postprocessing=lambda heat: heat)

    def forward(self, images: Tensor) -> Tensor:
        with watching(self.model.backbone, [self.stage] if self.stage else [], len(images), self._reroute):
            return self.task.evidence(self.model(images))

    def explain(self, image: Tensor, target: int) -> np.ndarray:
        if self.stage:
            heat = self.grad_cam(image, class_idx=target)[0, 0].detach().cpu().numpy()
            return _as_regions(heat) if self.from_tokens else heat
        # SmoothGrad. MONAI's own draws its noise from the generator that the whole process shares.
        noise = torch.randn(4, *image.shape, generator=torch.Generator().manual_seed(0)).to(image.device)
        copies = image + _NOISE * (image.max() - image.min()) * noise
        gradients = torch.stack([VanillaGrad(self)(copy, target) for copy in copies]).norm(dim=0)
        return gaussian_filter(gradients[0].sum(0).cpu().numpy(), sigma=image.shape[-1] / 32)

    def _reroute(self, _stage: str, grid: Grid) -> Tensor:
        values = grid.values.detach().contiguous()
        if not grid.from_tokens:
            return grid.restore(self.tap(values.requires_grad_()))
        # The next block normalises each token, so a token's length is no evidence.
        spread, centre = torch.std_mean(values, dim=1, keepdim=True)
        spread = spread + 1e-6
        return grid.restore(self.tap(((values - centre) / spread).requires_grad_()) * spread + centre)


class _Tap(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        result = values.clone()
        result.register_hook(lambda gradient: gradient.contiguous())
        return result


@torch.no_grad()
def _choose_stage(model: Member) -> tuple[str | None, bool]:
    """The last stage with a fine enough grid, and whether it puts out tokens."""
    backbone, sides = model.backbone, {}

    def note(stage: str, grid: Grid) -> None:
        # After a transformer's last block only the class token may be read, and the patches get no gradient.
        if not (grid.from_tokens and stage == backbone.stages[-1]):
            sides[stage, grid.from_tokens] = max(grid.values.shape[2:])

    with watching(backbone, backbone.stages, 1, note):
        backbone(torch.zeros(1, *backbone.input_shape, device=model.device))
    needed = min(_LEAST_CELLS, max(sides.values(), default=0))
    return next((stage for stage in reversed(sides) if sides[stage] >= needed), (None, False))
