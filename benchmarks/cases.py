"""Cases against today's alternatives, on pooled folds.

    python benchmarks/cases.py knee knee/labels.csv --out work      # each patient has only the worse grade
    python benchmarks/cases.py lesions isic2018 --out work          # the folder of the download
    python benchmarks/cases.py blood blood --out work               # class folders of cells
    python benchmarks/cases.py volumes --out work

The alternative for images is to copy the case's label to each, and to join the answers as `--unit group` and
`--unit worst` do. For volumes it is a 3D ResNet-18 from scratch. `--frozen` scores linear probes from cached features,
and writes no run.
"""

import argparse
import time
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

import medlt
from medlt.cli.options import parse_overrides
from medlt.data.sources.loading import load_manifest
from medlt.devices import choose_device
from medlt.planning.plan import make_plan
from medlt.planning.resolve import Request
from medlt.recipe.data_settings import DataSettings
from medlt.run.contents import of_fold
from medlt.tasks.single_label import SingleLabel
from medlt.training.feature_cache import frozen_features
from medlt.training.floor import fit_floor
from medlt.training.members import prepare_member
from medlt.training.poolings import pooled
from medlt.training.session import open_session

LESIONS_WORST_FIRST = ["MEL", "BCC", "AKIEC", "BKL", "DF", "VASC", "NV"]
RARE_CELLS = ["metamyelocyte", "myelocyte", "promyelocyte"]  # the three rarest kinds: immature granulocytes
COMMON_CELLS = ["band_neutrophil", "eosinophil", "lymphocyte", "monocyte", "platelet", "segmented_neutrophil"]
DONORS, CELLS = 30, 20
VOLUME = (16, 64, 64)


def images_of(dataset: str | Path, data: Path | None = None, **settings: Any) -> pd.DataFrame:
    rows = load_manifest(dataset, data, DataSettings(**settings)).rows
    return rows[["label", "group"]].assign(image=[source.paths[0] for source in rows["source"]])


def knees(arguments: argparse.Namespace) -> pd.DataFrame:
    rows = images_of(arguments.data).rename(columns={"group": "case"})
    return rows.assign(own=rows["label"].astype(int), label=rows.groupby("case")["label"].transform("max"))


def lesions(arguments: argparse.Namespace) -> pd.DataFrame:
    """With `--cases`, at most that many lesions of each disease."""
    rows = images_of("isic2018", arguments.data).rename(columns={"group": "case"})
    kept = rows.drop_duplicates("case").sample(frac=1, random_state=0).groupby("label").head(arguments.cases or 10**6)
    return rows[rows["case"].isin(kept["case"])]


def blood(arguments: argparse.Namespace) -> pd.DataFrame:
    """Synthetic cases of real cells. Each synthetic donor has cells of its own, so no cell crosses a split."""
    cells, random, rows = images_of(arguments.data), np.random.default_rng(0), []
    common, rare = (random.permutation(cells["image"][cells["label"].isin(own)]) for own in (COMMON_CELLS, RARE_CELLS))
    for case in range(arguments.cases or 300):
        donor, count = case % DONORS, random.integers(1, 3) * (random.random() < 1 / 3)
        drawn = (
            random.choice(rare[donor::DONORS], count, False),
            random.choice(common[donor::DONORS], CELLS - count, False),
        )
        rows += [
            [path, int(count > 0), case, donor, 2 * (place < count)] for place, path in enumerate(np.concatenate(drawn))
        ]
    return pd.DataFrame(rows, columns=["image", "label", "case", "patient", "own"]).astype({"label": str, "case": str})


def volumes(arguments: argparse.Namespace) -> pd.DataFrame:
    """A synthetic textured organ with bright vessels. One in three has a round lesion on about three slices."""
    random, rows, (z, y, x) = np.random.default_rng(0), [], np.indices(VOLUME)
    for case in range(arguments.cases or 200):
        texture = gaussian_filter(random.normal(size=VOLUME), (0.5, 1.5, 1.5))
        organ = np.hypot((y - 32) / random.uniform(24, 30), (x - 32) / random.uniform(24, 30)) < 1
        voxels = random.uniform(90, 120) + 12 * texture / texture.std()
        for row, column, down, across in random.uniform((14, 14, -1, -1), (50, 50, 1, 1), (3, 4)):
            voxels += 50 * (np.hypot(y - row - down * (z - 8), x - column - across * (z - 8)) < 1.5)
        depth, row, column, radius = random.uniform((2, 18, 18, 3), (13, 46, 46, 6))
        voxels += 40 * (case % 3 == 0) * (np.hypot(np.hypot(y - row, x - column) / radius, (z - depth) / 1.7) < 1)
        path = arguments.out / "data" / f"synthetic-{case}.nii"
        nibabel.save(nibabel.Nifti1Image((organ * voxels).clip(0, 255).astype(np.uint8).T, np.eye(4)), path)
        rows.append([str(path.absolute()), str(int(case % 3 == 0)), path.stem])
    return pd.DataFrame(rows, columns=["image", "label", "case"])


class Answers(NamedTuple):
    probabilities: pd.DataFrame  # of every test row, by id, with a column for each class
    attention: pd.DataFrame


def trained(table: Path, settings: dict[str, Any], out: Path, **flags: Any) -> Answers:
    started = time.process_time()
    run = medlt.train(table, settings=settings, out=out, **flags)
    print(f"{out.name}: {time.process_time() - started:.0f} CPU seconds")
    rows = pd.read_csv(run / "predictions.csv", dtype={"id": str}).query("split == 'test'").set_index("id")
    attention = pd.read_csv(file, dtype={"id": str}) if (file := run / "attention.csv").exists() else pd.DataFrame()
    return Answers(rows.filter(regex="^p_").rename(columns=lambda name: name[2:]), attention)


