"""Settings side by side on pooled folds of the groups outside the test split. No test image is scored.

Each VARIANT holds `--set` values with spaces between them. Log loss is class-balanced, and its difference from the
first variant is paired, with a 95% margin over groups. Runs stay in `--out`, so a second call trains only what is new.

python benchmarks/tuning.py DATASET --out DIR [--folds N] [--images N] [--per-class N] "method=probe" "epochs=8" ...
"""

import argparse
import hashlib
from collections.abc import Iterable
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from arguments import dataset_parser, plan_for
from sklearn.metrics import average_precision_score, balanced_accuracy_score, f1_score, roc_auc_score

from medlt.data.manifest import Manifest
from medlt.data.splits.stratified import make_split
from medlt.devices import choose_device, training_on
from medlt.jobs.train import _create, _finish
from medlt.run.folder import Run
from medlt.training.folds import next_fold
from medlt.training.session import Session, open_session


def in_folds(session: Session, arguments: argparse.Namespace) -> Session:
    rows = session.split[session.split["split"] != "test"].sample(frac=1, random_state=0)
    rows = rows.groupby("label").head(arguments.per_class or len(rows)).head(arguments.images or len(rows))
    manifest = Manifest(session.info.card, rows.assign(given_split="").reset_index(drop=True), Path())
    settings = session.recipe.split.model_copy(update={"folds": arguments.folds})
    split, recipe = make_split(manifest, settings), session.recipe.model_copy(update={"split": settings})
    return replace(
        session, recipe=recipe, split=split.set_axis(rows.index[pd.Index(rows["id"]).get_indexer(split["id"])])
    )


def trained(variant: str, arguments: argparse.Namespace) -> Run:
    plan = plan_for(arguments, *variant.split())
    asked = repr((arguments.dataset, plan.recipe, arguments.folds, arguments.images, arguments.per_class))
    run, device = Run(arguments.out / hashlib.sha256(asked.encode()).hexdigest()[:12]), choose_device()
    if not (run.exists() and run.read_info().state == "finished"):
        with training_on(device), ExitStack() as held, redirect_stdout(None):
            session = in_folds(open_session(plan.recipe, plan.manifest, arguments.dataset, device), arguments)
            if run.exists():
                session = replace(session, info=run.read_info())
            else:
                _create(run, session, plan.manifest, True, held)
            _finish(run, session, next_fold(session, run))
    return run


def figures(run: Run) -> tuple[pd.Series, dict[str, float]]:
    """Each group's share of the log loss, and the other figures. A class's column is its AUROC."""
    info, rows = run.read_info(), run.read_predictions().query("split == 'test'")
    rows = rows.merge(run.read_split()[["id", "fold", "group"]], on=["id", "fold"])
    task, prevalence = info.task, np.array([model.prevalence for model in info.models])[rows["fold"] - 1]
    probabilities, truths = rows[task.probability_columns].to_numpy(), task.truths(rows["label"])
    losses = pd.Series(task.balanced_losses(probabilities, truths, prevalence)).groupby(rows["group"]).sum()
    known = {
        code: (truth[~np.isnan(truth)], own[~np.isnan(truth)])
        for code, truth, own in zip(task.codes, truths.T, probabilities.T, strict=True)
        if np.nansum(truth)  # a class with very few groups is only trained on
    }
    aurocs = {code: roc_auc_score(*pair) for code, pair in known.items()}
    precisions = [average_precision_score(*pair) for pair in known.values()]
    found = {"macro-AUROC": np.mean([*aurocs.values()]), "mAP": np.mean(precisions)}
    if task.exclusive:
        found["BA"] = balanced_accuracy_score(rows["label"], rows["predicted"])
        found["macro-F1"] = f1_score(rows["label"], rows["predicted"], average="macro")
    found["temperature"] = np.mean([model.temperature for model in info.models])
    return losses, found | {"probes kept": sum(model.kept_probe for model in info.models)} | aurocs


def folds_parser(description: str | None) -> argparse.ArgumentParser:
    parser = dataset_parser(description)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--folds", type=int, default=4)
    parser.add_argument("--images", type=int, help="a random part of the data")
    parser.add_argument("--per-class", type=int, help="at most so many images of each class")
    return parser


def paired(shares: pd.Series, first: pd.Series) -> dict[str, float]:
    """From each group's share of a figure, its difference from the first variant's and the 95% margin of that."""
    return {"difference": (shares - first).sum(), "±": 1.96 * (shares - first).std() * len(shares) ** 0.5}


def show_variants(runs: Iterable[tuple[str, Run]]) -> None:
    table, first = {}, None
    for name, run in runs:
        losses, others = figures(run)
        first = losses if first is None else first
        table[name] = {"log loss": losses.sum()} | paired(losses, first) | others
        print(pd.DataFrame(table).T.round(3).to_string(), end="\n\n", flush=True)


def main() -> None:
    parser = folds_parser(__doc__)
    parser.add_argument("variants", nargs="+")
    arguments = parser.parse_intermixed_args()
    show_variants((variant, trained(variant, arguments)) for variant in arguments.variants)


if __name__ == "__main__":
    main()
