"""Run folders with synthetic predictions, written through `Run` as training writes them."""

import io
import re

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import expit, logit, softmax

import medlt
from medlt.recipe.card import Card
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.run.notices import FlowStep
from medlt.run.schema import FittedModel, Mistake, RunInfo
from medlt.tasks.multi_label import MultiLabel

GROUPS = {"NV": 400, "MEL": 240, "BCC": 110, "DF": 30}
NAMES = {"NV": "Melanocytic nevus", "MEL": "Melanoma", "BCC": "Basal cell carcinoma", "DF": "Dermatofibroma"}
FINDINGS = {"Effusion": 0.2, "Mass": 0.08, "Hernia": 0.008}
HOSTILE = ["<script>alert(1)</script>", "=1+1", "[bold]", "50% & more_", "$x$", "a|b\x1b[2J"]


def make_run(
    path,
    groups=GROUPS,
    *,
    kind="training",
    folds=1,
    parts=("val", "test"),
    most_images=3,
    skill=2.2,
    seed=0,
    protocol=None,
    card=None,
    **info,
):
    """`groups` counts the lesions of each class. The cases depend on it alone; `seed` and `skill` make the model."""
    run, codes = Run(path), list(groups)
    images = _images(groups, most_images)
    split = pd.concat([_split(images, fold, folds) for fold in range(1, folds + 1)], ignore_index=True)
    if protocol:
        attribute = split["group"].str[-4:].astype(int) // 10 % 6
        split["attribute"] = "cluster " + attribute.astype(str)
        split["attribute_band"] = np.array(["Many", "Medium", "Few"])[attribute // 2]

    rng, models, predictions = np.random.default_rng(seed), [], []
    for fold, rows in split.groupby("fold"):
        counts = rows["label"][rows["split"] == "train"].value_counts()[codes].to_numpy()
        fitted = {"epoch": 3, "chosen_by": "validation", "temperature": 1.1, "offsets": [0] * len(codes)}
        models.append(FittedModel(fold=fold if folds > 1 else None, class_counts=counts.tolist(), **fitted))
        predictions.append(_predict(rows[rows["split"].isin(parts)], codes, counts / counts.sum(), skill, rng))
    predictions = pd.concat(predictions, ignore_index=True)
    if folds == 1:
        split, predictions = split.drop(columns="fold"), predictions.drop(columns="fold")

    questions = [{"code": "malignant", "name": "Malignant", "positive": ["MEL", "BCC"]}] * ("BCC" in codes)
    card = {
        "name": "skin",
        "title": "Synthetic skin set",
        "classes": [{"code": code, "name": NAMES.get(code, code)} for code in codes],
        "questions": questions,
        "group_noun": "lesion",
    } | (card or {})
    info = {
        "has_groups": True,
        "dataset": "/secret/labels.csv",
        "data_folder": "/secret",
        "flow": [FlowStep(step="Labelled images", images=len(images))],
        "models": [] if kind == "table" else models,
    } | info
    run.write_info(RunInfo(kind=kind, state="finished", classes=codes, card=Card(**card), **info))
    run.write_split(split if kind == "training" else split[split["split"].isin(parts)])
    run.write_predictions(predictions)
    if kind != "table":
        settings = {"seed": seed, "score_test": "test" in parts, "split": {"folds": folds, "protocol": protocol}}
        run.write_recipe(Recipe(**settings))
        run.write_mistakes(_mistakes(predictions[predictions["split"] == parts[-1]], rng))
    if kind == "training":
        run.write_history(_history(folds))
    if protocol:
        sample = split[split["split"] == "train"][["id", "label"]][::2]
        cosine, x, y = rng.uniform(0.3, 1, len(sample)), *rng.normal(size=(2, len(sample)))
        run.write_feature_map(sample.assign(logit=8 * cosine + x, cosine=cosine, tsne_x=x, tsne_y=y))
    return run


def make_findings_run(
    path, shares=FINDINGS, *, patients=900, folds=1, skill=1.5, unknown=0.05, seed=0, card=None, **info
):
    """A multi-label run. A patient's images mostly share their findings, of which some are unknown."""
    run, task, rng = Run(path), MultiLabel(list(shares)), np.random.default_rng(0)
    images, shares = _images({"": patients}, 3), np.array(list(shares.values()))
    patient = pd.factorize(images["group"])[0]
    draws = rng.random((patients, len(shares)))[patient] * rng.uniform(0.8, 1.2, (len(images), len(shares)))
    truths = np.where(rng.random(draws.shape) < unknown, np.nan, draws < shares)
    images["label"], images["view"] = task.cells(truths), rng.choice(["PA", "AP"], len(images))
    rng, splits, models, predictions = np.random.default_rng(seed), [], [], []
    for fold in range(1, folds + 1):
        splits.append(split := _split(images.drop(columns="site"), fold, folds))
        noise = (rng.normal(size=draws.shape)[patient] + rng.normal(size=draws.shape)) / np.sqrt(2)
        probabilities = expit(skill * (skill * ((draws < shares) - 0.5) + noise) + logit(shares))
        train, val = (split["split"] == "train").to_numpy(), (split["split"] == "val").to_numpy()
        fitted = FittedModel(
            **{"fold": fold if folds > 1 else None, "epoch": 3, "chosen_by": "validation"},
            **{"temperature": 1, "offsets": [0] * len(shares)},
            class_counts=(truths[train] == 1).sum(axis=0).tolist(),
            known_counts=(~np.isnan(truths[train])).sum(axis=0).tolist(),
            thresholds=task.choose_thresholds(probabilities[val], truths[val]),
        )
        calls = {"predicted": probabilities >= fitted.thresholds, "method_predicted": probabilities > 0.5}
        table = split[["id", "split", "fold"]].join(task.label_columns(split["label"]))
        table = table.assign(**{name: task.cells(own) for name, own in calls.items()})
        predictions.append(table.join(pd.DataFrame(probabilities, columns=task.probability_columns))[~train])
        models.append(fitted)
    described = {"name": "chest", "title": "Synthetic chest set", "task": "multi-label", "group_noun": "patient"}
    card = Card(**described | {"classes": task.codes} | (card or {}))
    run.write_info(RunInfo(state="finished", classes=task.codes, card=card, has_groups=True, models=models, **info))
    for write, tables in ((run.write_split, splits), (run.write_predictions, predictions)):
        write(pd.concat(tables, ignore_index=True).drop(columns=[] if folds > 1 else "fold"))
    run.write_recipe(Recipe(seed=seed, split={"folds": folds}))
    run.write_history(_history(folds))
    return run


def first_page(run, **options):
    """Write the report, and give the words of its summary."""
    source = medlt.report(run.path, **options).files[1].read_text("utf-8").split("<section")[1]
    return " ".join(re.sub("<[^>]*>", " ", source).split())


def _images(groups, most_images):
    rng, rows = np.random.default_rng(0), []
    for index, (code, count) in enumerate(groups.items()):
        for number in range(count):
            group = f"lesion-{index:02}-{number:04}"
            turn = number if count > 3 else -1  # the rarest classes are only trained on
            sex, site = rng.choice(["female", "male"]), rng.choice(["back", "face", "foot", ""])
            person = {"sex": sex, "age": str(rng.integers(20, 90)), "site": site}
            for view in range(rng.integers(1, most_images + 1)):
                name = f"image-{index:02}-{number:04}-{view}"
                rows.append({"id": name, "label": code, "group": group, "split": turn, **person})
    return pd.DataFrame(rows)


def _split(images, fold, folds):
    number = images["split"]
    if folds == 1:
        test, val = number % 10 < 2, number % 10 == 2
    else:
        test, val = number % folds == fold - 1, number % folds == fold % folds
    return images.assign(split=np.select([number < 0, test, val], ["train", "test", "val"], "train"), fold=fold)


def _predict(rows, codes, prevalence, skill, rng):
    """Calibrated probabilities, with half of the noise shared within a lesion."""
    group = pd.factorize(rows["group"])[0]
    shared, own = rng.normal(size=(2, len(rows), len(codes))) / np.sqrt(2)
    signal = skill * np.eye(len(codes))[pd.Index(codes).get_indexer(rows["label"])] + shared[group] + own
    probabilities = softmax(skill * signal + np.log(prevalence), axis=1)
    table = rows[["id", "split", "label"]].assign(
        predicted=np.array(codes)[(probabilities / prevalence).argmax(axis=1)],
        method_predicted=np.array(codes)[probabilities.argmax(axis=1)],
    )
    columns = pd.DataFrame(probabilities, index=rows.index, columns=[f"p_{code}" for code in codes])
    return pd.concat([table, columns, rows["fold"]], axis=1)


def _mistakes(predictions, rng):
    def picture():
        file = io.BytesIO()
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(file, "PNG")
        return file.getvalue()

    wrong = predictions[predictions["label"] != predictions["predicted"]].groupby("label").head(2)
    return [
        Mistake(
            **row[["id", "label", "predicted"]],
            probability=row[f"p_{row['predicted']}"],
            image=picture(),
            saliency=picture(),
        )
        for _, row in wrong.iterrows()
    ]


def _history(folds):
    rows = [
        (epoch, "main", 2 / epoch, 0.6 + 1 / (epoch + fold), 0.8 - 0.3 / epoch, 1.0, 100.0, fold)
        for fold in range(1, folds + 1)
        for epoch in range(1, 5)
    ]
    columns = ["epoch", "stage", "loss", "val_log_loss", "val_balanced_accuracy", "seconds", "images_per_second"]
    table = pd.DataFrame(rows, columns=[*columns, "fold"])
    return table if folds > 1 else table.drop(columns="fold")
