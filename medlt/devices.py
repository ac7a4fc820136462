"""Which device computes, and in what precision."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

from medlt.errors import MedltError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_WAIT_FOR_THE_FIRST_PROCESS = timedelta(hours=24)  # it alone fills the caches; NCCL's own limit is ten minutes


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.lower().partition(":")
    if kind not in ("cpu", "cuda", "mps") or (index and not (kind == "cuda" and index.isdecimal())):
        raise MedltError(f"--device: expected auto, cpu, mps, cuda or cuda:N, found '{name}'.")
    if kind == "mps" and not torch.backends.mps.is_available():
        raise MedltError("--device mps: torch finds no Apple GPU here. Use --device cpu.")
    if kind != "cuda":
        return torch.device(kind)
    number = int(index or os.environ.get("LOCAL_RANK", "0"))
    if number >= torch.cuda.device_count():
        raise MedltError(
            f"--device {name}: expected GPU number {number}, but torch finds {torch.cuda.device_count()} CUDA GPUs."
        )
    return torch.device("cuda", number)


def autocast_dtype(device: torch.device, precision: str) -> torch.dtype | None:
    """Half precision where the hardware has instructions for it. Emulated, it is several times slower than float32."""
    if precision != "auto":
        return None if precision == "float32" else getattr(torch, precision)
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]  # 7 is the V100's and the T4's
        return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else None
    native = device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return torch.bfloat16 if native else None


def free_memory(device: torch.device) -> int | None:
    """The bytes that a GPU can still give this process, or None for a CPU."""
    if device.type == "cuda":
        held_unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + held_unused
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return None


def describe_device(device: torch.device, precision: str) -> str:
    name = device.type
    if device.type == "cuda":
        name = f"cuda ({torch.cuda.get_device_name(device)})"
    elif device.type == "cpu":
        name = f"cpu ({torch.get_num_threads()} threads)"
    processes = int(os.environ.get("WORLD_SIZE", 1))
    times = f"{processes} × " if processes > 1 else ""
    return f"{times}{name}, {str(autocast_dtype(device, precision) or torch.float32).removeprefix('torch.')}"


def reuse_freed_memory(device: torch.device) -> None:
    """glibc gives every large tensor fresh pages, and faulting them in can take a third of a step on a CPU."""
    if device.type == "cpu" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def is_out_of_memory(error: Exception) -> bool:
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


@contextmanager
def exact_float32() -> Iterator[None]:
    """Unasked, cuDNN rounds float32 convolutions to TF32, and a GPU's answers then differ from a CPU's."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@contextmanager
def training_on(device: torch.device) -> Iterator[None]:
    """Join the other processes if a launcher started several, and explain running out of memory."""
    reuse_freed_memory(device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True  # every training batch has the same shape
    joining = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if joining:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_WAIT_FOR_THE_FIRST_PROCESS)
    try:
        with exact_float32():
            yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise MedltError(
            f"Out of memory on {device}. Cut each batch into more micro-batches with --set accumulate=2 (or 4), which "
            "also works with --resume. Or, in a new run, lower batch_size or image.size, or take a smaller backbone."
        ) from error
    finally:
        if joining:
            dist.destroy_process_group()
