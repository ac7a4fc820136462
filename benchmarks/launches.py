"""How many launches a step of the default GPU recipe asks of the host. It needs no GPU.

python benchmarks/launches.py [--set KEY=VALUE]...

A launch is an operation that reaches torch's dispatcher and is neither a view nor a bare allocation. An operation on
a list of tensors, such as the optimiser's, counts once for every 30, and a graph's replay counts once. The network is
the real one in bfloat16, on small images and batches. The count is not of GPU kernels: a graph holds as many as before.

Without a GPU, `stand_in_graphs` takes the place of CUDA's graphs, and everything else is medlt's own code.
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from medlt.cli.options import parse_overrides
from medlt.devices import choose_device, training_on
from medlt.jobs.doctor import shipped_recipe
from medlt.recipe.schema import Recipe
from medlt.training import trial

STEPS_IN_AN_EPOCH = 110  # of ISIC2018's training images, at a batch of 64
_TENSORS_PER_LAUNCH = 30  # the fewest that one of CUDA's multi-tensor kernels takes
_NO_LAUNCH = ("empty", "new_empty", "_unsafe_view", "_record_function", "promote_types")


class Launches(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        name = operation.__name__
        if name.startswith(("_foreach", "_fused", "_amp_foreach")):
            self.count += -(-len(arguments[0]) // _TENSORS_PER_LAUNCH)
        elif not (operation.is_view or name.startswith(_NO_LAUNCH)):
            self.count += 1
        return operation(*arguments, **named or {})


class StandInGraph(TorchDispatchMode):
    """Like a CUDA graph, it replays the recorded operations on the recorded memory, and runs none of their Python."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        if torch.Tag.data_dependent_output in operation.tags:
            raise RuntimeError(f"{operation} waits for the device")
        results = operation(*arguments, **named or {})
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.operations.append((operation, arguments, named or {}, results))
        return results

    @torch.no_grad()
    def replay(self) -> None:
        with _disable_current_modes():
            for operation, arguments, named, results in self.operations:
                for kept, new in zip(tree_leaves(results), tree_leaves(operation(*arguments, **named)), strict=True):
                    if isinstance(kept, Tensor):
                        kept.copy_(new)


@contextmanager
def stand_in_graphs() -> Iterator[None]:
    """The CPU poses as a CUDA device, as far as recording a graph goes."""

    @contextmanager
    def capture(graph: StandInGraph, **_: object) -> Iterator[None]:
        with torch.random.fork_rng([]), graph:
            yield

    def nothing(*_: object) -> None:
        pass

    idle = "Stream", "synchronize", "get_rng_state", "set_rng_state", "get_sync_debug_mode", "set_sync_debug_mode"
    with (
        patch.multiple(torch.cuda, CUDAGraph=StandInGraph, graph=capture, stream=nullcontext),
        patch.multiple(torch.cuda, **dict.fromkeys(idle, nothing)),
        patch("medlt.training.steps._has_graphs", lambda _: True),
    ):
        yield


def launches(recipe: Recipe, device: torch.device) -> tuple[int, int]:
    """Of an epoch's first step, which records and checks a graph, and of each later step."""
    method, counts = trial.fresh_method(recipe), []
    stepper = trial.stepper_for(method, recipe, device, torch.bfloat16)
    positions = torch.arange(recipe.batch_size).view(recipe.accumulate, -1)
    with ExitStack() as stack:
        if device.type != "cuda":
            stack.enter_context(stand_in_graphs())
        stepper.step(positions, positions.to(device) % 2, 0)  # it creates the optimiser's state
        stack.enter_context(stepper.graphed(STEPS_IN_AN_EPOCH))
        for _ in range(2):
            with Launches() as step:
                stepper.step(positions, positions.to(device) % 2, 0)
            counts.append(step.count + (recipe.compile and not stepper.why_eager) * recipe.accumulate)
    return counts[0], counts[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--set", action="append", help="a recipe setting")
    settings = {"image.size": 56, "batch_size": 2} | parse_overrides(parser.parse_args().set)
    with training_on(device := choose_device()):
        eager = launches(shipped_recipe("standard", settings | {"compile": False}), device)[1]
        first, later = launches(shipped_recipe("standard", settings), device)
    mean = (first + (STEPS_IN_AN_EPOCH - 1) * later) / STEPS_IN_AN_EPOCH
    print(f"eager:    {eager:,} launches a step")
    print(f"graphed:  {later:,} a step, and {first:,} in an epoch's first: {mean:.0f} a step over {STEPS_IN_AN_EPOCH}")


if __name__ == "__main__":
    main()
