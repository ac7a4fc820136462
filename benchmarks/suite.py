"""The yardstick: medlt beside its probe, a plain timm script and AutoGluon, on five kinds of real image.

python benchmarks/suite.py DATA --out DIR [--datasets knee blood] [--time 60m] [--contenders probe script "epochs=8"]

DATA holds the folders `isic2018`, `idrid`, `nih-cxr14`, `knee` and `blood`. Every contender gets the split of medlt's
planned run, and the script and AutoGluon get its time. Any other contender is a recipe's name, or the plan with these
`--set` values. Figures are on the validation images, after the same calibration and decision rule, with 95% intervals
of the paired difference from medlt. `--test` adds the test images: use it once, at the end. A second call runs only
what is new.
"""

import argparse
import json
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, recall_score, roc_auc_score

from medlt.data.sources.loading import load_manifest
from medlt.run.contents import with_split
from medlt.run.folder import Run

# Each dataset's name or table for medlt, and its folder.
DATASETS = {
    "fundus": ("idrid", "idrid"),
    "knee": ("knee/labels.csv", "knee"),
    "blood": ("blood", "blood"),
    "chest": ("nih-cxr14", "nih-cxr14"),
    "skin": ("isic2018", "isic2018"),
}
RIVALS = Path(__file__).with_name("rivals")
RESAMPLES = 500


class Outcome(NamedTuple):
    probabilities: np.ndarray  # of the rows that are scored: validation, and perhaps test
    cost: dict[str, float]


def timed(command: list[object], record: Path) -> dict[str, float]:
    """Run the command, unless `record` says what it cost. An interrupted one starts again, to be timed whole."""
    if not record.exists():
        before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
        record.parent.mkdir(parents=True, exist_ok=True)
        with record.with_suffix(".log").open("w") as log:
            subprocess.run(list(map(str, command)), stdout=log, stderr=log, check=True)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        record.write_text(json.dumps({"CPU s": cpu, "wall s": time.monotonic() - started}))
    return json.loads(record.read_text())


