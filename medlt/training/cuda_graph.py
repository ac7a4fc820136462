"""Forward and backward as one CUDA graph, which a GPU replays without waiting for Python to launch each kernel.

A graph repeats whatever Python decided while it was recorded. So it serves one epoch, since a method may change
between epochs, and it is used only once its first replay has given the eager pass's loss, gradients and buffers.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

Pass = Callable[[Tensor, Tensor], Tensor]  # from images and labels to the loss; it adds to each parameter's `grad`

_TOLERANCE = 0.05  # the kernels are the same, but some add in an order that changes from run to run


def recorded(eager: Pass, model: nn.Module, images: Tensor, labels: Tensor) -> Pass:
    """`eager` as a graph, or a RuntimeError that says why not. Buffers and the random state stay as they were.

    The graph adds to the `grad` tensors that it leaves behind, so zero them in place from now on.
    """
    rewind, loss = _rewinder(model, images.device), torch.zeros((), device=images.device)

    def outcome(run: Pass) -> dict[str, Tensor]:
        rewind()
        found = {"the loss": run(images, labels), **dict(model.named_buffers())}
        found |= {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}
        return {name: tensor.clone() for name, tensor in found.items()}

    try:
        graph, static_images, static_labels = torch.cuda.CUDAGraph(), images.clone().zero_(), labels.clone().zero_()
        with _on_side_stream(images.device) as stream:
            eager(images, labels)  # it chooses kernels, and creates the gradients outside the graph's memory
            with _refusing_to_wait():  # here a wait is a plain error, whereas it would spoil a capture
                expected = outcome(eager)
            host_state = torch.get_rng_state()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                loss.copy_(eager(static_images, static_labels))
        if not torch.get_rng_state().equal(host_state):
            raise RuntimeError("the network draws random numbers on the CPU")

        def replay(images: Tensor, labels: Tensor) -> Tensor:
            static_images.copy_(images)
            static_labels.copy_(labels)
            graph.replay()
            return loss.clone()

        if name := first_difference(outcome(replay), expected, _TOLERANCE):
            raise RuntimeError(f"its replay differs from an eager step in {name}")
        return replay
    finally:
        rewind()


def first_difference(found: Mapping[str, Tensor], expected: Mapping[str, Tensor], tolerance: float) -> str | None:
    """The first tensor that is off by more than `tolerance` of its norm. What overflows must do so in both."""

    def norms(name: str) -> Tensor:
        one, other = (tensors[name].float().nan_to_num(1e12, 1e12, 1e12) for tensors in (found, expected))
        return torch.stack([(one - other).norm(), other.norm()])

    errors, sizes = torch.stack([*map(norms, expected)]).cpu().T
    wrong = errors > tolerance * (sizes + 0.01 * sizes.median())  # a gradient that is truly zero is all rounding
    return next((name for name, is_wrong in zip(expected, wrong, strict=True) if is_wrong), None)


def _rewinder(model: nn.Module, device: torch.device) -> Callable[[], None]:
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    host_state, device_state = torch.get_rng_state(), torch.cuda.get_rng_state(device)

    def rewind() -> None:
        model.zero_grad(set_to_none=False)
        for buffer, before in buffers:
            buffer.copy_(before)
        torch.set_rng_state(host_state)
        torch.cuda.set_rng_state(device_state, device)

    return rewind


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same one, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)


@contextmanager
def _on_side_stream(device: torch.device) -> Iterator[torch.cuda.Stream]:
    stream = _side_stream(device)
    torch.cuda.synchronize(device)
    try:
        with torch.cuda.stream(stream):
            yield stream
    finally:
        torch.cuda.synchronize(device)


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
