"""Whether medlt finds a synthetic trace on real images, and what removing it gains.

python benchmarks/planted_shortcut.py DATA [--traces ruler cast] [--seeds 3]
python benchmarks/planted_shortcut.py DATA --fine-tune DIR [--recipe frozen] [--size 112] [--set KEY=VALUE]
python benchmarks/planted_shortcut.py DATA --chest DIR

DATA is the suite's folder. The trace is on 90% of one class's training and validation images, and on 10% of the rest.
Every held-out image is scored with it and without, and a group is one class with it or without. The first form fits
linear heads on frozen features, and also plants nothing. The second calls `medlt train`. The third plants
nothing, and prints what medlt finds in ChestX-ray14.
"""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from PIL import Image
from traces import TRACES, both_ways, frozen, rows_outside_test

import medlt
from medlt.cli.options import parse_overrides
from medlt.methods import environments
from medlt.methods.probe import fit_probe
from medlt.run.attributes import measure_attributes
from medlt.tasks.single_label import SingleLabel

PARTS = {"train": 0.6, "val": 0.1, "test": 0.3}
CHEST_PATIENTS = 1400
REPORTS = 20  # of each trace, for naming it among columns of noise
VARIANTS = {  # the settings, and whether the head is fitted again on balanced groups
    "no IFL": ({}, False),
    "IFL by confidence": ({"ifl": True, "ifl_options.discover": False}, False),
    "IFL by discovery": ({"ifl": True}, False),
    "IFL by discovery, then DFR": ({"ifl": True}, True),
}


