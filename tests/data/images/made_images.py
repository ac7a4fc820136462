"""Synthetic image files, and manifests of them."""

import nibabel
import numpy as np
import pandas as pd
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from medlt.data.images.reading import read_image
from medlt.data.manifest import Manifest, Source
from medlt.recipe.card import Card, Disease
from medlt.recipe.image_settings import ImageSettings

SIDE = 16


def noise(*shape, seed=0, high=256, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)


def source(*paths):
    return Source(tuple(map(str, paths)))


def read(*paths, **settings):
    return read_image(source(*paths), ImageSettings(**{"size": SIDE, "volume_size": SIDE} | settings))


def channels_first(pixels):
    return np.moveaxis(pixels, -1, 0)


def write_picture(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def write_nifti(path, values, affine=None):
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine), path)
    return path


def dataset_of(**attributes):
    dataset = Dataset()
    for name, value in attributes.items():
        setattr(dataset, name, value)
    return dataset


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=None, **attributes):
    dataset = dataset_of(SOPClassUID=uid.SecondaryCaptureImageStorage, file_meta=FileMetaDataset())
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    dataset.update(dataset_of(**attributes))
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def manifest_of(root, sources, labels=None, metadata=None, synthetic=False, **columns):
    ids = [f"image{index:03}" for index in range(len(sources))]
    labels = list(labels or ["AB"[index % 2] for index in range(len(ids))])
    sources = [item if isinstance(item, Source) else source(item) for item in sources]
    rows = pd.DataFrame({"id": ids, "label": labels, "group": ids, "given_split": "", "source": sources} | columns)
    classes = tuple(Disease(code=code, name=code) for code in sorted(set(labels)))
    card = Card(name="synthetic", classes=classes, synthetic=synthetic)
    return Manifest(card, rows.assign(**metadata or {}), root, list(metadata or {}), has_groups="group" in columns)


def noise_pictures(folder, seeds):
    """Equal seeds give identical pictures."""
    return [write_picture(folder / f"{n}.png", noise(SIDE, SIDE, 3, seed=seed)) for n, seed in enumerate(seeds)]
