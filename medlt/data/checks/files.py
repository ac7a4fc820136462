"""Notices about the image files: those that cannot be used, and what was assumed in reading the others."""

from collections.abc import Iterator

from medlt.data.images.cache import ImageCache
from medlt.data.images.decoded import ImageHeader
from medlt.data.manifest import Manifest
from medlt.run.notices import Notice

_FAILURES = {
    "missing_files": ("missing", "Restore the files, or remove their rows from the label table."),
    "unreadable_files": ("unreadable", "Replace or remove the files, and any rows that name them."),
    "oversized_images": ("too large", "Save smaller copies, or cut them into tiles."),
    "mixed_images": ("of another kind than the model takes", "Use each kind separately, or save volumes as pictures."),
}


def failed_files(manifest: Manifest, cache: ImageCache) -> Iterator[Notice]:
    names = manifest.rows["id"].iloc[cache.row_of].tolist()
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


def blank_images(manifest: Manifest, blank: list[bool]) -> Iterator[Notice]:
    if any(blank):
        yield Notice(
            kind="blank_images",
            level="warning",
            message=f"The model sees {sum(blank):,} of the {len(blank):,} images as one flat colour.",
            advice="Open the files. If they do show something, choose another window with --set image.window=minmax.",
            examples=tuple(manifest.rows["id"][blank]),
        )


def stacking(manifest: Manifest, headers: list[ImageHeader]) -> Iterator[Notice]:
    ids = manifest.rows["id"]
    if any(stills := [header.stills for header in headers]):
        yield Notice(
            kind="stacked_stills",
            level="warning",
            message=f"{sum(stills):,} volumes are stacked from DICOM files that give no sign of being slices.",
            advice="If they are separate pictures, name each file in the table, or add --set data.subfolders=patients.",
            examples=tuple(ids[stills]),
        )
    if left_out := sum(header.left_out for header in headers):
        yield Notice(
            kind="scouts",
            level="note",
            message=f"{left_out:,} scout images or previews lie beside a DICOM series, and are left out of its volume.",
            examples=tuple(ids[[header.left_out > 0 for header in headers]]),
        )
