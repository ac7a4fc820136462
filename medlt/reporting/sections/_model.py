"""How a model was made, in the sentences of a methods paragraph. A setting that had no effect gets no words."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np

from medlt.files import read_yaml
from medlt.recipe.schema import PROBE, Recipe
from medlt.reporting.results import Results
from medlt.reporting.sections._optimisation import optimisation_sentences, removed_a_shortcut
from medlt.reporting.wording import counted
from medlt.run.models import FittedModel, MemberSpec

_POOLINGS = {"attention": "gated attention (Ilse et al., ICML 2018)", "mean": "their mean", "max": "their maximum"}
_ONE_PHASE = ("ce", "balanced-softmax", "logit-adjust", "focal", "mixup", "randaug", "bpaco", "paco", "bcl")
Fits = list[tuple[FittedModel, MemberSpec | None]]  # one member, in each fold


def training_sentences(results: Results, recipe: Recipe) -> list[str]:
    recipes, sentences = recipe.member_recipes(), list(input_sentences(results, recipe))
    if recipe.name == "planned":
        sentences.append(
            "Where not specified, the networks, image sizes and training lengths were set automatically, from the size "
            "of the data and a computing budget, without test results."
        )
    for place, own in enumerate(recipes):
        first, *rest = _member(results, own, _fits(results, place, len(recipes)))
        sentences.append(f"Member {place + 1}: {first[0].lower()}{first[1:]}" if recipes[1:] else first)
        sentences += rest
    return [*sentences, *ensemble_sentences(results, recipe)]


def input_sentences(results: Results, recipe: Recipe) -> Iterator[str]:
    image, info = recipe.image, results.info
    if info.projections:
        kind = "volumes" if image.spatial_dims == 3 else "projection maps"
        yield f"The input was the {kind} {', '.join(info.projections)}{', stacked as channels' * bool(image.stacked)}."
    if isinstance(image.window, tuple):
        yield "Measured intensities were windowed from {:g} to {:g}.".format(*image.window)
    elif image.window != "auto":
        limits = "minimum and maximum" if image.window == "minmax" else "0.5th and 99.5th percentiles"
        yield f"Measured intensities were scaled between each image's {limits}."
    if image.spatial_dims == 3 and not image.slices:
        padded = ", padded to keep their proportions where the spacing was known," * image.keep_proportions
        yield f"Volumes were resampled{padded} and standardised."
    else:
        what = f"Volumes were resampled to {image.slices} slices, which" if image.slices else "Images"
        yield f"{what} were {'cropped to the fundus, ' * (image.crop == 'fundus')}resized to a square and standardised."


def ensemble_sentences(results: Results, recipe: Recipe) -> Iterator[str]:
    if (count := len(recipe.members) + 1) > 1:
        shares = np.array([[own.share for _, own in _fits(results, place, count) if own] for place in range(count)])
        listed = ", ".join(f"{share:.2f}" for share in shares.sum(1) / shares.sum())
        yield (
            f"The model was an ensemble of these {count} members. Their calibrated probabilities were averaged with "
            f"weights fitted on validation data ({'on average over the folds, ' * (shares.shape[1] > 1)}{listed})."
        )


def backbone_citations(recipe: Recipe) -> Iterator[str]:
    for own in recipe.member_recipes():
        yield _paper(own) or f"[Authors: cite the {_name(own)} network]"


def starting_weights(recipe: Recipe) -> str:
    if recipe.init:
        return "the weights of an earlier run"
    if recipe.weights or not recipe.pretrained:
        return "the weights in a file" if recipe.weights else "random weights"
    return "weights pretrained on ImageNet-22k" if recipe.backbone.endswith("_in22k") else "pretrained weights"


def _fits(results: Results, place: int, count: int) -> Fits:
    """The mean of several folds is one model, with each fold's members in turn."""
    return [(model, own) for model in results.info.models for own in [*model.members[place::count]] or (None,)]


def _member(results: Results, recipe: Recipe, fits: Fits) -> Iterator[str]:
    """What gave the predictions comes first. Training that lost to the probe in every fold is told as an attempt."""
    epochs = [own.epoch if own else model.epoch for model, own in fits]
    network, weights = _network(recipe), starting_weights(recipe)
    probe = "a class-balanced, L2-regularised logistic regression"
    if results.info.card.ordinal:
        probe += ", with a tenth of each label's weight moved to each neighbouring grade"
    if removed_a_shortcut(results):
        probe += ", and with the environments weighted equally in each class"
    if recipe.method == PROBE or not any(epochs):
        yield f"{network} was frozen at {weights}, and a linear probe was fitted to its features ({probe})."
        if recipe.method != PROBE:
            yield (
                "It was fitted on a class-balanced sample if there were over 1,000 training images. Fine-tuning with "
                f"the {recipe.method} method for {counted(recipe.epochs, 'epoch')} was tried and discarded, as it did "
                "not lower the validation log loss by over one standard error."
            )
    else:
        yield from optimisation_sentences(results, recipe, f"{network} was trained from {weights}", probe)
        yield from _choice(results, recipe, fits, epochs)
    if kinds := dict.fromkeys(_POOLINGS[own.pooling.kind] for _, own in fits if own and own.pooling):
        chosen = " (attention, unless the mean or maximum validated clearly better)" * (recipe.pooling == "auto")
        yield f"The features of a case's images were pooled by {' or, in other folds, '.join(kinds)}{chosen}."


def _choice(results: Results, recipe: Recipe, fits: Fits, epochs: list[int]) -> Iterator[str]:
    among = ", among those with every part of the method active," * (recipe.ifl or recipe.method not in _ONE_PHASE)
    is_last = recipe.validate_every >= max(epochs) >= recipe.epochs  # no other was validated
    is_merged = results.info.kind == "calibration" and len(fits) > 1  # older ones hold only one fold's epoch
    kept: dict[str, list[str]] = {}
    for (model, _), epoch in zip(fits, epochs, strict=True):
        best = f"The epoch with the lowest class-balanced validation log loss{among} was kept"
        rule = "The last epoch was kept" if is_last or model.chosen_by == "last" else best
        if epoch:
            kept.setdefault(rule, []).append(f"epoch {epoch}" + (f" in fold {model.fold}" if model.fold else ""))
    yield from (f"{rule}." if is_merged else f"{rule} ({', '.join(listed)})." for rule, listed in kept.items())
    if recipe.probe == "floor":
        lost = f"; the probe was kept in {epochs.count(0)} of {len(fits)} folds" if 0 in epochs else ", which it did"
        yield f"The network had to beat a linear probe's validation log loss by over one standard error{lost}."


def _name(recipe: Recipe) -> str:
    """One from a local folder goes by that folder's name, since the paragraph holds no path."""
    path = PureWindowsPath(recipe.backbone)  # which reads either kind of slash
    return path.name if path.root or len(path.parts) != 2 else recipe.backbone


def _paper(recipe: Recipe) -> str:
    papers, name = read_yaml(Path(__file__).with_name("backbone_papers.yaml")), PureWindowsPath(recipe.backbone).name
    return next((str(text) for pattern, text in papers.items() if re.search(pattern, name.lower())), "")


def _network(recipe: Recipe) -> str:
    paper, shape = _paper(recipe), "×".join(map(str, recipe.image.input_shape[1:]))
    return f"The {_name(recipe)} network{f' ({paper.split()[0]} et al.)' if paper else ''}, with {shape} input,"
