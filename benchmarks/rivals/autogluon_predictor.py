"""AutoGluon's MultiModalPredictor with its defaults and a time limit. It needs an environment of its own.

python autogluon_predictor.py IMAGES.csv SECONDS OUT.npy [TIMM_NAME]

The files are those of `timm_script.py`, but SECONDS is wall time. It takes one label an image.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from autogluon.multimodal import MultiModalPredictor


def main(table: pd.DataFrame, seconds: float, network: str | None) -> np.ndarray:
    truths = table.filter(regex="^y_").to_numpy()
    rows = pd.DataFrame({"image": table["path"], "label": truths.argmax(1)})
    training, validation = (rows[table["split"] == part] for part in ("train", "val"))
    settings = {"model.timm_image.checkpoint_name": network} if network else None
    with tempfile.TemporaryDirectory() as folder:
        predictor = MultiModalPredictor(label="label", problem_type="multiclass", path=f"{folder}/model", verbosity=1)
        predictor.fit(training, tuning_data=validation, time_limit=round(seconds), hyperparameters=settings, seed=0)
        found = predictor.predict_proba(rows[table["split"] != "train"])[list(range(truths.shape[1]))].to_numpy()
    return np.log(found.clip(1e-12)) - np.log(truths[table["split"] == "train"].mean(0))


if __name__ == "__main__":
    np.save(sys.argv[3], main(pd.read_csv(sys.argv[1]), float(sys.argv[2]), next(iter(sys.argv[4:]), None)))
