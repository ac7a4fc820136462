"""What the benchmarks on a real dataset all ask for."""

import argparse
from pathlib import Path

from medlt.cli.options import parse_overrides
from medlt.data.sources.loading import load_card
from medlt.devices import choose_device
from medlt.planning.plan import Plan, make_plan
from medlt.planning.resolve import Request


def dataset_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("dataset")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--recipe", default="frozen")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    return parser


def plan_for(arguments: argparse.Namespace, *settings: str) -> Plan:
    """With one row for each image, and `settings` after those of `--set`."""
    overrides = parse_overrides(["mistakes_per_class=0", *arguments.set, *settings, "split.folds=1"])
    request = Request(arguments.recipe, overrides, load_card(arguments.dataset), choose_device())
    return make_plan(request, arguments.dataset, arguments.data)
