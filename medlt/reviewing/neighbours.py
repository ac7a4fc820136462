"""The training cases that a run's model finds most like a case.

The first question starts a thread that loads the model and embeds the training images, so the page never waits for
torch. Until that is done, answers draw on the images embedded so far, in which the classes take turns.
"""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from medlt.curation.likeness import NEAREST, unit
from medlt.errors import MedltError
from medlt.reviewing.casebook import Casebook

if TYPE_CHECKING:
    from medlt.curation.archive import Embedder


class Neighbours:
    def __init__(self, book: Casebook) -> None:
        self._book, self._stopping, self._starting = book, threading.Event(), threading.Lock()
        self._worker = threading.Thread(target=self._embed_training)
        self._embedder: Embedder | None = None
        self._vectors = np.empty((0, 0), np.float32)
        self._numbers: list[int] = []  # the case of each filled row of `_vectors`
        self._tried, self._error = 0, ""

    def of(self, number: int) -> dict[str, Any]:
        """`cases`, nearest first and one from each other group, with how many of the `total` images are `done`."""
        book, row = self._book, self._book.row(number)
        if not book.training:
            stored = [book.numbers[name] for name in book.nearest.get(row["id"], []) if name in book.numbers]
            return {"cases": stored, "done": 0, "total": 0}
        with self._starting:
            if self._worker.ident is None:
                self._worker.start()
        if self._error:
            raise MedltError(self._error)
        progress, numbers = {"done": self._tried, "total": len(book.training)}, np.array(self._numbers[:], int)
        if self._embedder is None or not len(numbers):
            return progress | {"cases": []}
        similarities = self._vectors[: len(numbers)] @ unit(self._embedder.one(book.paths(number))["embedding"])
        groups = book.rows["group"].iloc[numbers[np.argsort(-similarities)]].drop_duplicates()
        return progress | {"cases": groups.index[groups != row["group"]][:NEAREST].tolist()}

    def stop(self) -> None:
        self._stopping.set()
        if self._worker.is_alive():
            self._worker.join()

    def _embed_training(self) -> None:
        from medlt.curation.archive import Embedder
        from medlt.devices import choose_device

        book = self._book
        assert book.run
        rows = book.rows.iloc[book.training]
        rows = rows[rows["path"] != ""]
        numbers = rows.groupby("label").cumcount().sort_values(kind="stable").index
        try:
            device = choose_device()
            device = choose_device("cpu") if device.type == "mps" else device  # only one thread may drive MPS
            embedder = Embedder(book.run, book.run.read_info().models[0].fold, device)
            self._vectors, self._embedder = np.empty((len(numbers), embedder.width), np.float32), embedder
            for number, found in zip(numbers, embedder.each([book.paths(n) for n in numbers]), strict=True):
                if self._stopping.is_set():
                    return
                if not isinstance(found, MedltError):
                    self._vectors[len(self._numbers)] = unit(found["embedding"])
                    self._numbers.append(number)
                self._tried += 1
            self._tried = len(book.training)
        except (MedltError, OSError, RuntimeError, MemoryError) as error:  # the page says why, and stops asking
            self._error = str(error) or "There is too little memory."
