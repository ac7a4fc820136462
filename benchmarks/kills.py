"""Kill training with SIGKILL at random moments, resume it, and compare with a run that was never stopped.

python benchmarks/kills.py [KILLS]
"""

import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

from medlt.jobs.train import train
from medlt.run.folder import Run

CASES = ({"method": "bpaco", "ifl": True}, {"method": "crt"})


def start(out: Path, flags: dict[str, object]) -> multiprocessing.Process:
    """Forked after the imports, so that kills fall on medlt's work rather than on loading torch."""
    arguments = {"out": out, "resume": True, "epochs": 10, "device": "cpu", "settings": {"max_images_per_class": 60}}
    process = multiprocessing.get_context("fork").Process(target=train, args=["demo"], kwargs=arguments | flags)
    process.start()
    return process


def main(kills: int) -> None:
    random.seed(0)
    lines = []
    for flags in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            whole, started = Path(scratch, "whole"), time.perf_counter()
            start(whole, flags).join()
            duration, moments, runs = time.perf_counter() - started, [], 0
            while len(moments) < kills // len(CASES):
                runs += 1
                run = Run(Path(scratch, f"killed{runs}"))
                while (process := start(run.path, flags)).join(random.uniform(0, 0.6 * duration)) or process.is_alive():
                    process.kill()
                    process.join()
                    moments.append(len(run.read_history()))
                for name in ("predictions.csv", "model.safetensors"):
                    if process.exitcode or (run.path / name).read_bytes() != (whole / name).read_bytes():
                        sys.exit(f"{flags}: {name} differs after kills at epochs {moments}")
            lines.append(f"{flags}: {len(moments)} kills in {runs} runs, after epochs {moments}; all identical")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
