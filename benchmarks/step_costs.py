"""What training and scoring cost on a GPU, for each backbone, image size and batch, with random weights and images.

python benchmarks/step_costs.py [BACKBONE:PIXELS...] [--batches N...] [--set KEY=VALUE]...

The recipe is `standard`, so a step of BPaCo sees two views of each image. It includes augmenting and the update.
"""

import argparse
from collections.abc import Callable

import torch
from workload import seconds

from medlt.cli.options import parse_overrides
from medlt.devices import choose_device, describe_device, training_on
from medlt.jobs.doctor import shipped_recipe
from medlt.methods.base import Method
from medlt.recipe.schema import Recipe
from medlt.training import trial
from medlt.training.precision import checked_precision
from medlt.training.steps import PASSES_WORTH_A_GRAPH

NETWORKS = [f"convnext_{name}:{size}" for name in ("tiny", "base") for size in (160, 224, 384)]
NETWORKS += [f"facebook/dinov2-{name}:{size}" for name in ("small", "base") for size in (224, 448)]
_SECONDS_PER_TIMING = 0.2


def milliseconds_each(work: Callable[[], object], images: int) -> float:
    """The calls are queued together, as in an epoch, where the host does not wait for the GPU."""
    calls = 1 + int(_SECONDS_PER_TIMING / seconds(work))
    return 1000 * seconds(lambda: [work() for _ in range(calls)]) / calls / images


def costs(method: Method, recipe: Recipe, device: torch.device) -> dict[str, object]:
    images, found = recipe.batch_size, {}
    stepper = trial.stepper_for(method, recipe, device, None)
    positions, labels = torch.arange(images)[None], torch.arange(images, device=device)[None] % 3
    backbone, pixels = method.backbone, stepper.inputs.plain(positions[0])
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()

    def step() -> None:
        stepper.step(positions, labels, 0)

    @torch.no_grad()
    def score() -> None:
        backbone.eval()(pixels)

    found["first_score_s"] = seconds(score)
    found["float32_score_ms"] = milliseconds_each(score, images)
    found["check_s"] = seconds(lambda: backbone.set_precision(checked_precision(method, recipe, device, [images])))
    found["check_gb"] = torch.cuda.max_memory_allocated() / 1e9
    found["half_score_ms"] = milliseconds_each(score, images)
    method.train()
    torch.cuda.reset_peak_memory_stats()
    found["first_step_s"] = seconds(step)
    found["eager_step_ms"] = 1000 * seconds(step) / images
    with stepper.graphed(PASSES_WORTH_A_GRAPH):
        found["record_s"] = seconds(step)
        found["step_ms"] = milliseconds_each(step, images)
        found["held_gb"] = torch.cuda.memory_reserved() / 1e9
    found["step_gb"] = torch.cuda.max_memory_allocated() / 1e9
    rounded = {name: round(value, 3) for name, value in found.items()}
    return rounded | {"half": bool(backbone.autocast_dtype), "graph": not stepper.why_eager}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 64])
    parser.add_argument("--set", action="append", help="a recipe setting")
    arguments, device = parser.parse_args(), choose_device("cuda")
    print(f"{describe_device(device, 'auto')}. Milliseconds are for each image.")
    with training_on(device):
        for network in arguments.networks:
            backbone, _, size = network.rpartition(":")
            settings = {"backbone": backbone, "image.size": int(size)} | parse_overrides(arguments.set)
            method = trial.fresh_method(shipped_recipe("standard", settings))
            for batch in arguments.batches:
                try:
                    found = costs(method, shipped_recipe("standard", settings | {"batch_size": batch}), device)
                except torch.OutOfMemoryError:
                    found = {"fits": False}
                print(f"{network} batch={batch}", *(f"{name}={value}" for name, value in found.items()), flush=True)


if __name__ == "__main__":
    main()
