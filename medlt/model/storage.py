"""Tensors on disk, as safetensors: nothing is pickled."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from medlt.files import atomic
from medlt.run.digests import damaged, explained


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with atomic(path) as partial:
        partial.touch()
        ordinary_mode = partial.stat().st_mode
        try:
            save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, partial, metadata)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        if partial.stat().st_mode != ordinary_mode:  # safetensors makes a file that only its owner can read
            partial.chmod(ordinary_mode)


def load_tensors(path: Path) -> dict[str, Tensor]:
    with explained(path):
        path.open("rb").close()  # safetensors calls a file missing when it may not read it
        try:
            return load_file(path)
        except SafetensorError as error:
            raise damaged(path, str(error)) from error


def with_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
