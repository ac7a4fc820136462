"""What an exported bundle runs. It is copied into the bundle, with the modules that it imports."""

import hashlib
import json
import sys
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from medlt.data.images.inputs import find_inputs, read_batches
from medlt.files import atomic, csv_text
from medlt.recipe.image_settings import ImageSettings


class Classifier:
    """The bundle's ONNX model. Called on preprocessed uint8 images (B, C, *spatial): each of its outputs."""

    def __init__(self, digest: str, path: str | None = None) -> None:
        from onnxruntime import InferenceSession

        file = Path(path or Path(__file__).parents[3] / "models" / "model.onnx")
        content = file.read_bytes()
        if not path and hashlib.sha256(content).hexdigest() != digest:
            raise ValueError(f"{file} is damaged, or is not the model that this bundle was exported with.")
        self.session = InferenceSession(content, providers=["CPUExecutionProvider"])
        self.facts = {key: json.loads(text) for key, text in self.session.get_modelmeta().custom_metadata_map.items()}

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        return self.session.run(None, {"image": np.moveaxis(images, 1, -1)})

    def table(self, images: np.ndarray) -> pd.DataFrame:
        facts, (probabilities, predicted, *others) = self.facts, self(images)
        codes = facts["classes"]
        cells = ["|".join(compress(codes, own)) if own.ndim else codes[own] for own in predicted]
        names = [*facts["probability_columns"], *facts["risk_columns"], *facts["alarm_columns"]]
        columns = [column for output in (probabilities, *others) for column in output.T]
        return pd.DataFrame({"predicted": cells} | dict(zip(names, columns, strict=True)))


class Evaluator:
    """Writes `path,predicted,p_<code>...,error,note`, the risks and the alarms to `predictions.csv` in `output_dir`."""

    def __init__(self, network: Classifier, paths: list[Any], output_dir: str, batch_size: int) -> None:
        self.network, self.batch_size = network, batch_size
        self.paths = [str(path) if isinstance(path, int) else path for path in paths]  # MONAI reads `2024` as a number
        self.out = Path(str(output_dir), "predictions.csv")

    def run(self) -> None:
        facts = self.network.facts
        settings = ImageSettings(**facts["image_settings"])
        inputs = find_inputs(self.paths, settings)
        columns = ["path", "predicted", *facts["probability_columns"], "error", "note", *facts["risk_columns"]]
        columns += [alarm["column"] for alarm in facts["alarms"]]
        if self.out.exists():
            raise FileExistsError(f"{self.out} exists. Move it, or choose another --output_dir.")
        with atomic(self.out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            for number, batch in enumerate(read_batches(inputs.images, settings, self.batch_size)):
                table = pd.DataFrame({"path": [own.path for own in batch], "error": [own.error for own in batch]})
                if images := {row: own.pixels for row, own in enumerate(batch) if own.pixels is not None}:
                    table = table.join(self.network.table(np.stack(list(images.values()))).set_axis(list(images)))
                file.write(csv_text(table.assign(note=facts["note"]).reindex(columns=columns), header=number == 0))
        done = f"Wrote {len(inputs.images):,} rows to {self.out}. Skipped as no images: {len(inputs.skipped):,} files."
        print(done, file=sys.stderr)  # which, unlike stdout, spells out a character that its encoding lacks
