"""How much a split by image inflates balanced accuracy.

Two classifiers on the backbone's frozen features are cross-validated by group and by image. Every image is tested
both ways, so the difference is paired, and owes nothing to which images fell into a test set.

python benchmarks/leakage.py DATASET [--data DIR] [--recipe NAME] [--set KEY=VALUE]
"""

import numpy as np
import pandas as pd
from arguments import dataset_parser, plan_for
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from medlt.devices import choose_device, training_on
from medlt.metrics.intervals import Estimate, paired_difference, proportion
from medlt.metrics.overall import balanced_accuracy
from medlt.training.session import open_session, pretrained_features

CLASSIFIERS = {
    "logistic regression": LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000),
    "nearest neighbour": KNeighborsClassifier(1, metric="cosine"),
}
Folds = list[tuple[np.ndarray, np.ndarray]]


def leaked_share(folds: Folds, groups: np.ndarray) -> float:
    return float(np.concatenate([np.isin(groups[test], groups[train]) for train, test in folds]).mean())


def balanced(hits: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Estimate:
    return balanced_accuracy([proportion(hits, groups, labels == label) for label in np.unique(labels)], groups)


def main() -> None:
    arguments = dataset_parser(__doc__).parse_args()
    plan, device = plan_for(arguments), choose_device()
    with training_on(device):
        session = open_session(plan.recipe, plan.manifest, arguments.dataset, device)
        features = pretrained_features(session.recipe, session.feed)[session.split.index]
    labels, groups = (pd.factorize(session.split[column])[0] for column in ("label", "group"))
    by_group = list(StratifiedGroupKFold(5, shuffle=True, random_state=0).split(features, labels, groups))
    by_image = list(StratifiedKFold(5, shuffle=True, random_state=0).split(features, labels))
    print(f"Split by image, {leaked_share(by_image, groups):.1%} of test images have their group in training.")
    for name, classifier in CLASSIFIERS.items():
        model = make_pipeline(StandardScaler(), classifier)
        honest, leaky = (
            balanced(cross_val_predict(model, features, labels, cv=folds) == labels, labels, groups)
            for folds in (by_group, by_image)
        )
        gain = paired_difference(honest, leaky)
        print(
            f"{name}: {honest.value:.1%} by group, {leaky.value:.1%} by image, "
            f"{gain.value:+.1%} ({gain.low:+.1%} to {gain.high:+.1%})"
        )


if __name__ == "__main__":
    main()
