"""What the benchmarks on a real dataset all ask for."""

import argparse
from pathlib import Path


def dataset_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("dataset")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--recipe", default="frozen")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    return parser
