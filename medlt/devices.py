"""Which device computes, in what precision, and under which of torch's process-wide settings."""

import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

import torch
import torch.distributed as dist

from medlt import console
from medlt.errors import MedltError

_WAIT_FOR_THE_FIRST_PROCESS = timedelta(hours=24)  # it alone fills the caches; NCCL's own limit is ten minutes


def choose_device(name: str = "auto") -> torch.device:
    kind, _, index = name.lower().partition(":")
    if kind not in ("auto", "cpu", "cuda", "mps") or (index and not (kind == "cuda" and index.isdecimal())):
        raise MedltError(f"--device: expected auto, cpu, mps, cuda or cuda:N, found '{name}'.")
    number = int(index or os.environ.get("LOCAL_RANK", "0"))
    if kind in ("auto", "cuda") and (problem := why_gpu_is_unusable(number)):
        if kind == "cuda":
            raise MedltError(problem)
        console.warn(f"Using the CPU, which is far slower. {problem}")
        kind = "cpu"
    if kind == "auto":
        kind = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if kind == "mps" and not torch.backends.mps.is_available():
        raise MedltError("--device mps: torch finds no Apple GPU here. Use --device cpu.")
    if kind != "cuda":
        return torch.device(kind)
    if number >= torch.cuda.device_count():
        raise MedltError(
            f"--device {name}: expected GPU number {number}, but torch finds {torch.cuda.device_count()} CUDA GPUs."
        )
    return torch.device("cuda", number)


def why_gpu_is_unusable(number: int = 0) -> str | None:
    """The cause and the install command, where an NVIDIA card is present and this build of torch cannot use it."""
    if torch.cuda.is_available():
        if torch.version.hip or number >= torch.cuda.device_count():
            return None
        card, (major, minor) = torch.cuda.get_device_name(number), torch.cuda.get_device_capability(number)
        if _has_kernels_for(10 * major + minor):
            return None
        cause = f"has no code for compute capability {major}.{minor}"
    elif os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and (found := _card_known_to_the_driver()):
        card, major = found
        cause = f"needs a newer driver or card for CUDA {torch.version.cuda}" if torch.version.cuda else "has no CUDA"
    else:
        return None
    build, release = "cu126" if major < 10 else "cu130", torch.__version__.partition("+")[0]
    return (
        f"This machine has a GPU ({card}), but torch {torch.__version__} {cause}. To use it: pip install "
        f"--force-reinstall torch=={release} torchvision --index-url https://download.pytorch.org/whl/{build}"
    )


def _has_kernels_for(capability: int) -> bool:
    """Machine code (`sm_80`) runs on later cards of its own generation, and PTX (`compute_80`) on every later card."""
    built = [(name.startswith("sm_"), int(name.partition("_")[2].rstrip("af"))) for name in torch.cuda.get_arch_list()]
    return any(code <= capability and (not is_binary or code // 10 == capability // 10) for is_binary, code in built)


@cache
def _card_known_to_the_driver() -> tuple[str, int] | None:
    """The first card's name and major compute capability. Drivers too old to report that have only old cards."""
    for fields in ("name,compute_cap", "name"):
        try:
            command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
            listed = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout
            name, _, capability = listed.splitlines()[0].partition(",")
            return name, int(float(capability or 0))
        except (OSError, subprocess.SubprocessError, IndexError, ValueError):
            continue
    return None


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


def is_out_of_memory(error: Exception) -> bool:
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


class _SharedContext:
    """A change to the whole process, which the first thread to enter makes and the last to leave undoes."""

    def __init__(self, change: Callable[[], AbstractContextManager[None]]) -> None:
        self._change, self._undo, self._lock, self._users = change, ExitStack(), threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@contextmanager
def _assigned(name: str, value: object, *owners: Any) -> Iterator[None]:
    """Owners that already have the value are left alone, so a flag that follows its parent goes on following it."""
    with ExitStack() as undo:
        for owner in owners:
            if (before := getattr(owner, name)) != value:
                setattr(owner, name, value)
                undo.callback(setattr, owner, name, before)
        yield


def _ieee_float32() -> AbstractContextManager[None]:
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    parents_first = backends, cudnn, cudnn.conv, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul
    return _assigned("fp32_precision", "ieee", *parents_first)


_NO_TF32 = _SharedContext(_ieee_float32)


@contextmanager
def exact_float32() -> Iterator[None]:
    """Turn off TF32, which cuDNN uses by default, and the caller's autocast. Calls can nest, or overlap in threads."""
    with _NO_TF32, ExitStack() as undo:
        # Not `torch.autocast(enabled=False)`: within that, an inner autocast keeps its copies of old weights.
        for kind in ("cpu", "cuda", "mps"):
            undo.callback(torch.set_autocast_enabled, kind, torch.is_autocast_enabled(kind))
            torch.set_autocast_enabled(kind, False)
        undo.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        yield


def readable_tf32_flag() -> AbstractContextManager[None]:
    """For `torch.export`, which reads `cudnn.allow_tf32`. That raises once `fp32_precision` contradicts it."""
    cudnn: Any = torch.backends.cudnn
    return _assigned("fp32_precision", "tf32", *(() if _old_tf32_flag_is_readable() else (cudnn.conv, cudnn.rnn)))


def _old_tf32_flag_is_readable() -> bool:
    try:
        return isinstance(torch.backends.cudnn.allow_tf32, bool)
    except RuntimeError:
        return False


def forked_random_state() -> AbstractContextManager[None]:
    """Afterwards the CPU and every GPU in use draw as if nothing had been seeded or drawn meanwhile."""
    if torch.backends.mps.is_available():
        return torch.random.fork_rng([0], device_type="mps")
    in_use = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    return torch.random.fork_rng(range(in_use), device_type="cuda")


CALLERS_RANDOM_STATE = _SharedContext(forked_random_state)  # enter it to build a network, which draws its weights


def seed_generators(seed: int) -> None:
    """`torch.manual_seed` would also queue the seed for GPUs that are not in use yet, which cannot be undone."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    elif torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


@contextmanager
def training_on(device: torch.device) -> Iterator[None]:
    """Set torch up for training, join the other processes if there are any, and explain running out of memory."""
    joining = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(_assigned("benchmark", True, torch.backends.cudnn))  # batches have one shape
        stack.enter_context(CALLERS_RANDOM_STATE)
        stack.enter_context(exact_float32())
        if joining:
            backend = "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"  # Windows has no NCCL
            dist.init_process_group(backend, timeout=_WAIT_FOR_THE_FIRST_PROCESS)
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise MedltError(
                f"Out of memory on {device}. Cut each batch into more micro-batches with --set accumulate=2 (or 4), "
                "which also works with --resume. Or, in a new run, lower batch_size or image.size, or take a smaller "
                "backbone."
            ) from error
        if joining:  # only after success: it waits for the other processes, which know nothing of a failure here
            dist.destroy_process_group()
