"""Whether a 2D run's saliency maps show what its model uses: python benchmarks/saliency.py RUN IMAGE... [--sheet PNG]

Each image is blurred in the fifth where its own map is strongest, and then where another image's map is. The second
allows for maps that merely favour the centre.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from medlt.data.images.reading import read_image
from medlt.model.saliency import Saliency, as_png, draw
from medlt.model.scorer import Scorer
from medlt.run.folder import Run


@torch.no_grad()
def evidence_lost(scorer: Scorer, pixels: np.ndarray, target: int, heat: np.ndarray) -> float:
    image, side = pixels / np.float32(255), pixels.shape[-1]
    mask = gaussian_filter((heat > np.quantile(heat, 0.8)).astype(np.float32), side / 56)
    blurred = image + mask * (gaussian_filter(image, (0, side / 8, side / 8)) - image)
    before, after = scorer.task.evidence(scorer.members[0](torch.tensor(np.stack([image, blurred]))))[:, target]
    return float(before - after)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("images", nargs="+")
    parser.add_argument("--sheet", type=Path, help="also draw the first ten maps")
    arguments = parser.parse_args()
    scorer = Scorer(Run.open_model(arguments.run), None, torch.device("cpu"))
    explain, images = Saliency(scorer), [read_image((path,), scorer.inputs[0]) for path in arguments.images]
    targets = [int(scorer.score([torch.tensor(image[None])]).calls.argmax()) for image in images]
    maps = [explain([torch.tensor(image)], target) for image, target in zip(images, targets, strict=True)]
    own, other = (
        np.array([evidence_lost(scorer, *each) for each in zip(images, targets, heats, strict=True)])
        for heats in (maps, np.roll(maps, 1, axis=0))
    )
    error = (own - other).std(ddof=1) / len(own) ** 0.5
    print(f"Logit lost: {own.mean():.2f} by the own map, {other.mean():.2f} by another's (standard error {error:.2f}).")
    print(f"The own map costs more in {(own > other).sum()} of {len(own)} images.")
    if arguments.sheet:
        columns = [np.vstack(draw(image, heat)) for image, heat in zip(images[:10], maps, strict=False)]
        arguments.sheet.write_bytes(as_png(np.hstack(columns)))


if __name__ == "__main__":
    main()
