"""The time of `medlt report`, imports included, on synthetic runs with 2,000 and 20,000 test images.

    python -m benchmarks.report_speed

Exits 1 if the small report takes 8 CPU seconds or more, or the large one over ten times as long.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.reporting.synthetic_runs import make_run

SHARES = {"NV": 0.66, "MEL": 0.11, "BKL": 0.11, "BCC": 0.06, "AKIEC": 0.03, "VASC": 0.02, "DF": 0.01}
LESIONS_PER_TEST_IMAGE = 2.5  # a fifth of the lesions are tested, with two images each


def time_report(folder: Path, test_images: int) -> float:
    run = make_run(
        folder, {code: round(share * test_images * LESIONS_PER_TEST_IMAGE) for code, share in SHARES.items()}
    )
    before, started = os.times(), time.perf_counter()
    subprocess.run([sys.executable, "-m", "medlt", "report", str(folder)], check=True, capture_output=True)
    wall, after = time.perf_counter() - started, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    scored, size = (run.read_predictions()["split"] == "test").sum(), run.report_file("html").stat().st_size
    print(f"{scored:,} test images: {cpu:.1f} CPU s, {wall:.1f} s on the clock, {size / 1e3:,.0f} kB of HTML")
    return cpu or wall  # Windows does not count a child's CPU time


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        small, large = (time_report(Path(scratch) / str(images), images) for images in (2_000, 20_000))
    print(f"Ten times the images take {large / small:.1f} times as long.")
    sys.exit(int(small >= 8 or large > 10 * small))
