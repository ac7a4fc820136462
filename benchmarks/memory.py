"""Peak memory of a training run. Linux only.

python benchmarks/memory.py                  # on synthetic images, at ISIC2018's size and at ten times that
python benchmarks/memory.py isic2018 ...     # with these arguments of `medlt train`
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workload import write_jpegs


def peak_memory(arguments: list[str]) -> str:
    """`RssAnon` leaves out mapped files, such as the cache and the libraries; `VmHWM` counts everything."""
    peaks = {"RssAnon": 0.0, "VmHWM": 0.0}
    with subprocess.Popen([sys.executable, "-m", "medlt", "train", *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for name, kilobytes in re.findall(
                r"(RssAnon|VmHWM):\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()
            ):
                peaks[name] = max(peaks[name], int(kilobytes) * 1024 / 1e9)
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"Training failed with exit status {process.returncode}")
    return f"{peaks['RssAnon']:.2f} GB apart from mapped files, {peaks['VmHWM']:.2f} GB in all"


def on_synthetic_images(count: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MEDLT_CACHE"] = f"{scratch}/cache"
        folder = write_jpegs(Path(scratch, "images"), count, (32, 24))
        # One short epoch reaches the peak: a step's memory does not depend on how many steps follow.
        flags = ["--recipe=quick", "--device=cpu", "--epochs=1", "--no-test", f"--out={scratch}/run"]
        return peak_memory([str(folder), *flags, "--set=pretrained=false", "--set=max_images_per_class=100"])


if __name__ == "__main__":
    if sys.argv[1:]:
        print(peak_memory(sys.argv[1:]))
    else:
        for count in (8_550, 85_500):
            print(f"{count:,} images: {on_synthetic_images(count)}", flush=True)
