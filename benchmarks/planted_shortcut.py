"""What IFL does to the worst subgroup, on real images with a planted shortcut.

A synthetic ruler is drawn on 90% of one class's training and validation images, and on 10% of another's. Every
held-out image is scored twice, with the ruler and without. All come from groups outside the dataset's test split.

python benchmarks/planted_shortcut.py isic2018 --classes MEL NV --out DIR [--seeds 3]
"""

import argparse
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from arguments import dataset_parser
from PIL import Image, ImageDraw
from scipy import stats

import medlt
from medlt.cli.options import parse_overrides
from medlt.data.sources.loading import load_manifest
from medlt.data.splits.stratified import make_split
from medlt.recipe.schema import Recipe

SIDE, GROUPS = 224, {"train": 250, "val": 40, "test": 150}  # of each class, with one image each
VARIANTS = {
    "no IFL": {},
    "IFL by confidence": {"ifl": True},
    "IFL by column": {"ifl": True, "ifl_options.column": "ruler"},
}


def with_ruler(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    marks = Image.new("L", picture.size)
    pen, top = ImageDraw.Draw(marks), random.integers(20, 40)
    pen.line([(30, top), (SIDE - 30, top)], fill=255, width=3)
    for number, left in enumerate(range(30, SIDE - 29, 10)):
        pen.line([(left, top), (left, top + (10 if number % 5 else 18))], fill=255, width=3)
    return Image.composite(Image.new("RGB", picture.size), picture, marks.rotate(90 * random.integers(4)))


def write_data(folder: Path, arguments: argparse.Namespace) -> None:
    random, recipe, table = np.random.default_rng(0), Recipe(), []
    manifest = load_manifest(arguments.dataset, arguments.data, recipe.data)
    outside = make_split(manifest, recipe.split).query("split != 'test'")["id"]
    rows = manifest.rows[manifest.rows["id"].isin(outside)].sample(frac=1, random_state=0).drop_duplicates("group")
    parts = np.repeat(list(GROUPS), list(GROUPS.values()))
    folder.mkdir(parents=True, exist_ok=True)
    for label, share in zip(arguments.classes, (0.9, 0.1), strict=True):
        chosen = rows[rows["label"] == label].head(len(parts))
        for part, row in zip(random.permutation(parts), chosen.itertuples(), strict=False):
            picture = Image.open(row.source.paths[0]).convert("RGB").resize((SIDE, SIDE))
            for ruler in ("no", "yes") if part == "test" else ("yes" if random.random() < share else "no",):
                name = f"{row.id}-{ruler}.png"
                (with_ruler(picture, random) if ruler == "yes" else picture).save(folder / name)
                table.append({"image": name, "label": label, "lesion_id": row.group, "split": part, "ruler": ruler})
    pd.DataFrame(table).to_csv(folder / "labels.csv", index=False)


def main() -> None:
    parser = dataset_parser(__doc__)
    parser.add_argument("--classes", nargs=2, required=True, help="the one with the ruler first")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    arguments, results = parser.parse_args(), {}
    if not (table := arguments.out / "data" / "labels.csv").exists():
        write_data(table.parent, arguments)
    shared = {"method": "balanced-softmax", "probe": "start", "mistakes_per_class": 0} | parse_overrides(arguments.set)
    for seed in range(arguments.seeds):
        for name, own in VARIANTS.items():
            with redirect_stdout(None):
                out, settings = arguments.out / f"{name}-{seed}".replace(" ", "-"), shared | own | {"seed": seed}
                run = medlt.train(table, recipe=arguments.recipe, settings=settings, out=out, resume=True)
            rows = pd.read_csv(run / "predictions.csv").query("split == 'test'")
            rows = rows.merge(pd.read_csv(run / "split.csv")[["id", "ruler"]])
            right = (rows["predicted"] == rows["label"]).groupby([rows["label"], rows["ruler"]]).mean()
            results[name, seed] = {f"{label}, ruler {ruler}": share for (label, ruler), share in right.items()}
            results[name, seed] |= {"mean": right.mean(), "worst": right.min()}
    found = pd.DataFrame(results).T
    print(f"Share called rightly, over {arguments.seeds} seeds")
    print(found.groupby(level=0, sort=False).mean().round(3).to_string())
    for name in list(VARIANTS)[1:]:
        gains = found.loc[name, "worst"] - found.loc["no IFL", "worst"]
        low, high = stats.ttest_1samp(gains, 0).confidence_interval()
        print(f"{name}: the worst subgroup moves by {gains.mean():+.3f} (over seeds, {low:+.3f} to {high:+.3f})")


if __name__ == "__main__":
    main()
