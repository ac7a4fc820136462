"""The time and memory of `find` on a large synthetic archive, and how fast the review page answers for its table.

The images and the model are tiny, so this measures everything but the network. Linux only.

python benchmarks/archive_scale.py runs/demo scratch --images 100000
"""

import argparse
import json
import re
import resource
import time
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
from PIL import Image

import medlt
from medlt.files import read_own_csv, write_csv
from medlt.reviewing.server import serving
from medlt.reviewing.sources import open_casebook
from medlt.reviewing.verdicts import Verdicts
from medlt.run.folder import Run

CASES = 100_000  # on the review page; a smaller archive is repeated


def measured(name: str, work, *arguments, **named):
    started = time.process_time()
    result = work(*arguments, **named)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{name}: {time.process_time() - started:.2f} CPU s; peak memory so far {peak:,.0f} MB")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path, help="for the archive, which is made once, and the table")
    parser.add_argument("--images", type=int, default=100_000)
    arguments = parser.parse_args()
    archive, table, random = arguments.folder / "synthetic", arguments.folder / "found.csv", np.random.default_rng(0)
    archive.mkdir(parents=True, exist_ok=True)
    for number in range(len(list(archive.iterdir())), arguments.images):
        Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).save(archive / f"{number}.bmp")

    wanted = Run.open(arguments.run).read_info().classes[-1]
    measured("one image", medlt.find, arguments.run, archive / "0.bmp", class_=wanted)
    for name in ("first query", "second query"):
        measured(name, medlt.find, arguments.run, archive, class_=wanted)
    medlt.find(arguments.run, archive, class_=wanted, top=arguments.images, out=table)
    write_csv(table, read_own_csv(table).sample(CASES, replace=True, random_state=0))

    book = measured("opening the table", open_casebook, table, None)
    with serving(book, Verdicts(arguments.folder / "corrections.csv", book.subjects)) as link:
        last = "&".join(f"case={number}" for number in range(CASES - 24, CASES))
        verdict = json.dumps({"case": 0, "verdict": "unsure", "reviewer": "benchmark"}).encode()
        for path in ("counts", "counts", "list", f"cards?{last}", "cases/0", "verdicts"):
            request = Request(f"{link}api/{path}", verdict if path == "verdicts" else None)
            request.add_header("Content-Type", "application/json")
            measured(re.split("[?/]", path)[0], lambda request: urlopen(request).read(), request)


if __name__ == "__main__":
    main()
