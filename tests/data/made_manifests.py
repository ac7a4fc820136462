"""Manifests of synthetic rows, with no files behind them."""

from pathlib import Path

import numpy as np
import pandas as pd

from medlt.data.manifest import Manifest
from medlt.recipe.card import Card


def manifest_with(groups, most_images=3, **metadata):
    """`groups` counts each class's patients. `metadata` gives each value's share of the patients."""
    random, rows = np.random.default_rng(0), []
    for code, count in groups.items():
        for number in range(count):
            patient = {"label": code, "group": f"{code}{number:04}", "given_split": ""}
            patient |= {name: random.choice(list(shares), p=list(shares.values())) for name, shares in metadata.items()}
            rows += [{"id": f"{code}{number:04}-{n}"} | patient for n in range(random.integers(1, most_images + 1))]
    card = Card(name="synthetic", classes=tuple(groups), group_noun="patient")
    return Manifest(card, pd.DataFrame(rows).astype(object), Path(), list(metadata), has_groups=True)
