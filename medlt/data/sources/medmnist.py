"""MedMNIST's `.npz`: arrays named `train_images`, `train_labels` and so on, unpacked into the cache as files."""

import hashlib
import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from medlt import console
from medlt.data.cache_folder import DATA_NOTE
from medlt.data.sources.made_folders import TABLE, made_folder
from medlt.errors import MedltError, listing
from medlt.files import write_csv
from medlt.tasks.multi_label import SEPARATOR

_EXPECTED = "a NumPy archive like MedMNIST's, with arrays such as train_images and train_labels"


def unpacked_folder(path: Path) -> Path:
    """The folder with a file for each image and their table. It is named for the archive's contents."""
    try:
        with zipfile.ZipFile(path) as archive:
            contents = sorted((member.filename, member.file_size, member.CRC) for member in archive.infolist())
        name = f"unpacked-{hashlib.sha256(ascii(contents).encode()).hexdigest()[:16]}"
        return made_folder(name, "unpacked", lambda folder: _unpack(path, folder))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:  # ValueError: a pickled array
        raise MedltError(f"{path}: expected {_EXPECTED}, which hold only numbers. {error}") from error
    except MemoryError:
        raise MedltError(
            f"{path} is too large for this computer's memory. Use a version with smaller images."
        ) from None


def _unpack(path: Path, folder: Path) -> None:
    rows = []
    with np.load(path, allow_pickle=False) as arrays:
        parts = [part for part in ("train", "val", "test") if f"{part}_images" in arrays]
        if not parts or any(f"{part}_labels" not in arrays for part in parts):
            raise MedltError(f"{path}: expected {_EXPECTED}, found {listing(arrays.files) or 'no arrays'}.")
        for part in parts:
            images = _checked(arrays[f"{part}_images"], path)
            labels = _cells(arrays[f"{part}_labels"], len(images), path)
            split = part if len(parts) > 1 else ""
            with console.progress(f"Unpacking the {part} images", len(images)) as advance:
                for number, (pixels, label) in enumerate(zip(images, labels, strict=True)):
                    rows.append((_save(pixels, folder / f"{part}_{number:06}"), label, split))
                    advance(1)
    (folder / DATA_NOTE).write_bytes(os.fsencode(path))
    write_csv(folder / TABLE, pd.DataFrame(rows, columns=["image", "label", "split"]))


def _checked(images: np.ndarray, path: Path) -> np.ndarray:
    images = images[..., 0] if images.ndim == 4 and images.shape[3] == 1 else images
    has_channels_first = images.ndim == 4 and images.shape[1] <= 4
    if images.dtype != np.uint8 or images.ndim not in (3, 4) or has_channels_first or images.shape[3:] in ((2,), (4,)):
        raise MedltError(
            f"{path}: expected uint8 images shaped (N, H, W), (N, H, W, 3) or (N, D, H, W), "
            f"found {images.dtype} shaped {images.shape}."
        )
    return images


def _cells(labels: np.ndarray, count: int, path: Path) -> list[str]:
    """One column holds each image's class, and several hold a mark for each finding."""
    if labels.shape in ((count,), (count, 1)):
        return [str(label) for label in labels.ravel()]
    if labels.ndim != 2 or len(labels) != count or not np.isin(labels, (0, 1)).all():
        raise MedltError(
            f"{path}: expected a class, or a row of 0 and 1, for each of {count:,} images, found {labels.shape}."
        )
    return [SEPARATOR.join(map(str, np.flatnonzero(row))) or "No Finding" for row in labels]


def _save(pixels: np.ndarray, stem: Path) -> str:
    if pixels.ndim == 2 or pixels.shape[2] == 3:
        Image.fromarray(pixels).save(path := stem.with_suffix(".png"), compress_level=1)
    else:
        import nibabel

        nibabel.Nifti1Image(pixels.T, np.eye(4)).to_filename(path := stem.with_suffix(".nii"))
    return path.name
