"""Peak memory of the `quick` recipe at ISIC2018's size and at ten times that, on synthetic images. Linux only.

python benchmarks/memory.py
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workload import write_jpegs


def peak_gigabytes(command: list[str]) -> dict[str, float]:
    """`RssAnon` leaves out mapped files, such as the cache and the libraries; `VmHWM` counts everything."""
    peaks = {"RssAnon": 0.0, "VmHWM": 0.0}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for name, kilobytes in re.findall(
                r"(RssAnon|VmHWM):\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()
            ):
                peaks[name] = max(peaks[name], int(kilobytes) * 1024 / 1e9)
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"Training failed with exit status {process.returncode}")
    return peaks


if __name__ == "__main__":
    for count in (8_550, 85_500):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["MEDLT_CACHE"] = f"{scratch}/cache"
            folder = write_jpegs(Path(scratch, "images"), count, (32, 24))
            # One short epoch reaches the peak: a step's memory does not depend on how many steps follow.
            flags = ["--recipe=quick", "--device=cpu", "--epochs=1", "--no-test", f"--out={scratch}/run"]
            flags += ["--set=pretrained=false", "--set=max_images_per_class=100"]
            peaks = peak_gigabytes([sys.executable, "-m", "medlt", "train", str(folder), *flags])
            print(
                f"{count:,} images: {peaks['RssAnon']:.2f} GB apart from mapped files, {peaks['VmHWM']:.2f} GB in all"
            )
