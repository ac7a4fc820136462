"""A synthetic audit, written by hand so that no model is needed."""

import nibabel
import numpy as np
import pandas as pd

from medlt.curation.tables import AUDIT_COLUMNS, Context, write_table
from medlt.jobs.review import _open_verdicts
from medlt.recipe.card import Card
from medlt.reviewing.server import serving
from tests.curation.support import saved, textured

MARKUP = "<img src=x onerror=alert(1)>"
CLASSES = [{"code": "A", "name": "Apple spot"}, {"code": "-B", "name": MARKUP}, {"code": "C", "name": "Cherry spot"}]


def served(book, folder):
    return serving(book, _open_verdicts(folder / "corrections.csv", book))


def write_audit(folder, multi_label=False, groups="pqprst"):
    """Cases 0 to 3 doubt the labels of `007`, `b`, `volume` and `moved`; 4 is a pair; 5 is off topic."""
    ids = ["007", "b", "c", "d", "volume", "moved"]
    paths = {name: str(saved(textured(seed), folder / "data" / f"{name}.png")) for seed, name in enumerate(ids[:4])}
    paths |= {"volume": str(folder / "data/volume.nii"), "moved": str(folder / "data/moved.png")}
    values = np.arange(8 * 8 * 5, dtype=np.int16).reshape(5, 8, 8).T * 10 - 1000
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), paths["volume"])
    labels = dict(
        zip(ids, ["A|C?", "", "C", "A", "A", "C"] if multi_label else ["A", "-B", "C", "A", "A", "C"], strict=True)
    )
    flags = [(name, "label", 0.9 - place / 10, "C", "") for place, name in enumerate(["007", "b", "volume", "moved"])]
    flags += [("d", "twin", 0.8, "", "c"), ("007", "off_topic", 0.5, "", "")]
    table = pd.DataFrame([(name, paths[name], labels[name], *rest) for name, *rest in flags], columns=AUDIT_COLUMNS)
    images = {
        "id": ids,
        "path": [*paths.values()],
        "label": [*labels.values()],
        "group": list(groups),
    }
    card = Card(name="spots", classes=CLASSES, synthetic=True, task="multi-label" if multi_label else "single-label")
    context = Context(
        card=card,
        data_folders=[str(folder / "data")],
        images=images | {"site": ["north", "south", "north", "north", "north", "north"]},
        nearest={"007": ["d", "b"]},
    )
    write_table(folder / "audit.csv", table, context)
    return folder / "audit.csv"
