"""Time and memory of `medlt.inspect` on 10,000 and 100,000 small synthetic images, cold and with the cache built.

python benchmarks/data_scaling.py
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 32
CLASS_SHARES = (0.67, 0.11, 0.11, 0.05, 0.03, 0.02, 0.01)


def write_dataset(folder: Path, images: int) -> Path:
    """Smooth random pictures, two to a patient, with a label table."""
    random, lines = np.random.default_rng(0), ["image,label,patient,age"]
    labels = random.choice(len(CLASS_SHARES), images, p=CLASS_SHARES)
    for index in range(images):
        name = f"{index // 1000}/{index}.jpg"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (12, 12, 3), np.uint8)).resize((SIDE, SIDE)).save(folder / name)
        lines.append(f"{name},class{labels[index // 2]},patient{index // 2},{random.integers(20, 90)}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def measure(table: str) -> None:
    """Runs in a process of its own, so that the peak memory is this job's alone."""
    from medlt.jobs.inspect import inspect

    imports, wall = time.process_time(), time.perf_counter()
    result = inspect(table, settings={"backbone": "resnet18", "image.size": SIDE})
    assert result["usable_images"] == result["images"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cpu, wall = time.process_time() - imports, time.perf_counter() - wall
    print(json.dumps({"imports": imports, "cpu": cpu, "wall": wall, "peak": peak}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs=2, default=(10_000, 100_000))
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure)

    print("| Images | Cache | CPU s | Wall s | Imports, CPU s | Peak memory, MB | Cached pixels, MB |")
    print("|---|---|---|---|---|---|---|")
    cold = []
    for images in arguments.images:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, __file__, "--measure", str(write_dataset(Path(folder, "data"), images))]
            environment = os.environ | {"MEDLT_CACHE": str(Path(folder, "cache"))}
            for state in ("empty", "built"):
                run = json.loads(subprocess.check_output(command, env=environment))
                cold += [run] * (state == "empty")
                print(
                    f"| {images:,} | {state} | {run['cpu']:.1f} | {run['wall']:.1f} | {run['imports']:.1f} "
                    f"| {run['peak'] / 1e6:,.0f} | {images * 3 * SIDE**2 / 1e6:,.0f} |",
                    flush=True,
                )
    small, large = cold
    print(
        f"\nEmpty cache: {large['cpu'] / small['cpu']:.1f} times the CPU, {large['wall'] / small['wall']:.1f} the wall"
    )


if __name__ == "__main__":
    main()
