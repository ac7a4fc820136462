"""Settings side by side on validation data, over seeds. No test image is scored.

Each VARIANT holds `--set` values with spaces between them, and is compared with the recipe without them.

python benchmarks/tuning.py DATASET [--data DIR] [--recipe NAME] [--set KEY=VALUE] [--seeds N] "epochs=8" ...
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from medlt.cli.options import parse_overrides
from medlt.data.sources.loading import load_card
from medlt.devices import choose_device, training_on
from medlt.training.configuration import recipe_values
from medlt.training.folds import next_fold
from medlt.training.loop import Loop
from medlt.training.session import Session, open_session
from medlt.training.validation import validate


def trained(session: Session, seed: int) -> Loop:
    """At the epoch that validation chose."""
    pending = next_fold(replace(session, recipe=session.recipe.model_copy(update={"seed": seed})), None)
    assert pending
    for _ in pending.loop.epochs():
        pass
    pending.loop.method.load_state_dict(pending.loop.best_model)
    return pending.loop


def figures(loop: Loop, logits: np.ndarray, codes: list[str]) -> dict[str, float]:
    labels, prevalence = loop.fold.validation_labels, loop.class_counts / loop.class_counts.sum()
    found = validate(logits, labels, prevalence, loop.method.declared_prior().cpu().double().numpy())
    probabilities = softmax(logits / found.temperature + found.offsets, axis=1)
    aurocs = {code: roc_auc_score(labels == index, probabilities[:, index]) for index, code in enumerate(codes)}
    overall = {"log loss": found.log_loss, "BA": found.balanced_accuracy, "AUROC": np.mean(list(aurocs.values()))}
    return overall | aurocs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("variants", nargs="*")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--recipe", default="frozen")
    parser.add_argument("--set", action="append", default=[], help="for every variant")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    base, device, rows = recipe_values(arguments.recipe, load_card(arguments.dataset)), choose_device(), []
    with training_on(device):
        for variant in ["", *arguments.variants]:
            overrides = parse_overrides(arguments.set) | parse_overrides(variant.split())
            session = open_session(arguments.dataset, arguments.data, base, overrides, device)
            for seed in range(arguments.seeds):
                started = time.perf_counter()
                loop = trained(session, seed)
                found = figures(loop, loop.validation_logits("Validating"), session.info.classes)
                rows.append({"variant": variant or arguments.recipe, **found, "seconds": time.perf_counter() - started})
    by_variant = pd.DataFrame(rows).groupby("variant", sort=False)
    table = by_variant.mean()
    table.insert(1, "its SD", by_variant["log loss"].std())
    print(f"Validation data, mean of {arguments.seeds} seeds. A class's column is its AUROC.")
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
