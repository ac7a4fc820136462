"""The files that prediction writes. None of them can replace a user's data."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from medlt.data.images.inputs import Inputs
from medlt.data.sources.frames import with_named_index
from medlt.data.sources.walking import without_suffix
from medlt.errors import MedltError
from medlt.files import atomic, csv_text, require_outside, write_bytes
from medlt.model.saliency import Saliency, as_png, draw
from medlt.model.scorer import Scorer

_HEADER = b"path,predicted,"


def streamed_to(out: Path, tables: Iterator[pd.DataFrame], data_folders: Sequence[Path]) -> Iterator[pd.DataFrame]:
    """Pass the tables on while writing them as one CSV, which takes its place only when it is complete."""
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise MedltError(f"--out: expected a file name that ends in .csv, found {out}.")
    require_outside(out, data_folders)
    if out.exists() and out.stat().st_size:
        with out.open("rb") as file:
            is_earlier_output = file.read(64).removeprefix(b"id,").startswith(_HEADER)
        if not is_earlier_output:
            raise MedltError(f"--out {out} would replace a file that holds no predictions. Choose another name.")
    with atomic(out) as partial, partial.open("w", encoding="utf-8", newline="") as text:
        for number, table in enumerate(tables):
            text.write(csv_text(with_named_index(table), header=number == 0))
            yield table


class SaliencyFolder:
    """Each map is numbered, so that images with one name in several folders keep their own."""

    def __init__(self, folder: Path, scorer: Scorer, inputs: Inputs, data_folders: Sequence[Path]) -> None:
        require_outside(folder, data_folders, "--saliency")
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise MedltError(f"--saliency {folder} is in use: expected a new or empty folder.")
        self.folder, self.written, self.digits = folder, 0, len(str(len(inputs.images)))
        self.mark = "synthetic-" if scorer.info.card.synthetic else ""
        self.explain, self.task = Saliency(scorer), scorer.task

    def write(self, name: str, pixels: Sequence[Tensor], calls: np.ndarray, probabilities: np.ndarray) -> str:
        """Save the image beside its map for the likeliest of the calls, or else of all, and give the file's path."""
        target = int(np.argmax(calls + probabilities))
        heat = self.explain(pixels, target)
        stem = f"{without_suffix(Path(name).name)[:80]}-{self.task.codes[target][:40]}"
        stem = re.sub(r"[^\w-]+", "_", stem, flags=re.ASCII)
        self.written += 1
        path = self.folder / f"{self.mark}{self.written:0{self.digits}}-{stem}.png"
        write_bytes(path, as_png(np.hstack(draw(pixels[0].numpy(), heat))))
        return str(path)
