"""From a manifest to checked, cached pixels."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from medlt.data.checks import dataset as checks
from medlt.data.checks.classes import imbalance, near_spellings, settle_rare_classes
from medlt.data.checks.duplicates import join_near_duplicates
from medlt.data.checks.grouping import identical_sets, is_conflicting, merge_groups, settle_duplicates
from medlt.data.checks.stacking import stacking
from medlt.data.images.cache import CachedImages, ImageCache
from medlt.data.images.decoded import ImageHeader
from medlt.data.manifest import Manifest
from medlt.errors import MedltError
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings
from medlt.run.notices import FlowStep, Notice

_LEVELS = ("error", "warning", "note")
_EXAMPLES_IN_ERROR = 20
_FAILURES = {
    "missing_files": ("missing", "Restore the files, or remove their rows from the label table."),
    "unreadable_files": ("unreadable", "Replace or remove the files, and any rows that name them."),
    "oversized_images": ("too large", "Save smaller copies, or cut them into tiles."),
}


@dataclass(frozen=True)
class Prepared:
    """`images` and the lists are aligned with `manifest.rows`."""

    manifest: Manifest
    image: ImageSettings  # with `channels`, `stacked` and `spatial_dims` resolved
    images: CachedImages
    digests: list[str]  # of each image's full-size decoded pixels
    perceptual_hashes: list[str]
    own_groups: list[str]  # before near duplicates join them
    fingerprint: str  # of ids, labels, own groups and pixels
    headers: list[ImageHeader]
    duplicate_groups: int  # sets of identical images, before the conflict policy
    conflicting_groups: int

    @property
    def burned_in(self) -> list[bool]:
        """Which images are marked as showing text that identifies the patient. No picture of them may be written."""
        return [header.burned_in for header in self.headers]


def prepare(manifest: Manifest, image: ImageSettings, data: DataSettings) -> Prepared:
    """Cache the images and run every check. One error lists all that stands in the way of training."""
    cache = _with_headers(manifest)
    if any(error.kind == "oversized_images" for error in cache.failures.values()) or [*_mixed_kinds(manifest, cache)]:
        _refuse([*manifest.notices, *_failed_files(manifest, cache), *_mixed_kinds(manifest, cache)])
    prepared = _examine(manifest, cache, image, data)
    _refuse(prepared.manifest.notices)
    return prepared


def examine(manifest: Manifest, image: ImageSettings, data: DataSettings) -> Prepared:
    """As `prepare`, but errors stay among the notices, and the rows that they concern are left out."""
    return _examine(manifest, _with_headers(manifest), image, data)


def _with_headers(manifest: Manifest) -> ImageCache:
    cache = ImageCache(manifest.root, manifest.rows["source"].tolist())
    cache.read_headers()
    return cache


def _examine(manifest: Manifest, cache: ImageCache, image: ImageSettings, data: DataSettings) -> Prepared:
    mixed = [*_mixed_kinds(manifest, cache)]
    if mixed:
        commonest = Counter(map(_kind, cache.headers.values())).most_common(1)[0][0]
        cache.headers = {position: header for position, header in cache.headers.items() if _kind(header) == commonest}
    image = _resolved(image.sized_for(len(manifest.rows)), list(cache.headers.values()))
    images, entries, _ = cache.decode(image)
    headers, digests = list(cache.headers.values()), pd.Series([entry.digest for entry in entries], dtype=object)
    manifest = replace(
        manifest,
        rows=manifest.rows.iloc[list(cache.headers)].reset_index(drop=True).assign(digest=digests),
        notices=[*manifest.notices, *_failed_files(manifest, cache), *mixed],
        flow=[*manifest.flow, FlowStep(step="Images read", images=len(headers), left_out="unreadable")],
    )

    identical = identical_sets(manifest.rows, digests)
    manifest = merge_groups(manifest, pd.Series([header.patient for header in headers], dtype=object), digests)
    manifest = settle_duplicates(manifest, digests, data)
    own_groups, hashes = manifest.rows["group"], np.array([entry.perceptual_hash for entry in entries], object)
    manifest = join_near_duplicates(manifest, hashes[manifest.rows.index])
    slips = [*near_spellings(manifest)]  # before rare labels are pooled or dropped
    manifest = settle_rare_classes(manifest, data)
    kept = manifest.rows.index.to_numpy()
    headers, groups = [headers[index] for index in kept], own_groups[kept].tolist()
    manifest = replace(manifest, rows=manifest.rows.reset_index(drop=True))

    notices = [
        *checks.synthetic_data(manifest),
        *checks.what_was_taken(manifest),
        *slips,
        *manifest.notices,
        *checks.blank_images(manifest, [entries[index].blank for index in kept]),
        *stacking(manifest, headers),
        *checks.telltale_metadata(manifest, _traits(headers)),
        *imbalance(manifest),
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
        duplicate_groups=len(identical),
        conflicting_groups=sum(map(is_conflicting, identical)),
    )


def size_of(header: ImageHeader) -> str:
    return " x ".join(map(str, reversed(header.shape)))


def _resolved(image: ImageSettings, headers: list[ImageHeader]) -> ImageSettings:
    channels = image.channels or max((header.channels for header in headers), default=3)
    dimensions = image.spatial_dims or (len(headers[0].shape) if headers else 2)
    stacked = any(header.stacked for header in headers) if image.stacked is None else image.stacked
    return image.model_copy(update={"channels": channels, "stacked": stacked, "spatial_dims": dimensions})


def _kind(header: ImageHeader) -> str:
    """Images of one kind can share a model. Grey and colour are one kind."""
    kind = "3D volumes" if len(header.shape) == 3 else "2D pictures"
    return f"{kind} of {header.channels} channels" if header.stacked else kind


def _mixed_kinds(manifest: Manifest, cache: ImageCache) -> Iterator[Notice]:
    kinds = Counter(map(_kind, cache.headers.values())).most_common()
    if len(kinds) > 1:
        sources = manifest.rows["source"].tolist()
        yield Notice(
            kind="mixed_images",
            level="error",
            message=f"The data mixes {' and '.join(f'{kind} ({count:,})' for kind, count in kinds)}; "
            "a model takes one kind.",
            advice="Train on each kind separately, or save one slice or projection of each volume as a picture.",
            examples=tuple(
                f"{', '.join(sources[position].paths)}: {size_of(header)}"
                for position, header in cache.headers.items()
                if _kind(header) != kinds[0][0]
            ),
        )


def _failed_files(manifest: Manifest, cache: ImageCache) -> Iterator[Notice]:
    names = manifest.rows["id"].tolist()
    for kind, (state, advice) in _FAILURES.items():
        examples = tuple(
            f"{', '.join(cache.sources[position].paths) or names[position]}: {error}"
            for position, error in sorted(cache.failures.items())
            if error.kind == kind
        )
        if examples:
            verb = "is" if len(examples) == 1 else "are"
            message = f"{len(examples):,} of the {len(names):,} labelled images {verb} {state}."
            yield Notice(kind=kind, level="error", message=message, advice=advice, examples=examples)


def _traits(headers: list[ImageHeader]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "image size": [size_of(header) for header in headers],
            "use of colour": ["colour" if header.colour else "grey" for header in headers],
        },
        dtype=object,
    )


def _fingerprint(rows: pd.DataFrame) -> str:
    content = [rows[column].tolist() for column in ("id", "label", "group", "digest")]
    content += [rows["given_split"].tolist()] if rows["given_split"].any() else []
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
