"""What was assumed in making one volume of a folder's files."""

from collections.abc import Iterator

from medlt.data.images.decoded import ImageHeader
from medlt.data.manifest import Manifest
from medlt.run.notices import Notice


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
