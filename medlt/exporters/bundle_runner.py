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
    """The bundle's ONNX model. Given prepared uint8 images (B, C, *spatial) for each input, it gives its outputs."""

    def __init__(self, digest: str, path: str | None = None) -> None:
        from onnxruntime import InferenceSession

        file = Path(path or Path(__file__).parents[3] / "models" / "model.onnx")
        content = file.read_bytes()
        if not path and hashlib.sha256(content).hexdigest() != digest:
            raise ValueError(f"{file} is damaged, or is not the model that this bundle was exported with.")
        self.session = InferenceSession(content, providers=["CPUExecutionProvider"])
        self.facts = {key: json.loads(text) for key, text in self.session.get_modelmeta().custom_metadata_map.items()}

    def __call__(self, *images: np.ndarray) -> list[np.ndarray]:
        named = zip(self.facts["image_settings"], images, strict=True)
        return self.session.run(None, {name: np.moveaxis(own, 1, -1) for name, own in named})

    def table(self, *images: np.ndarray) -> pd.DataFrame:
        facts, (probabilities, predicted, *others) = self.facts, self(*images)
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
        settings = [ImageSettings(**own) for own in facts["image_settings"].values()]
        inputs = find_inputs(self.paths, settings[0])
        columns = ["path", "predicted", *facts["probability_columns"], "error", "note", *facts["risk_columns"]]
        columns += [alarm["column"] for alarm in facts["alarms"]]
        if self.out.exists():
            raise FileExistsError(f"{self.out} exists. Move it, or choose another --output_dir.")
        with atomic(self.out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            readers = [read_batches(inputs.images, own, self.batch_size) for own in settings]
            for number, batches in enumerate(zip(*readers, strict=True)):
                errors = [max(read.error for read in reads) for reads in zip(*batches, strict=True)]
                table = pd.DataFrame({"path": [read.path for read in batches[0]], "error": errors})
                if rows := [row for row, error in enumerate(errors) if not error]:
                    pixels = [np.array([batch[row].pixels for row in rows]) for batch in batches]
                    table = table.join(self.network.table(*pixels).set_axis(rows))
                file.write(csv_text(table.assign(note=facts["note"]).reindex(columns=columns), header=number == 0))
        done = f"Wrote {len(inputs.images):,} rows to {self.out}. Skipped as no images: {len(inputs.skipped):,} files."
        print(done, file=sys.stderr)  # which, unlike stdout, spells out a character that its encoding lacks
