"""Which reader a path needs."""

from pathlib import Path
from types import ModuleType

from medlt.data.images import dicom, nifti, pictures, slices, tiff
from medlt.data.images.decoded import UnreadableImage

_DICOM_WITHOUT_PREAMBLE = (b"\x02\x00", b"\x08\x00", b"\x00\x08")  # the first element's group, in either byte order


def format_of(path: Path) -> ModuleType:
    """The module whose `read_header` and `decode` suit this path. DICOM files often have no extension."""
    if path.is_dir():
        return slices
    if path.exists() and not path.is_file():
        raise UnreadableImage("it is neither a file nor a folder")
    with path.open("rb") as file:
        start = file.read(132)
    if not start:
        raise UnreadableImage("the file is empty")
    if path.name.lower().endswith((".nii", ".nii.gz")):
        return nifti
    if start[128:] == b"DICM" or start.startswith(_DICOM_WITHOUT_PREAMBLE):
        return dicom
    return tiff if start.startswith(tiff.MAGIC) else pictures
