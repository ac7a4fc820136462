"""What labelling 200 more images gains when `find` chooses them, and when chance does.

The model is the linear probe, fitted on a tenth of each class's training groups. The other training images are the
archive, and their true labels stand in for a reviewer. Ranking is `find`'s, on the embeddings that the probe uses;
the limit on images of one patient is left out. The budget is shared among the rarest classes.

python benchmarks/find_gain.py isic2018 --data data/isic2018 --size 112
"""

import numpy as np
import pandas as pd
import torch
from embedded import embedded, parser_for
from scipy.special import softmax

from medlt.curation.likeness import unit
from medlt.curation.search import likeness_to
from medlt.data.splits.stratified import make_split
from medlt.methods.probe import fit_probe
from medlt.metrics.calibration import fit_calibration

BUDGET, FREEDOM = 200, 3


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rare", type=int, default=2, help="how many of the rarest classes to look for")
    parser.add_argument("--starts", type=int, default=10)
    data = embedded(arguments := parser.parse_args())
    manifest, embeddings = data.prepared.manifest, data.embeddings()
    rows, codes = make_split(manifest, data.recipe.split).set_index("id").loc[manifest.rows["id"]], manifest.card.codes
    rows, labels = rows.reset_index(), manifest.task.truths(rows["label"]).argmax(1)
    train, val, test = (np.flatnonzero(rows["split"] == part) for part in ("train", "val", "test"))
    rare = np.argsort(np.bincount(labels))[: arguments.rare]

    def logits_from(known: np.ndarray) -> np.ndarray:
        weight, bias = fit_probe(torch.from_numpy(embeddings[known]), torch.from_numpy(labels[known]), FREEDOM)
        return embeddings @ weight.numpy().T + bias.numpy()

    def probabilities_from(known: np.ndarray) -> np.ndarray:
        logits, shares = logits_from(known), np.bincount(labels[known]) / len(known)
        temperature, offsets = fit_calibration(logits[val], labels[val], shares, manifest.task.neutral_prior)
        return softmax(logits / temperature + offsets, axis=1)

    def best(archive: np.ndarray, scores: list[np.ndarray]) -> np.ndarray:
        return np.unique([archive[np.argsort(-own[archive])[: BUDGET // len(rare)]] for own in scores])

    results = []
    for seed in range(arguments.starts):
        groups = rows.iloc[train].drop_duplicates("group").groupby("label").sample(frac=0.1, random_state=seed)
        known = np.flatnonzero(rows["group"].isin(groups["group"]))
        archive, probabilities = np.setdiff1d(train, known), probabilities_from(known)
        records = [
            {"embedding": own} for own in unit((embeddings - embeddings[known].mean(0)) / embeddings[known].std(0))
        ]
        like = [likeness_to([records[row] for row in known[labels[known] == label][:3]]) for label in rare]
        added = {
            "nothing": archive[:0],
            "random": np.random.default_rng(seed).choice(archive, BUDGET, replace=False),
            "find --class": best(archive, [probabilities[:, label] for label in rare]),
            "find --like, 3 examples": best(archive, [np.array([*map(score, records)]) for score in like]),
        }
        for name, new in added.items():
            grown = np.r_[known, new]
            calls = (probabilities_from(grown) / np.bincount(labels[grown])).argmax(1)[test]
            caught = pd.Series(calls == labels[test]).groupby(labels[test]).mean()
            found = new[np.isin(labels[new], rare)]
            result = {"added": name, "rare images": len(found), "rare groups": rows["group"].iloc[found].nunique()}
            for label in rare:
                result[f"{codes[label]} sensitivity"] = caught[label]
                result[f"{codes[label]} specificity"] = np.mean(calls[labels[test] != label] != label)
            results.append(result | {"balanced accuracy": caught.mean()})
    tested = ", ".join(f"{np.sum(labels[test] == label)} {codes[label]}" for label in rare)
    print(f"About {len(known):,} labelled and {len(archive):,} unlabelled images; {len(test):,} tested, with {tested}")
    table = pd.DataFrame(results).groupby("added", sort=False)
    print(f"Mean over {arguments.starts} starts\n{table.mean().round(3).to_string()}")
    print(f"Standard deviation\n{table.std().round(3).to_string()}")


if __name__ == "__main__":
    main()