@torch.no_grad()
def probed(table: Path, settings: dict[str, Any], out: Path, **flags: Any) -> Answers:
    plan = make_plan(Request("probe", settings, None, choose_device()), table, None)
    session = open_session(plan.recipe, plan.manifest, table, plan.request.device)
    recipe, feed, task, tables, weighed = session.recipe, session.feed, session.info.task, [], []
    for number in range(1, recipe.split.folds + 1):
        pending = prepare_member(session, number, rows := of_fold(session.split, number))
        floor, test = fit_floor(pending.probe, recipe, feed, pending.fold), rows[rows["split"] == "test"]
        cache = frozen_features(floor.method.to(feed.device).backbone, feed, recipe.backbone)
        positions, pooling = torch.tensor(test.index.to_numpy()), floor.method.cpu().case_pooling
        features, weights = pooled(pooling, cache, feed, positions) if pooling else (cache(positions).cpu(), None)
        scaling = floor.validation(pending.fold).scaling
        probabilities = task.probabilities(floor.method.logits(features).numpy(), scaling.temperature, scaling.offsets)
        tables.append(pd.DataFrame(probabilities, test["id"], task.codes))
        weighed += [feed.cases.attention(test, [weights.numpy()])] if pooling else []
    return Answers(pd.concat(tables), pd.concat(weighed or [pd.DataFrame()]))


def losses(probabilities: pd.DataFrame, labels: pd.Series, trained_on: pd.Series) -> np.ndarray:
    """Each case's term of the class-balanced log loss."""
    task, prevalence = SingleLabel(list(probabilities)), trained_on.value_counts(normalize=True)[probabilities.columns]
    return task.balanced_losses(probabilities.loc[labels.index].to_numpy(), task.truths(labels), prevalence.to_numpy())


def by_worst(probabilities: pd.DataFrame, cases: pd.Series, worst_first: list[str]) -> pd.DataFrame:
    at_least = probabilities[worst_first].cumsum(axis=1).groupby(cases).max()
    return at_least - at_least.shift(axis=1, fill_value=0)


def main() -> None:
    makers = {"knee": knees, "lesions": lesions, "blood": blood, "volumes": volumes}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=makers)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cases", type=int)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--frozen", action="store_true")
    parser.add_argument("--recipe")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--volume-size", type=int, nargs=3, default=[64, 64, 64], help="for the 3D network")
    arguments = parser.parse_args()
    (arguments.out / "data").mkdir(parents=True, exist_ok=True)
    rows, table = makers[arguments.task](arguments), arguments.out / "data" / "labels.csv"
    rows.drop(columns="own", errors="ignore").to_csv(table, index=False)
    shared = {"split.folds": arguments.folds, "mistakes_per_class": 0, "data.ordinal": arguments.task == "knee"}
    settings, answer = shared | parse_overrides(arguments.set), probed if arguments.frozen else trained
    labels = rows.groupby("case")["label"].first()

    as_cases = {} if arguments.task == "volumes" else {"data.case_column": "case"}
    ours = answer(table, settings | as_cases, arguments.out / "cases", recipe=arguments.recipe)
    found, trained_on = {"cases": ours.probabilities}, {"cases": labels}
    if arguments.task == "volumes":
        whole = shared | {"image.volume_size": arguments.volume_size}
        found["3D network"] = trained(table, whole, arguments.out / "3d", recipe="quick").probabilities
    else:
        rows["name"] = [Path(path).stem for path in rows["image"]]
        if arguments.task != "blood":  # whose cells recur in cases with different labels
            images = answer(table, settings, arguments.out / "images", recipe=arguments.recipe).probabilities
            cases = rows.set_index("name")["case"][[Path(name).name for name in images.index]].set_axis(images.index)
            order = LESIONS_WORST_FIRST if arguments.task == "lesions" else sorted(images, reverse=True)
            found |= {"--unit group": images.groupby(cases).mean(), "--unit worst": by_worst(images, cases, order)}

    terms = {name: losses(own, labels, trained_on.get(name, rows["label"])) for name, own in found.items()}
    for name, own in found.items():
        gains = pd.Series(terms[name] - terms["cases"], labels.index)
        margin = 1.96 * np.linalg.norm(gains - gains.groupby(labels).transform("mean"))
        auroc = np.mean([roc_auc_score(labels == code, own[code][labels.index]) for code in own])
        versus = f"; cases gain {gains.sum():.3f} ± {margin:.3f}" if name != "cases" else f"; {len(labels):,} cases"
        print(f"{name}: balanced log loss {terms[name].sum():.3f}, AUROC {auroc:.3f}{versus}")
    if "own" in rows:
        heaviest = ours.attention.sort_values("weight").drop_duplicates("id", keep="last").set_index("id")["image"]
        own = rows.groupby("case")["own"]
        differing = rows[(own.transform("max") - own.transform("min") >= 2) & (rows["own"] == own.transform("max"))]
        is_hit = differing["name"] == differing["case"].map(heaviest).map(lambda name: Path(name).name)
        hits = is_hit.groupby(differing["case"]).any()
        print(f"The heaviest image is the clearly worst one in {hits.sum()} of {len(hits)} cases ({hits.mean():.0%}).")


if __name__ == "__main__":
    main()
