"""What a run's model makes of image files, kept on disk so that a second question decodes nothing."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from medlt.curation.alignment import SIDE, thumbnails
from medlt.curation.likeness import unit
from medlt.data.checks.grouping import PLACEHOLDER
from medlt.data.images.cache import signature_of
from medlt.data.images.decoded import UnreadableImage
from medlt.data.images.reading import read_header, read_image, read_with_hashes
from medlt.data.images.threads import in_threads, reading_threads
from medlt.data.manifest import Source
from medlt.errors import MedltError
from medlt.model.novelty import read_novelty
from medlt.model.scorer import Scorer
from medlt.run.digests import digest_of
from medlt.run.folder import Run
from medlt.training.feature_cache import FeatureCache, digest

Record = Any  # a NumPy record with the fields of `Embedder.layout`
_IMAGES_AT_ONCE = 32


class Embedder:
    """A record's `embedding` is a unit vector, standardised by the training images. `patient` hashes a DICOM id."""

    def __init__(self, run: Run, fold: int | None, device: torch.device) -> None:
        self.scorer = scorer = Scorer(run, fold, device)
        widths = [member.width for member in scorer.members]
        novelties = read_novelty(run, scorer.model.members)
        self._centre = np.hstack([own.centre[-width:] for own, width in zip(novelties, widths, strict=True)])
        self._spread = np.hstack([own.spread[-width:] for own, width in zip(novelties, widths, strict=True)])
        self.width = sum(widths)
        self.layout = np.dtype(
            [
                ("embedding", "<f2", (self.width,)),
                ("probabilities", "<f4", (len(scorer.task.codes),)),
                ("thumbnail", "u1", (SIDE, SIDE)),
                ("digest", "S32"),
                ("patient", "S16"),
            ]
        )
        files = map(digest_of, (run.weights_file, run.novelty_file))
        key = digest("archive", *files, scorer.model)
        self._cache = _Records(key, self.layout)

    def one(self, paths: Sequence[str]) -> Record:
        if isinstance(found := next(self.each([paths])), MedltError):
            raise found
        return found

    def each(self, images: Sequence[Sequence[str]]) -> Iterator[Record | MedltError]:
        """In order. An image that cannot be read gives its error, and is tried again next time."""
        step = max(_IMAGES_AT_ONCE, self.scorer.batch_size)
        for start in range(0, len(images), step):
            sources = [Source(tuple(paths)) for paths in images[start : start + step]]
            names = list(map(_name, sources))
            found = [self._cache.get(name) if name else None for name in names]
            if missing := [place for place, record in enumerate(found) if record is None]:
                for place, record in zip(missing, self._computed([sources[p] for p in missing]), strict=True):
                    found[place] = record
                    if names[place] and not isinstance(record, MedltError):
                        self._cache.put(names[place], record)
            yield from found

    def _computed(self, sources: list[Source]) -> list[Record | MedltError]:
        scorer = self.scorer
        threads = reading_threads(scorer.inputs[0].spatial_dims)
        found: list[Any] = list(in_threads(self._read, sources, threads, ahead=threads))
        readable = [place for place, reading in enumerate(found) if not isinstance(reading, MedltError)]
        for start in range(0, len(readable), scorer.batch_size):
            places = readable[start : start + scorer.batch_size]
            arrays, digests, patients = zip(*(found[place] for place in places), strict=True)
            scores = scorer.score(pixels := [torch.from_numpy(np.stack(own)) for own in zip(*arrays, strict=True)])
            embeddings = unit((scores.embeddings - self._centre) / self._spread)
            fields = zip(embeddings, scores.probabilities, thumbnails(pixels[0]), digests, patients, strict=True)
            for place, record in zip(places, np.array(list(fields), self.layout), strict=True):
                found[place] = record
        return found

    def _read(self, source: Source) -> tuple[list[np.ndarray], str, str] | MedltError:
        try:
            patient = read_header(source).patient
            pixels, pixel_digest, _ = read_with_hashes(source, self.scorer.inputs[0])
            others = [read_image(source, own) for own in self.scorer.inputs[1:]]
        except UnreadableImage as error:
            return MedltError(f"Cannot read {', '.join(source.paths)}: {error}.")
        hashed = "" if PLACEHOLDER.fullmatch(patient) else hashlib.sha256(ascii(patient).encode()).hexdigest()[:16]
        return [pixels, *others], pixel_digest, hashed


def _name(source: Source) -> str:
    """Changes with the files. Empty where they are gone."""
    try:
        return digest([os.path.abspath(path) for path in source.paths], signature_of(source))  # noqa: PTH100
    except UnreadableImage:
        return ""


class _Records(FeatureCache):
    """The cache of features, with rows that go by name and are written by the caller."""

    def __init__(self, key: str, layout: np.dtype) -> None:
        super().__init__(key, (layout.itemsize,), torch.uint8, torch.device("cpu"), str, torch.clone)
        self.layout = layout
        self.fill(torch.empty(0))  # marks the folder as in use

    def get(self, name: Any) -> Record | None:
        content = self._read(name)
        return None if content is None else np.frombuffer(content, self.layout)[0]

    def put(self, name: str, record: Record) -> None:
        self._write(Path(self.folder, name), record.tobytes())
