"""The decision rules for grades, under a linear probe that is cross-validated without the test split.

Each fold sets its calibration and thresholds on an eighth of its training groups.

python benchmarks/grade_rules.py DATASET [--data DIR] [--recipe NAME] [--repeats N]
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from arguments import dataset_parser, plan_for
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score, recall_score
from sklearn.model_selection import StratifiedGroupKFold

from medlt.backbones.from_recipe import backbone_for
from medlt.devices import choose_device
from medlt.methods.probe import fit_probe
from medlt.training.feature_cache import frozen_features
from medlt.training.session import open_session


def splits(labels: np.ndarray, groups: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
    """The rows to train on, to validate on and to score."""
    for rest, scored in StratifiedGroupKFold(5, shuffle=True, random_state=seed).split(labels, labels, groups):
        inner = StratifiedGroupKFold(8, shuffle=True, random_state=seed).split(rest, labels[rest], groups[rest])
        yield *(rest[own] for own in next(inner)), scored


def main() -> None:
    parser = dataset_parser(__doc__)
    parser.set_defaults(recipe="probe")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    plan, device = plan_for(arguments), choose_device()
    session = open_session(plan.recipe, plan.manifest, arguments.dataset, device)
    task, rows = session.info.task, session.split.query("split != 'test'")
    (backbone := backbone_for(session.recipe, True)).to(device).lay_out()
    features = frozen_features(backbone, session.feed, session.recipe.backbone)(torch.tensor(rows.index)).cpu()
    truths, groups = task.truths(rows["label"]), pd.factorize(rows["group"])[0]
    labels, true, given = truths.argmax(1), [], defaultdict(list)
    for train, val, scored in (own for seed in range(arguments.repeats) for own in splits(labels, groups, seed)):
        weight, bias = fit_probe(features[train], torch.tensor(labels[train]), 3, ordinal=True)
        logits, prevalence = (features @ weight.T + bias).numpy(), truths[train].mean(0)
        scaling = task.calibrate(logits[val], truths[val], prevalence, task.neutral_prior)
        probabilities = task.probabilities(logits, *scaling)
        true += labels[scored].tolist()
        for rule in task.rules:
            cutoffs = task.choose_thresholds(probabilities[val], truths[val], rule) or prevalence
            given[rule] += task.decide(probabilities[scored], cutoffs, rule).argmax(1).tolist()
    print(f"{len(rows):,} images. 'Given' is how often each grade is the answer, for each case that it has.")
    for rule, own in given.items():
        print(
            f"{rule:9} kappa {cohen_kappa_score(true, own, weights='quadratic'):.2f}  balanced accuracy "
            f"{balanced_accuracy_score(true, own):.1%}  mean error {np.abs(np.subtract(true, own)).mean():.2f}  "
            f"sensitivities {recall_score(true, own, average=None).round(2)}  "
            f"given {(np.bincount(own, minlength=len(task.codes)) / np.bincount(true)).round(1)}"
        )


if __name__ == "__main__":
    main()
