"""From a manifest to checked, cached pixels."""

import hashlib
import json
from dataclasses import dataclass, replace
from statistics import multimode

import numpy as np
import pandas as pd

from medlt.data.checks import dataset as checks
from medlt.data.checks.classes import near_spellings, settle_rare_classes
from medlt.data.checks.duplicates import join_near_duplicates
from medlt.data.checks.files import blank_images, failed_files, stacking
from medlt.data.checks.grouping import merge_groups, settle_duplicates
from medlt.data.checks.traits import image_traits
from medlt.data.images.cache import CachedImages, ImageCache
from medlt.data.images.cases import joined_entry, joined_header
from medlt.data.images.decoded import ImageHeader
from medlt.data.images.store import Entry
from medlt.data.manifest import Manifest
from medlt.errors import MedltError
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings
from medlt.run.notices import FlowStep, Notice

_LEVELS = ("error", "warning", "note")
_EXAMPLES_IN_ERROR = 20
_REFUSED_BEFORE_DECODING = ("oversized_images", "mixed_images")


@dataclass(frozen=True)
class Prepared:
    """The lists are aligned with `manifest.rows`, and so is `images` unless it has `cases`."""

    manifest: Manifest
    image: ImageSettings  # with `channels`, `stacked` and `spatial_dims` resolved
    images: CachedImages
    digests: list[str]  # of each image's full-size decoded pixels; a case has several, with spaces between
    perceptual_hashes: list[str]
    own_groups: list[str]  # before near duplicates join them
    fingerprint: str  # of ids, labels, own groups and pixels
    headers: list[ImageHeader]
    traits: pd.DataFrame  # from `image_traits`

    @property
    def duplicate_groups(self) -> int:
        """The sets of identical images, before `data.conflicts` is applied."""
        return sum(len(notice.examples) for notice in self.manifest.notices if notice.kind == "duplicates")

    @property
    def conflicting_groups(self) -> int:
        return sum(len(notice.examples) for notice in self.manifest.notices if notice.kind == "conflicting_labels")

    @property
    def burned_in(self) -> list[bool]:
        """Which images are marked as showing text that identifies the patient. No picture of them may be written."""
        return [header.burned_in for header in self.headers]


def prepare(manifest: Manifest, image: ImageSettings, data: DataSettings) -> Prepared:
    """Cache the images and run every check. One error lists all that stands in the way of training."""
    cache, image = _read_headers(manifest, image)
    if any(error.kind in _REFUSED_BEFORE_DECODING for error in cache.failures.values()):
        _refuse([*manifest.notices, *failed_files(manifest, cache)])
    prepared = _examine(manifest, data, cache, image)
    _refuse(prepared.manifest.notices)
    return prepared


def examine(manifest: Manifest, image: ImageSettings, data: DataSettings) -> Prepared:
    """As `prepare`, but errors stay among the notices, and the rows that they concern are left out."""
    return _examine(manifest, data, *_read_headers(manifest, image))


def resized(prepared: Prepared, image: ImageSettings) -> CachedImages:
    """The same images under other settings. The checks need no repeating while the pixels are the same."""
    if image == prepared.image:
        return prepared.images
    cache = ImageCache(prepared.manifest.root, prepared.manifest.rows["source"].tolist())
    cache.read_headers()
    images, entries = cache.decode(image)
    if cache.failures:
        raise MedltError(f"A member of the model cannot take these images: {next(iter(cache.failures.values()))}.")
    # A case's digest leaves out its blank images, and which are blank can depend on the size.
    found = {(cache.row_of[position], entry.digest) for position, entry in zip(cache.headers, entries, strict=True)}
    if not found.issuperset((row, own) for row, digests in enumerate(prepared.digests) for own in digests.split()):
        raise MedltError("The images changed while they were being read. Start again when they are in place.")
    return images


