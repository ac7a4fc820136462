"""Reading files of weights, whose tensors may be nested, prefixed, or mixed with those of a pretraining head."""

import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from medlt.errors import MedltError, listing

SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".pth.tar")

_WRAPPERS = ("teacher", "model", "state_dict", "model_state_dict", "module", "net")
_PARALLEL_OR_COMPILED = re.compile(r"^((module|_orig_mod)\.)+")
_PREFIXES = ("", "encoder.", "backbone.", "visual.trunk.", "model.", "dinov2.")
_NO_PART_OF_A_BACKBONE = re.compile(
    r"(head|head_dist|head\.fc|fc|classifier|class_layers\.out)(\.\d+)?\.(weight|bias)$"  # a classifier
    r"|conv_seg\.|(dino|ibot|lm)_head\."  # the heads of pretraining
    r"|decoder[._]|regress[eo]r\.|teacher\.|mask_token$|rd_pos_embed$"  # masked autoencoders
    r"|text\.|logit_scale$|visual\.head\.|visual\.proj$"  # CLIP's text tower and projection
)
_BESIDE_THE_WEIGHTS = (  # what training scripts save too: their flags, paths and best score
    "argparse.Namespace",
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
)


class _Ignored:
    """Is unpickled in place of each of those objects, so that none of their code runs."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def read_weights(path: str) -> dict[str, Tensor]:
    try:
        if path.lower().endswith(".safetensors"):
            content = load_file(path)
        else:
            with torch.serialization.safe_globals([(_Ignored, name) for name in _BESIDE_THE_WEIGHTS]):
                content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise MedltError(
            f"{path} is damaged, or holds Python objects besides tensors. Loading those could run code, so medlt does "
            "not. If you trust the file, save its state_dict alone with safetensors.torch.save_file."
        ) from error
    except Exception as error:  # a damaged file raises almost any type
        raise MedltError(f"Cannot read the weights in {path}: {first_line(error)}") from error
    return unwrapped(content, path)


def unwrapped(content: Any, origin: str) -> dict[str, Tensor]:
    while isinstance(content, Mapping) and (inner := [k for k in _WRAPPERS if isinstance(content.get(k), Mapping)]):
        content = content[inner[0]]
    entries = content.items() if isinstance(content, Mapping) else []
    weights = {_PARALLEL_OR_COMPILED.sub("", str(key)): value for key, value in entries if isinstance(value, Tensor)}
    if not weights:
        found = listing(content) if isinstance(content, Mapping) else type(content).__name__
        raise MedltError(f"{origin}: expected named tensors, alone or under {listing(_WRAPPERS)}; found {found}.")
    return weights


def split_off_spare(network: nn.Module, weights: dict[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The tensors that must all find a place in the network, and the spare ones, without their prefix."""
    places = network.state_dict().keys()
    prefix = max(_PREFIXES, key=lambda prefix: sum(prefix + place in weights for place in places))
    weights = {key.removeprefix(prefix): tensor for key, tensor in weights.items()}
    spare = {key: weights.pop(key) for key in [*weights] if key not in places and _NO_PART_OF_A_BACKBONE.match(key)}
    return weights, spare


@contextmanager
def misfit_explained(origin: str) -> Iterator[None]:
    """Turn a strict load's error into one that names the missing, unused or wrongly shaped tensors."""
    try:
        yield
    except (RuntimeError, KeyError, ValueError, AssertionError) as error:
        causes = [line.strip()[:200] for line in str(error).splitlines() if "loading state_dict" not in line]
        raise MedltError(
            f"{origin} does not fit this backbone:\n  " + "\n  ".join(causes[:3]) + "\nName the backbone that it was "
            "made with. Medical models such as RETFound, UNI and MedicalNet have names of their own: --backbone uni."
        ) from error


@contextmanager
def downloading(name: str, repository: str = "") -> Iterator[None]:
    try:
        yield
    except MedltError:
        raise
    except Exception as error:  # the hub client raises many kinds, and each means the same here
        raise MedltError(
            f"Cannot get pretrained weights for '{name}': {first_line(error)}\n"
            "To go on, do one of these:\n"
            f"  - {login_hint(error, repository) or 'connect to huggingface.co once; the weights are then kept here'}\n"
            "  - copy the model's file here and add: --set weights=FILE\n"
            "  - train from scratch, which is much less accurate: --set pretrained=false"
        ) from error


def login_hint(error: BaseException | None, repository: str) -> str:
    """How to log in, if the hub refused access anywhere in the chain of errors. Otherwise empty."""
    while error is not None:
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
            page = f"https://huggingface.co/{repository.partition('@')[0]}" if repository else "its huggingface.co page"
            return f"if the model is gated or private, ask for access at {page}, then run: hf auth login"
        error = error.__cause__ or error.__context__
    return ""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def check_file(weights: str) -> None:
    if not (Path(weights).is_file() and Path(weights).stat().st_size and weights.lower().endswith(SUFFIXES)):
        raise MedltError(f"weights: expected an existing, non-empty file ({listing(SUFFIXES)}), found '{weights}'.")
