"""Does a power law through the probe's learning curve foretell its AUROC with more data? No test image is used.

The training and validation groups are divided afresh for each repeat. The curve is drawn on a half or a quarter of
the training groups, and the law's AUROC for all of them is compared with that of a probe that is fitted on all.
"""

import numpy as np
import pandas as pd
import torch
from embedded import embedded, parser_for
from scipy.special import softmax
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from medlt.data.splits.choosing import choose_split
from medlt.methods.probe import fit_probe
from medlt.training.learning_curve import draws, learning_curve

REPEATS = 8  # each validates on an eighth, as a run does


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--backbone", default="resnet18")
    arguments = parser.parse_args()
    data = embedded(arguments, backbone=arguments.backbone)
    split, manifest = choose_split(data.prepared.manifest, data.recipe, features=lambda: np.empty(0))
    rows, codes = split[split["split"] != "test"], manifest.card.codes
    positions = pd.Index(data.prepared.manifest.rows["id"]).get_indexer(rows["id"])
    features = data.embeddings(data.prepared.images[positions])
    truths, groups = manifest.task.truths(rows["label"]), pd.factorize(rows["group"])[0]
    found = []
    for train, val in StratifiedGroupKFold(REPEATS, shuffle=True, random_state=0).split(rows, rows["label"], groups):

        def score(fitted: np.ndarray, val: np.ndarray = val) -> np.ndarray:
            weight, bias = fit_probe(torch.tensor(features[fitted]), torch.tensor(truths[fitted].argmax(1)), 3)
            return softmax(features[val] @ weight.numpy().T + bias.numpy(), axis=1)

        actual = dict(zip(codes, roc_auc_score(truths[val], score(train), average=None), strict=True))
        present = pd.DataFrame(truths[train] == 1, columns=codes).groupby(groups[train]).any()
        for times in (2, 4):
            part = train[np.isin(groups[train], present.index[next(draws(present.to_numpy(), times))])]
            curve = learning_curve(
                lambda mask, part=part: score(part[mask]), codes, truths[part], groups[part], truths[val], groups[val]
            )
            for code, own in curve.classes.items():
                values = np.array(own.auroc)[:, 0]
                law = np.polyfit(np.log(own.groups), np.log((1 - values).clip(1e-4)), 1)
                foretold = 1 - np.exp(np.polyval(law, np.log(present[code].sum())))
                found.append((times, code, actual[code] - values[-1], foretold - values[-1]))
    table = pd.DataFrame(found, columns=["times", "class", "gain", "foretold"])
    error = (table["foretold"] - table["gain"]).abs()
    table = table.assign(error=error, within_half=error <= table["gain"].abs() / 2)
    print(table.groupby(["times", "class"]).mean().round(3))
    print(table.drop(columns="class").groupby("times").mean().round(3), f"\nLargest error: {error.max():.3f}")


if __name__ == "__main__":
    main()