def _read_headers(manifest: Manifest, image: ImageSettings) -> tuple[ImageCache, ImageSettings]:
    """What the settings leave open is taken from the commonest kind of image."""
    cache = ImageCache(manifest.root, manifest.rows["source"].tolist())
    cache.read_headers()
    commonest = multimode(header.kind for header in cache.headers.values())
    usual = [header for header in cache.headers.values() if header.kind == commonest[0]]
    channels = image.channels or max((header.channels for header in usual), default=3)
    dimensions = image.spatial_dims or (len(usual[0].shape) if usual else 2)
    stacked = any(header.stacked for header in usual) if image.stacked is None else image.stacked
    found = {"channels": channels, "stacked": stacked, "spatial_dims": dimensions}
    image = image.model_copy(update=found | ({"slices": 0} if dimensions == 2 else {}))
    cache.keep_suitable(image)
    return cache, image


def _examine(manifest: Manifest, data: DataSettings, cache: ImageCache, image: ImageSettings) -> Prepared:
    images, of_images = cache.decode(image)
    by_row: dict[int, list[tuple[ImageHeader, Entry]]] = {}
    for (position, header), entry in zip(cache.headers.items(), of_images, strict=True):
        by_row.setdefault(cache.row_of[position], []).append((header, entry))
    headers = [joined_header([header for header, _ in own]) for own in by_row.values()]
    entries = [joined_entry([entry for _, entry in own]) for own in by_row.values()]
    digests, step = pd.Series([entry.digest for entry in entries], dtype=object), f"{manifest.unit.title()}s read"
    manifest = replace(
        manifest,
        rows=manifest.rows.iloc[list(by_row)].reset_index(drop=True).assign(digest=digests),
        notices=[*manifest.notices, *failed_files(manifest, cache)],
        flow=[*manifest.flow, FlowStep(step=step, images=len(headers), left_out="unreadable")],
    )

    manifest = merge_groups(manifest, pd.Series([header.patient for header in headers], dtype=object))
    manifest = settle_duplicates(manifest, data)
    own_groups, hashes = manifest.rows["group"], np.array([entry.perceptual_hash for entry in entries], object)
    manifest = join_near_duplicates(manifest, hashes[manifest.rows.index])
    slips = [*near_spellings(manifest)]  # before rare labels are pooled or dropped
    manifest = settle_rare_classes(manifest, data)
    kept = manifest.rows.index.to_numpy()
    headers, groups = [headers[index] for index in kept], own_groups[kept].tolist()
    manifest = replace(manifest, rows=manifest.rows.reset_index(drop=True))

    traits = image_traits(manifest.rows["source"].tolist(), headers, [entries[index] for index in kept])
    notices = [
        *checks.synthetic_data(manifest),
        *checks.what_was_taken(manifest),
        *slips,
        *manifest.notices,
        *blank_images(manifest, [entries[index].blank for index in kept]),
        *stacking(manifest, headers),
        *checks.telltale_metadata(manifest, traits),
    ]
    if manifest.rows.empty and not any(notice.level == "error" for notice in notices):
        notices.append(Notice(kind="no_images", level="error", message="No image is left to use."))
    return Prepared(
        manifest=replace(manifest, notices=sorted(notices, key=lambda notice: _LEVELS.index(notice.level))),
        image=image,
        images=images.subset(kept),
        digests=digests[kept].tolist(),
        perceptual_hashes=hashes[kept].tolist(),
        own_groups=groups,
        fingerprint=_fingerprint(manifest.rows.assign(group=groups)),
        headers=headers,
        traits=traits,
    )


def _fingerprint(rows: pd.DataFrame) -> str:
    content = [rows[column].tolist() for column in ("id", "label", "group", "digest")]
    content += [rows["given_split"].tolist()] if rows["given_split"].any() else []
    content += [views] if any(views := [source.views for source in rows["source"]]) else []
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _refuse(notices: list[Notice]) -> None:
    lines = []
    for notice in notices:
        if notice.level == "error":
            lines.append(f"{notice.message} {notice.advice}".strip())
            lines += [f"  {example}" for example in notice.examples[:_EXAMPLES_IN_ERROR]]
            if (more := len(notice.examples) - _EXAMPLES_IN_ERROR) > 0:
                lines.append(f"  and {more:,} more; `medlt inspect --json` lists them all")
    if lines:
        raise MedltError("\n".join(lines))