def draw(labels: np.ndarray, seed: int, planted: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each image's part, and whether it has the trace."""
    random = np.random.default_rng(seed)
    parts = random.choice(list(PARTS), len(labels), p=list(PARTS.values()))
    return parts, (planted & (random.random(len(labels)) < np.where(labels == 0, 0.9, 0.1))).astype(int)


def figures(answers: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """`answers` has a row for the untouched images, and one for those with the trace."""
    right = pd.DataFrame((answers == labels).T).groupby(labels).mean().to_numpy() * 100
    return {"worst group": right.min(), "BA untouched": right[:, 0].mean(), "BA of both": right.mean()}


def heads(labels: np.ndarray, features: np.ndarray, seed: int, planted: bool) -> Iterator[dict[str, object]]:
    parts, traced = draw(labels, seed, planted)
    train, test = parts == "train", parts == "test"
    own, known, traced = features[traced, np.arange(len(labels))][train], labels[train], traced[train]
    with mock.patch.object(environments, "twin_calls", wraps=environments.twin_calls) as twins:
        found = environments.discover(own, np.eye(labels.max() + 1, dtype=bool)[known])
    points, present = twins.call_args.args
    mistaken = ((environments.twin_calls(points, present) != present) & present).any((0, 2))
    groups = {"no removal": None, "DFR by discovery": found.has_trace if found.is_clear else None}
    groups |= {"DFR by XRM's mistakes": mistaken} | ({"DFR by the true column": traced} if planted else {})
    agreement = (found.has_trace == traced).mean()
    for name, levels in groups.items():
        levels = None if levels is None else torch.tensor(levels).long()
        weight, bias = fit_probe(torch.tensor(own), torch.tensor(known), 3, environments=levels)
        row = figures((features[:, test] @ weight.numpy().T + bias.numpy()).argmax(-1), labels[test])
        facts = {"clear": 100 * found.is_clear, "agreement": 100 * max(agreement, 1 - agreement) if planted else np.nan}
        yield {"variant": name} | row | (facts if name == "DFR by discovery" else {})


def named_risks(labels: np.ndarray, features: np.ndarray, seed: int, planted: bool) -> set[str]:
    """As a report names them, from the trace's column and five of noise."""
    (parts, traced), random, ids = draw(labels, seed, planted), np.random.default_rng([seed, 1]), np.arange(len(labels))
    noise = {f"noise {values}": random.integers(0, values, len(labels)) for values in (2, 3, 6, 15, 1000)}
    split = pd.DataFrame({"id": ids, "label": labels, "group": ids, "split": parts, "trace": traced} | noise).astype(
        str
    )
    held_out = pd.DataFrame(features[traced, ids], split["id"])[parts != "train"]
    found = measure_attributes(split, SingleLabel(sorted(set(split["label"]))), held_out)
    return {own.name.partition(" ")[0] for own in found if own.is_risk}


def fine_tuned(
    labels: np.ndarray, pixels: np.ndarray, seed: int, folder: Path, arguments: argparse.Namespace
) -> Iterator[dict[str, object]]:
    (folder / "data").mkdir(parents=True, exist_ok=True)
    rows = []
    for number, (part, traced) in enumerate(zip(*draw(labels, seed), strict=True)):
        for own in (0, 1) if part == "test" else (traced,):
            if not (file := folder / "data" / f"{own}-{number:04}.png").exists():
                Image.fromarray(pixels[own, number]).save(file)
            rows.append({"image": file.name, "label": f"class{labels[number]}", "patient_id": number, "split": part})
    pd.DataFrame(rows).to_csv(table := folder / "data" / f"labels-{seed}.csv", index=False)
    shared = {"method": "balanced-softmax", "probe": "start", "mistakes_per_class": 0, "image.size": arguments.size}
    shared |= {"seed": seed} | parse_overrides(arguments.set)
    for name, (settings, with_dfr) in VARIANTS.items():
        if arguments.variants and name not in arguments.variants:
            continue
        own_head = mock.patch("medlt.training.members.balanced_head", return_value=None)
        with redirect_stdout(None), nullcontext() if with_dfr else own_head:
            out = folder / f"{name}-{seed}".replace(" ", "-")
            run = medlt.train(table, recipe=arguments.recipe, settings=shared | settings, out=out, resume=True)
        tested = pd.read_csv(run / "predictions.csv").query("split == 'test'").sort_values("id")
        answers, known = (tested[column].to_numpy().reshape(2, -1) for column in ("predicted", "label"))
        yield {"variant": name} | figures(answers, known[0])


def chest(arguments: argparse.Namespace) -> None:
    rows = rows_outside_test("chest", arguments.data).head(CHEST_PATIENTS)
    (folder := arguments.chest / "data").mkdir(parents=True, exist_ok=True)
    names = {Path(shutil.copy(source.paths[0], folder)).name for source in rows["source"]}
    table = next((arguments.data / "nih-cxr14").glob("Data_Entry*.csv"))
    header, *lines = table.read_text().splitlines()
    (folder / table.name).write_text("\n".join([header, *(own for own in lines if own.partition(",")[0] in names)]))
    settings = {"backbone": arguments.backbone, "image.size": arguments.size, "image.channels": 3}
    settings |= {"mistakes_per_class": 0}
    run = medlt.train("nih-cxr14", data=folder, recipe="probe", settings=settings, out=arguments.chest / "run")
    medlt.shortcuts(run, out=arguments.chest / "shortcuts.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--traces", nargs="+", choices=TRACES, default=list(TRACES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--size", type=int, default=96)
    parser.add_argument("--backbone", default="convnext_tiny.fb_in22k", help="of the frozen features")
    parser.add_argument("--fine-tune", type=Path, metavar="DIR")
    parser.add_argument("--chest", type=Path, metavar="DIR")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS)
    parser.add_argument("--recipe", default="frozen")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    if arguments.chest:
        return chest(arguments)
    for name in arguments.traces:
        labels, pixels = both_ways(TRACES[name], arguments.data, arguments.size)
        print(f"\n{name}: {len(labels):,} images. Percentages; means of {arguments.seeds} seeds, then each seed.")
        if arguments.fine_tune:
            folder = arguments.fine_tune / name
            show(
                [row for seed in range(arguments.seeds) for row in fine_tuned(labels, pixels, seed, folder, arguments)]
            )
            continue
        features = frozen(pixels.reshape(-1, *pixels.shape[2:]), arguments.backbone).reshape(2, len(labels), -1)
        for planted in (True, False):
            named = [named_risks(labels, features, seed, planted) for seed in range(REPORTS)]
            counts = {kind: sum(kind in own for own in named) for kind in ("trace", "noise")}
            print(f"{'Planted' if planted else 'Nothing planted'}. Named as a risk in {REPORTS} reports: {counts}")
            show([row for seed in range(arguments.seeds) for row in heads(labels, features, seed, planted)])


def show(rows: list[dict[str, object]]) -> None:
    by_variant = pd.DataFrame(rows).groupby("variant", sort=False)
    seeds = by_variant["worst group"].agg(lambda values: " ".join(f"{value:.0f}" for value in values))
    print(by_variant.mean().round(1).assign(**{"worst, by seed": seeds}).to_string(na_rep=""), flush=True)


if __name__ == "__main__":
    main()