class Contest:
    """One dataset. Making it runs medlt's default, which sets the split and the time."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        dataset, folder = DATASETS[name]
        self.data, self.arguments = arguments.data.resolve() / folder, arguments
        self.dataset = dataset if name in ("fundus", "chest", "skin") else arguments.data.resolve() / dataset
        self.part = "test" if arguments.test else "val"
        self.folder = arguments.out / f"{self.part}{arguments.time or ''}" / name
        self.limit = [f"--time={arguments.time}"] if arguments.time else []
        self.default = self.medlt("medlt", self.limit)
        run = Run(self.folder / "medlt")
        self.task, self.prevalence = run.read_info().task, np.array(run.read_info().models[0].prevalence)
        self.split = self.wanted(run.read_split())
        self.scored, self.graded = self.split.query("split != 'train'"), run.read_info().card.ordinal
        self.validated = (self.scored["split"] == "val").to_numpy()
        self.truths = self.task.truths(self.scored["label"])
        self.sources = load_manifest(self.dataset, self.data, run.read_recipe().data).rows.set_index("id")["source"]

    def wanted(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["split"].isin(["train", "val", self.part])].sort_values("id")

    def outcome(self, contender: str) -> Outcome | None:
        if contender == "script":
            return self.rival(contender, [sys.executable, RIVALS / "timm_script.py"], self.default.cost["CPU s"])
        if contender == "autogluon":
            python, *network = self.arguments.autogluon
            command = [python, RIVALS / "autogluon_predictor.py"]
            is_supported = self.task.activation == "softmax"
            return self.rival(contender, command, self.default.cost["wall s"], *network) if is_supported else None
        flags = [*self.limit, *(f"--set={pair}" for pair in contender.split())]
        flags = flags if "=" in contender else [f"--recipe={contender}"]
        return self.medlt(re.sub(r"[^\w=.-]+", "_", contender), flags)

    def medlt(self, name: str, flags: list[str]) -> Outcome:
        """From an empty cache, as a first run is."""
        out, cache, record = self.folder / name, self.folder / f"{name}-cache", self.folder / f"{name}.json"
        command = ["env", f"MEDLT_CACHE={cache}", sys.executable, "-m", "medlt", "train", self.dataset, *flags]
        command += ["--data", self.data, "--out", out, "--device=cpu", *([] if self.arguments.test else ["--no-test"])]
        if not record.exists():
            shutil.rmtree(out, ignore_errors=True)
            shutil.rmtree(cache, ignore_errors=True)
        cost, run = timed(command, record), Run(out)
        rows = self.wanted(with_split(run.read_predictions(), run.read_split()))
        if name != "medlt" and rows["id"].tolist() != self.scored["id"].tolist():
            sys.exit(f"{name} changes the split, so it cannot be paired with the default run.")
        return Outcome(rows[run.read_info().task.probability_columns].to_numpy(), cost)

    def rival(self, name: str, command: list[object], seconds: float, *more: str) -> Outcome:
        table, file = self.folder / "images.csv", self.folder / f"{name}.npy"
        truths = pd.DataFrame(self.task.truths(self.split["label"])).add_prefix("y_")
        paths = [source.paths[0] for source in self.sources[self.split["id"]]]
        truths.assign(path=paths, split=self.split["split"].to_numpy()).to_csv(table, index=False)
        cost = timed([*command, table, seconds, file, *more], self.folder / f"{name}.json")
        logits, known = np.load(file), self.truths[self.validated]
        scaling = self.task.calibrate(logits[self.validated], known, self.prevalence, self.task.neutral_prior)
        return Outcome(self.task.probabilities(logits, *scaling), cost)

    def answered(self, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
        """The scored rows' probabilities, and their calls under the task's default rule."""
        task, rule, own = self.task, self.task.rules[0], outcome.probabilities
        cutoffs = task.choose_thresholds(own[self.validated], self.truths[self.validated], rule)
        return own, task.decide(own, cutoffs or self.prevalence, rule)

    def figures(self, probabilities: np.ndarray, calls: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        task, own, truths = self.task, probabilities[rows], self.truths[rows]
        aurocs = [
            roc_auc_score(truth[~np.isnan(truth)], scores[~np.isnan(truth)])
            for truth, scores in zip(truths.T, own.T, strict=True)
            if {0, 1} <= set(truth)
        ]
        found = {"log loss": task.balanced_losses(own, truths, self.prevalence).sum(), "AUROC": np.mean(aurocs)}
        found["balanced accuracy"] = task.balanced_accuracy(own, truths, self.prevalence)
        if self.graded:
            grades, given = truths.argmax(1), calls[rows].argmax(1)  # a resample can lack a grade
            found["by the ordinal rule"] = recall_score(grades, given, labels=np.unique(grades), average="macro")
            found["kappa"] = cohen_kappa_score(grades, given, labels=range(truths.shape[1]), weights="quadratic")
        return found

    def table(self, outcomes: dict[str, Outcome], part: str) -> pd.DataFrame:
        """Each figure with its difference from medlt's. The bootstrap draws whole groups, the same for all."""
        groups = [rows for (own, _), rows in self.scored.groupby(["split", "group"]).indices.items() if own == part]
        random = np.random.default_rng(0)
        draws = [
            np.concatenate([groups[n] for n in random.integers(len(groups), size=len(groups))])
            for _ in range(RESAMPLES)
        ]
        draws.insert(0, np.concatenate(groups))
        answers = {name: self.answered(own) for name, own in outcomes.items()}
        found = {name: pd.DataFrame([self.figures(*own, rows) for rows in draws]) for name, own in answers.items()}
        table = {}
        for name, own in found.items():
            low, high = (own - found["medlt"])[1:].quantile([0.025, 0.975]).to_numpy()
            margins = [f" ({a:+.3f} to {b:+.3f})" * (name != "medlt") for a, b in zip(low, high, strict=True)]
            cells = {figure: f"{own[figure][0]:.3f}{margin}" for figure, margin in zip(own, margins, strict=True)}
            table[name] = cells | {kind: f"{seconds:.0f}" for kind, seconds in outcomes[name].cost.items()}
        return pd.DataFrame(table).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--contenders", nargs="*", default=["probe", "script"])
    parser.add_argument(
        "--autogluon", nargs="+", metavar=("PYTHON", "TIMM_NAME"), help="adds it, from this environment"
    )
    parser.add_argument("--time", help="for medlt, such as 60m")
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.datasets:
        contest = Contest(name, arguments)
        outcomes = {"medlt": contest.default}
        for contender in [*arguments.contenders, *(["autogluon"] if arguments.autogluon else [])]:
            if outcome := contest.outcome(contender):
                outcomes[contender] = outcome
        for part in dict.fromkeys(["val", contest.part]):
            count, table = (contest.scored["split"] == part).sum(), contest.table(outcomes, part)
            print(f"\n{name}: {count:,} {part} images\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    main()
