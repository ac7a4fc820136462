"""Whether a refitted model keeps the first model's calibration and alarms, and what it gains.

python benchmarks/refit.py DATASET --out RUN [--data DIR] [--time 10m]

A random third of the groups outside the test split is held out, and `medlt train --refit` gets the rest. Both of its
models then answer for the held-out images. A temperature of 1 means that recalibrating there would change nothing.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from tuning import paired

import medlt
from medlt.data.sources.loading import load_card
from medlt.devices import choose_device
from medlt.model.prediction import Predictor
from medlt.planning.plan import make_plan
from medlt.planning.resolve import Request
from medlt.run.folder import Run
from medlt.training.session import open_session

SENSITIVITY = 0.9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--time")
    arguments, device = parser.parse_args(), choose_device()
    plan = make_plan(
        Request("probe", {"image.size": 28}, load_card(arguments.dataset)), arguments.dataset, arguments.data
    )
    rows = open_session(plan.recipe, plan.manifest, arguments.dataset, device).split.query("split != 'test'")
    sources = plan.manifest.rows.set_index("id")["source"]
    rows = rows[["label", "group"]].assign(image=[sources[name].paths[0] for name in rows["id"]])
    is_held = rows["group"].isin(rows["group"].drop_duplicates().sample(frac=1 / 3, random_state=0))
    held, settings = rows[is_held], {"data.group_column": "group", "data.ordinal": plan.manifest.card.ordinal}
    run = Run(
        medlt.train(rows[~is_held], time=arguments.time, refit=True, settings=settings, out=arguments.out, resume=True)
    )

    info, table, losses = run.read_info(), {}, {}
    task, prevalence = info.task, np.array(info.models[0].prevalence)
    truths = task.truths(held["label"])
    for name, model in {"first": run, "refitted": run.deployed()}.items():
        answers = Predictor(model, None, device).predict(held["image"].tolist(), sensitivity=SENSITIVITY)
        probabilities = answers[task.probability_columns].to_numpy(float)
        losses[name] = (
            pd.Series(task.balanced_losses(probabilities, truths, prevalence)).groupby(held["group"].to_numpy()).sum()
        )
        alarms = answers[[f"alarm_{code}" for code in task.codes]].astype(float)
        table[name] = {
            "log loss": losses[name].sum(),
            **paired(losses[name], losses["first"]),
            "BA": task.balanced_accuracy(probabilities, truths, prevalence),
            "temperature": np.mean(task.calibrate(np.log(probabilities), truths, prevalence, prevalence)[0]),
            "alarms": alarms.notna().all().sum(),
            "sensitivity": alarms.where(truths == 1).mean().mean(),
            "specificity": 1 - alarms.where(truths == 0).mean().mean(),
        }
    print(f"{len(held):,} held-out images; the alarms aim at {SENSITIVITY:.0%}")
    print(pd.DataFrame(table).T.round(3).to_string())


if __name__ == "__main__":
    main()
