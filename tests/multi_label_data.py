"""A small synthetic multi-label dataset. Each finding is a bright, coloured patch, so a few epochs can learn it."""

import numpy as np
import pandas as pd
from PIL import Image

SHARES = {"spot": 0.45, "scar": 0.3, "shadow": 0.2, "notch": 0.12}
_COLOURS = [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)]


def make_multi_label_data(folder, images=240, size=32, unknown=0.0, seed=0):
    """The path of a table `image,findings,patient,sex,view`, with two images a patient.

    `unknown` is the share of the findings that are marked as unknown, as in `spot|scar?`.
    """
    random, half, rows = np.random.default_rng(seed), size // 2, []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(images):
        pixels, names = random.integers(0, 110, (size, size, 3), dtype=np.uint8), []
        for place, (name, share) in enumerate(SHARES.items()):
            if is_present := random.random() < share:
                top, left = half * (place // 2), half * (place % 2)
                pixels[top : top + half, left : left + half] += 140 * np.array(_COLOURS[place], np.uint8)
            if random.random() < unknown:
                names.append(f"{name}?")
            elif is_present:
                names.append(name)
        Image.fromarray(pixels).save(folder / f"film{number:04}.png")
        patient, view = number // 2, ["PA", "AP"][number % 2]
        rows.append([f"film{number:04}.png", "|".join(names) or "No Finding", f"p{patient}", "FM"[patient % 2], view])
    pd.DataFrame(rows, columns=["image", "findings", "patient", "sex", "view"]).to_csv(
        folder / "films.csv", index=False
    )
    return folder / "films.csv"
