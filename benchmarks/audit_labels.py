"""How many of `audit`'s flags are errors that were planted, among as many flags as there are errors.

A twentieth of the groups get another class at random. In a multi-label table, a twentieth of the images have one
finding added or, as often, removed.

python benchmarks/audit_labels.py isic2018 --data data/isic2018 --size 112 --most-groups 1410
"""

import numpy as np
import pandas as pd
from embedded import embedded, parser_for
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import scale

from medlt.curation.labels import doubt_labels
from medlt.tasks.base import Task

SHARE = 0.05


def relabelled(task: Task, truths: np.ndarray, units: np.ndarray, random: np.random.Generator) -> np.ndarray:
    truths = truths.copy()
    for unit in random.choice(np.unique(units), round(SHARE * len(np.unique(units))), replace=False):
        row = truths[units == unit][0]
        if task.exclusive:
            truths[units == unit] = np.roll(row, random.integers(1, len(row)))
        else:
            before = int(row.any() and random.random() < 0.5)
            truths[units == unit, random.choice(np.flatnonzero(row == before))] = 1 - before
    return truths


def plain_doubts(embeddings: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One minus the probability of the label, from a balanced logistic regression."""
    model = LogisticRegression(C=3 / embeddings.shape[1], class_weight="balanced", tol=1e-3, max_iter=300)
    found = cross_val_predict(
        model, scale(embeddings.astype(float)), labels, groups=groups, cv=GroupKFold(), method="predict_proba"
    )
    return 1 - found[np.arange(len(labels)), labels]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--most-groups", type=int, help="of any one class")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    data = embedded(arguments := parser.parse_args())
    task, rows = data.prepared.manifest.task, data.prepared.manifest.rows
    if arguments.most_groups:
        kept = rows.drop_duplicates("group").sample(frac=1, random_state=0).groupby("label").head(arguments.most_groups)
        rows = rows[rows["group"].isin(kept["group"])]
    embeddings, groups, truths = (
        data.embeddings()[rows.index],
        pd.factorize(rows["group"])[0],
        task.truths(rows["label"]),
    )
    units = groups if task.exclusive else np.arange(len(rows))
    print(f"{len(rows):,} images in {groups.max() + 1:,} groups, at {arguments.size} px")

    results = []
    for seed in arguments.seeds:
        given = relabelled(task, truths, units, np.random.default_rng(seed))
        doubts = doubt_labels(task, embeddings, pd.Series(task.cells(given)), groups)
        rankings = {"audit": doubts.scores}
        rankings |= {"logistic regression": plain_doubts(embeddings, given.argmax(1), groups)} if task.exclusive else {}
        for name, scores in rankings.items():
            table = pd.DataFrame(truths, columns=task.codes).assign(score=scores, wrong=(given != truths).any(1))
            table = table.assign(mended=doubts.suggested == rows["label"].to_numpy()).groupby(units).mean()
            wrong, flagged = (
                table["wrong"] > 0,
                table["score"].rank(ascending=False, method="first") <= table["wrong"].sum(),
            )
            found = {"ranking": name, "precision": wrong[flagged].mean()}
            found |= {"right suggestion": table["mended"][flagged & wrong].mean()} if name == "audit" else {}
            results.append(found | {code: flagged[~wrong & (table[code] > 0)].mean() for code in task.codes})
    print("Under each class: the share of its untouched cases that are flagged.")
    table = pd.DataFrame(results)
    print(table.groupby("ranking").mean().round(3).to_string())
    print(table.groupby("ranking")["precision"].agg(["min", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
