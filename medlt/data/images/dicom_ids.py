"""What ties a DICOM image to a hospital's records. These identify a patient, so they are read only on request."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset, dcmread

from medlt.data.images import dicom
from medlt.data.images.decoded import UnreadableImage, causes_explained
from medlt.data.images.dicom_stacks import without_scouts
from medlt.data.images.inputs import Parts
from medlt.data.images.reading import format_of
from medlt.data.sources.walking import is_dicom, walk

DICOM_IDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "AccessionNumber")


def dicom_ids(image: Parts) -> dict[str, str]:
    """Each is empty unless all of the image's DICOM files agree on it, so a series has no SOPInstanceUID."""
    with suppress(UnreadableImage), causes_explained():
        headers = without_scouts([header for part in image for header in _headers(part)])
        values = {name: {str(header.get(name) or "").strip() for header in headers} for name in DICOM_IDS}
        return {name: found.pop() if len(found) == 1 else "" for name, found in values.items()}
    return dict.fromkeys(DICOM_IDS, "")


def _headers(part: object) -> Iterator[Dataset]:
    if isinstance(part, Dataset):
        yield part
    elif isinstance(part, str) and Path(part).is_dir():
        files = (str(Path(part, name)) for name in next(walk(Path(part)))[1])
        yield from (header for file in filter(is_dicom, files) for header in _headers(file))
    elif isinstance(part, str) and format_of(Path(part)) is dicom:
        yield dcmread(part, force=True, stop_before_pixels=True, specific_tags=[*DICOM_IDS, "ImageType"])
