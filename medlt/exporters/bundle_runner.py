"""What an exported bundle runs. It is copied into the bundle, with the modules that it imports."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from medlt.data.images.inputs import find_inputs, read_batches
from medlt.files import atomic, csv_text
from medlt.recipe.image_settings import ImageSettings


class Classifier:
    """The bundle's ONNX model. Called on preprocessed uint8 images (B, C, *spatial): probabilities and decisions."""

    def __init__(self, digest: str, path: str | None = None) -> None:
        from onnxruntime import InferenceSession

        file = Path(path or Path(__file__).parents[3] / "models" / "model.onnx")
        content = file.read_bytes()
        if not path and hashlib.sha256(content).hexdigest() != digest:
            raise ValueError(f"{file} is damaged, or is not the model that this bundle was exported with.")
        self.session = InferenceSession(content, providers=["CPUExecutionProvider"])
        self.facts = {key: json.loads(text) for key, text in self.session.get_modelmeta().custom_metadata_map.items()}

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        return self.session.run(["probabilities", "predicted"], {"image": np.moveaxis(images, 1, -1)})


class Evaluator:
    """Writes `path,predicted,p_<code>...,error,note` to `predictions.csv` in `output_dir`."""

    def __init__(self, network: Classifier, paths: list[Any], output_dir: str, batch_size: int) -> None:
        self.network, self.batch_size = network, batch_size
        self.paths = [str(path) if isinstance(path, int) else path for path in paths]  # MONAI reads `2024` as a number
        self.out = Path(str(output_dir), "predictions.csv")

    def run(self) -> None:
        facts = self.network.facts
        settings, codes = ImageSettings(**facts["image_settings"]), np.array(facts["classes"], dtype=object)
        inputs, columns = find_inputs(self.paths, settings), facts["probability_columns"]
        if self.out.exists():
            raise FileExistsError(f"{self.out} exists. Move it, or choose another --output_dir.")
        with atomic(self.out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            for number, batch in enumerate(read_batches(inputs.images, settings, self.batch_size)):
                table = pd.DataFrame({"path": [reading.path for reading in batch], "predicted": ""})
                table[columns] = np.nan
                table = table.assign(error=[reading.error for reading in batch], note=facts["note"])
                if images := [reading.pixels for reading in batch if reading.pixels is not None]:
                    probabilities, predicted = self.network(np.stack(images))
                    table.loc[table["error"] == "", columns] = probabilities
                    table.loc[table["error"] == "", "predicted"] = codes[predicted]
                file.write(csv_text(table, header=number == 0))
        print(f"Wrote {len(inputs.images):,} rows to {self.out}. Skipped as no images: {len(inputs.skipped):,} files.")
