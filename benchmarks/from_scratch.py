"""BPaCo where its paper claims a gain: from scratch, with strong augmentation and many uncapped epochs.

A CIFAR-style ResNet-8 trains at 32 px, without the contrastive terms and with them, on pooled folds of the groups
outside the test split. Then each held-out image of a rare class ranks its fold's other groups by their embeddings.
A stopped call goes on where it was.

python benchmarks/from_scratch.py isic2018 --out DIR [--set epochs=200] [--only with|without]
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize
from timm.models import register_model
from timm.models.resnet import BasicBlock, downsample_conv
from torch import nn
from tuning import folds_parser, paired, show_variants, trained

import medlt
from medlt.data.sources.loading import load_manifest
from medlt.run.folder import Run

NETWORK = "backbone=cifar_resnet8 image.size=32 batch_size=128 learning_rate=0.1 epochs=200 validate_every=50"
AUGMENTATION = "augment.crop_scale=0.3 augment.flip=all augment.second_view_blur=0"  # for so few pixels
AS_IN_THE_PAPER = "classifier_views=both logit_compensation=true parametric_prior=true class_averaging=true"
AS_IN_THE_PAPER += " prototype_norm=layer queue_size=1024"
VARIANTS = {"without": "method_options.prototype_weight=0 method_options.parametric_weight=0", "with": ""}
RARE_CLASSES = 3


@register_model
def cifar_resnet8(in_chans: int = 3, **_: object) -> nn.Module:
    network = nn.Sequential(
        *(nn.Conv2d(in_chans, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(), BasicBlock(16, 16)),
        *(BasicBlock(width, 2 * width, 2, downsample_conv(width, 2 * width, 1, 2)) for width in (16, 32)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    )
    network.pretrained_cfg = {}
    return network


def retrieval(run: Run, arguments: argparse.Namespace) -> pd.Series:
    """Each group's share of the mean average precision, with the rare classes weighted alike."""
    manifest = load_manifest(arguments.dataset, arguments.data, run.read_recipe().data)
    files = {row.id: row.source.paths[0] for row in manifest.rows.itertuples()}
    held_out = run.read_split().query("split == 'test'")
    rare, queries = held_out["label"].value_counts().tail(RARE_CLASSES), []
    for fold, rows in held_out.groupby("fold"):
        vectors = normalize(medlt.load(run.path, fold=fold).embed([files[name] for name in rows["id"]]))
        labels, groups = rows["label"].to_numpy(), rows["group"].to_numpy()
        for query in np.flatnonzero(np.isin(labels, rare.index)):
            others = groups != groups[query]
            precision = average_precision_score(labels[others] == labels[query], vectors[others] @ vectors[query])
            queries.append({"group": groups[query], "share": precision / rare[labels[query]] / len(rare)})
    return pd.DataFrame(queries).groupby("group")["share"].sum()


def main() -> None:
    parser = folds_parser(__doc__)
    parser.add_argument("--only", choices=VARIANTS, help="train one side, so that two processes share the work")
    parser.set_defaults(recipe="bpaco-released")
    arguments = parser.parse_args()
    options = [f"method_options.{option}" for option in AS_IN_THE_PAPER.split()]
    arguments.set = [*NETWORK.split(), *AUGMENTATION.split(), *options, *arguments.set]
    runs = {name: trained(variant, arguments) for name, variant in VARIANTS.items() if arguments.only in (None, name)}
    show_variants(runs.items())
    shares = [retrieval(run, arguments) for run in runs.values()]
    table = [{"retrieval mAP": own.sum()} | paired(own, shares[0]) for own in shares]
    print(pd.DataFrame(table, index=list(runs)).round(3).to_string())


if __name__ == "__main__":
    main()
